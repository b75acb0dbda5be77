//! A slow payments API does not stop email.

use bulkhead_core::{Rejected, bulkhead};
use bulkhead_examples::{Error, Mood, Upstream, client};

#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error(transparent)]
    Busy(#[from] Rejected),
    #[error(transparent)]
    Http(#[from] reqwest::Error),
}

#[derive(Clone)]
struct Shop {
    http: reqwest::Client,
    payments_url: String,
    email_url: String,
}

impl Shop {
    #[bulkhead(pool = "payments", max = 2)]
    async fn charge(&self) -> Result<(), CallError> {
        self.http
            .post(&self.payments_url)
            .send()
            .await?
            .error_for_status()?;
        Ok(())
    }

    #[bulkhead(pool = "email", max = 2)]
    async fn send_receipt(&self) -> Result<(), CallError> {
        self.http
            .post(&self.email_url)
            .send()
            .await?
            .error_for_status()?;
        Ok(())
    }
}

async fn story() -> Result<Vec<String>, Error> {
    let payments = Upstream::start(Mood::HEALTHY).await;
    let email = Upstream::start(Mood::HEALTHY).await;
    let shop = Shop {
        http: client(),
        payments_url: payments.url.clone(),
        email_url: email.url,
    };
    let outcome = |what: &str, result: Result<(), CallError>| match result {
        Ok(()) => format!("  {what}: ok"),
        Err(error) => format!("  {what}: {error}"),
    };

    let mut lines = vec!["Both servers are healthy.".to_owned()];
    lines.push(outcome("payment", shop.charge().await));
    lines.push(outcome("email", shop.send_receipt().await));

    payments.turn(Mood::Hangs);
    let stuck =
        [shop.clone(), shop.clone()].map(|shop| tokio::spawn(async move { shop.charge().await }));
    payments.until_hanging(2).await;
    let stats = bulkhead_core::pool("payments")
        .ok_or("no payments pool")?
        .stats();
    lines.push(format!(
        "Payments turns slow. Calls hold {} of its {} permits.",
        stats.in_use, stats.max
    ));
    lines.push(outcome("third payment", shop.charge().await));
    lines.push(outcome("email", shop.send_receipt().await));

    payments.turn(Mood::HEALTHY);
    lines.push("Payments recovers.".to_owned());
    for call in stuck {
        lines.push(outcome("slow payment", call.await?));
    }
    lines.push(outcome("new payment", shop.charge().await));
    Ok(lines)
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    bulkhead_core::check()?;
    println!("{}", story().await?.join("\n"));
    Ok(())
}

#[tokio::test]
async fn email_goes_on_while_payments_is_full_and_payments_recovers() {
    let expected = [
        "Both servers are healthy.",
        "  payment: ok",
        "  email: ok",
        "Payments turns slow. Calls hold 2 of its 2 permits.",
        "  third payment: bulkhead pool \"payments\" is full",
        "  email: ok",
        "Payments recovers.",
        "  slow payment: ok",
        "  slow payment: ok",
        "  new payment: ok",
    ];
    assert_eq!(story().await.unwrap(), expected);
}
