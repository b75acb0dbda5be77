#![forbid(unsafe_code)]
#![deny(warnings)]

pub const SERVER: &str = "mail.example.com";

#[bulkhead_core::bulkhead(pool = "email", max = 2)]
pub async fn never_called() -> Result<(), bulkhead_core::Rejected> {
    Ok(())
}
