use bulkhead_core::bulkhead;

#[bulkhead(pool = "a")]
async fn nothing() {}

#[bulkhead(pool = "a")]
async fn not_a_result() -> Option<u8> {
    None
}

#[bulkhead(pool = "a")]
async fn other_error() -> Result<(), String> {
    Ok(())
}

fn main() {
}
