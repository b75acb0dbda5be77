//! What a guarded service fails with.

use std::fmt;

use crate::values::rejected::Rejected;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The error of a [`Bulkhead`](super::Bulkhead). It is not boxed, so a rejection allocates nothing.
///
/// It converts into tower's `BoxError`, with `?` or in the next layer, as the value inside it: the
/// box downcasts to [`Rejected`] or to the inner error. That conversion rules out implementing
/// `std::error::Error`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error<E> {
    /// The pool refused the request, which never reached the inner service.
    Rejected(Rejected),
    /// The inner service failed.
    Inner(E),
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejected) => rejected.fmt(f),
            Self::Inner(error) => error.fmt(f),
        }
    }
}

impl<E: Into<BoxError>> From<Error<E>> for BoxError {
    fn from(error: Error<E>) -> Self {
        match error {
            Error::Rejected(rejected) => rejected.into(),
            Error::Inner(error) => error.into(),
        }
    }
}
