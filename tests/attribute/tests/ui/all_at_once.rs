use bulkhead_core::bulkhead;

#[bulkhead(pool = "", max = 0, qeueu = 1, max_wait = "later", permit = slot)]
async fn call() -> u8 {
    drop(slot);
    1
}

fn main() {
    let _caller = call();
}
