//! Giving a guarded function a value of its own type.

use crate::call::entry::Entry;
use crate::values::outcome::Outcome;
use crate::values::rejected::Rejected;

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

/// Reports on the body's value, while the entry still has the permit.
#[inline]
pub fn classified<T>(entry: &mut Entry, value: T, classify: impl FnOnce(&T) -> Outcome) -> T {
    entry.report(classify(&value));
    value
}

/// A closure that is called directly may be taken for `FnMut`, and then cannot return a `&mut`.
#[inline]
pub fn call_once<T>(body: impl FnOnce() -> T) -> T {
    body()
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
