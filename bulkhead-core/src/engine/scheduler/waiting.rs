//! A waiter's life after it is queued: granted, refused, collected or cancelled.

use std::mem;
use std::task::Waker;

use super::keys::KeyId;
use super::queue::Verdict;
use super::{Grant, MemberId, OWNER, Scheduler};
use crate::engine::effects::Step;
use crate::engine::observers::Trace;
use crate::engine::request::Terms;
use crate::util::chain::remove_and_shrink;
use crate::util::clock::Clock;
use crate::values::rejected::{Reason, Refusal};

pub(crate) enum Progress {
    Done(Result<Collected, Refusal>),
    Waiting,
    /// Ask again with a clone of the waker. Cloning is foreign code, so it is not done here.
    NeedsWaker,
}

/// What a waiter that may run takes away.
pub(crate) struct Collected {
    pub(crate) grant: Grant,
    pub(crate) trace: Option<Box<Trace>>,
    pub(crate) is_delayed: bool,
}

impl Scheduler {
    /// Hands free permits to waiters, after a change to this pool.
    #[inline]
    pub(super) fn serve(&mut self, id: MemberId, step: &mut Step<'_>) {
        if self.has_members() {
            self.serve_members(id, step);
        } else {
            while self.totals.waiters > 0 && self.advance(OWNER, step) {}
        }
    }

    /// Ends the wait of a pool's next waiter. Returns false if that has to go on waiting.
    #[inline]
    pub(super) fn advance(&mut self, id: MemberId, step: &mut Step<'_>) -> bool {
        let (member, clock) = (&self.members[id], &step.clock);
        // Spares a full pool the search, unless that could turn up a waiter to time out.
        if !member.has_room(1) && member.queue.overdue(clock).is_none() {
            return false;
        }
        let Some(next) = member.next_waiter(clock) else {
            return false;
        };
        let waiter = &member.queue.waiters[next];
        let terms = waiter.terms();
        if waiter.is_late(clock) {
            self.time_out(id, next, step);
            return true;
        }
        if !self.fits_locally(id, terms, clock)
            || member.short_limiter(terms.weight, clock).is_some()
        {
            return false;
        }
        if id != OWNER {
            self.spend_turn(id, terms.weight, clock);
        }
        self.decide(id, next, Verdict::Granted, step);
        true
    }

    /// Nothing runs at a deadline or when `lifo_after` begins to apply, unless the waiter is being
    /// polled. So a new call first sees to what has fallen due.
    #[inline]
    pub(super) fn catch_up_with_time(&mut self, id: MemberId, step: &mut Step<'_>) {
        let mut is_due = self.members[id].limits.lifo_after.is_some();
        while let Some(late) = self.members[id].queue.overdue(&step.clock) {
            self.time_out(id, late, step);
            is_due = true;
        }
        // A sibling's waiter whose moment has come goes before a new call, too.
        if is_due || id != OWNER && self.totals.waiters > 0 {
            self.serve(id, step);
        }
    }

    pub(super) fn timed_out(
        &self,
        id: MemberId,
        key: KeyId,
        terms: Terms,
        clock: &Clock,
    ) -> Refusal {
        Refusal {
            reason: Reason::TimedOut,
            obstacle: (self.reason_now(id, key, terms, clock)).unwrap_or(Reason::TimedOut),
        }
    }

    #[cold]
    fn time_out(&mut self, id: MemberId, waiter: usize, step: &mut Step<'_>) {
        // It leaves first, so that it is not its own obstacle.
        self.unlink(id, waiter, false);
        let late = &self.members[id].queue.waiters[waiter];
        let refusal = self.timed_out(id, late.key, late.terms(), &step.clock);
        self.deliver(id, waiter, Verdict::Refused(refusal), step);
    }

    /// Ends a wait. The caller must go on to `serve`.
    #[inline]
    pub(super) fn decide(
        &mut self,
        id: MemberId,
        waiter: usize,
        verdict: Verdict,
        step: &mut Step<'_>,
    ) {
        self.unlink(id, waiter, matches!(verdict, Verdict::Granted));
        self.deliver(id, waiter, verdict, step);
    }

    #[inline]
    pub(super) fn unlink(&mut self, id: MemberId, waiter: usize, is_granted: bool) {
        self.members[id].queue.unlink(waiter, is_granted);
        self.totals.waiters -= 1;
    }

