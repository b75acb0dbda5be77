use bulkhead_core::bulkhead;

#[bulkhead(pool = "a")]
fn plain() -> u8 {
    1
}

#[bulkhead(pool = "a")]
pub struct Client;

fn main() {
    let _caller = plain();
}
