//! Why a call did not run.

use std::{fmt, io};

use crate::util::shared::Name;

/// Why a pool refused a call.
///
/// When several reasons apply, a call gets the first of `Unconfigured`, `Closed`, a `max` of 0
/// (`Full`) and `Oversized`. After those, a call that cannot wait gets the first of `KeyFull`,
/// `Full` and `ParentFull`, and one that can gets `KeyFull` or else `QueueFull`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The pool has too few free permits, a waiter is ahead, or the system refused a thread.
    Full,
    /// The call had to wait, and the queue has no free place.
    QueueFull,
    /// The call waited for `max_wait`.
    TimedOut,
    /// The call's key has its `max_per_key` permits or its `queue_per_key` places.
    KeyFull,
    /// The pool has room, but its parent has nothing left to lend.
    ParentFull,
    /// The call's weight could never be granted: it is above `max`, `max_per_key` or the parent's
    /// `max`, or, in a member, above both 1 and `reserved`.
    Oversized,
    /// The pool or its parent is closed, or the call needs a Tokio runtime and there is none, or
    /// that runtime shut down.
    Closed,
    /// The pool has no `max`, its parent is unusable, or it is itself a parent.
    /// [`check`](crate::check) names the cause.
    Unconfigured,
}

impl Reason {
    /// In order of discriminant.
    pub(crate) const ALL: [Self; 8] = [
        Self::Full,
        Self::QueueFull,
        Self::TimedOut,
        Self::KeyFull,
        Self::ParentFull,
        Self::Oversized,
        Self::Closed,
        Self::Unconfigured,
    ];

    fn explanation(self) -> &'static str {
        match self {
            Self::Full => "is full",
            Self::QueueFull => "is full, and so is its queue",
            Self::TimedOut => "had no permit free within its `max_wait`",
            Self::KeyFull => "is full for this key (calls without a key share one)",
            Self::ParentFull => "cannot borrow from its parent, which is full",
            Self::Oversized => {
                "can never fit this call: lower its weight, or raise `max`, `max_per_key` or \
                 `reserved`"
            }
            Self::Closed => "is closed, or the call had no running Tokio runtime",
            Self::Unconfigured => {
                "is not configured to take calls: check the name's spelling, and give the pool \
                 and any parent a `max` in an attribute or with \
                 `Pool::builder(name).max(n).register()`; a parent itself takes no calls; \
                 `bulkhead_core::check()` names the cause"
            }
        }
    }
}

/// A call that a pool refused. Making or cloning one allocates nothing.
///
/// It converts into an [`io::Error`] of kind `ResourceBusy`, or `TimedOut` after `max_wait`.
#[derive(Clone, thiserror::Error)]
#[error("bulkhead pool {:?} {}", self.pool(), self.reason.explanation())]
pub struct Rejected {
    pool: Name,
    reason: Reason,
}

impl Rejected {
    #[inline]
    pub(crate) fn new(pool: Name, reason: Reason) -> Self {
        Self { pool, reason }
    }

    /// The name of the pool that was called.
    #[must_use]
    pub fn pool(&self) -> &str {
        &self.pool
    }

    /// Why the call was refused.
    #[must_use]
    pub fn reason(&self) -> Reason {
        self.reason
    }
}

impl fmt::Debug for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejected")
            .field("pool", &self.pool())
            .field("reason", &self.reason)
            .finish()
    }
}

impl PartialEq for Rejected {
    fn eq(&self, other: &Self) -> bool {
        self.reason == other.reason && self.pool() == other.pool()
    }
}

impl Eq for Rejected {}

impl From<Rejected> for io::Error {
    fn from(rejected: Rejected) -> Self {
        let kind = match rejected.reason {
            Reason::TimedOut => io::ErrorKind::TimedOut,
            _ => io::ErrorKind::ResourceBusy,
        };
        Self::new(kind, rejected)
    }
}
