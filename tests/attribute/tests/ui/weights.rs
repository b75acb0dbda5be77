use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "a", max = 2, weight = 3)]
async fn call1() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", max_per_key = 2, weight = 3)]
async fn call2() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", parent = "b", reserved = 2, weight = 3)]
async fn call3() -> Result<(), Rejected> {
    Ok(())
}

fn main() {
    let _caller = call1();
}
