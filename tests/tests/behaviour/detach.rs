use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bulkhead_core::{Held, Pool, Reason, Rejected, bulkhead};
use bulkhead_testing::Faults;
use futures::executor::block_on;
use tokio::runtime::Builder;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

struct Reports(Pool);

impl Reports {
    #[bulkhead(pool = self.0, detach)]
    async fn export(self: Arc<Self>, done: oneshot::Sender<()>) -> Result<(), Rejected> {
        sleep(ms(100)).await;
        done.send(()).unwrap();
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn admitted_work_keeps_its_permit_and_finishes_after_its_caller_has_gone() {
    let reports = Arc::new(Reports(sized(1).queue(1).build().unwrap()));
    let [(admitted, finished), (waiting, never_ran)] = [oneshot::channel(), oneshot::channel()];
    for done in [admitted, waiting] {
        assert!(
            timeout(ms(10), Arc::clone(&reports).export(done))
                .await
                .is_err()
        );
        assert_eq!(load(&reports.0), (1, 0));
    }
    assert!(finished.await.is_ok() && never_ran.await.is_err());
    reports.0.drained().await;
}

#[tokio::test(start_paused = true)]
async fn an_injected_delay_is_part_of_the_work() {
    let (reports, start) = (Arc::new(Reports(sized(1).build().unwrap())), Instant::now());
    Faults::on(&reports.0).slow(ms(1000));
    let (done, finished) = oneshot::channel();
    assert!(
        timeout(ms(10), Arc::clone(&reports).export(done))
            .await
            .is_err()
    );
    assert_eq!(load(&reports.0), (1, 0));
    finished.await.unwrap();
    assert_eq!(start.elapsed(), ms(1100));
}

#[tokio::test]
async fn a_bound_permit_can_leave_with_the_result_and_otherwise_outlasts_the_arguments() {
    #[bulkhead(pool = pool, detach, permit = slot)]
    async fn detached<T: Send + 'static>(
        pool: Pool,
        keep: bool,
        witness: T,
    ) -> Result<Option<Held<u8>>, Rejected> {
        let held = if keep { Some(slot.hold(1)) } else { None };
        let _ = &witness;
        Ok(held)
    }

    let pool = sized(1).build().unwrap();
    let held = detached(pool.clone(), true, ()).await.unwrap();
    assert_eq!(load(&pool), (1, 0));
    drop(held);

    let (seen, in_use) = std::sync::mpsc::channel();
    let watched = pool.clone();
    let witness = OnDrop(move || seen.send(watched.stats().in_use).unwrap());
    detached(pool.clone(), false, witness).await.unwrap();
    assert_eq!((in_use.recv(), load(&pool)), (Ok(1), (0, 0)));
}

#[bulkhead(pool = pool, detach, fallback = |rejected| format!("{id} {label} {:?}", rejected.reason()))]
async fn with_spare_arguments(pool: Pool, id: u32, label: String) -> String {
    pending::<()>().await;
    id.to_string()
}

#[bulkhead(pool = pool, detach, fallback = name)]
async fn with_moved_argument(pool: Pool, name: String) -> String {
    pending::<()>().await;
    name
}

fn lose_to_a_shutdown<T>(call: impl Future<Output = T>) -> T {
    let runtime = Builder::new_current_thread().build().unwrap();
    let mut call = Box::pin(call);
    runtime.block_on(async { assert!(poll(&mut call).is_pending()) });
    drop(runtime);
    block_on(call)
}

#[test]
fn a_shutdown_gives_closed_or_the_fallback_and_frees_the_permit() {
    let reports = Arc::new(Reports(sized(1).build().unwrap()));
    let pool = reports.0.clone();
    let call = with_spare_arguments(pool.clone(), 1, "a".into());
    assert_eq!(lose_to_a_shutdown(call), "1 a Closed");

    Faults::on(&pool).stall();
    assert_eq!(
        reason(lose_to_a_shutdown(reports.export(oneshot::channel().0))),
        Reason::Closed
    );

    let call = with_moved_argument(pool.clone(), "a".into());
    let payload = catch_unwind(AssertUnwindSafe(|| lose_to_a_shutdown(call))).unwrap_err();
    assert_says(
        payload.downcast_ref::<String>().unwrap(),
        &["lost with the work"],
    );
    assert_eq!(load(&pool), (0, 0));
}

#[test]
fn without_a_runtime_the_fallback_still_has_its_arguments() {
    let pool = sized(1).build().unwrap();
    assert_eq!(
        ready(with_moved_argument(pool.clone(), "kept".into())),
        "kept"
    );
    assert_eq!(load(&pool), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn the_work_owns_unused_arguments_and_fields_too() {
    struct Upload<G> {
        millis: u64,
        _folder: G,
    }

    #[bulkhead(pool = pool, detach)]
    async fn store<G: Send + 'static>(
        pool: Pool,
        _lock: G,
        upload: Upload<G>,
    ) -> Result<(), Rejected> {
        sleep(ms(upload.millis)).await;
        Ok(())
    }

    let (pool, start) = (sized(1).build().unwrap(), Instant::now());
    let (dropped, drops) = std::sync::mpsc::channel();
    let guard = || {
        let (dropped, pool) = (dropped.clone(), pool.clone());
        OnDrop(move || {
            dropped
                .send((start.elapsed(), pool.stats().in_use))
                .unwrap();
        })
    };
    let call = store(
        pool.clone(),
        guard(),
        Upload {
            millis: 100,
            _folder: guard(),
        },
    );
    assert!(timeout(ms(10), call).await.is_err());
    pool.drained().await;
    assert_eq!(drops.try_iter().collect::<Vec<_>>(), [(ms(100), 1); 2]);
}

/// Tokio drops the work on one worker while another still polls its caller.
#[test]
fn a_caller_is_dropped_quietly_with_a_runtime_that_takes_its_fallbacks_argument() {
    let pool = sized(64).build().unwrap();
    for _ in 0..150 {
        let runtime = Builder::new_multi_thread()
            .worker_threads(4)
            .build()
            .unwrap();
        let (running, all_run) = std::sync::mpsc::channel();
        let caller = |_| {
            let (running, mut call) = (
                running.clone(),
                Box::pin(with_moved_argument(pool.clone(), "a".into())),
            );
            runtime.spawn(async move {
                assert!(poll(&mut call).is_pending());
                running.send(()).unwrap();
                // Keeps the workers busy, as they are in a service that shuts down under load.
                while poll(&mut call).is_pending() {
                    tokio::task::yield_now().await;
                }
            })
        };
        let callers: Vec<_> = (0..64).map(caller).collect();
        assert_eq!(all_run.iter().take(64).count(), 64);
        drop(runtime);
        assert!(
            callers
                .into_iter()
                .all(|caller| ready(caller).unwrap_err().is_cancelled())
        );
    }
}
