//! Seeded random operations, against a model of the admission rules that recounts everything.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use bulkhead_core::{Config, Permit, Pool, Reason, Ticket, UNLIMITED};
use bulkhead_testing::Sandbox;
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{ms, poll};

type Key = Option<u8>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Waiting,
    /// Granted, whether or not its caller knows yet.
    Holding,
    Refused(Reason),
}

#[derive(Clone, Copy, Debug)]
struct Call {
    id: usize,
    pool: usize,
    key: Key,
    weight: usize,
    deadline: Option<u64>,
    stage: Stage,
}

#[derive(Debug, Default)]
struct Member {
    max: usize,
    queue: usize,
    max_wait: Option<u64>,
    max_per_key: usize,
    queue_per_key: usize,
    reserved: usize,
    closed: bool,
    turns: Vec<Key>,
    peak: usize,
    admitted: u64,
    rejected: Vec<Reason>,
}

#[derive(Debug, Default)]
struct Model {
    total: Option<usize>,
    pools: Vec<Member>,
    /// In order of arrival.
    calls: Vec<Call>,
    turns: Vec<usize>,
    now: u64,
}

impl Model {
    fn of(&self, pool: usize, stage: Stage) -> impl Iterator<Item = &Call> {
        self.calls
            .iter()
            .filter(move |c| c.pool == pool && c.stage == stage)
    }

    fn in_use(&self, pool: usize) -> usize {
        self.of(pool, Stage::Holding).map(|c| c.weight).sum()
    }

    fn waiters(&self, pool: usize, key: Key) -> impl Iterator<Item = &Call> {
        self.of(pool, Stage::Waiting).filter(move |c| c.key == key)
    }

    fn fits_key(&self, call: &Call) -> bool {
        let held = self
            .of(call.pool, Stage::Holding)
            .filter(|c| c.key == call.key);
        held.map(|c| c.weight).sum::<usize>() + call.weight <= self.pools[call.pool].max_per_key
    }

    fn borrows(&self, call: &Call) -> bool {
        self.in_use(call.pool) + call.weight > self.pools[call.pool].reserved
    }

    /// Each member's reserve or its use, whichever is more.
    fn spoken_for(&self, extra: Option<&Call>) -> usize {
        let extra = |pool| extra.filter(|c| c.pool == pool).map_or(0, |c| c.weight);
        let share = |pool| (self.in_use(pool) + extra(pool)).max(self.pools[pool].reserved);
        (0..self.pools.len()).map(share).sum()
    }

    fn shortage(&self, call: &Call) -> Option<Reason> {
        if self.in_use(call.pool) + call.weight > self.pools[call.pool].max {
            return Some(Reason::Full);
        }
        let total = self.total?;
        let used: usize = (0..self.pools.len()).map(|pool| self.in_use(pool)).sum();
        let takes_a_reserve = self.borrows(call) && self.spoken_for(Some(call)) > total;
        (used + call.weight > total || takes_a_reserve).then_some(Reason::ParentFull)
    }

    fn hopeless(&self, call: &Call) -> Option<Reason> {
        let pool = &self.pools[call.pool];
        let mut limits = vec![pool.max, pool.max_per_key];
        limits.extend(
            self.total
                .into_iter()
                .flat_map(|total| [total, pool.reserved.max(1)]),
        );
        match limits.into_iter().min().unwrap() {
            0 => Some(Reason::Full),
            limit => (call.weight > limit).then_some(Reason::Oversized),
        }
    }

