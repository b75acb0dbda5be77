use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "")]
async fn call1() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", parent = "", reserved = 1)]
async fn call2() -> Result<(), Rejected> {
    Ok(())
}

fn main() {
    let _caller = call1();
}
