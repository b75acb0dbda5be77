//! Three ways to divide 60 permits among three pools, under the same seeded traffic.
//!
//! Time is paused, so half an hour of traffic takes moments.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_core::{ConfigError, Pool};
use bulkhead_examples::{Arrival, Error, Traffic, percent};
use futures::future::join_all;
use tokio::time::{Instant, sleep, sleep_until};

const LENGTH: Duration = Duration::from_secs(30 * 60);
const TOTAL: usize = 60;
const RESERVED: usize = 10;
const BURSTY: Traffic = Traffic::steady(50.0).with_bursts(250.0);
const FLOOD: Traffic = Traffic::steady(1000.0);

#[derive(Clone, Copy, Debug)]
enum Design {
    Shared,
    Split,
    Borrowing,
}

impl Design {
    fn pools(self) -> Result<Vec<Pool>, ConfigError> {
        let pool = |name| Pool::builder(format!("{self:?}-{name}"));
        let (reserved, max) = match self {
            Self::Shared => return Ok(vec![pool("all").max(TOTAL).build()?; 3]),
            Self::Split => (TOTAL / 3, TOTAL / 3),
            Self::Borrowing => (RESERVED, 40),
        };
        let total = pool("total").max(TOTAL).register()?;
        let member = |name| {
            pool(name)
                .parent(total.name())
                .reserved(reserved)
                .max(max)
                .register()
        };
        ["a", "b", "c"].into_iter().map(member).collect()
    }
}

#[derive(Default)]
struct Outcome {
    calls: usize,
    rejected: usize,
    /// Those rejected while this caller had fewer than `RESERVED` calls running.
    within_reserve: usize,
}

async fn replay(pool: &Pool, arrivals: Vec<Arrival>) -> Outcome {
    let start = Instant::now();
    let running = Arc::new(());
    let mut outcome = Outcome::default();
    for Arrival { at, lasts } in arrivals {
        sleep_until(start + at).await;
        outcome.calls += 1;
        let counted = running.clone();
        let call = async move {
            sleep(lasts).await;
            drop(counted);
        };
        if pool.spawn(call).is_err() {
            outcome.rejected += 1;
            outcome.within_reserve += usize::from(Arc::strong_count(&running) <= RESERVED);
        }
    }
    pool.drained().await;
    outcome
}

async fn run(
    design: Design,
    traffic: [Traffic; 3],
    length: Duration,
) -> Result<Vec<Outcome>, Error> {
    let pools = design.pools()?;
    let callers = pools.iter().zip(traffic).zip(1..);
    Ok(join_all(
        callers.map(|((pool, traffic), seed)| replay(pool, traffic.arrivals(seed, length))),
    )
    .await)
}

fn rejections(outcomes: &[Outcome]) -> usize {
    outcomes.iter().map(|outcome| outcome.rejected).sum()
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Error> {
    for (title, first) in [("Independent bursts", BURSTY), ("Pool a floods", FLOOD)] {
        println!(
            "{title}: calls rejected (and those of a caller with fewer than {RESERVED} running)"
        );
        let mut totals = Vec::new();
        for design in [Design::Shared, Design::Split, Design::Borrowing] {
            let outcomes = run(design, [first, BURSTY, BURSTY], LENGTH).await?;
            print!("  {:10}", format!("{design:?}"));
            for (name, outcome) in ["a", "b", "c"].iter().zip(&outcomes) {
                let share = percent(outcome.rejected, outcome.calls);
                print!(
                    " | {name} {:7} {share:5.2}% ({:5})",
                    outcome.rejected, outcome.within_reserve
                );
            }
            println!();
            totals.push(rejections(&outcomes));
        }
        let saved = 100.0 - percent(totals[2], totals[1]);
        println!("  Borrowing rejects {saved:.1}% fewer in all than the split.\n");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn borrowing_rejects_a_tenth_as_many_as_a_strict_split() {
    let _sandbox = bulkhead_testing::Sandbox::new();
    let split = run(Design::Split, [BURSTY; 3], LENGTH).await.unwrap();
    let borrowing = run(Design::Borrowing, [BURSTY; 3], LENGTH).await.unwrap();
    assert!(rejections(&borrowing) * 10 <= rejections(&split));
    assert!(rejections(&split) > 0);
}

#[tokio::test(start_paused = true)]
async fn a_flood_leaves_the_neighbours_their_reserves() {
    let _sandbox = bulkhead_testing::Sandbox::new();
    let (traffic, length) = ([FLOOD, BURSTY, BURSTY], Duration::from_secs(60));
    for (design, is_protected) in [(Design::Borrowing, true), (Design::Shared, false)] {
        for neighbour in &run(design, traffic, length).await.unwrap()[1..] {
            assert!(neighbour.rejected > 0);
            assert_eq!(neighbour.within_reserve == 0, is_protected);
        }
    }
}
