use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bulkhead_core::Reason;
use futures::FutureExt;
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_backlog_holds_no_permits_delays_no_other_pool_and_is_finished_by_a_drain() {
    let (background, events) = (
        sized(2).queue(8).build().unwrap(),
        sized(1).build().unwrap(),
    );
    let (start, finished) = (Instant::now(), Arc::new(AtomicUsize::new(0)));
    for _ in 0..10 {
        let finished = Arc::clone(&finished);
        drop(
            background
                .spawn(async move {
                    sleep(ms(10)).await;
                    finished.fetch_add(1, SeqCst)
                })
                .unwrap(),
        );
    }
    assert_eq!(reason(background.spawn(async {})), Reason::QueueFull);
    assert_eq!(load(&background), (2, 8));
    assert_eq!(
        events.spawn(async move { start.elapsed() }).unwrap().await,
        Ok(ms(0))
    );

    background.close();
    background.drained().await;
    assert_eq!((finished.load(SeqCst), start.elapsed()), (10, ms(50)));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_loses_its_place_never_runs() {
    let (pool, _permit) = full(sized(1).queue(1).max_wait(ms(5)));
    let job = pool.enqueue().unwrap().spawn(async { panic!("it ran") });
    assert_eq!(reason(job.await), Reason::TimedOut);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_permit_is_free_by_the_time_a_result_or_a_panic_arrives() {
    let pool = sized(1).build().unwrap();
    for round in 0..2000 {
        assert_eq!(pool.spawn(async move { round }).unwrap().await, Ok(round));
    }
    let job = pool.spawn(async { std::panic::panic_any(7_u8) }).unwrap();
    let payload = AssertUnwindSafe(job).catch_unwind().await.unwrap_err();
    assert_eq!((payload.downcast_ref(), load(&pool)), (Some(&7_u8), (0, 0)));
}

#[test]
fn jobs_lost_to_a_shutdown_give_closed_and_free_everything() {
    let pool = sized(1).queue(1).build().unwrap();
    let runtime = Builder::new_current_thread().build().unwrap();
    let jobs = runtime.block_on(async { [(); 2].map(|()| pool.spawn(pending::<()>()).unwrap()) });
    drop(runtime);
    assert_eq!(jobs.map(|job| reason(ready(job))), [Reason::Closed; 2]);
    assert_eq!(load(&pool), (0, 0));
}

#[test]
fn spawning_outside_a_runtime_gives_closed() {
    let pool = sized(1).build().unwrap();
    assert_eq!(reason(pool.spawn(async {})), Reason::Closed);
    assert_eq!(pool.stats().rejected_for(Reason::Closed), 1);
    assert_eq!(
        reason(ready(pool.enqueue().unwrap().spawn(async {}))),
        Reason::Closed
    );
    assert_eq!(load(&pool), (0, 0));
}

#[test]
fn a_ticket_that_is_spawned_outside_a_runtime_counts_one_rejection_whatever_it_held() {
    let pool = sized(1).queue(3).build().unwrap();
    let [admitted, granted, waiting] = [(); 3].map(|()| pool.enqueue().unwrap());
    for (count, ticket) in (1..).zip([waiting, admitted, granted]) {
        assert_eq!(reason(ready(ticket.spawn(async {}))), Reason::Closed);
        assert_eq!(pool.stats().rejected_for(Reason::Closed), count);
    }

    let (_permit, refused) = (pool.try_acquire(), pool.enqueue().unwrap());
    pool.set_max(0);
    assert_eq!(reason(ready(refused.spawn(async {}))), Reason::Full);
    assert_eq!((pool.stats().rejected, load(&pool)), (4, (1, 0)));
}
