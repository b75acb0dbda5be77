//! Why a call did not run.

use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::util::shared::Name;

/// Why a pool refused a call.
///
/// When several reasons apply, a call gets the first of `Unconfigured`, `Closed`, a deadline that has
/// passed (`TimedOut`), a `max` of 0 (`Full`), a `key_max` of 0 (`KeyFull`) and `Oversized`. After
/// those, a call that cannot wait gets the first of its key's limit (`KeyFull`), `Full`,
/// `ParentFull`, its key's share (`KeyFull`), `Shed`, `Paused`, `KeyRateLimited`, `RateLimited`
/// and `FleetFull` or `FleetRecovering`. One that
/// can wait gets `KeyFull` or else `QueueFull`; or, if it has a place but its [`retry_after`](Rejected::retry_after) lies
/// beyond the end of its wait, the reason that goes with that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The pool has too few free permits, a waiter is ahead, or the system refused a thread.
    Full,
    /// The call had to wait, and the queue has no free place.
    QueueFull,
    /// The call waited for `max_wait`, or its deadline passed.
    TimedOut,
    /// The call's key has its `max_per_key` or `key_max` permits, its share under `fair_keys`, or its
    /// `queue_per_key` places.
    KeyFull,
    /// The pool has room, but its parent has nothing left to lend.
    ParentFull,
    /// The call's weight could never be granted: it is above `max`, its key's limit, the parent's
    /// `max` or a fleet's cap, or, in a member, above both 1 and `reserved`. Or its cost is above
    /// a budget's count.
    Oversized,
    /// The pool or its parent is closed, or the call needs a Tokio runtime and there is none, or
    /// that runtime shut down.
    Closed,
    /// The pool has no `max`, its parent is unusable, or it is itself a parent.
    /// [`check`](crate::check) names the cause.
    Unconfigured,
    /// The call made way for others: its priority is below 0 and only the headroom was free, or a
    /// new call took its place in a full queue.
    Shed,
    /// The pool has room, but its replicas together are at their cap. In a shared pool, a call that
    /// cannot wait to ask Redis gets it too.
    FleetFull,
    /// The pool is capped or shared across replicas, and the server that keeps that does not answer.
    FleetUnreachable,
    /// The pool's fleet would have room, but holds permits back: its cap is under a second old, or
    /// its server has lost data and some replica's calls are not accounted for yet.
    FleetRecovering,
    /// The pool's `rate` or `budget` has no room for the call now.
    RateLimited,
    /// The call's key has used its `rate_per_key` or `budget_per_key`, or is paused. Or it is a new
    /// key, and the pool keeps a million others for their charges.
    KeyRateLimited,
    /// The pool is [paused](crate::Pool::pause).
    Paused,
}

impl Reason {
    /// In order of discriminant.
    pub(crate) const ALL: [Self; 15] = [
        Self::Full,
        Self::QueueFull,
        Self::TimedOut,
        Self::KeyFull,
        Self::ParentFull,
        Self::Oversized,
        Self::Closed,
        Self::Unconfigured,
        Self::Shed,
        Self::FleetFull,
        Self::FleetUnreachable,
        Self::FleetRecovering,
        Self::RateLimited,
        Self::KeyRateLimited,
        Self::Paused,
    ];

    /// Whether it concerns only the call's key, so that the pool may well have room for others.
    #[inline]
    pub(crate) fn is_about_key(self) -> bool {
        matches!(self, Self::KeyFull | Self::KeyRateLimited)
    }

    fn explanation(self) -> &'static str {
        match self {
            Self::Full => "is full",
            Self::QueueFull => "is full, and so is its queue",
            Self::TimedOut => "had no permit free within its `max_wait` or by the call's deadline",
            Self::KeyFull => "is full for this key (calls without a key share one)",
            Self::ParentFull => "cannot borrow from its parent, which is full",
            Self::Oversized => {
                "can never fit this call: lower its weight, or raise `max`, `max_per_key`, \
                 `key_max`, `reserved` or the fleet's cap; or lower its cost, or raise `budget`, \
                 `budget_per_key` or `key_budget`"
            }
            Self::Closed => "is closed, or the call had no running Tokio runtime",
            Self::Unconfigured => {
                "is not configured to take calls: check the name's spelling, and give the pool \
                 and any parent a `max` in an attribute or with \
                 `Pool::builder(name).max(n).register()`; a parent itself takes no calls; \
                 `bulkhead_core::check()` names the cause"
            }
            Self::Shed => "is overloaded, and shed this call to make way for others",
            Self::RateLimited => "has used its `rate` or `budget` for now",
            Self::KeyRateLimited => "has used this key's rate or budget for now, or has paused it",
            Self::Paused => "is paused",
            Self::FleetFull => "is at the cap that it shares with other replicas",
            Self::FleetUnreachable => "cannot reach the server that keeps its cap across replicas",
            Self::FleetRecovering => {
                "is waiting for its replicas to be counted: their cap is new, or its server lost data"
            }
        }
    }
}

