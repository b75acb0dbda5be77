use bulkhead_core::{Pool, Reason};
use bulkhead_testing::{Faults, Sandbox};
use tokio::time::{Instant, timeout};

use crate::support::*;

fn faulty(queue: usize) -> (Pool, Faults) {
    let pool = sized(1).queue(queue).build().unwrap();
    // Past its first call a pool admits without the lock, and faults must still apply.
    drop(pool.try_acquire());
    let faults = Faults::on(&pool);
    (pool, faults)
}

#[tokio::test(start_paused = true)]
async fn slow_delays_each_body_once_through_every_entry_point_that_can_wait() {
    let ((pool, faults), start) = (faulty(9), Instant::now());
    faults.slow(ms(100));
    let now = || async move { start.elapsed() };
    let job = pool.spawn(now()).unwrap();
    let ticket = pool.enqueue().unwrap();
    let times = tokio::join!(
        job,
        async { ticket.await.map(|_| start.elapsed()) },
        pool.run(now())
    );
    assert_eq!(times, (Ok(ms(100)), Ok(ms(200)), Ok(ms(300))));
    assert!(pool.try_acquire().is_ok());
}

#[tokio::test(start_paused = true)]
async fn heal_ends_stalls_and_delays_at_once() {
    let (pool, faults) = faulty(0);
    for delay in [Faults::stall, |faults: &Faults| faults.slow(ms(1 << 30))] {
        delay(&faults);
        let mut call = Box::pin(pool.run(async {}));
        assert!(timeout(ms(1 << 20), &mut call).await.is_err());
        assert_eq!(load(&pool), (1, 0));
        faults.heal();
        assert_eq!((ready(call), ready(pool.run(async {}))), (Ok(()), Ok(())));
    }
}

#[tokio::test(start_paused = true)]
async fn the_longest_delays_stall_and_delay_no_other_timer() {
    for delay in OVER_A_YEAR {
        let (pool, faults) = faulty(0);
        faults.slow(delay);
        let mut call = Box::pin(pool.run(async {}));
        assert_pending_for_years(&mut call).await;
        faults.heal();
        assert_eq!(ready(call), Ok(()));
    }
}

#[tokio::test]
async fn cancelling_a_stalled_call_frees_its_permit() {
    let (pool, faults) = faulty(0);
    faults.stall();
    assert!(poll(&mut Box::pin(pool.acquire())).is_pending());
    assert_eq!(load(&pool), (0, 0));
}

#[test]
fn a_saturated_pool_rejects_or_queues_until_it_heals() {
    let (pool, faults) = faulty(1);
    faults.saturate();
    assert_eq!(reason(pool.try_acquire()), Reason::Full);
    let mut ticket = pool.enqueue().unwrap();
    assert_eq!(reason(pool.enqueue()), Reason::QueueFull);
    assert!(poll(&mut ticket).is_pending());
    faults.heal();
    assert!(ready(ticket).is_ok());
}

