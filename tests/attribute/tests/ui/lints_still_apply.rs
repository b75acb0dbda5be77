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

#[bulkhead(pool = "a", blocking)]
pub(crate) async fn threaded(unused: u8, _guard: u8) -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", detach, key = tenant)]
pub(crate) async fn detached(
    tenant: u8,
    (used, unused): (u8, u8),
    #[allow(unused_variables)] excused: u8,
) -> Result<u8, Rejected> {
    Ok(used)
}

fn main() {
    let _ = (threaded, detached);
}