    fn judge(&self, call: &Call, may_wait: bool) -> Stage {
        let pool = &self.pools[call.pool];
        if let Some(reason) = pool
            .closed
            .then_some(Reason::Closed)
            .or(self.hopeless(call))
        {
            return Stage::Refused(reason);
        }
        let first_of_key = self.waiters(call.pool, call.key).next();
        let obstacle = if !self.fits_key(call) || first_of_key.is_some_and(|c| !self.fits_key(c)) {
            Some(Reason::KeyFull)
        } else {
            self.shortage(call)
                .or(pool.turns.first().map(|_| Reason::Full))
        };
        match obstacle {
            None => Stage::Holding,
            Some(reason) if !may_wait || pool.queue == 0 => Stage::Refused(reason),
            _ if self.waiters(call.pool, call.key).count() >= pool.queue_per_key => {
                Stage::Refused(Reason::KeyFull)
            }
            _ if self.of(call.pool, Stage::Waiting).count() >= pool.queue => {
                Stage::Refused(Reason::QueueFull)
            }
            _ => Stage::Waiting,
        }
    }

    fn arrive(&mut self, mut call: Call, may_wait: bool) -> Stage {
        call.deadline = self.pools[call.pool].max_wait.map(|wait| self.now + wait);
        let stage = self.judge(&call, may_wait);
        self.calls.push(call);
        self.set(call.id, stage);
        if stage == Stage::Waiting && !self.turns.contains(&call.pool) {
            self.turns.push(call.pool);
        }
        stage
    }

    fn call(&mut self, id: usize) -> &mut Call {
        self.calls.iter_mut().find(|call| call.id == id).unwrap()
    }

    fn set(&mut self, id: usize, stage: Stage) {
        self.call(id).stage = stage;
        let call = *self.call(id);
        let in_use = self.in_use(call.pool);
        let pool = &mut self.pools[call.pool];
        pool.peak = pool.peak.max(in_use);
        match stage {
            Stage::Refused(reason) => pool.rejected.push(reason),
            Stage::Holding => pool.turns.retain(|&key| key != call.key),
            Stage::Waiting => {}
        }
        self.update_turns(call.pool);
    }

    /// Keys whose first waiter fits `max_per_key` have a turn. Newcomers go to the back.
    fn update_turns(&mut self, pool: usize) {
        let is_ready = |&key: &Key| {
            self.waiters(pool, key)
                .next()
                .is_some_and(|c| self.fits_key(c))
        };
        let mut turns: Vec<_> = self.pools[pool]
            .turns
            .iter()
            .copied()
            .filter(is_ready)
            .collect();
        for key in self
            .of(pool, Stage::Waiting)
            .map(|c| c.key)
            .filter(is_ready)
        {
            if !turns.contains(&key) {
                turns.push(key);
            }
        }
        self.pools[pool].turns = turns;
    }

    fn is_late(&self, call: &Call) -> bool {
        call.deadline.is_some_and(|deadline| deadline <= self.now)
    }

    fn serve(&mut self) {
        loop {
            let next = |&pool: &usize| self.waiters(pool, *self.pools[pool].turns.first()?).next();
            let mut candidates = self.turns.iter().filter_map(next).copied();
            let Some(call) = candidates.find(|c| self.is_late(c) || self.shortage(c).is_none())
            else {
                break;
            };
            if self.is_late(&call) {
                self.set(call.id, Stage::Refused(Reason::TimedOut));
                continue;
            }
            if self.borrows(&call) || Some(self.spoken_for(None)) > self.total {
                self.turns.retain(|&pool| pool != call.pool);
                self.turns.push(call.pool);
            }
            self.set(call.id, Stage::Holding);
        }
        let has_waiters = |&pool: &usize| self.of(pool, Stage::Waiting).next().is_some();
        self.turns = self.turns.iter().copied().filter(has_waiters).collect();
    }

    fn leave(&mut self, id: usize) {
        let pool = self.call(id).pool;
        self.calls.retain(|call| call.id != id);
        self.update_turns(pool);
        self.serve();
    }