#[test]
fn injected_rejections_come_in_order_and_are_counted() {
    let (pool, faults) = faulty(1);
    faults.reject_next(0);
    faults.reject_next(2);
    faults.reject_next_with(1, Reason::TimedOut);
    let outcomes = [(); 4].map(|()| pool.enqueue().err().map(|rejected| rejected.reason()));
    assert_eq!(
        outcomes,
        [
            Some(Reason::Full),
            Some(Reason::Full),
            Some(Reason::TimedOut),
            None
        ]
    );
    assert_eq!(faults.stats().rejected, 3);

    faults.reject_next(9);
    faults.heal();
    assert!(pool.try_acquire().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_parents_faults_reach_its_members() {
    let sandbox = Sandbox::new();
    Pool::builder("total").max(2).register().unwrap();
    let member = sized(1).parent("total").reserved(1).register().unwrap();
    let (parent, start) = (sandbox.pool("total"), Instant::now());
    parent.reject_next(1);
    parent.saturate();
    assert_eq!(
        [(); 2].map(|()| reason(member.try_acquire())),
        [Reason::Full, Reason::ParentFull]
    );
    parent.heal();
    parent.slow(ms(5));
    assert_eq!(member.run(async { start.elapsed() }).await, Ok(ms(5)));
}

#[tokio::test]
async fn until_sees_a_state_however_brief() {
    let (pool, faults) = faulty(0);
    let mut busy = Box::pin(faults.until(|stats| stats.in_use == 1));
    assert!(poll(&mut busy).is_pending());
    faults.heal();
    drop(pool.try_acquire());
    ready(busy);
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "did not reach the awaited state within 10s; it is at Stats { max: 1")]
async fn until_fails_the_test_with_the_stats_however_busy_the_pool_is() {
    let (pool, faults) = faulty(0);
    // Each look at a state makes another, so there is always one to read.
    faults
        .until(|_| pool.claim().weight(2).try_acquire().is_ok())
        .await;
}

/// Which of these calls are admitted.
fn admitted<const N: usize>(pool: &Pool, keys: [&str; N]) -> [bool; N] {
    keys.map(|key| pool.claim().key(key).try_acquire().is_ok())
}

#[test]
fn a_fault_for_one_key_spares_the_others_and_rejects_even_calls_that_could_queue() {
    let (pool, faults) = faulty(9);
    faults.key(7).saturate();
    faults.key("").reject_next_with(1, Reason::Shed);
    assert_eq!(reason(pool.claim().key("7").enqueue()), Reason::Full);
    assert!(pool.try_acquire().is_ok());
    assert_eq!(reason(pool.claim().key("").enqueue()), Reason::Shed);
    assert_eq!(admitted(&pool, ["7", "77", ""]), [false, true, true]);
}

#[test]
fn every_hits_the_nth_call_first_and_reject_next_counts_its_hits() {
    let (pool, faults) = faulty(0);
    faults.every(3).reject_next(2);
    let rejected = (1..=12).filter(|_| pool.try_acquire().is_err());
    assert_eq!(rejected.collect::<Vec<_>>(), [3, 6]);
}

#[test]
fn key_and_every_combine_in_either_order_and_count_only_that_keys_calls() {
    let (pool, faults) = faulty(0);
    for narrowed in [faults.key("a").every(2), faults.every(2).key("a")] {
        narrowed.saturate();
        let outcomes = admitted(&pool, ["a", "b", "a", "b", "b", "a", "a"]);
        assert_eq!(outcomes, [true, true, false, true, true, true, false]);
        faults.heal();
        assert_eq!(admitted(&pool, ["a"; 2]), [true; 2]);
    }
}

#[test]
fn healing_narrowed_faults_leaves_the_others_in_force() {
    let (pool, faults) = faulty(0);
    let [a, b] = ["a", "b"].map(|key| faults.key(key));
    a.saturate();
    a.every(2).saturate();
    b.saturate();
    a.heal();
    assert_eq!(admitted(&pool, ["a", "a", "b"]), [true, true, false]);

    faults.saturate();
    b.heal();
    assert_eq!(admitted(&pool, ["a"]), [false]);
}

#[test]
fn saturating_twice_is_saturating_once() {
    let (pool, faults) = faulty(0);
    faults.every(2).saturate();
    faults.every(2).saturate();
    assert_eq!(admitted(&pool, ["a"; 4]), [true, false, true, false]);
}

#[tokio::test(start_paused = true)]
async fn narrowed_delays_hit_only_their_calls_whether_those_waited_or_not() {
    let ((pool, faults), start) = (faulty(9), Instant::now());
    faults.key("a").every(2).slow(ms(100));
    let call = |key| pool.claim().key(key).run(async move { start.elapsed() });
    assert_eq!((call("a").await, call("b").await), (Ok(ms(0)), Ok(ms(0))));
    let times = tokio::join!(biased; call("a"), call("a"), call("a"), call("b"));
    assert_eq!(times, (Ok(ms(100)), Ok(ms(100)), Ok(ms(200)), Ok(ms(100))));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_key_goes_on_when_it_or_the_pool_is_healed() {
    let pool = sized(9).build().unwrap();
    let faults = Faults::on(&pool);
    let [a, mut b] = ["a", "b"].map(|key| {
        faults.key(key).stall();
        let mut call = Box::pin(pool.claim().key(key).run(async {}));
        assert!(poll(&mut call).is_pending());
        call
    });
    assert_eq!(ready(pool.run(async {})), Ok(()));
    faults.key("a").heal();
    assert_eq!((ready(a), poll(&mut b).is_pending()), (Ok(()), true));
    faults.heal();
    assert_eq!(ready(b), Ok(()));
}

#[tokio::test]
async fn a_parents_narrowed_faults_count_calls_across_its_members_and_end_with_the_sandbox() {
    let (private, sandbox) = (sized(1).build().unwrap(), Sandbox::new());
    Pool::builder("total").max(2).register().unwrap();
    let member = |name| Pool::builder(name).max(1).parent("total").reserved(1);
    let members = ["x", "y"].map(|name| member(name).register().unwrap());
    sandbox.pool("total").key("a").every(2).saturate();
    assert_eq!(
        members.map(|pool| admitted(&pool, ["a"])),
        [[true], [false]]
    );

    Faults::on(&private).key("a").saturate();
    drop(sandbox);
    assert_eq!(admitted(&private, ["a"]), [true]);
}

#[test]
fn a_forced_call_passes_every_fault_and_uses_none_up() {
    let (pool, faults) = faulty(0);
    faults.saturate();
    faults.reject_next_with(1, Reason::Shed);
    assert_eq!(pool.claim().force().weight(), 1);
    assert_eq!(reason(pool.try_acquire()), Reason::Shed);
}

#[test]
#[should_panic(expected = "`every(0)` would hit no call; give 1 or more")]
fn every_zeroth_call_is_a_mistake() {
    let _ = faulty(0).1.every(0);
}
