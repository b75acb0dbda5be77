use std::time::Duration;

use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "a", deadline = patience)]
async fn duration(patience: Duration) -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", classify = |result| result.is_err())]
async fn boolean() -> Result<(), Rejected> {
    Ok(())
}

fn main() {}
