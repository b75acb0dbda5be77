//! Work that owns its permit: `blocking` and `detach`.

use std::collections::HashSet;
use std::hint::black_box;
use std::sync::{Arc, LazyLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

use bulkhead_benches::{compare, runtime, time};
use bulkhead_core::{Rejected, bulkhead};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

const MAX: usize = 8;

static TOKIO: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(MAX)));

#[bulkhead(pool = "threads", max = MAX, blocking)]
async fn blocking(input: u64) -> Result<u64, Rejected> {
    Ok(black_box(input))
}

#[bulkhead(pool = "tasks", max = MAX, detach)]
async fn detach(input: u64) -> Result<u64, Rejected> {
    Ok(black_box(input))
}

#[bulkhead(pool = "single", max = 1, blocking)]
async fn which_thread() -> Result<ThreadId, Rejected> {
    Ok(thread::current().id())
}

async fn spawn_blocking(input: u64) -> Result<u64, Rejected> {
    let permit = Arc::clone(&TOKIO).try_acquire_owned().unwrap();
    let task = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        black_box(input)
    });
    Ok(task.await.unwrap())
}

async fn spawn(input: u64) -> Result<u64, Rejected> {
    let permit = Arc::clone(&TOKIO).try_acquire_owned().unwrap();
    let task = tokio::spawn(async move {
        let _permit = permit;
        black_box(input)
    });
    Ok(task.await.unwrap())
}

fn run<F>(runtime: &Runtime, callers: u32, calls: u32, call: fn(u64) -> F) -> Duration
where
    F: Future<Output = Result<u64, Rejected>> + Send + 'static,
{
    time(|| {
        let caller = |_| {
            runtime.spawn(async move {
                for _ in 0..calls / callers {
                    call(1).await.unwrap();
                }
            })
        };
        for caller in (0..callers).map(caller).collect::<Vec<_>>() {
            runtime.block_on(caller).unwrap();
        }
    })
}

/// How many of this process's threads have this name, where the system says.
fn threads_named(name: &str) -> Option<usize> {
    let tasks = std::fs::read_dir("/proc/self/task").ok()?.flatten();
    let names = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("comm")).ok());
    Some(names.filter(|found| found.trim_end() == name).count())
}

fn main() {
    let runtime = runtime();
    for callers in [1, 8] {
        compare(
            &format!("blocking, {callers} caller(s)"),
            4000,
            &[
                ("#[bulkhead(blocking)]", &|calls| {
                    run(&runtime, callers, calls, blocking)
                }),
                ("spawn_blocking behind a semaphore", &|calls| {
                    run(&runtime, callers, calls, spawn_blocking)
                }),
            ],
        );
        compare(
            &format!("detach, {callers} caller(s)"),
            40_000,
            &[
                ("#[bulkhead(detach)]", &|calls| {
                    run(&runtime, callers, calls, detach)
                }),
                ("tokio::spawn behind a semaphore", &|calls| {
                    run(&runtime, callers, calls, spawn)
                }),
            ],
        );
    }

    let calls = 20_000;
    let results: Vec<_> = (0..calls)
        .map(|_| runtime.block_on(which_thread()))
        .collect();
    let rejected = results.iter().filter(|result| result.is_err()).count();
    let threads = results.iter().flatten().collect::<HashSet<_>>().len();
    println!(
        "\n{calls} back-to-back calls on a pool of 1: {rejected} rejected, {threads} thread(s)"
    );
    let busy = threads_named("single");
    thread::sleep(Duration::from_secs(6));
    println!(
        "its threads: {busy:?} just after, {:?} six seconds later",
        threads_named("single")
    );
}
