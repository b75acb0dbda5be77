//! Handing permits to waiters, and the cost of a long queue.

use std::cell::Cell;
use std::hint::black_box;
use std::time::Duration;

use bulkhead_benches::{OwnCacheLine, compare, runtime, time};
use bulkhead_core::{Pool, Rejected, Ticket, UNLIMITED, bulkhead};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::yield_now;
use tokio::time::timeout;

const TASKS: u32 = 64;
const PERMITS: usize = 4;

static TOKIO: OwnCacheLine<Semaphore> = OwnCacheLine(Semaphore::const_new(PERMITS));

#[bulkhead(pool = "hand-off", max = PERMITS, queue = UNLIMITED)]
async fn ours() -> Result<(), Rejected> {
    yield_now().await;
    Ok(())
}

#[bulkhead(pool = "member", parent = "total", reserved = 0, max = 2 * PERMITS, queue = UNLIMITED)]
async fn ours_in_a_parent() -> Result<(), Rejected> {
    yield_now().await;
    Ok(())
}

#[bulkhead(pool = "timed", max = PERMITS, queue = UNLIMITED, max_wait = "10s")]
async fn ours_with_max_wait() -> Result<(), Rejected> {
    yield_now().await;
    Ok(())
}

#[bulkhead(
    pool = "keyed", max = PERMITS, queue = UNLIMITED,
    key = next_key(), max_per_key = 2, queue_per_key = UNLIMITED,
)]
async fn ours_with_keys() -> Result<(), Rejected> {
    yield_now().await;
    Ok(())
}

fn next_key() -> u32 {
    thread_local!(static KEY: Cell<u32> = const { Cell::new(0) });
    KEY.replace((KEY.get() + 1) % 16)
}

async fn tokio() -> Result<(), Rejected> {
    let _permit = TOKIO.0.acquire().await.unwrap();
    yield_now().await;
    Ok(())
}

async fn tokio_with_timeout() -> Result<(), Rejected> {
    let permit = timeout(Duration::from_secs(10), TOKIO.0.acquire()).await;
    let _permit = permit.unwrap().unwrap();
    yield_now().await;
    Ok(())
}

fn contend<F>(runtime: &Runtime, calls: u32, call: fn() -> F) -> Duration
where
    F: Future<Output = Result<(), Rejected>> + Send + 'static,
{
    time(|| {
        let task = |_| {
            runtime.spawn(async move {
                for _ in 0..calls / TASKS {
                    call().await.unwrap();
                }
            })
        };
        let tasks: Vec<_> = (0..TASKS).map(task).collect();
        runtime.block_on(async {
            for task in tasks {
                task.await.unwrap();
            }
        });
    })
}

/// The times to enqueue, to cancel from the middle, and to grant `calls` waiters among `waiters`.
fn long_queue(waiters: usize, calls: u32) -> [Duration; 3] {
    let calls = calls as usize;
    let pool = Pool::builder("long")
        .max(1)
        .queue(UNLIMITED)
        .build()
        .unwrap();
    let permit = pool.try_acquire().unwrap();
    let mut tickets: Vec<Ticket> = Vec::with_capacity(waiters);
    // The whole fill is timed, so that growth is paid for.
    let fill = time(|| tickets.extend((0..waiters).map(|_| pool.enqueue().unwrap())));
    let enqueue = fill / u32::try_from(waiters / calls).unwrap();

    let middle: Vec<_> = tickets.drain(waiters / 2..waiters / 2 + calls).collect();
    let cancel = time(|| drop(middle));

    let front: Vec<_> = tickets.drain(..calls).collect();
    drop(permit);
    // Each of these has been handed the permit by the time it is dropped, and passes it on.
    let grant = time(|| drop(black_box(front)));
    [enqueue, cancel, grant]
}

fn main() {
    Pool::builder("total").max(PERMITS).register().unwrap();
    let one_thread = Builder::new_current_thread().build().unwrap();
    for (threads, runtime) in [(1, one_thread), (2, runtime())] {
        compare(
            &format!("hand-off, {TASKS} tasks, {PERMITS} permits, {threads} thread(s)"),
            TASKS * 1000,
            &[
                ("#[bulkhead]", &|calls| contend(&runtime, calls, ours)),
                ("tokio Semaphore", &|calls| contend(&runtime, calls, tokio)),
                ("a member of a parent", &|calls| {
                    contend(&runtime, calls, ours_in_a_parent)
                }),
                ("16 keys", &|calls| contend(&runtime, calls, ours_with_keys)),
            ],
        );
    }
    let with_timers = Builder::new_current_thread().enable_time().build().unwrap();
    for (threads, runtime) in [(1, with_timers), (2, runtime())] {
        compare(
            &format!("hand-off with a deadline, {threads} thread(s)"),
            TASKS * 1000,
            &[
                ("max_wait", &|calls| {
                    contend(&runtime, calls, ours_with_max_wait)
                }),
                ("tokio timeout and Semaphore", &|calls| {
                    contend(&runtime, calls, tokio_with_timeout)
                }),
            ],
        );
    }
    for (index, step) in ["enqueue", "cancel from the middle", "grant"]
        .into_iter()
        .enumerate()
    {
        compare(
            &format!("long queue: {step}"),
            2000,
            &[
                ("100,000 waiters", &|calls| {
                    long_queue(100_000, calls)[index]
                }),
                ("10,000 waiters", &|calls| long_queue(10_000, calls)[index]),
            ],
        );
    }
}
