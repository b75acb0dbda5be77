//! Seeded runs in which everything fails that the guarantee allows to.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use rand::RngExt;

use super::vendor::{PLANS, Terms};
use super::world::{Call, World};
use super::{in_virtual_time, ms};
use crate::protocol::lease::LEASE;
use crate::protocol::replica::Settings;

const STORM: Duration = ms(20_000);
/// In a larger fleet about this many replicas are busy, and the rest call every ten seconds or so.
const MOST_BUSY: u32 = 7;

struct Storm {
    world: World,
    cap: usize,
    /// How many it begins with.
    replicas: u32,
    /// The longest of any replica's.
    longest_call: Duration,
    /// `None` if every replica only caps the pool.
    terms: Option<Terms>,
}

impl Storm {
    fn time(&mut self, millis: Range<u64>) -> Duration {
        ms(self.world.rng.random_range(millis))
    }

    fn call(&mut self, index: usize) -> Call {
        let longest_call = self.world.processes[index].longest_call;
        let rng = &mut self.world.rng;
        let weight = if rng.random_bool(0.15) {
            rng.random_range(2..=4)
        } else {
            1
        };
        let part = if rng.random_bool(0.3) {
            1.0
        } else {
            rng.random_range(0.05..1.0)
        };
        let call = Call {
            weight,
            ..Call::once(longest_call.mul_f64(part))
        };
        if self.terms.is_none() {
            return call;
        }
        let (tenant, cost) = (rng.random_range(0..PLANS.len()), rng.random_range(0..20));
        Call {
            tenant: Some((tenant, PLANS[tenant])),
            weight: weight.min(PLANS[tenant]),
            cost,
            true_cost: Some(rng.random_range(0..=cost)),
            priority: rng.random_range(-1..=1),
            ..call
        }
    }

    /// Starts a replica with looping workers, or with calls that come at random.
    fn spawn(&mut self) -> usize {
        let is_brief = self.world.rng.random_bool(0.3);
        self.world.settings.longest_call = if is_brief { ms(300) } else { self.longest_call };
        let queue = [0, 20][self.world.rng.random_range(0..2)];
        if let Some(terms) = self.terms {
            self.world.settings.is_shared = !terms.has_caps || self.world.rng.random_bool(0.6);
        }
        let rng = &mut self.world.rng;
        let is_busy = self.replicas <= MOST_BUSY || rng.random_ratio(MOST_BUSY, self.replicas);
        let queue = if is_busy || rng.random_bool(0.3) {
            queue
        } else {
            0
        };
        let index = self.world.spawn(queue);
        if is_busy && (queue > 0 || self.world.rng.random_bool(0.1)) {
            for _ in 0..self.world.rng.random_range(1..=self.cap.min(8)) {
                let (delay, call) = (self.time(0..3000), self.call(index));
                self.world.call_after(
                    delay,
                    index,
                    Call {
                        loops: true,
                        ..call
                    },
                );
            }
        } else {
            let (mut delay, gap) = if is_busy {
                (Duration::ZERO, self.world.rng.random_range(50..800))
            } else {
                (self.time(0..10_000), 20_000)
            };
            while self.world.now + delay < STORM {
                let call = self.call(index);
                self.world.call_after(delay, index, call);
                delay += self.time(0..gap);
            }
        }
        index
    }

    fn live(&self) -> Vec<usize> {
        let processes = &self.world.processes;
        (0..processes.len())
            .filter(|&index| !processes[index].is_dead)
            .collect()
    }

    /// Gives a replica all the calls that it can get, each as long as is allowed.
    async fn load(&mut self, index: usize) {
        let takes = self.world.processes[index].longest_call;
        for turn in 0..self.cap {
            let tenant = turn % PLANS.len();
            let call = Call {
                tenant: self.terms.map(|_| (tenant, PLANS[tenant])),
                ..Call::once(takes)
            };
            self.world.call_after(Duration::ZERO, index, call);
        }
        self.world.run_for(ms(5)).await;
    }

    /// Cuts off every replica that there is now, for up to this long.
    fn cut_off_all(&mut self, millis: u64) {
        for index in self.live() {
            let until = self.world.now + self.time(0..millis);
            let process = &mut self.world.processes[index];
            process.cut_off_until = process.cut_off_until.max(until);
        }
    }

