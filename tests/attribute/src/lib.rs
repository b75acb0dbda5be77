//! A library with a bulkhead of its own, for tests of declarations across crates.

/// # Errors
///
/// If the pool is full.
#[bulkhead_core::bulkhead(pool = "from-a-library", max = 3)]
pub async fn in_a_library() -> Result<(), bulkhead_core::Rejected> {
    Ok(())
}
