//! What stands between a call and its permits. Nothing here changes anything.

use super::keys::KeyId;
use super::lending::Parent;
use super::queue::Waiter;
use super::{Member, MemberId, OWNER, Scheduler};
use crate::engine::request::Terms;
use crate::settings::limits::{Sum, fits_key};
use crate::util::clock::Clock;
use crate::values::rejected::{Reason, Refusal};

/// One pool, as a call finds it.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub(super) member: &'a Member,
    parent: Option<Parent<'a>>,
    is_parent: bool,
    clock: &'a Clock,
}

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
    pub(super) fn rules<'a>(&'a self, id: MemberId, clock: &'a Clock) -> Rules<'a> {
        Rules {
            member: &self.members[id],
            parent: (id != OWNER).then(|| self.parent()),
            is_parent: self.is_parent(id),
            clock,
        }
    }
}

impl Rules<'_> {
    #[inline]
    pub(super) fn takes_calls(&self) -> bool {
        self.member.limits.takes_calls && !self.is_parent
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.member.closed || self.parent.is_some_and(|parent| parent.pool.closed)
    }

    /// Why the pool takes no new call at all.
    #[inline]
    pub(super) fn unavailable(&self) -> Option<Reason> {
        if self.takes_calls() {
            self.is_closed().then_some(Reason::Closed)
        } else {
            Some(Reason::Unconfigured)
        }
    }

    #[inline]
    pub(super) fn key_max(&self, terms: Terms) -> usize {
        terms.key_max().unwrap_or(self.member.limits.max_per_key)
    }

    /// Why waiting would not help this call.
    #[inline(always)]
    pub(super) fn never_fits(&self, terms: Terms) -> Option<Reason> {
        let (limits, key_max) = (&self.member.limits, self.key_max(terms));
        let mut heaviest = limits.capacity();
        if let Some(parent) = self.parent {
            // Siblings that borrow one permit at a time could starve a call that must borrow several.
            heaviest = heaviest.min(parent.pool.limit).min(limits.reserved.max(1));
        }
        if terms.weight <= heaviest.min(key_max) {
            None
        } else if heaviest == 0 {
            Some(Reason::Full)
        } else if terms.key_max() == Some(0) {
            Some(Reason::KeyFull)
        } else {
            Some(Reason::Oversized)
        }
    }

    /// What would refuse a new call that cannot wait.
    pub(super) fn obstacle_now(&self, key: KeyId, terms: Terms) -> Option<Obstacle> {
        let hopeless = self.unavailable().or_else(|| self.never_fits(terms));
        (hopeless.map(Obstacle::from)).or_else(|| self.obstacle(key, terms))
    }

    #[cold]
    pub(super) fn timed_out(&self, key: KeyId, terms: Terms) -> Refusal {
        let obstacle = self.obstacle_now(key, terms);
        Refusal {
            reason: Reason::TimedOut,
            obstacle: obstacle.map_or(Reason::TimedOut, |obstacle| obstacle.reason),
        }
    }

    /// Why a new call cannot run now. It must not be one that `never_fits`.
    #[inline]
    pub(super) fn obstacle(&self, key: KeyId, terms: Terms) -> Option<Obstacle> {
        let (member, held) = (self.member, self.member.queue.keys.peek(key).held);
        if !fits_key(held, terms.weight, self.key_max(terms)) {
            return Some(Reason::KeyFull.into());
        }
        let is_simple = member.queue.len() == 0
            && terms.priority() >= 0
            && !member.limits.fair_keys
            && member.limiters.is_empty();
        if is_simple {
            self.shortage(terms.weight).map(Obstacle::from)
        } else {
            self.obstacle_among_others(key, held, terms)
        }
    }

    #[inline(never)]
    fn obstacle_among_others(&self, key: KeyId, held: Sum, terms: Terms) -> Option<Obstacle> {
        let (member, queue, clock) = (self.member, &self.member.queue, self.clock);
        let is_ahead = |waiter: &&Waiter| !queue.outranks(terms.priority(), waiter, clock);
        let ahead_in_key = queue.next_of(key, clock).filter(is_ahead);
        if ahead_in_key.is_some_and(|waiter| !queue.fits_key(waiter, held)) {
            return Some(Reason::KeyFull.into());
        }
        if let Some(reason) = self.shortage(terms.weight) {
            return Some(reason.into());
        }
        let heaviest = terms
            .weight
            .max(ahead_in_key.map_or(0, |waiter| waiter.weight));
        if !member.share().allows(key, held, heaviest) {
            return Some(Reason::KeyFull.into());
        }

        let ahead = member.next_waiter(clock).map(|id| &queue.waiters[id]);
        let ahead = ahead.filter(is_ahead);
        if terms.priority() < 0 && self.needs_headroom(terms.weight) {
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
        if ahead.is_some_and(|waiter| !self.fits_locally(waiter.weight, waiter.priority)) {
            return Some(Reason::Full.into());
        }
        match member.short_limiter(ahead.map_or(terms.weight, |waiter| waiter.weight), clock) {
            Some(index) => Some(Obstacle {
                reason: member.limiters[index].reason(clock),
                limiter: Some(index),
            }),
            None => ahead.map(|_| Reason::Full.into()),
        }
    }

    /// Whether the pool and its parent have the permits for a call.
    #[inline(always)]
    pub(super) fn fits_locally(&self, weight: usize, priority: i8) -> bool {
        self.shortage(weight).is_none() && (priority >= 0 || !self.needs_headroom(weight))
    }

    /// Which of the pool and its parent lacks the permits.
    #[inline(always)]
    pub(super) fn shortage(&self, weight: usize) -> Option<Reason> {
        if !self.member.has_room(weight) {
            return Some(Reason::Full);
        }
        let offer = self.parent?.offer(self.clock);
        (!offer.covers(weight, self.member.loan(weight))).then_some(Reason::ParentFull)
    }

    /// Whether a call that may be shed would use headroom that is kept from such calls.
    fn needs_headroom(self, weight: usize) -> bool {
        let lender = self.parent.filter(|_| self.member.loan(weight) > 0);
        !self.member.spares_headroom(weight)
            || lender.is_some_and(|parent| !parent.offer(self.clock).spares_headroom(weight))
    }

    /// Whose places in the queue are all taken: the key's or the pool's.
    #[inline]
    pub(super) fn lacks_place(&self, key: KeyId, terms: Terms) -> Option<Reason> {
        let (limits, queue) = (&self.member.limits, &self.member.queue);
        let per_key = limits.queue_per_key.unwrap_or(self.key_max(terms));
        if queue.places() >= per_key && queue.places_of(key) >= per_key {
            return Some(Reason::KeyFull);
        }
        let is_full = queue.places() >= limits.queue || !queue.can_store_another();
        is_full.then_some(Reason::QueueFull)
    }
}
