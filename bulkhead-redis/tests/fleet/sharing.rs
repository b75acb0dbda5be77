//! The rules of a shared pool, on the test server, in paused time.

use std::time::Duration;

use bulkhead_core::{Claim, Outcome, Permit, Pool, PoolBuilder, Reason, Rejected, UNLIMITED};
use bulkhead_redis::testing::Server;
use bulkhead_redis::{Cap, Fleet};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::support::{log_with, patient};

pub const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub struct Sharer {
    pub fleet: Fleet,
    pub pool: Pool,
    pub cap: Cap,
}

impl Sharer {
    pub fn start(fleet: Fleet, pool: PoolBuilder) -> Self {
        let pool = pool.build().unwrap();
        let cap = fleet.share(&pool).longest_call(MINUTE).start().unwrap();
        Self { fleet, pool, cap }
    }

    /// Replicas that are ready, and have nothing left to say.
    pub async fn many(server: &Server, count: usize, pool: impl Fn() -> PoolBuilder) -> Vec<Self> {
        let start = |_| Self::start(server.fleet("shop"), pool());
        let all: Vec<_> = (0..count).map(start).collect();
        for replica in &all {
            let ready = timeout(SECOND * 10, replica.cap.ready()).await;
            assert!(ready.is_ok(), "{:?}", replica.cap);
        }
        sleep(ms(20)).await;
        all
    }

    fn key(&self, key: &str) -> Claim {
        self.pool.claim().key(key)
    }

    async fn refusal(&self) -> Reason {
        refused(self.pool.claim()).await.reason()
    }
}

pub fn vendor(max: usize) -> PoolBuilder {
    Pool::builder("vendor").max(max)
}

async fn replicas<const N: usize>(pool: impl Fn() -> PoolBuilder) -> (Server, [Sharer; N]) {
    let server = Server::new();
    let all = Sharer::many(&server, N, pool).await;
    (server, all.try_into().ok().unwrap())
}

/// A replica that has just lost the server, and may run two calls without it.
async fn cut_off_replica(server: &Server, pool: PoolBuilder) -> (Fleet, Pool) {
    let (fleet, pool) = (server.fleet("shop"), pool.build().unwrap());
    let cap = fleet.share(&pool).longest_call(MINUTE).when_unreachable(2);
    cap.start().unwrap().ready().await;
    server.cut_off(&fleet);
    settle().await;
    (fleet, pool)
}

async fn take(claim: Claim) -> Permit {
    timeout(ms(10), claim.acquire()).await.unwrap().unwrap()
}

async fn refused(claim: Claim) -> Rejected {
    timeout(ms(10), claim.acquire()).await.unwrap().unwrap_err()
}

/// A call that waits in the queue.
async fn waiting(claim: Claim) -> JoinHandle<Result<Permit, Rejected>> {
    let call = tokio::spawn(claim.acquire());
    sleep(ms(10)).await;
    assert!(!call.is_finished());
    call
}

async fn served(call: JoinHandle<Result<Permit, Rejected>>) -> Permit {
    timeout(ms(10), call).await.unwrap().unwrap().unwrap()
}

/// Lets Redis hear of what has just happened.
async fn settle() {
    sleep(ms(5)).await;
}

