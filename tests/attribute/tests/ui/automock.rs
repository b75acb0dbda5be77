use bulkhead_core::{Rejected, bulkhead};

pub struct Mailer;

#[mockall::automock]
impl Mailer {
    #[bulkhead(pool = "a")]
    pub async fn send(&self) -> Result<(), Rejected> {
        Ok(())
    }
}

fn main() {}
