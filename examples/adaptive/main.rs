//! A server loses three quarters of its workers and gets them back, under a steady overload. It is
//! called once through a fixed limit that suits it when well, and once through an adaptive one.
//!
//! Run it with `--release`. It redraws `docs/adaptive.svg`.

mod chart;
mod server;

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use bulkhead_core::Pool;
use bulkhead_examples::{Error, client, percentile};
use futures::future::try_join_all;
use tokio::time::{Instant, sleep_until};

use crate::server::Server;

/// Requests a second. The healthy server manages about 600.
const RATE: u32 = 800;
const WORKERS: usize = 32;
const DEGRADED: Range<Duration> = Duration::from_secs(8)..Duration::from_secs(20);
const LENGTH: Duration = Duration::from_secs(30);

/// One request that was offered to the pool.
struct Sample {
    due: Duration,
    limit: usize,
    /// `None` if it was rejected or failed.
    latency: Option<Duration>,
}

struct Summary {
    limit: f64,
    /// The median, in milliseconds.
    latency: f64,
    /// Replies a second.
    useful: f64,
}

#[expect(clippy::cast_precision_loss, reason = "the counts are small")]
fn summarise(samples: &[Sample], period: &Range<Duration>) -> Summary {
    let chosen = || samples.iter().filter(|sample| period.contains(&sample.due));
    let latencies = || chosen().filter_map(|sample| sample.latency);
    let seconds = period.end.saturating_sub(period.start).as_secs_f64();
    Summary {
        limit: chosen().map(|sample| sample.limit).sum::<usize>() as f64 / chosen().count() as f64,
        latency: percentile(latencies(), 50).as_secs_f64() * 1000.0,
        useful: latencies().count() as f64 / seconds,
    }
}

async fn run(pool: Pool) -> Result<Vec<Sample>, Error> {
    let server = Server::start(WORKERS).await;
    let (http, start) = (client(), Instant::now());
    let mut requests = Vec::new();
    let schedule = (0..).map(|tick| Duration::from_secs(1) * tick / RATE);
    for due in schedule.take_while(|&due| due < LENGTH) {
        sleep_until(start + due).await;
        server.set_workers(WORKERS / if DEGRADED.contains(&due) { 4 } else { 1 });
        let (pool, request) = (pool.clone(), http.get(&server.url));
        requests.push(tokio::spawn(async move {
            let (limit, sent) = (pool.stats().limit, Instant::now());
            let reply = pool.run(request.send()).await;
            let latency = matches!(reply, Ok(Ok(_))).then(|| sent.elapsed());
            Sample {
                due,
                limit,
                latency,
            }
        }));
    }
    Ok(try_join_all(requests).await?)
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let fixed = Pool::builder("fixed").max(WORKERS + 4);
    let adaptive = Pool::builder("adaptive").max(200).adaptive(true);
    let phases = [
        ("well", Duration::ZERO..DEGRADED.start),
        ("degraded", DEGRADED),
        ("well again", DEGRADED.end..LENGTH),
    ];

    let mut runs = Vec::new();
    for (title, pool) in [("max = 36", fixed), ("max = 200, adaptive", adaptive)] {
        println!("{title}, for {LENGTH:?}");
        let samples = run(pool.build()?).await?;
        for (phase, period) in &phases {
            let Summary {
                limit,
                latency,
                useful,
            } = summarise(&samples, period);
            println!(
                "  {phase:10}  limit {limit:3.0}  p50 {latency:4.0} ms  {useful:4.0} replies/s"
            );
        }
        runs.push((title, samples));
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/adaptive.svg");
    chart::draw(&path, &runs)?;
    println!("Drew docs/adaptive.svg.");
    Ok(())
}

#[test]
fn a_summary_covers_one_period_and_counts_only_replies() {
    let ms = Duration::from_millis;
    let sample = |n: u64| Sample {
        due: ms(100 * n),
        limit: if n < 10 { 4 } else { 8 },
        latency: (n % 2 == 0).then(|| ms(n)),
    };
    let samples: Vec<_> = (0..40).map(sample).collect();
    let Summary {
        limit,
        latency,
        useful,
    } = summarise(&samples, &(ms(0)..ms(2000)));
    assert_eq!((limit, latency, useful), (6.0, 8.0, 5.0));
}
