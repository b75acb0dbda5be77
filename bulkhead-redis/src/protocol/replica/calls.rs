//! What a replica tells calls, and what it learns from them.

use std::mem;
use std::time::Duration;

use bulkhead_core::Reason;
use tokio::time::Instant;

use super::{Line, Prefetch, Replica, WAKING};

/// How long a permit is kept for the next try of a call that could not wait.
const PREFETCH_FOR: Duration = Duration::from_millis(250);
/// A starving replica keeps a freed permit of its share for this long after each call that missed.
const KEEP_FOR: Duration = Duration::from_millis(20);
/// A call waits for this many round trips: one under way, and four to recall an idle permit.
const ROUND_TRIPS_TO_WAIT: u32 = 5;
/// The bounds on that wait.
const LEAST_WAIT: Duration = Duration::from_millis(50);
const MOST_WAIT: Duration = Duration::from_secs(2);
/// Every call of a shared pool needs an answer, so a short stall must not refuse them.
const LEAST_SHARED_WAIT: Duration = Duration::from_millis(500);

impl Replica {
    /// How long a call is held for the fleet's answer.
    #[inline]
    pub(super) fn answer_within(&self, now: Instant) -> Duration {
        self.settings.answer_within.unwrap_or_else(|| {
            let needs_answer = self.settings.is_shared && !self.errands.is_recalling;
            let least = if needs_answer {
                LEAST_SHARED_WAIT
            } else {
                LEAST_WAIT
            };
            let wait = (self.round_trip.usual() * ROUND_TRIPS_TO_WAIT).clamp(least, MOST_WAIT);
            if self.is_waking(now) {
                wait.max(WAKING)
            } else {
                wait
            }
        })
    }

    #[inline]
    pub(crate) fn room(&self, now: Instant) -> usize {
        // A shared pool's permits are each granted to one call.
        let allowance = if self.settings.is_shared {
            0
        } else {
            self.lease.allowance(now)
        };
        if self.uses_fallback || self.has_lapsed(now) {
            allowance.max(self.settings.when_unreachable.min(self.cap()))
        } else {
            allowance
        }
    }

    /// Refuses a call that no wait would help.
    #[inline]
    pub(crate) fn screen(&self, weight: usize, now: Instant) -> Option<Reason> {
        if self.cap() == 0 {
            Some(Reason::FleetFull)
        } else if weight > self.cap() {
            Some(Reason::Oversized)
        } else if weight > self.settings.when_unreachable && self.is_unreachable(now) {
            Some(Reason::FleetUnreachable)
        } else {
            None
        }
    }

    /// Why a call does not fit in [`room`](Self::room).
    pub(crate) fn reason(&self, weight: usize, now: Instant) -> Reason {
        let used = self.reply.others_use.saturating_add(self.in_use);
        let is_unanswered = match self.line {
            Line::Down => true,
            Line::Awaiting(_) => {
                self.lost || now >= self.asked_at + LEAST_WAIT.min(self.answer_within(now) / 2)
            }
            Line::Free => self.lost,
        };
        // Before its first answer, nothing says that the fleet is full.
        if self.has_lapsed(now)
            || self.reply.epoch == 0
            || (self.settings.is_shared && is_unanswered)
        {
            Reason::FleetUnreachable
        } else if self.is_held_back() && used.saturating_add(weight) <= self.cap() {
            Reason::FleetRecovering
        } else {
            Reason::FleetFull
        }
    }

    /// A new call found no permit here. Returns whether to hold it for the fleet's answer.
    pub(crate) fn missed(&mut self, weight: usize, can_wait: bool, now: Instant) -> bool {
        if self.is_lost(now) {
            return false;
        }
        self.keeps_spare = !can_wait || self.answer_within(now).is_zero();
        if self.keeps_spare {
            self.prefetch = Some(Prefetch {
                level: self.in_use.saturating_add(weight),
                weight,
                until: now + PREFETCH_FOR + self.round_trip.usual() * ROUND_TRIPS_TO_WAIT,
            });
            return false;
        }
        if now < self.starving_until
            && self
                .prefetch
                .is_none_or(|prefetch| prefetch.until < now + KEEP_FOR)
        {
            // Otherwise a permit that it frees goes to a replica whose calls never pause.
            self.prefetch = Some(Prefetch {
                level: self.in_use.min(self.reply.share),
                weight,
                until: now + KEEP_FOR,
            });
        }
        let is_full = (self.full).is_some_and(|(refused, until)| weight >= refused && now < until);
        !is_full || self.is_starving(now)
    }

    #[inline]
    pub(crate) fn in_use_changed(&mut self, in_use: usize) {
        let before = mem::replace(&mut self.in_use, in_use);
        if in_use > before || self.settings.is_shared {
            self.refusals = 0;
        } else if self.reply.others_short && !matches!(self.line, Line::Down) {
            // Otherwise this replica's next call would take the permit, every time.
            let (share, freed) = (self.reply.share, before - in_use);
            (self.lease).lower(|allowance| allowance.saturating_sub(freed).max(share));
        }
    }
}
