use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "a", lifo_after = "100ms")]
async fn call1() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", queue = 0, lifo_after = "0s")]
async fn call2() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", queue = 1, lifo_after = "0")]
async fn call3() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", queue = 1, lifo_after)]
async fn call4() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", headroom_percent = 100)]
async fn call5() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", headroom_percent = 0.25)]
async fn call6() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", stack_size = 8)]
async fn call7() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", stack_size = 8 << 10)]
async fn call8() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", stack_size = 2 * 1024 * 1024 * 1024)]
async fn call9() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", stack_size = "8MiB")]
async fn call10() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", min = -1)]
async fn call11() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", adaptive = true, fair_keys = false, track = 1)]
async fn call12() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = bulkhead_core::pool("a").unwrap(), adaptive)]
async fn call13() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", fair_key)]
async fn call14() -> Result<(), Rejected> {
    Ok(())
}

fn main() {}
