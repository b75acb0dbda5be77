//! Locks and atomics. This crate's unit tests swap in loom's, to model-check the real code.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LockResult, PoisonError};

#[cfg(test)]
pub(crate) use loom::sync::{Mutex, atomic::AtomicU64};
#[cfg(not(test))]
pub(crate) use std::sync::{Mutex, atomic::AtomicU64};

/// No user code runs under this crate's locks, so poison says nothing about the data.
pub(crate) fn unpoisoned<G>(locked: LockResult<G>) -> G {
    locked.unwrap_or_else(PoisonError::into_inner)
}

/// Runs someone else's code, such as a waker, on behalf of a caller who is not to blame for it.
///
/// The panic hook has already reported a panic. Unwinding further would strand the waiters that
/// are still to be woken, and abort the process if the caller is itself unwinding.
pub(crate) fn contain(foreign: impl FnOnce()) {
    drop(catch_unwind(AssertUnwindSafe(foreign)));
}
