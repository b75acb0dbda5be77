use bulkhead_core::{Rejected, bulkhead};

struct Client;

impl Client {
    #[bulkhead(pool = "a", blocking)]
    async fn borrows(&self, text: &str) -> Result<usize, Rejected> {
        Ok(text.len())
    }

    #[bulkhead(pool = "a", detach)]
    async fn hides_a_borrow(text: std::borrow::Cow<'_, str>) -> Result<usize, Rejected> {
        Ok(text.len())
    }

    #[bulkhead(pool = "a", blocking)]
    async fn awaits() -> Result<(), Rejected> {
        println!("{}", async { async { 1 }.await }.await);
        Ok(())
    }

    #[bulkhead(pool = "a", blocking, weight = 2, detach)]
    async fn both() -> Result<(), Rejected> {
        Ok(())
    }
}

fn main() {
}
