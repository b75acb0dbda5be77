use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "a", max_wait = "1s")]
async fn call1() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", queue = 0, max_wait = "1s")]
async fn call2() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", queue = 1, max_wait = "soon")]
async fn call3() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", queue = 1, max_wait = "50")]
async fn call4() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", queue = 1, max_wait = 50)]
async fn call5() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", queue = 1, max_wait = "18446744073709551615s 1000ms")]
async fn call6() -> Result<(), Rejected> {
    Ok(())
}

fn main() {
    let _caller = call1();
}
