use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = 5)]
async fn call1() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", max = "2")]
async fn call2() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", max = -1, queue = 2.5, reserved = true)]
async fn call3() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", max, detach = true)]
async fn call4() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", parent = db, permit = "slot", crate = "core")]
async fn call5() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", fallback = || Ok(()))]
async fn call6() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a" max = 2)]
async fn call7() -> Result<(), Rejected> {
    Ok(())
}

fn main() {
    let _caller = call1();
}
