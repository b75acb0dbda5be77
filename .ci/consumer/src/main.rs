//! A user's program, built outside the workspace with LTO.

#![forbid(unsafe_code)]
#![deny(warnings)]

use bulkhead_core::{Reason, Rejected, bulkhead};

/// Sized in the `mailer` crate, by a function that is never called.
#[bulkhead(pool = "email")]
async fn send() -> Result<(), Rejected> {
    tokio::task::yield_now().await;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    bulkhead_core::check().unwrap();
    let (first, second, third) = tokio::join!(send(), send(), send());
    assert_eq!((first, second), (Ok(()), Ok(())));
    let rejected = third.unwrap_err();
    assert_eq!(rejected.reason(), Reason::Full);
    println!("the third call to {}: {rejected}", mailer::SERVER);
}

#[tokio::test]
async fn the_test_kit_works() {
    let sandbox = bulkhead_testing::Sandbox::new();
    sandbox.pool("email").saturate();
    assert!(send().await.is_err());
}
