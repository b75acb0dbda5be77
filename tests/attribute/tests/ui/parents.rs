use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "a", parent = "b")]
async fn call1() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", parent = "a", reserved = 1)]
async fn call2() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", parent = "b", max = 2, reserved = 3)]
async fn call3() -> Result<(), Rejected> {
    Ok(())
}

fn main() {
    let _caller = call1();
}
