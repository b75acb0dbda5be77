use bulkhead_core::{Rejected, bulkhead};

trait Mailer {
    #[bulkhead(pool = "a")]
    async fn send(&self) -> Result<(), Rejected>;
}

fn main() {
}
