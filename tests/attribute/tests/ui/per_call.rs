use bulkhead_core::{Rejected, bulkhead};

#[bulkhead(pool = "a", priority = "high")]
async fn call1() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", priority = 128)]
async fn call2() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", priority = -129)]
async fn call3() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", deadline = "5s")]
async fn call4() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", key_max = 2)]
async fn call5() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", key = 1, key_max = 0)]
async fn call6() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", key = 1, key_max = 2, weight = 3)]
async fn call7() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", key = 1, key_max = "2")]
async fn call8() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", classify = 429)]
async fn call9() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", classify = async |result| Outcome::Normal)]
async fn call10() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", classify = || Outcome::Normal)]
async fn call11() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "a", classify = |_| Outcome::Normal, permit = _slot)]
async fn call12() -> Result<(), Rejected> {
    Ok(())
}

fn main() {}