    async fn strike(&mut self) {
        let live = self.live();
        let victim = live[self.world.rng.random_range(0..live.len())];
        let length = self.time(50..8000);
        let until = self.world.now + length;
        let kinds = if self.terms.is_some() { 19 } else { 16 };
        match self.world.rng.random_range(0..kinds) {
            0 | 1 => self.replace(victim).await,
            2 => self.world.processes[victim].paused_until = until,
            3 => self.world.processes[victim].stalls_for = length,
            4 | 5 => self.world.processes[victim].cut_off_until = until,
            6..=8 => self.world.flakiness = [0.0, 0.02, 0.2][self.world.rng.random_range(0..3)],
            9 => self.world.stalled_until = self.world.now + length / 2,
            10 => self
                .world
                .server
                .evict(&self.world.processes[victim].keys.roster),
            11 => {
                self.world.server.is_migrating = true;
                self.world.run_for(length / 8).await;
                self.world.server.is_migrating = false;
            }
            16.. => self.evict_books(victim).await,
            _ => {
                self.lose_data(victim).await;
                if self.world.rng.random_bool(0.25) {
                    self.lose_data(self.live()[0]).await;
                }
            }
        }
    }

    /// Redis evicts the first key of the books, or some of their buckets.
    async fn evict_books(&mut self, victim: usize) {
        self.load(victim).await;
        let books = self.world.processes[victim].keys.clone().shared().books;
        let step = [2, books.len()][self.world.rng.random_range(0..2)];
        for key in books.iter().skip(usize::from(step == 2)).step_by(step) {
            self.world.server.evict(key);
        }
        self.world.losses.push(self.world.now);
        self.load(self.live()[0]).await;
    }

    async fn lose_data(&mut self, victim: usize) {
        let copy = (self.world.rng.random_bool(0.4)).then(|| self.world.server.save());
        let lag = self.time(0..2000);
        self.world.run_for(lag).await;
        let slowest_return = if copy.is_some() && self.terms.is_none() {
            3000
        } else {
            700
        };
        match self.world.rng.random_range(0..4) {
            // A holder dies with the data, and its successor is the first to connect.
            0 => {
                self.load(victim).await;
                self.cut_off_all(slowest_return);
                self.replace(victim).await;
            }
            1 => self.join_and_freeze().await,
            // The first to come back was cut off for so long that it never heard of the newcomer.
            2 => {
                self.world.processes[victim].cut_off_until = Duration::MAX;
                self.world
                    .run_for(LEASE + self.world.processes[victim].longest_call)
                    .await;
                self.join_and_freeze().await;
                self.cut_off_all(slowest_return);
                self.world.processes[victim].cut_off_until = Duration::ZERO;
            }
            _ => {}
        }
        // Otherwise the keys were evicted or flushed.
        let is_replaced = copy.is_some() || self.world.rng.random_bool(0.6);
        self.world.lose_data(copy);
        if is_replaced {
            self.replace_server();
        }
    }

    /// A newcomer takes what it can, as soon as it can.
    async fn join_and_freeze(&mut self) {
        let newcomer = self.spawn();
        let settling = self.time(1..20) * [1, 20][self.world.rng.random_range(0..2)];
        self.world.run_for(settling).await;
        self.load(newcomer).await;
        self.world.processes[newcomer].paused_until = self.world.now + self.time(1000..8000);
    }

    async fn replace(&mut self, victim: usize) {
        self.load(victim).await;
        self.world.processes[victim].is_dead = true;
        self.spawn();
    }

    /// The new server's clock is up to two seconds off.
    fn replace_server(&mut self) {
        let longest = [20, 1000, 7000][self.world.rng.random_range(0..3)];
        let downtime = self.time(0..longest);
        let clock = self.world.server.clock + self.time(0..4000);
        self.world.server.clock = clock.saturating_sub(ms(2000));
        self.world.replace_server(downtime);
    }
}

