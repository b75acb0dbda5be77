use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "a", mxa = 2)]
async fn call1() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pol = "a")]
async fn call2() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", timeout = "1s")]
async fn call3() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", enforce = false)]
async fn call4() -> Result<(), Rejected> {
    Ok(())
}

fn main() {
    let _caller = call1();
}
