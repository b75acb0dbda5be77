//! From one pool's recorded demand to a size.

use std::fmt;

use super::demand::{Counts, Demand};
use crate::engine::Engine;
use crate::settings::limits::{Limits, UNLIMITED};
use crate::values::rejected::Reason;

/// Advice rests on the calls that the target lets go. With fewer than this, it is mostly chance.
const CALLS_IN_THE_TAIL: f64 = 50.0;

/// A size for one pool, or the reason that there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// The smallest `max` that would have met the target. For a parent, the sum of its members'
    /// advice, with which it would never have been the limit.
    Max(usize),
    /// There were fewer than `50 / target` calls. Record for longer.
    TooLittleTraffic,
    /// An enforced limit rejected more than the target, so the demand above it is unknown. Set
    /// `enforce = false`, or for a member raise the limits, and record again.
    HiddenByLimit,
    /// The method does not fit: the pool has a queue, `max_per_key` or `fair_keys`, or had weighted
    /// calls or more than 65,536 at once.
    Unsuitable,
    /// This is a parent, and one of its members has no advice or was not recorded.
    MembersUnknown,
    /// The pool is adaptive, and its limit rejected more than the target, so the demand above it is
    /// unknown. Switch `adaptive` off, and record again.
    HiddenByAdaptiveLimit,
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Max(max) => return f.pad(&format!("max = {max}")),
            Self::TooLittleTraffic => "too little traffic; record for longer",
            Self::HiddenByLimit => {
                "an enforced limit hid the demand; raise it, or set enforce = false, and record again"
            }
            Self::HiddenByAdaptiveLimit => {
                "an adaptive limit hid the demand; set adaptive = false, and record again"
            }
            Self::Unsuitable => {
                "the method does not fit a queue, keys, weights or over 65,536 calls at once"
            }
            Self::MembersUnknown => "no total until every member has advice",
        })
    }
}

pub(super) struct Sample {
    counts: Counts,
    /// Calls that a limit turned away, whose slots are therefore unknown.
    refused: u64,
}

impl Sample {
    pub(super) fn of(engine: &Engine) -> Self {
        let stats = engine.stats();
        Self {
            counts: Demand::counts(engine),
            refused: stats.rejected
                - stats.rejected_for(Reason::Closed)
                - stats.rejected_for(Reason::Unconfigured),
        }
    }

    pub(super) fn since(mut self, start: &Self) -> Self {
        for (calls, before) in self.counts.by_slot.iter_mut().zip(&start.counts.by_slot) {
            *calls -= before;
        }
        self.counts.beyond_slots -= start.counts.beyond_slots;
        self.counts.heavy -= start.counts.heavy;
        self.refused -= start.refused;
        self
    }

    pub(super) fn calls(&self) -> u64 {
        self.counts.by_slot.iter().sum::<u64>() + self.counts.beyond_slots + self.refused
    }

    #[expect(clippy::cast_precision_loss, reason = "exact up to 2^53 calls")]
    pub(super) fn advise(&self, limits: &Limits, target: f64) -> Advice {
        let allowed = self.calls() as f64 * target;
        let mut lost = self.refused + self.counts.beyond_slots;
        let has_keys = limits.max_per_key != UNLIMITED || limits.fair_keys;
        if limits.queue > 0 || has_keys || self.counts.heavy > 0 {
            return Advice::Unsuitable;
        }
        if self.counts.beyond_slots as f64 > allowed {
            return Advice::Unsuitable;
        }
        // More of the same traffic would not help, so this comes before there being too little.
        if lost as f64 > allowed && limits.adaptive {
            return Advice::HiddenByAdaptiveLimit;
        }
        if lost as f64 > allowed {
            return Advice::HiddenByLimit;
        }
        if allowed < CALLS_IN_THE_TAIL {
            return Advice::TooLittleTraffic;
        }
        let highest_needed = self.counts.by_slot.iter().rposition(|calls| {
            lost += calls;
            lost as f64 > allowed
        });
        Advice::Max(highest_needed.unwrap_or(0) + 1)
    }
}