/// Gives whether part of the run lay outside the guarantee, or how it failed.
async fn run(seed: u64, is_shared: bool, replicas: RangeInclusive<u32>) -> Result<bool, String> {
    let cap = [4, 10, 10, 30][usize::try_from(seed % 4).unwrap()];
    let longest_call = ms([300, 1000, 4000][usize::try_from(seed % 3).unwrap()]);
    let mut world = World::new(seed, Settings::new(cap, longest_call));
    (world.workers_retry_after, world.counts_room) = (ms(100), true);
    // A quick resend puts more requests in flight together.
    if seed % 5 < 3 {
        world.gives_up_after = ms(100);
    }
    let terms = is_shared.then(|| Terms::draw(cap, &mut world.rng));
    if let Some(terms) = terms {
        (world.limits, world.doubts_copies) = (Box::new(move |pool| terms.apply(pool)), true);
    }
    let replicas = world.rng.random_range(replicas);
    let mut storm = Storm {
        world,
        cap,
        replicas,
        longest_call,
        terms,
    };
    for _ in 0..replicas {
        storm.spawn();
    }
    while storm.world.now < STORM {
        let lull = storm.time(0..2000);
        storm.world.run_for(lull).await;
        storm.strike().await;
    }

    let (last, keep) = (storm.live()[0], LEASE + longest_call);
    let mut world = storm.world;
    (world.flakiness, world.workers_go_on) = (0.0, false);
    for process in &mut world.processes {
        process.stalls_for = Duration::ZERO;
    }
    world.run_for(ms(8000) + keep * 2).await;
    while world
        .starts
        .last()
        .is_some_and(|last| world.now < last.at + ms(10_000))
    {
        world.run_for(keep).await;
    }
    if let Some(terms) = terms {
        terms.check(&world)?;
    }
    if world.peak > cap {
        return Err(format!("{} of {cap} at once", world.peak));
    }

    let allowed = world.now.as_millis() / 2;
    if world.requests as u128 > allowed {
        return Err(format!(
            "{} requests: replicas are spinning",
            world.requests
        ));
    }

    // Each tenant of the storm, as far as the cap goes, and then others.
    let (mut left, mut plans) = (cap, PLANS.into_iter().enumerate());
    while left > 0 {
        let (tenant, plan) = plans.next().unwrap_or((PLANS.len() + left, 1));
        let call = Call {
            tenant: terms.map(|_| (tenant, plan)),
            weight: terms.map_or(1, |_| plan.min(left)),
            ..Call::once(ms(100))
        };
        world.call_after(Duration::ZERO, last, call);
        left -= call.weight;
    }
    world.run_for(ms(50)).await;
    if world.serving != cap {
        return Err(format!("only {} of {cap} came back", world.serving));
    }

    world
        .processes
        .iter_mut()
        .for_each(|process| process.is_dead = true);
    let longest_window = if is_shared { ms(5000) } else { ms(0) };
    world.run_for(keep + LEASE + longest_window + ms(10)).await;
    let keys = world.processes[last].keys.clone().shared();
    if keys
        .all()
        .iter()
        .any(|key| world.server.has(world.now, key))
    {
        return Err("a key was left behind".into());
    }
    Ok(!world.excused_until.is_zero())
}

fn run_all(seeds: Range<u64>, is_shared: bool, replicas: RangeInclusive<u32>) {
    let (mut excused, mut failures) = (0, Vec::new());
    for (runs, seed) in (1..).zip(seeds.clone()) {
        match in_virtual_time(run(seed, is_shared, replicas.clone())) {
            Ok(was_excused) => excused += usize::from(was_excused),
            Err(failure) => {
                println!("seed {seed}: {failure}");
                failures.push(seed);
            }
        }
        if runs % 100 == 0 || seed + 1 == seeds.end {
            let failed = failures.len();
            println!(
                "{replicas:?} replicas: {failed} of {runs} runs failed; {excused} had a loss that no survivor saw"
            );
        }
    }
    assert!(failures.is_empty(), "seeds {failures:?}");
}

#[test]
fn the_cap_holds_under_faults_and_all_of_it_comes_back() {
    run_all(0..20, false, 2..=7);
}

#[test]
#[ignore = "takes minutes; run it with --release"]
fn the_cap_holds_in_a_thousand_runs() {
    run_all(0..1000, false, 2..=7);
}

#[test]
fn a_shared_pools_limits_hold_under_faults_and_all_of_it_comes_back() {
    run_all(0..8, true, 2..=7);
}

#[test]
fn a_shared_pools_limits_hold_under_faults_on_fifty_replicas() {
    run_all(0..2, true, 50..=50);
}

#[test]
#[ignore = "takes minutes; run it with --release"]
fn a_shared_pools_limits_hold_in_a_thousand_runs_on_three_replicas() {
    run_all(0..1000, true, 3..=3);
}

#[test]
#[ignore = "takes most of an hour; run it with --release"]
fn a_shared_pools_limits_hold_in_a_thousand_runs_on_fifty_replicas() {
    run_all(0..1000, true, 50..=50);
}
