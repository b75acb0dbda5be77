use bulkhead_core::{Rejected, bulkhead};

struct Client;

impl Client {
    const MAX: usize = 2;

    #[bulkhead(pool = "a", max = Self::MAX, queue = N + 1, max_per_key = limit)]
    async fn call<const N: usize>(limit: usize) -> Result<usize, Rejected> {
        Ok(limit)
    }
}

fn main() {
}
