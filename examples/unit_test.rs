//! A unit test to copy. Run it with `cargo test --example unit_test`.

use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "payments", max = 2)]
async fn pay() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "email", max = 2)]
async fn send(to: &str) -> Result<String, Rejected> {
    Ok(format!("sent to {to}"))
}

#[tokio::main]
async fn main() -> Result<(), Rejected> {
    pay().await?;
    println!("{}", send("a@example.com").await?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bulkhead_core::Reason;
    use bulkhead_testing::Sandbox;

    use super::{pay, send};

    #[tokio::test(start_paused = true)]
    async fn email_survives_slow_payments() {
        let sandbox = Sandbox::new();
        let payments = sandbox.pool("payments");
        payments.slow(Duration::from_secs(5));

        let calls = [tokio::spawn(pay()), tokio::spawn(pay())];
        payments.until(|stats| stats.in_use == 2).await;

        assert_eq!(pay().await.unwrap_err().reason(), Reason::Full);
        assert!(send("a@example.com").await.is_ok());

        // The clock is paused, so these five seconds take no real time.
        for call in calls {
            assert!(call.await.unwrap().is_ok());
        }
    }
}