    #[inline]
    pub(super) fn deliver(
        &mut self,
        id: MemberId,
        waiter: usize,
        verdict: Verdict,
        step: &mut Step<'_>,
    ) {
        let member = &mut self.members[id];
        let waiter = &mut member.queue.waiters[waiter];
        let weight = waiter.weight;
        waiter.verdict = Some(verdict);
        step.effects.wake(waiter.waker.take());
        if let Some(trace) = waiter.trace() {
            match verdict {
                Verdict::Granted => member.observers.granted(trace, weight, &step.clock),
                Verdict::LetThrough => member.observers.granted(trace, 0, &step.clock),
                Verdict::Refused(_) => member.observers.left(trace),
            }
        }
        match verdict {
            Verdict::Granted => self.change_in_use(id, 0, weight),
            Verdict::LetThrough => self.let_through(id),
            Verdict::Refused(refusal) => {
                self.count_rejection(id, refusal, step);
                self.finish_drains(id, step);
            }
        }
    }

    /// Refuses every waiter of a pool, and of its members.
    pub(crate) fn reject_waiters(&mut self, id: MemberId, reason: Reason, step: &mut Step<'_>) {
        for id in self.covered_by(id) {
            for waiter in self.members[id].queue.undecided() {
                self.decide(id, waiter, Verdict::Refused(reason.into()), step);
            }
            self.rank_member(id, &step.clock);
        }
    }

    /// Collects the verdict, or else makes sure that `waker` will hear of it. Whatever is left in
    /// `spare` is the caller's to drop.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        id: MemberId,
        waiter: usize,
        waker: &Waker,
        spare: &mut Option<Waker>,
    ) -> Progress {
        let stored = &mut self.members[id].queue.waiters[waiter];
        if stored.verdict.is_some() {
            Progress::Done(self.collect(id, waiter))
        } else if spare.is_some() {
            mem::swap(&mut stored.waker, spare);
            Progress::Waiting
        } else if stored.waker.as_ref().is_some_and(|w| w.will_wake(waker)) {
            Progress::Waiting
        } else {
            Progress::NeedsWaker
        }
    }

    /// Refuses a waiter at its own caller's request, unless its wait ended first.
    pub(crate) fn give_up(
        &mut self,
        id: MemberId,
        waiter: usize,
        reason: Reason,
        step: &mut Step<'_>,
    ) -> Result<Collected, Refusal> {
        let stored = &mut self.members[id].queue.waiters[waiter];
        if stored.verdict.is_none() {
            step.effects.discard(stored.waker.take());
            match reason {
                Reason::TimedOut => self.time_out(id, waiter, step),
                _ => self.decide(id, waiter, Verdict::Refused(reason.into()), step),
            }
            self.serve(id, step);
        }
        self.collect(id, waiter)
    }

    /// Forgets a waiter, and passes on whatever it was handed.
    pub(crate) fn cancel(&mut self, id: MemberId, waiter: usize, step: &mut Step<'_>) {
        if self.members[id].queue.waiters[waiter].verdict.is_none() {
            self.unlink(id, waiter, false);
        }
        let member = &mut self.members[id];
        let mut waiter = remove_and_shrink(&mut member.queue.waiters, waiter);
        step.effects.discard(waiter.waker.take());
        let grant = match waiter.verdict {
            Some(Verdict::Refused(_)) => return,
            Some(Verdict::Granted) => Some(Grant::Permits(waiter.key, waiter.terms())),
            Some(Verdict::LetThrough) => Some(Grant::LetThrough),
            None => None,
        };
        if let Some(trace) = waiter.trace() {
            member.observers.left(trace);
        }
        match grant {
            Some(grant) => self.release(id, grant, step),
            None => self.settle(id, step),
        }
    }

    #[inline]
    fn collect(&mut self, id: MemberId, waiter: usize) -> Result<Collected, Refusal> {
        let member = &mut self.members[id];
        let mut waiter = remove_and_shrink(&mut member.queue.waiters, waiter);
        let grant = match waiter.verdict.expect("its wait has ended") {
            Verdict::Granted => {
                member.tally.admitted += 1;
                Grant::Permits(waiter.key, waiter.terms())
            }
            Verdict::LetThrough => Grant::LetThrough,
            Verdict::Refused(refusal) => return Err(refusal),
        };
        Ok(Collected {
            grant,
            trace: waiter.take_trace(),
            is_delayed: self.delays(id),
        })
    }
}
