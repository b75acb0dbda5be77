use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "a", max = 0)]
async fn call1() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", max_per_key = 0)]
async fn call2() -> Result<(), Rejected> {
    Ok(())
}

fn main() {
    let _caller = call1();
}
