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
