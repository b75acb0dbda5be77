//! Private pools for each test, and injected faults, for code that uses `bulkhead-core`.
//!
//! Add it as a dev-dependency. The code under test needs no edit. A build without this crate
//! contains none of its hooks, and in a build with it, pools outside a [`Sandbox`] behave as ever.
//!
//! ```
//! use std::time::Duration;
//!
//! use bulkhead_core::{Rejected, bulkhead};
//! use bulkhead_testing::Sandbox;
//!
//! #[bulkhead(pool = "payments", max = 2)]
//! async fn pay() -> Result<(), Rejected> {
//!     Ok(())
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() {
//! let sandbox = Sandbox::new();
//! let payments = sandbox.pool("payments");
//! payments.slow(Duration::from_secs(5));
//!
//! let _calls = [tokio::spawn(pay()), tokio::spawn(pay())];
//! payments.until(|stats| stats.in_use == 2).await;
//! assert!(pay().await.is_err());
//! # }
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod faults;
mod injected;
mod sandbox;

use bulkhead_core::__private::hook;
use bulkhead_core::{Reason, Rejected};

pub use crate::faults::Faults;
pub use crate::sandbox::Sandbox;

/// Makes a [`Rejected`], for testing conversions. No pool is involved.
///
/// ```
/// use std::io;
///
/// let rejected = bulkhead_testing::rejected("email", bulkhead_core::Reason::TimedOut);
/// assert_eq!(io::Error::from(rejected).kind(), io::ErrorKind::TimedOut);
/// ```
#[must_use]
pub fn rejected(pool: &str, reason: Reason) -> Rejected {
    hook::rejected(pool, reason)
}
