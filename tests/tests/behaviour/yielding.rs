//! A loop of awaited rejections lets other tasks run.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::Duration;

use bulkhead_core::tower::BulkheadLayer;
use bulkhead_core::{Pool, Reason, Rejected, bulkhead};
use futures::executor::block_on;
use tokio::runtime::Builder;
use tokio::task::coop::has_budget_remaining;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

/// Far more than Tokio's budget of 128. A loop that gets here would never have ended.
const MOST_REJECTIONS: usize = 10_000;

#[bulkhead(pool = pool)]
async fn plain(pool: &Pool) -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = pool, key = 7, fallback = false)]
async fn keyed_with_fallback(pool: &Pool) -> bool {
    true
}

#[bulkhead(pool = pool, blocking)]
async fn blocking(pool: Pool) -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = pool, detach)]
async fn detached(pool: Pool) -> Result<(), Rejected> {
    Ok(())
}

/// Needs a runtime with one thread.
async fn assert_lets_others_run(form: &str, is_rejected: impl AsyncFn() -> bool) {
    let other = tokio::spawn(async {});
    for _ in 0..MOST_REJECTIONS {
        assert!(is_rejected().await, "{form} was admitted");
        if other.is_finished() {
            return;
        }
    }
    panic!("a loop of {form} kept the thread");
}

#[tokio::test]
async fn every_awaited_form_of_every_rejection_lets_other_tasks_run() {
    // Outside a sandbox, a global pool's gate has a path of its own.
    let global = Pool::builder("yielding").max(1).register().unwrap();
    let (private, _permits) = (full(sized(1)), global.try_acquire());
    let closed = sized(1).build().unwrap();
    closed.close();
    for pool in [&global, &private.0, &closed] {
        let inner = service_fn(async |()| Ok::<_, Infallible>(()));
        let service = BulkheadLayer::new(pool.clone()).layer(inner);
        let responding = BulkheadLayer::new(pool.clone()).for_axum().layer(inner);
        assert_lets_others_run("the attribute", async || plain(pool).await.is_err()).await;
        assert_lets_others_run("a fallback", async || !keyed_with_fallback(pool).await).await;
        assert_lets_others_run("blocking", async || blocking(pool.clone()).await.is_err()).await;
        assert_lets_others_run("detach", async || detached(pool.clone()).await.is_err()).await;
        assert_lets_others_run("acquire", async || pool.acquire().await.is_err()).await;
        assert_lets_others_run("a claim", async || pool.claim().acquire().await.is_err()).await;
        assert_lets_others_run("run", async || pool.run(async {}).await.is_err()).await;
        let layer = async || service.clone().oneshot(()).await.is_err();
        assert_lets_others_run("the layer", layer).await;
        let axum = async || responding.clone().oneshot(()).await.unwrap().status() == 503;
        assert_lets_others_run("the axum layer", axum).await;
    }

    let (queued, _permit) = full(sized(1).queue(1));
    assert_lets_others_run("a ticket", async || {
        let ticket = queued.enqueue().unwrap();
        queued.reject_waiters();
        ticket.await.is_err()
    })
    .await;
}

#[test]
fn a_worker_that_loops_on_a_closed_pool_does_not_hang_a_shutdown() {
    let pool = sized(1).build().unwrap();
    pool.close();
    let runtime = Builder::new_multi_thread().build().unwrap();
    let (looping, has_looped) = mpsc::channel();
    let gives_up = Arc::new(AtomicBool::new(false));
    let is_told_to_stop = Arc::clone(&gives_up);
    runtime.spawn(async move {
        looping.send(()).unwrap();
        while plain(&pool).await.is_err() && !is_told_to_stop.load(SeqCst) {}
    });
    has_looped.recv().unwrap();
    runtime.shutdown_background();
    let end = has_looped.recv_timeout(Duration::from_secs(30));
    gives_up.store(true, SeqCst);
    assert_eq!(end, Err(mpsc::RecvTimeoutError::Disconnected));
}

async fn use_up_budget() {
    while has_budget_remaining() {
        tokio::task::consume_budget().await;
    }
}

#[tokio::test]
async fn the_decision_comes_first_and_only_a_rejection_yields_and_only_once() {
    let (pool, permit) = full(sized(1));
    use_up_budget().await;
    let mut call = pin!(plain(&pool));
    assert!(poll(&mut call).is_pending());
    assert_eq!(pool.stats().rejected, 1);

    drop(permit);
    assert_eq!(poll(&mut call).map(reason), Poll::Ready(Reason::Full));
    assert_eq!(
        (ready(plain(&pool)), has_budget_remaining()),
        (Ok(()), false)
    );
}

#[test]
fn a_rejection_does_not_hang_another_executor_inside_a_task() {
    let (finished, result) = mpsc::channel();
    std::thread::spawn(move || {
        let (pool, _permit) = full(sized(1));
        Builder::new_current_thread()
            .build()
            .unwrap()
            .block_on(async {
                use_up_budget().await;
                finished.send(reason(block_on(plain(&pool)))).unwrap();
            });
    });
    assert_eq!(
        result.recv_timeout(Duration::from_secs(30)),
        Ok(Reason::Full)
    );
}