#[track_caller]
fn assert_retry_after(rejected: &Rejected, about: Duration) {
    let wait = rejected.retry_after().unwrap();
    assert!(
        about <= wait + ms(30) && wait <= about + about / 50 + ms(25),
        "{wait:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_total_is_the_smallest_max_and_follows_live_changes() {
    let (_, [a, b]) = replicas(|| vendor(2)).await;
    let _calls = (take(a.pool.claim()).await, take(b.pool.claim()).await);
    assert_eq!(a.refusal().await, Reason::FleetFull);
    a.pool.set_max(3);
    settle().await;
    assert_eq!(a.refusal().await, Reason::FleetFull);
    b.pool.set_max(4);
    settle().await;
    let third = take(a.pool.claim()).await;
    assert_eq!(b.refusal().await, Reason::FleetFull);
    drop(third);
    b.cap.set_limit(2);
    settle().await;
    assert_eq!(
        (a.refusal().await, a.cap.status().limit),
        (Reason::FleetFull, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_total_that_one_replica_holds_alone_is_full() {
    let (_, [a, b]) = replicas(|| vendor(3)).await;
    b.cap.set_limit(1);
    settle().await;
    let _call = take(a.pool.claim()).await;
    assert_eq!(
        (a.refusal().await, b.refusal().await),
        (Reason::Full, Reason::FleetFull)
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_of_any_length_is_judged_by_the_callers_figure_against_all_replicas() {
    let (_, [a, b]) = replicas(|| vendor(10).max_per_key(1)).await;
    for key in ["", "a b:c|\0\n{é}", &"long".repeat(250_000)] {
        let first = take(a.key(key)).await;
        assert_eq!(refused(b.key(key)).await.reason(), Reason::KeyFull);
        let second = take(b.key(key).key_max(2)).await;
        drop((take(b.pool.claim()).await, first, second));
        settle().await;
        drop(take(b.key(key)).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_from_one_key_costs_no_other_its_answer() {
    let (_, [a]) = replicas(|| vendor(3).max_per_key(1)).await;
    let burst: Vec<_> = (0..1000)
        .map(|_| tokio::spawn(a.key("noisy").acquire()))
        .collect();
    tokio::task::yield_now().await;
    let _quiet = take(a.key("quiet")).await;
    let mut answers = Vec::new();
    for call in burst {
        answers.push(call.await.unwrap().map_err(|rejected| rejected.reason()));
    }
    let is_key_full = |answer: &&Result<_, _>| matches!(answer, Err(Reason::KeyFull));
    assert_eq!(answers.iter().filter(is_key_full).count(), 999);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_its_key_stops_holds_up_only_that_key_and_gets_its_turn() {
    let (_, [a, b]) = replicas(|| vendor(3).max_per_key(1).queue(9)).await;
    let first = take(a.key("acme")).await;
    let elsewhere = waiting(b.key("acme")).await;
    let here = waiting(a.key("acme")).await;
    drop(take(b.key("other")).await);
    drop(first);
    let second = served(elsewhere).await;
    assert!(!here.is_finished());
    drop(second);
    drop(served(here).await);
}

#[tokio::test(start_paused = true)]
async fn a_freed_permit_goes_to_the_highest_priority_and_then_to_whoever_holds_fewest() {
    let (_, [a, b, c]) = replicas(|| vendor(3).queue(9)).await;
    let _kept = take(a.pool.claim().weight(2)).await;
    let freed = take(b.pool.claim()).await;
    let of_holder = waiting(a.pool.claim()).await;
    let low = waiting(b.pool.claim()).await;
    let high = waiting(c.pool.claim().priority(1)).await;
    drop(freed);
    drop(served(high).await);
    drop(served(low).await);
    drop(served(of_holder).await);
}

#[tokio::test(start_paused = true)]
async fn the_headroom_is_the_fleets() {
    let (_, [a, b]) = replicas(|| vendor(10).headroom_percent(30).fair_keys(true)).await;
    let _batch = take(a.key("big").weight(7).priority(-1)).await;
    assert_eq!(
        refused(b.pool.claim().priority(-1)).await.reason(),
        Reason::Shed
    );
    assert_eq!(refused(b.key("big")).await.reason(), Reason::KeyFull);
    drop(take(b.key("small")).await);

    let (_, [a, b]) = replicas(|| vendor(10).headroom_percent(30).budget(100, MINUTE)).await;
    drop(take(a.pool.claim().cost(70)).await);
    assert_eq!(
        refused(b.pool.claim().priority(-1)).await.reason(),
        Reason::Shed
    );
    drop(take(b.pool.claim().cost(30)).await);
}

#[tokio::test(start_paused = true)]
async fn allowances_count_every_replica_and_say_when_to_retry() {
    let limits = || {
        vendor(UNLIMITED)
            .rate(3, SECOND * 10)
            .rate_per_key(1, SECOND)
    };
    let (_, [a, b]) = replicas(limits).await;
    drop(take(a.key("acme")).await);
    let rejected = refused(b.key("acme")).await;
    assert_eq!(rejected.reason(), Reason::KeyRateLimited);
    assert_retry_after(&rejected, SECOND);
    drop((
        take(b.key("acme").key_rate(2)).await,
        take(a.key("other")).await,
    ));
    let rejected = refused(b.key("third")).await;
    assert_eq!(rejected.reason(), Reason::RateLimited);
    assert_retry_after(&rejected, SECOND * 10);
    sleep(rejected.retry_after().unwrap()).await;
    drop(take(b.key("third")).await);
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_wait_would_end_too_soon_is_refused_at_once_and_another_waits() {
    let (_, [a, b]) = replicas(|| vendor(9).rate(1, SECOND).queue(9)).await;
    drop(take(a.pool.claim()).await);
    let (start, soon) = (Instant::now(), Instant::now() + ms(500));
    assert_eq!(
        refused(b.pool.claim().deadline(soon)).await.reason(),
        Reason::RateLimited
    );
    drop(b.pool.acquire().await.unwrap());
    assert!((SECOND..ms(1045)).contains(&start.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn corrected_costs_forced_calls_and_cancelled_ones_reach_the_others() {
    let limits = || {
        vendor(9)
            .budget(100, MINUTE)
            .budget_per_key(100, MINUTE)
            .queue(9)
    };
    let (_, [a, b]) = replicas(limits).await;
    let mut cancelled = Box::pin(a.pool.claim().cost(100).acquire());
    assert!(timeout(ms(0), &mut cancelled).await.is_err());
    settle().await;
    drop(cancelled);
    settle().await;

    let mut call = take(a.pool.claim().cost(60)).await;
    sleep(SECOND * 5).await;
    call.set_cost(90);
    settle().await;
    let costly = waiting(b.pool.claim().cost(80)).await;
    call.set_cost(20);
    drop(served(costly).await);

    call.set_cost(10);
    drop(a.pool.claim().cost(10).force());
    settle().await;
    drop(take(b.pool.claim().cost(0)).await);
    waiting(b.pool.claim()).await.abort();
}

#[tokio::test(start_paused = true)]
async fn pauses_and_resumes_reach_every_replica() {
    let (_, [a, b]) = replicas(|| vendor(9)).await;
    take(a.key("acme")).await.report(Outcome::PauseKey(MINUTE));
    settle().await;
    assert_eq!(
        refused(b.key("acme")).await.reason(),
        Reason::KeyRateLimited
    );
    take(b.key("other"))
        .await
        .report(Outcome::Pause(SECOND * 30));
    settle().await;
    let rejected = refused(a.key("other")).await;
    assert_eq!(rejected.reason(), Reason::Paused);
    assert_retry_after(&rejected, SECOND * 30);

    b.pool.resume();
    settle().await;
    drop((take(a.key("acme")).await, take(b.key("acme")).await));
    a.pool.pause(Duration::MAX);
    settle().await;
    assert_eq!(b.refusal().await, Reason::Paused);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_was_long_cut_off_hears_of_a_resume_and_counts_its_keys_again() {
    let (server, [a, b]) = replicas(|| vendor(9).max_per_key(1)).await;
    let _call = take(b.key("acme")).await;
    a.pool.pause(MINUTE * 60);
    settle().await;
    server.cut_off(&b.fleet);
    a.pool.resume();
    sleep(MINUTE * 2).await;
    server.reconnect(&b.fleet);
    sleep(SECOND).await;
    drop(take(b.key("other")).await);
    assert_eq!(refused(a.key("acme")).await.reason(), Reason::KeyFull);
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_the_replicas_report_their_keys_charges_and_pauses() {
    let limits = || vendor(900).budget(2000, MINUTE).budget_per_key(100, MINUTE);
    let (server, [a, b]) = replicas(limits).await;
    let mut held = Vec::new();
    for key in 0..500 {
        held.push(take(a.pool.claim().key(key)).await);
    }
    drop(take(a.key("spent").cost(100)).await);
    take(a.key("paused"))
        .await
        .report(Outcome::PauseKey(MINUTE));
    server.restart();
    sleep(ms(500)).await;
    assert_eq!(b.refusal().await, Reason::FleetRecovering);
    sleep(ms(600)).await;

    for key in 0..500 {
        assert_eq!(
            refused(b.pool.claim().key(key).key_max(1)).await.reason(),
            Reason::KeyFull
        );
    }
    for key in ["spent", "paused"] {
        assert_eq!(refused(b.key(key)).await.reason(), Reason::KeyRateLimited);
    }
    let rest = |cost| b.key("new").key_budget(2000).cost(cost);
    assert_eq!(refused(rest(1400)).await.reason(), Reason::RateLimited);
    drop(take(rest(1399)).await);
}

#[tokio::test(start_paused = true)]
async fn every_tenant_is_served_soon_after_a_failover_of_any_length() {
    for outage in [SECOND * 30, SECOND * 300] {
        let (server, all) = replicas::<3>(|| vendor(9).max_per_key(1)).await;
        let _call = take(all[0].key("busy")).await;
        for replica in &all {
            server.cut_off(&replica.fleet);
        }
        sleep(outage).await;
        assert_eq!(all[1].refusal().await, Reason::FleetUnreachable);
        server.restart();
        for replica in &all {
            server.reconnect(&replica.fleet);
        }
        sleep(ms(1100)).await;
        drop(take(all[1].key("acme")).await);
        assert_eq!(refused(all[2].key("busy")).await.reason(), Reason::KeyFull);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_replicas_keys_come_back_after_its_longest_call() {
    let (server, [a, b]) = replicas(|| vendor(9).max_per_key(1)).await;
    let _call = take(a.key("acme")).await;
    server.cut_off(&a.fleet);
    sleep(MINUTE).await;
    assert_eq!(refused(b.key("acme")).await.reason(), Reason::KeyFull);
    sleep(SECOND * 4).await;
    drop(take(b.key("acme")).await);
}

#[tokio::test(start_paused = true)]
async fn charges_outlast_the_replicas_that_made_them() {
    let limits = || vendor(9).budget(100, MINUTE * 60);
    let (server, [old]) = replicas(limits).await;
    let mut call = take(old.pool.claim()).await;
    call.set_cost(100);
    drop(call);
    old.cap.leave().await;
    sleep(MINUTE * 10).await;
    let new = Sharer::many(&server, 1, limits).await;
    assert_eq!(new[0].refusal().await, Reason::RateLimited);
}

#[tokio::test(start_paused = true)]
async fn without_redis_a_replica_keeps_the_limits_alone_and_reports_its_calls_later() {
    let limits = || vendor(9).max_per_key(1).rate(3, MINUTE);
    let (server, [b]) = replicas(limits).await;
    let (fleet, a) = cut_off_replica(&server, limits()).await;
    let _calls = (take(a.claim().key(1)).await, take(a.claim().key(2)).await);
    assert_eq!(refused(a.claim().key(1)).await.reason(), Reason::KeyFull);
    assert_eq!(
        refused(a.claim().key(3)).await.reason(),
        Reason::FleetUnreachable
    );

    server.reconnect(&fleet);
    settle().await;
    assert_eq!(refused(b.key("1")).await.reason(), Reason::KeyFull);
    drop(take(b.key("3")).await);
    assert_eq!(refused(b.key("4")).await.reason(), Reason::RateLimited);
}

#[tokio::test(start_paused = true)]
async fn more_calls_without_redis_than_can_be_listed_are_still_counted() {
    let limits = || vendor(9).max_per_key(1).rate(60_001, MINUTE * 60);
    let (server, [b]) = replicas(limits).await;
    let (fleet, a) = cut_off_replica(&server, limits()).await;
    let _call = take(a.claim().key("acme")).await;
    for _ in 0..60_000 {
        drop(a.try_acquire().unwrap());
    }
    server.reconnect(&fleet);
    sleep(ms(20)).await;
    assert_eq!(refused(b.key("acme")).await.reason(), Reason::KeyFull);
    assert_eq!(b.refusal().await, Reason::RateLimited);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_caps_waits_at_priority_zero() {
    for (priority, goes_first) in [(1, true), (-1, false)] {
        let (server, [sharer]) = replicas(|| vendor(1).queue(5)).await;
        let capped = vendor(9).queue(5).build().unwrap();
        let cap = server.fleet("shop").cap(&capped, 1).longest_call(MINUTE);
        cap.start().unwrap().ready().await;
        sleep(SECOND).await;
        let running = take(sharer.pool.claim()).await;
        let of_sharer = waiting(sharer.pool.claim().priority(priority)).await;
        let of_cap = waiting(capped.claim()).await;
        drop(running);
        let [first, second] = if goes_first {
            [of_sharer, of_cap]
        } else {
            [of_cap, of_sharer]
        };
        drop(served(first).await);
        drop(timeout(ms(110), second).await.unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn replicas_that_cap_and_replicas_that_share_hold_one_total_and_neither_starves() {
    for queues in [[50, 50], [0, 50], [50, 0]] {
        let (server, [sharer]) = replicas(|| vendor(6).queue(queues[0])).await;
        let capped = vendor(100).queue(queues[1]).build().unwrap();
        let cap = server.fleet("shop").cap(&capped, 6).longest_call(MINUTE);
        cap.start().unwrap().ready().await;
        sleep(SECOND).await;
        // The idle permits are recalled.
        drop(take(sharer.pool.claim().weight(6)).await);

        let (pools, end) = ([sharer.pool, capped], Instant::now() + SECOND * 5);
        let work = |pools: [Pool; 2], which: usize| async move {
            while Instant::now() < end {
                let call = pools[which].acquire().await;
                assert!(pools[0].stats().in_use + pools[1].stats().in_use <= 6);
                sleep(ms(if call.is_ok() { 100 } else { 10 })).await;
            }
        };
        let workers: Vec<_> = (0..16)
            .map(|n| tokio::spawn(work(pools.clone(), n % 2)))
            .collect();
        for worker in workers {
            worker.await.unwrap();
        }
        let calls = pools.map(|pool| pool.stats().admitted);
        assert!(
            calls.iter().all(|&count| count > 60),
            "{queues:?}: {calls:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_is_not_enforced_counts_only_what_the_fleet_would_refuse() {
    let (_, [a, b]) = replicas(|| vendor(1).enforce(false).queue(5)).await;
    let _calls = (take(a.pool.claim()).await, take(b.pool.claim()).await);
    assert_eq!([a, b].map(|it| it.pool.stats().would_reject), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_wait_is_refused_with_one_warning() {
    let warnings = || log_with(&["\"impatient\"", "Fleet::cap"]);
    assert!(warnings().is_empty());
    let (_, [a]) = replicas(|| Pool::builder("impatient").max(9)).await;
    for _ in 0..2 {
        assert_eq!(
            a.pool.try_acquire().unwrap_err().reason(),
            Reason::FleetFull
        );
    }
    assert_eq!(warnings().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_member_is_shared_within_its_own_parent_which_cannot_be() {
    let (server, parent) = (
        Server::new(),
        Pool::builder("upstreams").max(1).register().unwrap(),
    );
    let pool = Pool::builder("upstream")
        .max(2)
        .queue(5)
        .parent("upstreams")
        .reserved(0);
    let (fleet, pool) = (server.fleet("shop"), pool.register().unwrap());
    let cap = fleet.share(&pool).longest_call(MINUTE).start().unwrap();
    let member = Sharer { fleet, pool, cap };
    member.cap.ready().await;
    let first = take(member.pool.claim()).await;
    let second = waiting(member.pool.claim()).await;
    drop(first);
    drop(served(second).await);

    let (fleet, closed, capped) = (
        &member.fleet,
        vendor(1).build().unwrap(),
        vendor(1).build().unwrap(),
    );
    closed.close();
    patient(&server.fleet("other"), &capped, 1).start().unwrap();
    let cases = [
        (&parent, "parent"),
        (&closed, "closed"),
        (&capped, "already"),
        (&member.pool, "already"),
    ];
    for (pool, cause) in cases {
        let error = fleet.share(pool).longest_call(MINUTE).start().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(patient(fleet, &member.pool, 1).start().is_err());
    drop(take(member.pool.claim()).await);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_refused_at_once_holds_up_no_other() {
    for limit in [PoolBuilder::budget, PoolBuilder::budget_per_key] {
        let limits = || limit(vendor(9), 1000, MINUTE).queue(9).max_wait(SECOND);
        let (_, [a, b]) = replicas(limits).await;
        drop(take(a.pool.claim().cost(900)).await);
        let _both = tokio::join!(refused(b.pool.claim().cost(500)), take(b.pool.claim()));
        refused(b.pool.claim().cost(500)).await;
        drop(take(a.pool.claim()).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_comes_back_brings_no_lapsed_charge_and_no_old_resume() {
    let (server, [a, b]) = replicas(|| vendor(9).rate(1, SECOND * 10)).await;
    server.cut_off(&b.fleet);
    drop(b.pool.claim().force());
    b.pool.resume();
    sleep(SECOND * 20).await;
    a.pool.pause(SECOND * 2);
    settle().await;
    server.reconnect(&b.fleet);
    sleep(SECOND).await;
    assert_eq!(a.refusal().await, Reason::Paused);
    sleep(SECOND * 2).await;
    drop(take(a.pool.claim()).await);
}

#[tokio::test(start_paused = true)]
async fn a_replica_with_long_calls_gets_its_turns_at_a_shared_allowance() {
    let allowances = [
        PoolBuilder::rate,
        PoolBuilder::budget,
        PoolBuilder::rate_per_key,
        PoolBuilder::budget_per_key,
    ];
    for (allowance, max) in allowances.into_iter().zip([99, 14].into_iter().cycle()) {
        let (_, [a, b]) = replicas(|| allowance(vendor(max), 1, ms(200)).queue(99)).await;
        let _long = take(a.key("acme").weight(10)).await;
        for replica in [&a, &b] {
            for _ in 0..30 {
                let call = replica.key("acme").acquire();
                tokio::spawn(async { drop(call.await) });
            }
        }
        sleep(SECOND * 5).await;
        let served = [a.pool.stats().admitted - 1, b.pool.stats().admitted];
        assert!(served.iter().all(|&calls| calls >= 10), "{served:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_queued_without_an_answer_is_refused_if_its_wait_proves_too_short() {
    let allowances = [PoolBuilder::budget, PoolBuilder::budget_per_key];
    let reasons = [Reason::RateLimited, Reason::KeyRateLimited];
    for (allowance, reason) in allowances.into_iter().zip(reasons) {
        for is_recovery in [true, false] {
            let limits = || allowance(vendor(9), 100, MINUTE).queue(400);
            let (server, [a, b]) = replicas(|| limits().max_wait(SECOND * 10)).await;
            drop(take(a.key("acme").cost(90)).await);
            if is_recovery {
                server.restart();
            } else {
                server.cut_off(&b.fleet);
            }
            settle().await;
            let call = |cost| b.key("acme").cost(cost);
            let costly: Vec<_> = (0..300).map(|_| tokio::spawn(call(20).acquire())).collect();
            let cheap = waiting(call(10)).await;
            server.reconnect(&b.fleet);
            for call in costly {
                let rejected = call.await.unwrap().unwrap_err();
                assert_eq!(rejected.reason(), reason);
                assert!(rejected.retry_after().unwrap() > SECOND * 58);
            }
            drop(timeout(SECOND * 2, cheap).await.unwrap().unwrap().unwrap());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_had_its_answer_keeps_its_place_through_a_longer_pause() {
    let (server, [a, b]) = replicas(|| vendor(9).queue(9).max_wait(SECOND * 10)).await;
    server.restart();
    settle().await;
    let running = a.pool.claim().weight(9).acquire().await.unwrap();
    sleep(SECOND * 4).await;
    let call = waiting(b.pool.claim()).await;
    a.pool.pause(MINUTE);
    drop(running);
    sleep(SECOND).await;
    a.pool.resume();
    drop(served(call).await);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_too_short_for_an_allowance_is_refused_although_permits_are_lacking_too() {
    for limits in [|| vendor(1), || vendor(9).max_per_key(1)] {
        let limits = || limits().rate(1, MINUTE).queue(9).max_wait(SECOND);
        let (_, [a, b]) = replicas(limits).await;
        let _call = take(a.key("acme")).await;
        let rejected = refused(b.key("acme")).await;
        assert_eq!(rejected.reason(), Reason::RateLimited);
        assert_retry_after(&rejected, MINUTE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_its_key_stops_is_not_given_the_wait_of_one_that_was_refused() {
    let limits = || vendor(9).budget(1000, MINUTE).rate_per_key(1, ms(200));
    let (_, [a, b]) = replicas(|| limits().queue(9).max_wait(SECOND)).await;
    drop(take(a.key("acme").cost(900)).await);
    let (_, cheap) = tokio::join!(refused(b.key("other").cost(500)), b.key("acme").acquire());
    drop(cheap.unwrap());
}
