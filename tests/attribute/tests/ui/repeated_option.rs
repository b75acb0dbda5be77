use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "a", max = 2, max = 3)]
async fn call1() -> Result<(), Rejected> {
    Ok(())
}

fn main() {
    let _caller = call1();
}
