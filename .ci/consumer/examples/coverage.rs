//! `.ci/oldest-rust` requires a coverage region on each line that is marked as counted.

use bulkhead_core::{Outcome, Rejected, bulkhead};

#[bulkhead(pool = "coverage", max = 1, blocking)]
async fn threaded(number: u8) -> Result<u8, Rejected> {
    Ok(number + 1) // counted
}

#[bulkhead(pool = "coverage", detach)]
async fn detached(number: u8) -> Result<u8, Rejected> {
    Ok(number + 1) // counted
}

#[bulkhead(pool = "coverage", classify = |_| Outcome::Normal)]
async fn classified(number: u8) -> Result<u8, Rejected> {
    Ok(number + 1) // counted
}

#[bulkhead(pool = "coverage", sync, classify = |_| Outcome::Normal)]
fn plain(number: u8) -> Result<u8, Rejected> {
    Ok(number + 1) // counted
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Rejected> {
    let number = detached(threaded(0).await?).await?;
    assert_eq!(plain(classified(number).await?)?, 4);
    Ok(())
}
