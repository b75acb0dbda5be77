//! A circuit breaker outside a bulkhead, against a server that slows, fails and recovers.

use std::time::Duration;

use bulkhead_core::{Rejected, bulkhead};
use bulkhead_examples::{Error, Mood, Upstream, client};
use recloser::{AsyncRecloser, Recloser};
use tokio::time::error::Elapsed;
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(30);
const OPEN_FOR: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error(transparent)]
    Busy(#[from] Rejected),
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Hung(#[from] Elapsed),
}

#[bulkhead(pool = "inventory", max = 2)]
async fn check_stock(http: &reqwest::Client, url: &str) -> Result<(), CallError> {
    http.get(url).send().await?.error_for_status()?;
    Ok(())
}

#[derive(Clone)]
struct Inventory {
    http: reqwest::Client,
    url: String,
    breaker: AsyncRecloser,
    rejections_are_failures: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Tally {
    ok: usize,
    failed: usize,
    bulkhead_full: usize,
    breaker_open: usize,
}

impl Inventory {
    /// The breaker goes outside: while it is open, a call takes no permit and no place in a queue.
    /// The timeout goes between the two, so that a hung call frees its permit and counts as a failure.
    async fn call(&self) -> Result<(), recloser::Error<CallError>> {
        let is_failure = |error: &CallError| match error {
            CallError::Busy(_) => self.rejections_are_failures,
            CallError::Http(_) | CallError::Hung(_) => true,
        };
        let call = async { timeout(PATIENCE, check_stock(&self.http, &self.url)).await? };
        self.breaker.call_with(is_failure, call).await
    }

    async fn twenty_calls(&self) -> Tally {
        let mut tally = Tally::default();
        for _ in 0..20 {
            match self.call().await {
                Ok(()) => tally.ok += 1,
                Err(recloser::Error::Inner(CallError::Busy(_))) => tally.bulkhead_full += 1,
                Err(recloser::Error::Inner(_)) => tally.failed += 1,
                Err(recloser::Error::Rejected) => tally.breaker_open += 1,
            }
        }
        tally
    }

    async fn until_closed(&self) {
        let mut retries = tokio::time::interval(OPEN_FOR / 4);
        while self.twenty_calls().await.ok < 20 {
            retries.tick().await;
        }
    }
}

/// What happens while the server is slow, while it fails, and once it has recovered.
async fn story(rejections_are_failures: bool) -> Result<[Tally; 3], Error> {
    let server = Upstream::start(Mood::Hangs).await;
    let breaker = Recloser::custom()
        .error_rate(0.5)
        .closed_len(6)
        .half_open_len(2);
    let inventory = Inventory {
        http: client(),
        url: server.url.clone(),
        breaker: breaker.open_wait(OPEN_FOR).build().into(),
        rejections_are_failures,
    };

    let stuck = [inventory.clone(), inventory.clone()]
        .map(|inventory| tokio::spawn(async move { inventory.call().await.is_ok() }));
    server.until_hanging(2).await;
    let slow = inventory.twenty_calls().await;
    server.turn(Mood::HEALTHY);
    for call in stuck {
        call.await?;
    }
    inventory.until_closed().await;

    server.turn(Mood::Fails);
    let failing = inventory.twenty_calls().await;

    server.turn(Mood::HEALTHY);
    inventory.until_closed().await;
    Ok([slow, failing, inventory.twenty_calls().await])
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    for (title, counted) in [("count", true), ("do not count", false)] {
        println!("Rejections {title} as failures:");
        for (phase, tally) in ["slow", "failing", "recovered"]
            .iter()
            .zip(story(counted).await?)
        {
            println!("  {phase:10} {tally:?}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn counting_rejections_opens_the_breaker_on_a_slow_server() {
    let _sandbox = bulkhead_testing::Sandbox::new();
    let [slow, failing, recovered] = story(true).await.unwrap();
    assert!(slow.bulkhead_full > 0 && slow.breaker_open > 0, "{slow:?}");
    assert!(
        failing.failed > 0 && failing.breaker_open > 0,
        "{failing:?}"
    );
    assert_eq!(recovered.ok, 20);
}

#[tokio::test]
async fn ignoring_rejections_opens_the_breaker_only_on_failures() {
    let _sandbox = bulkhead_testing::Sandbox::new();
    let [slow, failing, recovered] = story(false).await.unwrap();
    assert_eq!(slow.bulkhead_full, 20);
    assert!(
        failing.failed > 0 && failing.breaker_open > 0,
        "{failing:?}"
    );
    assert_eq!(recovered.ok, 20);
}