/// A call that a pool refused. Making or cloning one allocates nothing.
///
/// It converts into an [`io::Error`] of kind `ResourceBusy`, or `TimedOut` if that is its reason.
pub struct Rejected {
    pool: PoolName,
    reason: Reason,
    obstacle: Reason,
    retry_after: RetryAfter,
}

/// A name that is dropped by value. An `Arc` is dropped through its address, which keeps every
/// `Result<_, Rejected>` out of registers, and makes even an admitted call half as slow again.
#[derive(Clone)]
struct PoolName(ManuallyDrop<Name>);

impl Drop for PoolName {
    #[inline]
    fn drop(&mut self) {
        static NONE: String = String::new();
        if let Name::Counted(name) = mem::replace(&mut *self.0, Name::Static(&NONE)) {
            drop_out_of_line(name);
        }
    }
}

#[inline(never)]
fn drop_out_of_line(name: Arc<String>) {
    drop(name);
}

/// Microseconds, or 0 for none. Six bytes hold almost nine years, and keep `Rejected` to three words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RetryAfter([u8; 6]);

impl RetryAfter {
    pub(crate) fn new(wait: Option<Duration>) -> Self {
        let micros = wait.map_or(0, |wait| {
            wait.as_nanos().div_ceil(1000).clamp(1, (1 << 48) - 1)
        });
        Self(std::array::from_fn(|index| micros.to_le_bytes()[index]))
    }

    pub(crate) fn get(self) -> Option<Duration> {
        let mut bytes = [0; 8];
        bytes[..6].copy_from_slice(&self.0);
        Some(Duration::from_micros(u64::from_le_bytes(bytes))).filter(|wait| !wait.is_zero())
    }
}

/// A rejection without its pool's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) reason: Reason,
    pub(crate) obstacle: Reason,
    pub(crate) retry_after: RetryAfter,
    /// Whether a higher limit on the pool's permits would have spared the call.
    pub(crate) for_want_of_room: bool,
}

impl Refusal {
    pub(crate) fn retrying(reason: Reason, after: Option<Duration>) -> Self {
        Self {
            retry_after: RetryAfter::new(after),
            ..reason.into()
        }
    }
}

impl From<Reason> for Refusal {
    #[inline]
    fn from(reason: Reason) -> Self {
        Self {
            reason,
            obstacle: reason,
            retry_after: RetryAfter::default(),
            for_want_of_room: false,
        }
    }
}

impl Rejected {
    #[inline]
    pub(crate) fn new(pool: Name, refusal: impl Into<Refusal>) -> Self {
        let refusal = refusal.into();
        Self {
            pool: PoolName(ManuallyDrop::new(pool)),
            reason: refusal.reason,
            obstacle: refusal.obstacle,
            retry_after: refusal.retry_after,
        }
        .noted()
    }

    #[inline]
    fn noted(self) -> Self {
        #[cfg(feature = "tower")]
        super::excess::note_made(&self);
        self
    }

    /// Whether the call's own key or size stood in its way, and not the pool's load.
    #[cfg(feature = "tower")]
    #[inline]
    pub(crate) fn is_about_the_call(&self) -> bool {
        self.obstacle.is_about_key() || self.reason == Reason::Oversized
    }

    /// The name of the pool that was called.
    #[must_use]
    pub fn pool(&self) -> &str {
        &self.pool.0
    }

    /// Why the call was refused.
    #[must_use]
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// What stood in the call's way. Use it to tell a tenant at its own limit from a full pool.
    ///
    /// After [`TimedOut`](Reason::TimedOut), it is the reason that a call which cannot wait would
    /// have had as the wait ended, if any. Otherwise it is [`reason`](Self::reason). `==` ignores it.
    #[must_use]
    pub fn obstacle(&self) -> Reason {
        self.obstacle
    }

    /// The soonest that the pool's allowances and pauses would let this call start. It may find
    /// others ahead of it then.
    ///
    /// Only [`Paused`](Reason::Paused), [`KeyRateLimited`](Reason::KeyRateLimited) and
    /// [`RateLimited`](Reason::RateLimited) have one, and not under a count of 0. `==` ignores it.
    #[must_use]
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after.get()
    }
}

impl Clone for Rejected {
    fn clone(&self) -> Self {
        // Noted as a new one is, since it may be the answer to another request.
        let pool = self.pool.clone();
        Self { pool, ..*self }.noted()
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let explanation = self.reason.explanation();
        write!(f, "bulkhead pool {:?} {explanation}", self.pool())?;
        if self.obstacle != self.reason {
            write!(f, ", because it {}", self.obstacle.explanation())?;
        }
        Ok(())
    }
}

impl std::error::Error for Rejected {}

impl fmt::Debug for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Rejected");
        fields
            .field("pool", &self.pool())
            .field("reason", &self.reason);
        if self.obstacle != self.reason {
            fields.field("obstacle", &self.obstacle);
        }
        if let Some(wait) = self.retry_after() {
            fields.field("retry_after", &wait);
        }
        fields.finish()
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
