use bulkhead_core::{Pool, Rejected, bulkhead};

#[bulkhead(pool = pool, max = 2)]
async fn sized(pool: &Pool) -> Result<(), Rejected> {
    Ok(())
}

const NAME: &str = "email";

#[bulkhead(pool = NAME)]
async fn not_a_pool() -> Result<(), Rejected> {
    Ok(())
}

fn main() {
}
