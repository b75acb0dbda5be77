//! Shortcuts for a full pool, whose calls only join its queue and pass permits down it.
//!
//! While that is all that happens, a release and the grant that it leads to cancel out in every sum.
//! So the queue is lent out as a [`PlainQueue`], and the rest of the scheduler is left alone until
//! any other operation calls `end_steady`.

use std::mem;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::queue::{PlainQueue, Verdict, Waiter};
use super::{Grant, MemberId, OWNER, Scheduler};
use crate::engine::request::Mode;
use crate::settings::limits::{Sum, UNLIMITED};
use crate::util::chain::shrink_if_empty;
use crate::util::clock::Clock;

/// A full pool that has all of its family's waiters, in a plain queue.
///
/// It lies beside the lock, with the fields that change first, so that few cache lines move with it.
#[repr(C)]
pub(super) struct Steady {
    queue: PlainQueue,
    /// Waiters that have picked up their permits meanwhile.
    admitted: u64,
    pool: MemberId,
    /// The length that new calls may bring the queue to. 0 if the rules have more to say.
    places: usize,
    max_wait: Option<Duration>,
    /// Whether any waiter may have a deadline.
    is_timed: bool,
}

impl Scheduler {
    /// `needs_place` spares a call that finds the queue full from lending it out in vain.
    #[inline(always)]
    fn steady(&mut self, id: MemberId, needs_place: bool) -> Option<&mut Steady> {
        if self.steady.is_none() && self.totals.waiters > 1 {
            self.begin_steady(id, needs_place);
        }
        self.steady.as_mut().filter(|steady| steady.pool == id)
    }

    #[inline(never)]
    fn begin_steady(&mut self, id: MemberId, needs_place: bool) {
        let (member, clock) = (&self.members[id], Clock::default());
        if !member.queue.is_plain() {
            return;
        }
        let (rules, limits) = (self.rules(id, &clock), &member.limits);
        let places = match rules.unavailable() {
            None if limits.enforce => limits.queue.min(limits.queue_per_key.unwrap_or(UNLIMITED)),
            _ => 0,
        };
        // Above a limit, a permit that comes back is not to be handed on.
        let is_steady = (!needs_place || member.queue.len() < places)
            && member.queue.len() == self.totals.waiters
            && !self.has_limiters()
            && member.in_use <= member.limit as Sum
            && (id == OWNER || self.parent().is_within_total())
            && rules.shortage(1).is_some();
        if is_steady {
            let max_wait = limits.timed_wait();
            self.steady = Some(Steady {
                admitted: 0,
                pool: id,
                places,
                max_wait,
                is_timed: max_wait.is_some() || member.queue.depends_on_time(),
                queue: self.members[id].queue.lend(),
            });
        }
    }

    /// Must come before anything that reads the queue, or counts its waiters or admissions.
    #[inline]
    pub(crate) fn end_steady(&mut self) {
        if self.steady.is_some() {
            self.take_queue_back();
        }
    }

    #[inline(never)]
    fn take_queue_back(&mut self) {
        if let Some(steady) = self.steady.take() {
            let member = &mut self.members[steady.pool];
            member.queue.take_back(steady.queue);
            member.tally.admitted += steady.admitted;
            self.totals.waiters = member.queue.len();
            if steady.pool != OWNER {
                self.rank_member(steady.pool, &Clock::default());
            }
        }
    }

    /// For `admit`, if a call of weight 1 and nothing else goes to the back. It takes `waker` along.
    /// Gives the waiter and its deadline. No observer may be listening to waits.
    #[inline(always)]
    pub(crate) fn join(
        &mut self,
        id: MemberId,
        mode: Mode,
        waker: &mut Option<Waker>,
    ) -> Option<(usize, Option<Instant>)> {
        if mode == Mode::Now {
            return None;
        }
        let steady = self.steady(id, true)?;
        if !steady.queue.has_place(steady.places) {
            return None;
        }
        let deadline = if steady.is_timed {
            Some(steady.next_deadline()?)
        } else {
            None
        };
        let (waiter, stored) = steady.queue.push();
        stored.always_enforced = mode == Mode::Blocking;
        mem::swap(&mut stored.waker, waker);
        if deadline.is_some() {
            stored.extras().deadline = deadline;
        }
        Some((waiter, deadline))
    }

    /// For `release`, if a permit of weight 1 without a key goes to the next waiter. The caller must
    /// wake what this leaves in `waker`.
    #[inline(always)]
    pub(crate) fn pass_on(&mut self, id: MemberId, waker: &mut Option<Waker>) -> bool {
        let next = (self.steady(id, false))
            .and_then(|steady| steady.queue.pop(Waiter::needs_only_a_permit));
        let Some(next) = next else {
            return false;
        };
        next.verdict = Some(Verdict::Granted);
        mem::swap(&mut next.waker, waker);
        true
    }

    /// For `poll`, if the waiter has been handed its permits and no observer has followed its wait.
    #[inline(always)]
    pub(crate) fn pick_up(&mut self, id: MemberId, waiter: usize) -> Option<Grant> {
        let (waiters, admitted) = match &mut self.steady {
            Some(steady) if steady.pool == id => (&mut steady.queue.waiters, &mut steady.admitted),
            _ if self.totals.limiters > 0 => return None,
            _ => {
                let member = &mut self.members[id];
                (&mut member.queue.waiters, &mut member.tally.admitted)
            }
        };
        let stored = &waiters[waiter];
        if !matches!(stored.verdict, Some(Verdict::Granted)) || stored.trace().is_some() {
            return None;
        }
        let grant = Grant::Permits(stored.key, stored.terms());
        *admitted += 1;
        // Unlike `remove`, this is inlined, and so copies nothing.
        waiters.try_remove(waiter);
        shrink_if_empty(waiters);
        Some(grant)
    }
}

impl Steady {
    /// The deadline that `max_wait` gives a call now, if that keeps all in order and none has passed.
    fn next_deadline(&self) -> Option<Instant> {
        let (now, [first, last]) = (Instant::now(), self.queue.deadlines());
        let due = now + self.max_wait?;
        (now < first? && last? <= due).then_some(due)
    }
}
