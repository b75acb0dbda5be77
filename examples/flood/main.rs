//! Payments turns slow under a steady load, once without bulkheads and once with them.
//!
//! Run it with `--release`. It redraws `docs/flood.svg`.

mod chart;
mod samples;
mod shop;

use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use bulkhead_examples::{Error, Mood, Upstream, client};
use futures::future::try_join_all;
use tokio::time::{Instant, sleep_until};

use crate::samples::{Sample, Summary, summarise};
use crate::shop::{DEPENDENCIES, PAYMENTS};

/// Requests a second, for each dependency.
const RATE: u32 = 200;
const CALM_REPLY: Mood = Mood::Takes(Duration::from_millis(25));
const SLOW_REPLY: Mood = Mood::Takes(Duration::from_secs(5));
const SLOW: Range<Duration> = Duration::from_secs(6)..Duration::from_secs(15);
const LENGTH: Duration = Duration::from_secs(21);

async fn run(has_bulkheads: bool) -> Result<Vec<Sample>, Error> {
    let start_server = || Upstream::start(CALM_REPLY);
    let servers = [
        start_server().await,
        start_server().await,
        start_server().await,
    ];
    let shop = shop::start(servers.clone().map(|server| server.url), has_bulkheads).await;
    let (http, start) = (client(), Instant::now());

    // Requests go out on schedule, whatever has become of the earlier ones.
    let mut requests = Vec::new();
    let schedule = (0..).map(|tick| Duration::from_secs(1) * tick / RATE);
    for (tick, due) in schedule.take_while(|&due| due < LENGTH).enumerate() {
        sleep_until(start + due).await;
        let is_slow = SLOW.contains(&due);
        servers[PAYMENTS].turn(if is_slow { SLOW_REPLY } else { CALM_REPLY });
        if due.subsec_nanos() == 0 {
            print!("{}", if is_slow { '!' } else { '.' });
            std::io::stdout().flush()?;
        }
        // No dependency is always first to the connections.
        for dependency in [tick, tick + 1, tick + 2].map(|turn| turn % 3) {
            let request = http
                .get(format!("{shop}/{dependency}"))
                .timeout(Duration::from_secs(3));
            requests.push(tokio::spawn(async move {
                let reply = request.send().await;
                Sample {
                    dependency,
                    due,
                    latency: (start + due).elapsed(),
                    succeeded: reply.is_ok_and(|reply| reply.status().is_success()),
                }
            }));
        }
    }
    Ok(try_join_all(requests).await?)
}

fn report(samples: &[Sample]) {
    let phases = [
        ("calm", Duration::ZERO..SLOW.start),
        ("slow", SLOW),
        ("after", SLOW.end..LENGTH),
    ];
    for (phase, period) in &phases {
        for (dependency, name) in DEPENDENCIES.iter().enumerate() {
            let Summary { success, p50, p99 } = summarise(samples, dependency, period);
            let [p50, p99] = [p50, p99].map(|time| time.as_secs_f64() * 1000.0);
            println!(
                "  {phase:6} {name:16} {success:6.2}% ok   p50 {p50:6.1} ms   p99 {p99:6.1} ms"
            );
        }
    }
    let failures = samples
        .iter()
        .filter(|s| s.dependency == PAYMENTS && !s.succeeded);
    let recovery = failures
        .map(|s| s.due)
        .max()
        .unwrap_or_default()
        .saturating_sub(SLOW.end);
    println!("  The last payment to fail was due {recovery:.0?} after its server recovered.\n");
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    println!(
        "{RATE} requests a second to each dependency. A mark is a second; at `!` payments is slow.\n"
    );
    let mut runs = Vec::new();
    for (title, has_bulkheads) in [("Without bulkheads", false), ("With bulkheads", true)] {
        print!("{title} ");
        let samples = run(has_bulkheads).await?;
        println!();
        report(&samples);
        runs.push((title, samples));
    }
    chart::draw(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/flood.svg"),
        &runs,
    )?;
    println!("Drew docs/flood.svg.");
    Ok(())
}