    fn resized(&mut self) {
        for call in self.calls.clone() {
            if let (Stage::Waiting, Some(reason)) = (call.stage, self.hopeless(&call)) {
                self.set(call.id, Stage::Refused(reason));
            }
        }
        self.serve();
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

struct Run {
    rng: Rng,
    model: Model,
    pools: Vec<Pool>,
    parent: Option<Pool>,
    permits: Vec<(usize, Permit)>,
    /// With the waker of the last poll, if there was one.
    tickets: Vec<(usize, Ticket, Option<Arc<Woken>>)>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::seed_from_u64(seed);
        let members = rng.random_range(1..=3);
        let mut model = Model::default();
        let mut pools = Vec::new();
        for index in 0..members {
            let (max, queue) = (
                rng.random_range(1..=6),
                *[0, 2, 6].choose(&mut rng).unwrap(),
            );
            let max_per_key = *[2, 3, UNLIMITED, UNLIMITED].choose(&mut rng).unwrap();
            let queue_per_key = *[None, None, Some(1), Some(UNLIMITED)]
                .choose(&mut rng)
                .unwrap();
            let member = Member {
                max,
                queue,
                max_wait: (queue > 0 && rng.random()).then_some(5),
                max_per_key,
                queue_per_key: queue_per_key.unwrap_or(max_per_key),
                reserved: if members > 1 {
                    rng.random_range(0..=max.min(3))
                } else {
                    0
                },
                ..Member::default()
            };
            let mut pool = Pool::builder(format!("model-{index}"))
                .max(max)
                .queue(queue);
            pool = pool.max_per_key(max_per_key);
            pool = queue_per_key
                .into_iter()
                .fold(pool, bulkhead_core::PoolBuilder::queue_per_key);
            pool = member
                .max_wait
                .map(ms)
                .into_iter()
                .fold(pool, bulkhead_core::PoolBuilder::max_wait);
            if members > 1 {
                pool = pool.parent("model").reserved(member.reserved);
            }
            pools.push(pool.register().unwrap());
            model.pools.push(member);
        }
        model.total = (members > 1).then(|| model.spoken_for(None) + rng.random_range(1..=3));
        let parent = model
            .total
            .map(|total| Pool::builder("model").max(total).register().unwrap());
        Self {
            rng,
            model,
            pools,
            parent,
            permits: Vec::new(),
            tickets: Vec::new(),
        }
    }

    fn arrive(&mut self, id: usize, pool: usize) {
        let key = *[None, None, Some(0), Some(1), Some(2)]
            .choose(&mut self.rng)
            .unwrap();
        let weight = *[0, 1, 1, 1, 1, 2, 2, 3, 7].choose(&mut self.rng).unwrap();
        let claim = key.iter().fold(
            self.pools[pool].claim().weight(weight),
            bulkhead_core::Claim::key,
        );
        let call = Call {
            id,
            pool,
            key,
            weight: weight.max(1),
            deadline: None,
            stage: Stage::Waiting,
        };
        let may_wait = self.rng.random_ratio(3, 4);
        let expected = self.model.arrive(call, may_wait);
        if !may_wait {
            return self.settle(id, claim.try_acquire());
        }
        match claim.enqueue() {
            Ok(mut ticket) if expected == Stage::Holding => match poll(&mut ticket) {
                Poll::Ready(result) => self.settle(id, result),
                Poll::Pending => panic!("it should not have to wait"),
            },
            Ok(ticket) => {
                assert_eq!(expected, Stage::Waiting);
                self.tickets.push((id, ticket, None));
            }
            Err(rejected) => self.settle(id, Err(rejected)),
        }
    }

    fn settle(&mut self, id: usize, result: Result<Permit, bulkhead_core::Rejected>) {
        let call = *self.model.call(id);
        match result {
            Ok(permit) => {
                assert_eq!(call.stage, Stage::Holding);
                self.model.pools[call.pool].admitted += 1;
                self.permits.push((id, permit));
            }
            Err(rejected) => {
                assert_eq!(call.stage, Stage::Refused(rejected.reason()));
                self.model.calls.retain(|call| call.id != id);
            }
        }
    }

    fn poll(&mut self, (id, mut ticket, woken): (usize, Ticket, Option<Arc<Woken>>)) {
        let call = *self.model.call(id);
        if call.stage != Stage::Waiting {
            assert!(
                woken.is_none_or(|woken| woken.0.load(SeqCst)),
                "a wake-up was lost"
            );
        } else if self.model.is_late(&call) {
            self.model.set(id, Stage::Refused(Reason::TimedOut));
            self.model.serve();
        }
        let woken = Arc::new(Woken::default());
        let waker = Waker::from(Arc::clone(&woken));
        if let Poll::Ready(result) = Pin::new(&mut ticket).poll(&mut Context::from_waker(&waker)) {
            self.settle(id, result);
        } else {
            assert_eq!(self.model.call(id).stage, Stage::Waiting);
            self.tickets.push((id, ticket, Some(woken)));
        }
    }

    async fn step(&mut self, id: usize) {
        let pool = self.rng.random_range(0..self.pools.len());
        let [permit, ticket] = [self.permits.len(), self.tickets.len()]
            .map(|len| (len > 0).then(|| self.rng.random_range(0..len)));
        match (self.rng.random_range(0..200), permit, ticket) {
            (0..50, Some(index), _) => self.model.leave(self.permits.remove(index).0),
            (50..80, _, Some(index)) => {
                let ticket = self.tickets.remove(index);
                self.poll(ticket);
            }
            (80..90, _, Some(index)) => self.model.leave(self.tickets.remove(index).0),
            (90..98, ..) => {
                tokio::time::advance(ms(2)).await;
                self.model.now += 2;
                for ticket in std::mem::take(&mut self.tickets) {
                    self.poll(ticket);
                }
            }
            (98..104, ..) => {
                self.model.pools[pool].max = self.rng.random_range(0..=6);
                self.pools[pool].set_max(self.model.pools[pool].max);
                self.model.resized();
            }
            (104..107, ..) if self.parent.is_some() => {
                let total = self.rng.random_range(0..=10);
                self.parent.as_ref().unwrap().set_max(total);
                self.model.total = Some(total);
                self.model.resized();
            }
            (107..110, ..) if self.parent.is_none() => {
                let member = &mut self.model.pools[0];
                member.queue = self.rng.random_range(0..=6);
                let file = format!("pools.model-0.queue = {}", member.queue);
                Config::from_toml(&file).unwrap().apply().unwrap();
            }
            (110, ..) if id > 200 => {
                self.pools[pool].close();
                self.model.pools[pool].closed = true;
            }
            _ => self.arrive(id, pool),
        }
    }

    fn compare_stats(&self) {
        for (index, (pool, member)) in self.pools.iter().zip(&self.model.pools).enumerate() {
            let stats = pool.stats();
            let queued = self.model.of(index, Stage::Waiting).count();
            assert_eq!(
                (stats.max, stats.in_use, stats.queued, stats.peak),
                (member.max, self.model.in_use(index), queued, member.peak),
            );
            assert_eq!(
                (stats.admitted, stats.rejected),
                (member.admitted, member.rejected.len() as u64)
            );
            for reason in member.rejected.last().into_iter().copied() {
                let expected = member.rejected.iter().filter(|&&r| r == reason).count();
                assert_eq!(stats.rejected_for(reason), expected as u64);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn random_operations_follow_the_admission_rules() {
    let seeds = std::env::var("MODEL_SEEDS").map_or(300, |seeds| seeds.parse().unwrap());
    // Tokio's budget would make a due timer look pending.
    tokio::task::unconstrained(async {
        for seed in 0..seeds {
            println!("seed {seed}");
            let _sandbox = Sandbox::new();
            let mut run = Run::new(seed);
            for id in 0..300 {
                run.step(id).await;
                // Reading stats takes the lock, which would hide faults in catching up with the gate.
                if id % 7 == 0 {
                    run.compare_stats();
                }
            }
        }
    })
    .await;
}
