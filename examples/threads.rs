//! A synchronous client that hangs drains only its own threads.

use std::sync::LazyLock;
use std::time::Duration;

use bulkhead_core::bulkhead;
use bulkhead_examples::{Error, Mood, Upstream, percentile};
use futures::future::join_all;
use reqwest::blocking::Client;
use tokio::time::{Instant, timeout};

const THREADS: usize = 10 + 50 + 20;
const PATIENCE: Duration = Duration::from_secs(2);
const CALLS: usize = 10;

static HTTP: LazyLock<Client> = LazyLock::new(|| Client::builder().no_proxy().build().unwrap());

fn fetch(url: String) -> Result<(), Error> {
    HTTP.get(url).send()?.error_for_status()?;
    Ok(())
}

#[bulkhead(pool = "payments", max = 10, blocking)]
async fn pay(url: String) -> Result<(), Error> {
    fetch(url)
}

#[bulkhead(pool = "database", max = 50, blocking)]
async fn query(url: String) -> Result<(), Error> {
    fetch(url)
}

#[bulkhead(pool = "cache", max = 20, blocking)]
async fn look_up(url: String) -> Result<(), Error> {
    fetch(url)
}

async fn on_shared_threads(url: String) -> Result<(), Error> {
    tokio::task::spawn_blocking(|| fetch(url)).await?
}

/// The times of the calls that succeeded, among several made at once.
async fn measure(call: impl AsyncFn(String) -> Result<(), Error>, url: &str) -> Vec<Duration> {
    let timed = async |_| {
        let start = Instant::now();
        timeout(PATIENCE, call(url.into())).await.ok()?.ok()?;
        Some(start.elapsed())
    };
    join_all((0..CALLS).map(timed))
        .await
        .into_iter()
        .flatten()
        .collect()
}

/// The database's and the cache's times: first while all is calm, then while payments hangs.
async fn story(isolated: bool) -> [[Vec<Duration>; 2]; 2] {
    let payments = Upstream::start(Mood::Hangs).await;
    let database = Upstream::start(Mood::Takes(Duration::from_millis(10)))
        .await
        .url;
    let cache = Upstream::start(Mood::HEALTHY).await.url;
    let measure_both = async || -> [_; 2] {
        if isolated {
            tokio::join!(measure(query, &database), measure(look_up, &cache)).into()
        } else {
            let shared = on_shared_threads;
            tokio::join!(measure(shared, &database), measure(shared, &cache)).into()
        }
    };

    // The first round pays for threads and connections.
    measure_both().await;
    let calm = measure_both().await;

    let start_payment = |_| match payments.url.clone() {
        url if isolated => tokio::spawn(pay(url)),
        url => tokio::spawn(on_shared_threads(url)),
    };
    let stuck: Vec<_> = (0..100).map(start_payment).collect();
    payments
        .until_hanging(if isolated { 10 } else { THREADS })
        .await;
    let hanging = measure_both().await;

    payments.turn(Mood::HEALTHY);
    join_all(stuck).await;
    [calm, hanging]
}

fn run(isolated: bool) -> [[Vec<Duration>; 2]; 2] {
    LazyLock::force(&HTTP);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.max_blocking_threads(THREADS).enable_all().build();
    runtime.unwrap().block_on(story(isolated))
}

fn main() {
    for (design, isolated) in [("one spawn_blocking pool", false), ("a pool each", true)] {
        println!("{THREADS} threads, in {design}:");
        for (phase, results) in ["calm", "payments hangs"].iter().zip(run(isolated)) {
            for (name, times) in ["database", "cache"].iter().zip(results) {
                let outcome = match times.len() {
                    0 => format!("no answer within {PATIENCE:?}"),
                    ok => format!(
                        "{ok} of {CALLS} answered, p50 {:.1?}",
                        percentile(times, 50)
                    ),
                };
                println!("  {phase:15} {name:9} {outcome}");
            }
        }
    }
}

#[test]
fn the_database_and_the_cache_answer_only_with_threads_of_their_own() {
    let answered = |isolated| run(isolated).map(|phase| phase.map(|times| times.len()));
    assert_eq!(answered(true), [[CALLS; 2], [CALLS; 2]]);
    assert_eq!(answered(false), [[CALLS; 2], [0; 2]]);
}
