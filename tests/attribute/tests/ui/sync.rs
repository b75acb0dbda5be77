use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "a", sync)]
async fn is_async() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", sync)]
fn ends_in_a_block() -> impl std::future::Future<Output = Result<(), Rejected>> {
    async { Ok(()) }
}

#[bulkhead(pool = "a", sync, blocking)]
fn threaded() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", sync, detach)]
fn detached() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", sync = true)]
fn with_a_value() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", sync)]
const fn constant() -> Result<(), Rejected> {
    Ok(())
}

fn main() {}
