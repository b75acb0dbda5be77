//! A capped pool starts, and admits nothing, while Redis does not answer.

use std::net::TcpListener;
use std::time::Duration;

use bulkhead_core::{Reason, Rejected, bulkhead};
use bulkhead_redis::Fleet;

#[bulkhead(pool = "vendor", max = 10)]
async fn quote() -> Result<(), Rejected> {
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let fleet = Fleet::new(&format!("redis://{}", silent.local_addr()?), "shop")?;
    let vendor = bulkhead_core::pool("vendor").ok_or("no such pool")?;
    quote().await?;

    let cap = fleet.cap(&vendor, 10).longest_call(Duration::from_secs(1));
    cap.start()?;
    let reason = quote().await.unwrap_err().reason();
    // Which one depends on whether the first attempt to connect has ended.
    assert!([Reason::FleetFull, Reason::FleetUnreachable].contains(&reason));
    Ok(())
}
