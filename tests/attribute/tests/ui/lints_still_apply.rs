//! Lints still see the function and its docs.

#![deny(dead_code, missing_docs, unused_variables)]

use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "a")]
async fn never_called(unused: u8) -> Result<(), Rejected> {
    Ok(())
}

/// Documented.
#[bulkhead(pool = "a")]
pub async fn documented() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a")]
pub async fn undocumented() -> Result<(), Rejected> {
    Ok(())
}

fn main() {}
