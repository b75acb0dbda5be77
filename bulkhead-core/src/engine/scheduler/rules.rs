//! What stands between a call and its permits. Nothing here changes anything.

use super::keys::KeyId;
use super::{MemberId, OWNER, Scheduler};
use crate::engine::request::Terms;
use crate::settings::limits::fits;
use crate::util::clock::Clock;
use crate::values::rejected::Reason;

/// Why a call cannot run now, although it might later.
#[derive(Clone, Copy)]
pub(super) struct Obstacle {
    pub(super) reason: Reason,
    /// The index of a limiter whose room is all that is lacking.
    pub(super) limiter: Option<usize>,
}

impl From<Reason> for Obstacle {
    #[inline]
    fn from(reason: Reason) -> Self {
        let limiter = None;
        Self { reason, limiter }
    }
}

impl Scheduler {
    #[inline]
    pub(super) fn takes_calls(&self, id: MemberId) -> bool {
        self.members[id].limits.takes_calls && !self.is_parent(id)
    }

    #[inline]
    pub(super) fn is_closed(&self, id: MemberId) -> bool {
        self.members[id].closed || self.members[OWNER].closed
    }

    /// Why the pool takes no new call at all.
    #[inline]
    pub(super) fn unavailable(&self, id: MemberId) -> Option<Reason> {
        if self.takes_calls(id) {
            self.is_closed(id).then_some(Reason::Closed)
        } else {
            Some(Reason::Unconfigured)
        }
    }

    /// Why waiting would not help this call.
    #[inline]
    pub(super) fn never_fits(&self, id: MemberId, terms: Terms) -> Option<Reason> {
        let limits = &self.members[id].limits;
        let capacity = (limits.capacity()).min(self.members[OWNER].limits.capacity());
        let key_max = terms.key_max().unwrap_or(limits.max_per_key);
        // Siblings that borrow one permit at a time could starve it for ever.
        let must_borrow_several = id != OWNER && terms.weight > limits.reserved.max(1);
        if capacity == 0 {
            Some(Reason::Full)
        } else if terms.key_max() == Some(0) {
            Some(Reason::KeyFull)
        } else if terms.weight > capacity.min(key_max) || must_borrow_several {
            Some(Reason::Oversized)
        } else {
            None
        }
    }

    /// What a new call that cannot wait would be told.
    pub(super) fn reason_now(
        &self,
        id: MemberId,
        key: KeyId,
        terms: Terms,
        clock: &Clock,
    ) -> Option<Reason> {
        (self.unavailable(id))
            .or_else(|| self.never_fits(id, terms))
            .or_else(|| Some(self.obstacle(id, key, terms, clock)?.reason))
    }

    /// Why a new call cannot run now. It must not be one that `never_fits`.
    #[inline]
    pub(super) fn obstacle(
        &self,
        id: MemberId,
        key: KeyId,
        terms: Terms,
        clock: &Clock,
    ) -> Option<Obstacle> {
        let member = &self.members[id];
        let (queue, weight, priority) = (&member.queue, terms.weight, terms.priority);
        let held = queue.keys.peek(key).held;
        if !fits(
            held,
            weight,
            terms.key_max().unwrap_or(member.limits.max_per_key),
        ) {
            return Some(Reason::KeyFull.into());
        }
        let is_ahead = |waiter: &_| !queue.outranks(priority, waiter, clock);
        let has_waiters = queue.len() > 0;
        let ahead_in_key = has_waiters.then(|| queue.next_of(key, clock)).flatten();
        let ahead_in_key = ahead_in_key.filter(|waiter| is_ahead(waiter));
        if ahead_in_key.is_some_and(|waiter| !queue.fits_key(waiter, held)) {
            return Some(Reason::KeyFull.into());
        }
        if let Some(reason) = self.shortage(id, weight, clock) {
            return Some(reason.into());
        }
        let heaviest = ahead_in_key.map_or(weight, |waiter| waiter.weight.max(weight));
        if member.limits.fair_keys && !member.share().allows(key, held, heaviest) {
            return Some(Reason::KeyFull.into());
        }

        let ahead = has_waiters.then(|| member.next_waiter(clock)).flatten();
        let ahead = ahead.map(|id| &queue.waiters[id]).filter(|w| is_ahead(w));
        if self.needs_headroom(id, terms, clock) {
            // A waiter ahead that may be shed too is most likely waiting for the same reason.
            let only_headroom = ahead.is_none_or(|waiter| waiter.priority < 0);
            return Some(
                if only_headroom {
                    Reason::Shed
                } else {
                    Reason::Full
                }
                .into(),
            );
        }
        let first = ahead.map_or(weight, |waiter| waiter.weight);
        if ahead.is_some_and(|waiter| !self.fits_locally(id, waiter.terms(), clock)) {
            return Some(Reason::Full.into());
        }
        match member.short_limiter(first, clock) {
            Some(index) => Some(Obstacle {
                reason: member.limiters[index].reason(clock),
                limiter: Some(index),
            }),
            None => ahead.map(|_| Reason::Full.into()),
        }
    }

    /// Whether the pool and its parent have the permits for a call of this weight and priority.
    #[inline]
    pub(super) fn fits_locally(&self, id: MemberId, terms: Terms, clock: &Clock) -> bool {
        self.shortage(id, terms.weight, clock).is_none() && !self.needs_headroom(id, terms, clock)
    }

    /// Which of the pool and its parent lacks the permits.
    #[inline]
    fn shortage(&self, id: MemberId, weight: usize, clock: &Clock) -> Option<Reason> {
        let member = &self.members[id];
        if !member.has_room(weight) {
            return Some(Reason::Full);
        }
        let parent_lacks = id != OWNER && !self.offer(clock).covers(weight, member.loan(weight));
        parent_lacks.then_some(Reason::ParentFull)
    }

    /// Whether this call may be shed, and would use headroom that is kept from such calls.
    #[inline]
    fn needs_headroom(&self, id: MemberId, terms: Terms, clock: &Clock) -> bool {
        if terms.priority >= 0 {
            return false;
        }
        let (member, weight) = (&self.members[id], terms.weight);
        let borrows = id != OWNER && member.loan(weight) > 0;
        !member.spares_headroom(weight) || borrows && !self.offer(clock).spares_headroom(weight)
    }
}
