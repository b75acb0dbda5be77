//! A spike of background jobs does not displace real-time events.

use std::time::Duration;

use bulkhead_core::{Job, Pool, Rejected};
use bulkhead_examples::{Error, percentile};
use tokio::time::{Instant, interval, sleep};

const WORK: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Class {
    waits: Vec<Duration>,
    rejected: usize,
}

/// The job gives how long it waited for a consumer.
fn submit(pool: &Pool) -> Result<Job<Duration>, Rejected> {
    let submitted = Instant::now();
    pool.spawn(async move {
        let waited = submitted.elapsed();
        sleep(WORK).await;
        waited
    })
}

/// Every 10 ms for a second, one event and twenty background jobs arrive.
async fn flood(events: &Pool, background: &Pool) -> Result<[Class; 2], Error> {
    let mut submitted = [Vec::new(), Vec::new()];
    let mut ticks = interval(WORK);
    for _ in 0..100 {
        ticks.tick().await;
        submitted[1].extend((0..20).map(|_| submit(background)));
        submitted[0].push(submit(events));
    }

    // A shutdown finishes every job that was accepted.
    for pool in [events, background] {
        pool.close();
        pool.drained().await;
    }
    let mut classes = [Class::default(), Class::default()];
    for (class, jobs) in classes.iter_mut().zip(submitted) {
        for job in jobs {
            match job {
                Ok(job) => class.waits.push(job.await?),
                Err(_) => class.rejected += 1,
            }
        }
    }
    Ok(classes)
}

async fn shared() -> Result<[Class; 2], Error> {
    let all = Pool::builder("all").max(8).queue(216).build()?;
    flood(&all, &all).await
}

async fn isolated() -> Result<[Class; 2], Error> {
    let events = Pool::builder("events").max(4).queue(16).build()?;
    let background = Pool::builder("background").max(4).queue(200).build()?;
    flood(&events, &background).await
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    for (design, classes) in [
        ("One queue", shared().await?),
        ("A queue each", isolated().await?),
    ] {
        println!("{design}, with 8 consumers and 216 places in all:");
        for (name, Class { waits, rejected }) in ["events", "background"].iter().zip(classes) {
            let [p50, p99] = [50, 99].map(|p| percentile(waits.clone(), p));
            let ran = waits.len();
            println!(
                "  {name:10} {ran:4} ran, {rejected:4} rejected; waited p50 {p50:>8.1?}, p99 {p99:>8.1?}"
            );
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn events_wait_only_when_they_share_a_queue() {
    let [events, background] = isolated().await.unwrap();
    assert_eq!(events.waits, [Duration::ZERO; 100]);
    assert!(background.rejected > 0);

    let [events, _] = shared().await.unwrap();
    assert!(events.rejected > 0);
    assert!(percentile(events.waits, 99) > 10 * WORK);
}
