use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(max = 2)]
async fn call1() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead("email")]
async fn call2() -> Result<(), Rejected> {
    Ok(())
}

fn main() {
    let _caller = call1();
}
