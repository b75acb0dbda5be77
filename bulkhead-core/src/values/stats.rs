//! A pool's gauges and counters.

use std::fmt;
use std::time::Duration;

use crate::values::rejected::{Reason, Refusal};

/// A snapshot of a pool, from [`Pool::stats`](crate::Pool::stats).
///
/// Counters only grow. A parent has its own `max`, `limit` and `peak`; its other fields are the sums of
/// its members', and its counters keep what a former member added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The limit on permits; 0 for a pool that has not been sized.
    pub max: usize,
    /// The limit in force in this process: `max`, or what an adaptive pool has chosen.
    pub limit: usize,
    /// Permits held now. It can be above the limit after a shrink, `force` or `set_weight`.
    pub in_use: usize,
    /// Calls waiting now.
    pub queued: usize,
    /// The highest that `in_use` has been.
    pub peak: usize,
    /// Calls that received a permit. One that had to wait counts once it picks its permit up.
    pub admitted: u64,
    /// Calls refused, for any reason. A cancelled waiter is neither admitted nor rejected.
    pub rejected: u64,
    /// Calls that did not fit and ran without a permit, under `enforce = false`.
    pub would_reject: u64,
    by_reason: ByReason,
    /// The `TimedOut` calls whose obstacle was their key.
    pub(crate) timed_out_behind_key: u64,
}

/// One window of a pool's `rate` or `budget`, in a [`Snapshot`](crate::Snapshot).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllowanceUse {
    /// `"rate"` or `"budget"`, as in [`EffectiveSetting::name`](crate::EffectiveSetting::name).
    pub setting: &'static str,
    /// The calls, or the cost, that the window may hold.
    pub count: usize,
    /// The window's length.
    pub window: Duration,
    /// What it holds now. That can be above `count` after `force`, `set_cost` or a change of settings.
    pub used: usize,
}

impl Stats {
    /// The part of `rejected` that had this reason.
    #[must_use]
    pub fn rejected_for(&self, reason: Reason) -> u64 {
        self.by_reason.0[reason as usize]
    }

    fn count_rejections(&mut self, reason: Reason, calls: u64) {
        self.rejected += calls;
        self.by_reason.0[reason as usize] += calls;
    }

    #[inline]
    pub(crate) fn count(&mut self, refusal: Refusal, calls: u64) {
        self.count_rejections(refusal.reason, calls);
        if refusal.reason == Reason::TimedOut && refusal.obstacle.is_about_key() {
            self.timed_out_behind_key += calls;
        }
    }

    pub(crate) fn add_counters(&mut self, member: &Self) {
        self.timed_out_behind_key += member.timed_out_behind_key;
        self.admitted += member.admitted;
        self.would_reject += member.would_reject;
        for reason in Reason::ALL {
            self.count_rejections(reason, member.rejected_for(reason));
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct ByReason([u64; Reason::ALL.len()]);

impl fmt::Debug for ByReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = Reason::ALL.into_iter().zip(self.0);
        f.debug_map()
            .entries(counts.filter(|&(_, calls)| calls > 0))
            .finish()
    }
}
