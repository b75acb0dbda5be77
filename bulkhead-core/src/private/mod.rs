//! What the attribute expands to, and the hook for `bulkhead-testing`. Not public API.

#![allow(
    missing_docs,
    missing_debug_implementations,
    clippy::must_use_candidate
)]
#![allow(clippy::missing_errors_doc, clippy::missing_panics_doc)]

#[cfg(feature = "_testing")]
pub mod hook;

use std::borrow::Borrow;

pub use linkme;
use once_cell::sync::OnceCell;

pub use crate::call::blocking::Blocking;
pub use crate::call::entry::Entry;
pub use crate::call::job::Detached;
use crate::engine::Engine;
use crate::engine::scheduler::Mode;
use crate::pool::Pool;
pub use crate::pool::claim::Claim;
use crate::registry;
pub use crate::registry::{DECLARATIONS, Declaration};
pub use crate::settings::{Setting, Value};
use crate::util::shared::Shared;
use crate::values::rejected::Rejected;

/// An attribute's link to its global pool, which is looked up by name only once.
pub struct Site {
    pool: &'static str,
    engine: OnceCell<&'static Engine>,
}

impl Site {
    pub const fn new(pool: &'static str) -> Self {
        let engine = OnceCell::new();
        Self { pool, engine }
    }

    #[inline]
    pub fn claim(&self) -> Claim {
        let engine = self.engine.get_or_init(|| registry::declared(self.pool));
        Pool::new(Shared::Static(engine)).claim()
    }
}

/// A method, so that a `pool = expression` is dereferenced as far as it needs to be.
pub trait BorrowsPool {
    fn __bulkhead_claim(&self) -> Claim;
}

impl<T: Borrow<Pool>> BorrowsPool for T {
    #[inline]
    fn __bulkhead_claim(&self) -> Claim {
        self.borrow().claim()
    }
}

/// Catches `pool = SOME_STR`, to explain it.
pub trait NamesPool {
    fn __bulkhead_claim(&self) -> Claim
    where
        Self: Unmet,
    {
        mistaken()
    }
}

impl NamesPool for str {}

#[diagnostic::on_unimplemented(
    message = "a global pool's name must be a literal",
    label = "this is a string, not a `Pool`",
    note = "write `pool = \"name\"`; for a name made at run time, keep the `Pool` that \
            `Pool::builder(name).register()` returns, and use that here"
)]
pub trait Unmet {}

#[inline(always)]
#[expect(
    clippy::inline_always,
    reason = "lets the key and the weight fold away"
)]
pub fn enter(claim: Claim) -> Entry {
    claim.enter(Mode::Wait)
}

#[inline]
pub fn enter_blocking(claim: Claim) -> impl Future<Output = Result<Blocking, Rejected>> {
    Blocking::admit(claim.enter(Mode::Blocking))
}

#[inline]
pub fn enter_detached(claim: Claim) -> impl Future<Output = Result<Detached, Rejected>> {
    Detached::admit(claim.enter(Mode::Detach))
}

#[diagnostic::on_unimplemented(
    message = "a `#[bulkhead]` function cannot return a rejection as `{Self}`",
    label = "expected `Result<T, E>` with `E: From<Rejected>`",
    note = "return `Result<T, Rejected>`, or a `Result` whose error type is yours and implements \
            `From<Rejected>`; or give the attribute a value to return instead: `fallback = ...`"
)]
pub trait CarriesRejection {
    fn from_rejection(rejected: Rejected) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, E: From<Rejected>> CarriesRejection for Result<T, E> {
    #[inline]
    fn from_rejection(rejected: Rejected) -> Self {
        Err(rejected.into())
    }
}

/// Gives a never-taken branch its type.
#[inline]
pub fn never<T>() -> Option<T> {
    None
}

/// Stands in for a mistaken option, in a program that does not compile.
pub fn mistaken<T>() -> T {
    unreachable!()
}

/// A shutdown took the work, and with it the arguments that the fallback needs. No value is left
/// to return.
pub async fn lost<T>(rejected: Rejected) -> T {
    // A caller on the same runtime is dropped here, quietly.
    tokio::task::yield_now().await;
    panic!("{rejected}, and its `fallback` needs an argument that was lost with the work")
}
