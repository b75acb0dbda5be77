//! An adaptive limit among a pool's other settings. `simulator/` tests how well it adapts.

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use bulkhead_core::tower::BulkheadLayer;
use bulkhead_core::{Claim, Outcome, Permit, Pool, PoolBuilder, Reason, Rejected, bulkhead};
use bulkhead_testing::Sandbox;
use futures::future::{BoxFuture, FutureExt, join_all};
use tokio::runtime::{self, Handle};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::{exhaust, load, ms, poll, reason, sized};

const FIRST_LIMIT: usize = 16;
const CALL: Duration = ms(10);

fn adaptive(max: usize) -> PoolBuilder {
    sized(max).adaptive(true)
}

fn limit(pool: &Pool) -> usize {
    pool.stats().limit
}

/// Callers that each call again as soon as they can, on a dependency that queues.
struct Traffic {
    callers: usize,
    workers: usize,
    seconds: u64,
    claim: fn(Claim, usize) -> Claim,
    on_reply: fn(&mut Permit),
}

impl Traffic {
    fn on(workers: usize) -> Self {
        Self {
            callers: 80,
            workers,
            seconds: 3,
            claim: |claim, _| claim,
            on_reply: |_| {},
        }
    }

    /// Gives the limit after each call.
    async fn run(&self, pool: &Pool) -> Vec<usize> {
        let (workers, limits) = (&Semaphore::new(self.workers), &RefCell::new(Vec::new()));
        let end = Instant::now() + Duration::from_secs(self.seconds);
        let caller = |caller| async move {
            while Instant::now() < end {
                let Ok(mut permit) = (self.claim)(pool.claim(), caller).acquire().await else {
                    sleep(CALL).await;
                    continue;
                };
                let _worker = workers.acquire().await;
                sleep(CALL).await;
                (self.on_reply)(&mut permit);
                drop(permit);
                if Instant::now() < end {
                    limits.borrow_mut().push(limit(pool));
                }
            }
        };
        join_all((0..self.callers).map(caller)).await;
        limits.take()
    }

    /// The median of the limits over the second half of the calls.
    async fn settled_limit(&self, pool: &Pool) -> usize {
        let mut limits = self.run(pool).await;
        let mut late = limits.split_off(limits.len() / 2);
        late.sort_unstable();
        late[late.len() / 2]
    }
}

#[track_caller]
fn assert_near(limit: usize, workers: usize) {
    let fitting = workers..=workers * 3 / 2;
    assert!(fitting.contains(&limit), "{limit} is not in {fitting:?}");
}

