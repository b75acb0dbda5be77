//! A waiter's life after it is queued: granted, timed out, collected or cancelled.

use std::mem;
use std::task::Waker;

use tokio::time::Instant;

use super::queue::Outcome;
use super::{Grant, MemberId, OWNER, Scheduler};
use crate::engine::effects::Effects;
use crate::values::rejected::Reason;

pub(crate) enum Progress {
    Done(Result<Grant, Reason>),
    Waiting,
    /// Ask again with a clone of the waker. Cloning is foreign code, so it is not done here.
    NeedsWaker,
}

impl Scheduler {
    /// Hands free permits to waiters. Every change that could let one run ends here.
    #[inline]
    pub(super) fn serve_waiters(&mut self, effects: &mut Effects) {
        if !self.waiting.is_empty() {
            self.take_turns(effects);
        }
    }

    fn take_turns(&mut self, effects: &mut Effects) {
        // Granting frees nothing, so a member that is passed over need not be asked again.
        let mut position = 0;
        while position < self.waiting.len() {
            if !self.advance(position, effects) {
                position += 1;
            }
        }
    }

    /// Takes one step for the member at `position`. Returns false if it has to go on waiting.
    #[inline]
    fn advance(&mut self, position: usize, effects: &mut Effects) -> bool {
        let seat = self.waiting[position];
        let member = &mut self.members[seat];
        if member.queue.len() == 0 {
            member.listed = false;
            self.waiting.remove(position);
            return true;
        }
        let Some(id) = member.queue.next() else {
            return false;
        };
        let waiter = &member.queue.waiters[id];
        let weight = waiter.weight;
        if waiter.deadline.is_some_and(|due| due <= Instant::now()) {
            self.decide(seat, id, Outcome::Refused(Reason::TimedOut), effects);
            return true;
        }
        if self.shortage(seat, weight).is_some() {
            return false;
        }
        if self.costs_a_turn(seat, weight) {
            self.waiting.remove(position);
            self.waiting.push_back(seat);
        }
        self.decide(seat, id, Outcome::Granted, effects);
        true
    }

    /// Whether a sibling could have had these permits. If a member lost its turn by using its own
    /// reserve, a busy one would never get to borrow.
    #[inline]
    fn costs_a_turn(&self, seat: MemberId, weight: usize) -> bool {
        let promised = self.reserved.saturating_add(self.borrowed);
        seat != OWNER
            && (self.members[seat].borrowed_with(weight) > 0
                || promised > self.members[OWNER].room())
    }

    #[inline]
    pub(super) fn decide(
        &mut self,
        seat: MemberId,
        id: usize,
        outcome: Outcome,
        effects: &mut Effects,
    ) {
        let member = &mut self.members[seat];
        member.queue.decide(id, outcome, member.limits.max_per_key);
        let waiter = &mut member.queue.waiters[id];
        let weight = waiter.weight;
        effects.wake(waiter.waker.take());
        match outcome {
            Outcome::Granted => self.take(seat, weight),
            Outcome::LetThrough => self.let_through(seat),
            Outcome::Refused(reason) => self.count_rejection(seat, reason),
        }
    }

    /// Collects the outcome, or else makes sure that `waker` will hear of it. Whatever is left in
    /// `spare` is the caller's to drop.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        seat: MemberId,
        id: usize,
        waker: &Waker,
        spare: &mut Option<Waker>,
    ) -> Progress {
        let waiter = &mut self.members[seat].queue.waiters[id];
        if let Some(outcome) = waiter.outcome {
            Progress::Done(self.collect(seat, id, outcome))
        } else if spare.is_some() {
            mem::swap(&mut waiter.waker, spare);
            Progress::Waiting
        } else if waiter.waker.as_ref().is_some_and(|w| w.will_wake(waker)) {
            Progress::Waiting
        } else {
            Progress::NeedsWaker
        }
    }

    /// Refuses a waiter whose timer fired, unless its wait ended first.
    pub(crate) fn expire(
        &mut self,
        seat: MemberId,
        id: usize,
        reason: Reason,
        effects: &mut Effects,
    ) -> Result<Grant, Reason> {
        let waiter = &mut self.members[seat].queue.waiters[id];
        if let Some(outcome) = waiter.outcome {
            return self.collect(seat, id, outcome);
        }
        self.cancel(seat, id, effects);
        self.count_rejection(seat, reason);
        Err(reason)
    }

    /// Forgets a waiter, and passes on whatever it was handed.
    pub(crate) fn cancel(&mut self, seat: MemberId, id: usize, effects: &mut Effects) {
        let member = &mut self.members[seat];
        let waiter = &mut member.queue.waiters[id];
        effects.discard(waiter.waker.take());
        if let Some(outcome) = waiter.outcome {
            if let Ok(grant) = self.remove(seat, id, outcome) {
                self.release(seat, grant, effects);
            }
        } else {
            let unheard = Outcome::Refused(Reason::Closed);
            member.queue.decide(id, unheard, member.limits.max_per_key);
            member.queue.waiters.remove(id);
            self.serve_waiters(effects);
        }
    }

    #[inline]
    fn collect(&mut self, seat: MemberId, id: usize, outcome: Outcome) -> Result<Grant, Reason> {
        if let Outcome::Granted = outcome {
            self.members[seat].tally.admitted += 1;
        }
        self.remove(seat, id, outcome)
    }

    #[inline]
    fn remove(&mut self, seat: MemberId, id: usize, outcome: Outcome) -> Result<Grant, Reason> {
        let waiter = self.members[seat].queue.waiters.remove(id);
        match outcome {
            Outcome::Granted => Ok(Grant {
                key: waiter.key,
                weight: waiter.weight,
            }),
            Outcome::LetThrough => Ok(Grant::LET_THROUGH),
            Outcome::Refused(reason) => Err(reason),
        }
    }
}