/// Reports refusals, one call at a time, until the limit can fall no further.
fn refuse_everything(pool: &Pool) {
    for _ in 0..200 {
        pool.claim().force().report(Outcome::Overloaded);
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_finds_the_dependencys_size_with_or_without_a_queue() {
    for (workers, queue) in [(6, 0), (40, 0), (6, 100), (40, 100)] {
        let pool = adaptive(500).queue(queue).build().unwrap();
        assert_eq!(limit(&pool), FIRST_LIMIT);
        assert_near(Traffic::on(workers).settled_limit(&pool).await, workers);
        assert_eq!((pool.stats().max, load(&pool)), (500, (0, 0)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_stays_within_min_and_max_and_max_wins() {
    let pool = adaptive(30).min(20).build().unwrap();
    assert_eq!(Traffic::on(2).run(&pool).await.iter().min(), Some(&20));
    assert_eq!(Traffic::on(90).run(&pool).await.iter().max(), Some(&30));
    pool.set_max(5);
    assert_eq!(limit(&pool), 5);
    pool.set_max(0);
    assert_eq!(limit(&pool), 0);
}

#[tokio::test(start_paused = true)]
async fn moving_max_forgets_nothing() {
    let pool = adaptive(500).build().unwrap();
    Traffic::on(40).run(&pool).await;
    let learnt = limit(&pool);
    assert!(learnt > FIRST_LIMIT);
    for (max, expected) in [(900, learnt), (3, 3), (500, learnt)] {
        pool.set_max(max);
        assert_eq!(limit(&pool), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_live_pool_turns_adaptive_and_back_without_a_jolt() {
    let _sandbox = Sandbox::new();
    let turn = |on| sized(500).adaptive(on).register().unwrap();
    let pool = turn(false);
    let early = pool.claim().weight(100).try_acquire().unwrap();
    turn(true);
    assert_eq!(limit(&pool), 150);
    let later = pool.try_acquire().unwrap();
    turn(false);
    assert_eq!(limit(&pool), 500);
    drop((early, later));
    turn(true);
    assert_near(Traffic::on(8).settled_limit(&pool).await, 8);
}

#[tokio::test(start_paused = true)]
async fn a_member_keeps_its_reserve() {
    let _sandbox = Sandbox::new();
    Pool::builder("family").max(100).register().unwrap();
    let member = adaptive(100).parent("family").reserved(5);
    let pool = member.register().unwrap();
    refuse_everything(&pool);
    assert_eq!(limit(&pool), 5);
    assert_near(Traffic::on(30).settled_limit(&pool).await, 30);
}

#[tokio::test(start_paused = true)]
async fn a_rough_first_reading_at_the_floor_does_not_excuse_a_queue_later() {
    for workers in [15, 35, 50] {
        let pool = adaptive(100).min(5).build().unwrap();
        refuse_everything(&pool);
        assert_near(Traffic::on(workers).settled_limit(&pool).await, workers);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cut_revokes_no_permit_and_rejects_no_waiter() {
    let pool = adaptive(100).queue(1).build().unwrap();
    let (mut permits, _) = exhaust(&pool);
    let mut waiter = Box::pin(pool.claim().weight(50).acquire());
    assert!(poll(&mut waiter).is_pending());
    for mut permit in permits.drain(..4) {
        permit.report(Outcome::Overloaded);
    }
    assert!(limit(&pool) < 12);
    assert_eq!(load(&pool), (12, 1));

    // It is heavier than the limit, so it runs once the pool is empty.
    drop(permits);
    assert_eq!(waiter.await.unwrap().weight(), 50);
    assert_eq!(
        reason(pool.claim().weight(101).try_acquire()),
        Reason::Oversized
    );
}

#[tokio::test(start_paused = true)]
async fn headroom_follows_the_limit_and_shed_calls_raise_it() {
    let pool = adaptive(500).headroom_percent(50).build().unwrap();
    let low = || pool.claim().priority(-1).try_acquire();
    let permits: Vec<_> = (0..FIRST_LIMIT / 2).map(|_| low().unwrap()).collect();
    assert_eq!(reason(low()), Reason::Shed);
    drop(permits);

    let mut traffic = Traffic::on(30);
    traffic.claim = |claim, _| claim.priority(-1);
    let for_low_priority = traffic.settled_limit(&pool).await / 2;
    assert_near(for_low_priority, 30);
}

#[tokio::test(start_paused = true)]
async fn a_key_at_its_own_limit_is_no_reason_to_grow() {
    for queue in [0, 100] {
        let pool = adaptive(500).max_per_key(3).queue(queue).build().unwrap();
        let mut traffic = Traffic::on(100);
        traffic.claim = |claim, _| claim.key("greedy");
        let limits = traffic.run(&pool).await;
        assert!(limits.iter().all(|&limit| limit == FIRST_LIMIT));
    }
}

#[tokio::test(start_paused = true)]
async fn fair_keys_do_not_stop_the_limit_from_growing() {
    let pool = adaptive(500).fair_keys(true).build().unwrap();
    let mut traffic = Traffic::on(40);
    traffic.claim = |claim, caller| claim.key(caller % 2);
    assert!(traffic.settled_limit(&pool).await >= 40);
}

#[tokio::test(start_paused = true)]
async fn the_limit_counts_weight() {
    let pool = adaptive(50_000).build().unwrap();
    let mut traffic = Traffic::on(8);
    traffic.claim = |claim, _| claim.weight(100);
    assert_near(traffic.settled_limit(&pool).await / 100, 8);
}

#[tokio::test(start_paused = true)]
async fn permits_that_change_weight_leave_the_limit_sound() {
    let pool = adaptive(500).build().unwrap();
    for weight in [0, 400, 0] {
        let mut permit = pool.claim().weight(10).try_acquire().unwrap();
        permit.set_weight(weight);
        permit.report(Outcome::Ignore);
    }
    assert_near(Traffic::on(8).settled_limit(&pool).await, 8);
}

#[tokio::test(start_paused = true)]
async fn ignored_calls_teach_nothing() {
    let pool = adaptive(500).build().unwrap();
    let mut traffic = Traffic::on(2);
    traffic.on_reply = |permit| permit.report(Outcome::Ignore);
    let limits = traffic.run(&pool).await;
    assert!(limits.iter().all(|&limit| limit == FIRST_LIMIT));
}

/// Each way of making a call that lasts for the given time.
const SHAPES: [fn(Pool, Duration) -> BoxFuture<'static, ()>; 6] = {
    #[bulkhead(pool = pool, fallback = ())]
    async fn plain(pool: Pool, lasts: Duration) {
        sleep(lasts).await;
    }

    #[bulkhead(pool = pool, fallback = (), classify = |()| Outcome::Normal)]
    async fn classified(pool: Pool, lasts: Duration) {
        sleep(lasts).await;
    }

    #[bulkhead(pool = pool, fallback = (), permit = _slot)]
    async fn with_permit(pool: Pool, lasts: Duration) {
        sleep(lasts).await;
    }

    #[bulkhead(pool = pool, fallback = ())]
    fn boxed(pool: Pool, lasts: Duration) -> BoxFuture<'static, ()> {
        Box::pin(async move { sleep(lasts).await })
    }

    [
        |pool, lasts| async move { _ = pool.run(sleep(lasts)).await }.boxed(),
        |pool, lasts| plain(pool, lasts).boxed(),
        |pool, lasts| classified(pool, lasts).boxed(),
        |pool, lasts| with_permit(pool, lasts).boxed(),
        boxed,
        |pool, lasts| {
            let service = service_fn(|lasts| sleep(lasts).map(Ok::<_, Infallible>));
            let service = BulkheadLayer::new(pool).layer(service);
            service.oneshot(lasts).map(drop).boxed()
        },
    ]
};

#[tokio::test(start_paused = true)]
async fn the_limit_falls_while_every_call_times_out_and_rises_once_they_end_in_time() {
    for (shape, call) in SHAPES.into_iter().enumerate() {
        let pool = adaptive(500).build().unwrap();
        let round = async |lasts| {
            join_all((0..40).map(|_| timeout(CALL * 3, call(pool.clone(), lasts)))).await;
        };
        for _ in 0..100 {
            let before = limit(&pool);
            round(CALL * 4).await;
            assert!(limit(&pool) <= before, "shape {shape}");
        }
        assert_eq!(limit(&pool), 1, "shape {shape}");
        for _ in 0..500 {
            round(CALL * 2).await;
        }
        assert!(limit(&pool) >= 40, "shape {shape}");
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_dropped_early_teach_nothing() {
    let pool = adaptive(500).build().unwrap();
    Traffic::on(40).run(&pool).await;
    let learnt = limit(&pool);
    for _ in 0..1000 {
        let call = || timeout(CALL / 2, pool.run(sleep(CALL)));
        join_all((0..100).map(|_| call())).await;
        assert_eq!(limit(&pool), learnt);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bare_permit_counts_a_timeout_if_it_reports_overload_until_its_reply() {
    let pool = adaptive(500).build().unwrap();
    let call = async |lasts| {
        let mut permit = pool.acquire().await?;
        permit.report(Outcome::Overloaded);
        sleep(lasts).await;
        permit.report(Outcome::Normal);
        Ok::<_, Rejected>(())
    };
    for (lasts, limits) in [(CALL, 40..=500), (CALL * 4, 1..=1)] {
        for _ in 0..100 {
            join_all((0..40).map(|_| timeout(CALL * 3, call(lasts)))).await;
        }
        assert!(limits.contains(&limit(&pool)), "{}", limit(&pool));
    }
}

#[tokio::test(start_paused = true)]
async fn sixteen_calls_fit_from_cold_whatever_they_weigh() {
    for after_a_light_call in [false, true] {
        let pool = adaptive(400_000).build().unwrap();
        if after_a_light_call {
            pool.run(sleep(CALL)).await.unwrap();
        }
        let heavy = || pool.claim().weight(2000).try_acquire().ok();
        let permits: Vec<_> = std::iter::from_fn(heavy).collect();
        assert_eq!(permits.len(), FIRST_LIMIT);
    }
}

#[tokio::test(start_paused = true)]
async fn lowering_max_under_traffic_forgets_nothing() {
    for lowered in [0, 3] {
        let pool = adaptive(200).build().unwrap();
        let mut traffic = Traffic::on(90);
        (traffic.callers, traffic.seconds) = (150, 7);
        let operator = async {
            sleep(Duration::from_secs(3)).await;
            let learnt = limit(&pool);
            assert_near(learnt, 90);
            pool.set_max(lowered);
            sleep(Duration::from_secs(3)).await;
            pool.set_max(200);
            assert_eq!(limit(&pool), learnt);
            sleep(Duration::from_millis(900)).await;
            assert_near(limit(&pool), 90);
        };
        tokio::join!(traffic.run(&pool), operator);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_without_timeouts_lets_only_a_few_more_calls_through() {
    let pool = adaptive(500).build().unwrap();
    Traffic::on(40).run(&pool).await;
    let (learnt, mut hung) = (limit(&pool), Vec::new());
    for _ in 0..100 {
        hung.extend(exhaust(&pool).0);
        sleep(CALL * 10).await;
    }
    assert!((learnt + 1..=learnt + 3).contains(&hung.len()));
}

#[tokio::test(start_paused = true)]
async fn long_lived_holders_never_take_the_whole_limit() {
    let pool = adaptive(500).build().unwrap();
    let _streams: Vec<_> = (0..14).map(|_| pool.try_acquire().unwrap()).collect();
    let mut traffic = Traffic::on(4);
    (traffic.callers, traffic.seconds) = (30, 18);
    let limits = traffic.run(&pool).await;
    assert!(limits.iter().all(|&limit| limit > 14));
    assert!(limits.len() > 18 * 400 * 85 / 100, "{}", limits.len());
}

#[tokio::test(start_paused = true)]
async fn waiters_behind_streams_are_served_although_no_other_call_comes() {
    for has_learnt in [false, true] {
        let pool = adaptive(500).queue(100).build().unwrap();
        if has_learnt {
            Traffic::on(8).run(&pool).await;
        }
        let streams = join_all((0..limit(&pool) + 40).map(|_| pool.acquire()));
        let streams = timeout(Duration::from_secs(60), streams).await.unwrap();
        assert!(streams.iter().all(Result::is_ok));

        sleep(Duration::from_secs(2)).await;
        assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn nested_calls_that_fit_max_do_not_deadlock_below_it() {
    let pool = adaptive(100).queue(100).build().unwrap();
    let nested = || pool.run(async { pool.run(sleep(CALL)).await });
    let outer = || async {
        let _permit = pool.acquire().await?;
        sleep(CALL).await;
        nested().await?
    };
    let calls = join_all((0..30).map(|_| outer()));
    let ends = timeout(Duration::from_secs(60), calls).await.unwrap();
    assert!(ends.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn waiters_that_their_key_stops_do_not_raise_the_limit_in_time() {
    let pool = adaptive(500).max_per_key(1).queue(1).build().unwrap();
    let call = || pool.claim().key("greedy").acquire();
    let _held = call().await.unwrap();
    assert!(timeout(Duration::from_secs(60), call()).await.is_err());
    assert_eq!(limit(&pool), FIRST_LIMIT);
}

#[test]
fn a_waiter_needs_no_timers() {
    let pool = adaptive(1).queue(1).build().unwrap();
    let call = || pool.run(tokio::task::yield_now());
    let runtime = runtime::Builder::new_current_thread().build().unwrap();
    let ends = runtime.block_on(join_all([call(), call()]));
    assert!(ends.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn calls_that_take_no_time_do_no_harm() {
    let pool = adaptive(500).build().unwrap();
    for _ in 0..100 {
        (0..50).for_each(|_| drop(pool.try_acquire().unwrap()));
        sleep(CALL).await;
    }
    assert_eq!(limit(&pool), FIRST_LIMIT);
    assert_near(Traffic::on(30).settled_limit(&pool).await, 30);
}

#[test]
fn the_same_calls_give_the_same_limits() {
    #[tokio::main(flavor = "current_thread", start_paused = true)]
    async fn limits() -> Vec<usize> {
        let _sandbox = Sandbox::new();
        let mut traffic = Traffic::on(4);
        // Long enough for a routine probe, whose moment follows the date under a real clock.
        (traffic.callers, traffic.seconds) = (30, 17);
        traffic.run(&adaptive(500).register().unwrap()).await
    }
    let first = limits();
    assert!(first[first.len() / 2..].iter().any(|&limit| limit < 4));
    assert!(first == limits());
}

#[tokio::test]
async fn blocking_calls_teach_the_limit_and_keep_to_it() {
    #[bulkhead(pool = pool, blocking, classify = |_| Outcome::Overloaded)]
    async fn refused(pool: Pool) -> Result<(), Rejected> {
        Ok(())
    }

    let pool = adaptive(64).min(2).build().unwrap();
    for _ in 0..200 {
        refused(pool.clone()).await.unwrap();
    }
    assert_eq!(limit(&pool), 2);
    let _held = exhaust(&pool);
    assert_eq!(reason(refused(pool).await), Reason::Full);
}

#[test]
fn threads_that_move_the_limit_at_once_leave_the_pool_sound() {
    let pool = adaptive(64).min(2).build().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| refuse_everything(&pool));
        }
        (0..200).for_each(|round| pool.set_max(2 + round % 63));
    });
    pool.set_max(64);
    refuse_everything(&pool);
    assert_eq!((limit(&pool), load(&pool)), (2, (0, 0)));
}
