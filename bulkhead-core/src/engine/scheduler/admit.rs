//! The admission rule.

use tokio::time::Instant;

use super::keys::KeyId;
use super::queue::Waiter;
use super::{Grant, MemberId, OWNER, Scheduler};
use crate::engine::effects::Effects;
use crate::engine::key::Key;
use crate::settings::limits::{LONGEST_TIMER, fits};
use crate::values::rejected::Reason;

/// The kind of entry point that a call came through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Now,
    Wait,
    Detach,
    /// Enforced even under `enforce = false`, because each such call costs a thread.
    Blocking,
}

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) key: Option<&'a Key>,
    /// At least 1.
    pub(crate) weight: usize,
    pub(crate) mode: Mode,
}

pub(crate) enum Admission {
    Running(Grant),
    Queued {
        id: usize,
        deadline: Option<Instant>,
    },
}

impl Scheduler {
    #[inline]
    pub(crate) fn admit(
        &mut self,
        seat: MemberId,
        call: Call<'_>,
        effects: &mut Effects,
    ) -> Result<Admission, Reason> {
        // A waiter that is past its deadline, but not yet polled, must not hold this call up.
        if self.members[seat].limits.max_wait.is_some() {
            self.serve_waiters(effects);
        }
        let key = self.members[seat].queue.keys.intern(call.key);
        let admission = self.place(seat, key, call.weight, call.mode);
        match admission {
            Ok(Admission::Running(grant)) if grant.weight == 0 => {}
            Ok(_) => return admission,
            Err(reason) => self.count_rejection(seat, reason),
        }
        self.members[seat].queue.keys.forget_if_idle(key);
        admission
    }

    #[inline]
    fn place(
        &mut self,
        seat: MemberId,
        key: KeyId,
        weight: usize,
        mode: Mode,
    ) -> Result<Admission, Reason> {
        if !self.takes_calls(seat) {
            return Err(Reason::Unconfigured);
        }
        if self.is_closed(seat) {
            return Err(Reason::Closed);
        }
        #[cfg(feature = "_testing")]
        if let Some(reason) = self.injected_rejection(seat) {
            return Err(reason);
        }

        let hopeless = self.never_fits(seat, weight);
        let Some(obstacle) = hopeless.or_else(|| self.obstacle(seat, key, weight)) else {
            let member = &mut self.members[seat];
            member.tally.admitted += 1;
            member.queue.keys.state(key).held += weight;
            self.take(seat, weight);
            return Ok(Admission::Running(Grant { key, weight }));
        };

        let always_enforced = mode == Mode::Blocking;
        let limits = &self.members[seat].limits;
        if !limits.enforce && !always_enforced {
            self.let_through(seat);
            Ok(Admission::Running(Grant::LET_THROUGH))
        } else if hopeless.is_some() || mode == Mode::Now || limits.queue == 0 {
            Err(obstacle)
        } else {
            self.enqueue(seat, key, weight, always_enforced)
        }
    }

    fn enqueue(
        &mut self,
        seat: MemberId,
        key: KeyId,
        weight: usize,
        always_enforced: bool,
    ) -> Result<Admission, Reason> {
        let member = &mut self.members[seat];
        let limits = &member.limits;
        if member.queue.keys.state(key).waiters.len()
            >= limits.queue_per_key.unwrap_or(limits.max_per_key)
        {
            return Err(Reason::KeyFull);
        }
        if member.queue.len() >= limits.queue {
            return Err(Reason::QueueFull);
        }
        let wait = limits.max_wait.filter(|&wait| wait <= LONGEST_TIMER);
        let deadline = wait.map(|wait| Instant::now() + wait);
        let waiter = Waiter {
            key,
            weight,
            always_enforced,
            deadline,
            waker: None,
            outcome: None,
        };
        let id = member.queue.push(waiter, limits.max_per_key);
        if !member.listed {
            member.listed = true;
            self.waiting.push_back(seat);
        }
        Ok(Admission::Queued { id, deadline })
    }

    pub(super) fn let_through(&mut self, seat: MemberId) {
        let member = &mut self.members[seat];
        member.tally.would_reject += 1;
        member.let_through += 1;
    }

    #[inline]
    pub(super) fn takes_calls(&self, seat: MemberId) -> bool {
        self.members[seat].limits.takes_calls && !self.is_parent(seat)
    }

    #[inline]
    pub(super) fn is_closed(&self, seat: MemberId) -> bool {
        self.members[seat].closed || self.members[OWNER].closed
    }

    /// Why waiting would not help a call of this weight.
    #[inline]
    pub(super) fn never_fits(&self, seat: MemberId, weight: usize) -> Option<Reason> {
        let limits = &self.members[seat].limits;
        let capacity = (limits.capacity()).min(self.members[OWNER].limits.capacity());
        // Siblings that borrow one permit at a time could starve it for ever.
        let must_borrow_several = seat != OWNER && weight > limits.reserved.max(1);
        if capacity == 0 {
            Some(Reason::Full)
        } else if weight > capacity.min(limits.max_per_key) || must_borrow_several {
            Some(Reason::Oversized)
        } else {
            None
        }
    }

    /// Why a new call cannot run now.
    #[inline]
    fn obstacle(&mut self, seat: MemberId, key: KeyId, weight: usize) -> Option<Reason> {
        let member = &mut self.members[seat];
        let state = member.queue.keys.state(key);
        let key_is_held_back = state.waiters.len() > 0 && state.turn.is_none();
        if key_is_held_back || !fits(state.held, weight, member.limits.max_per_key) {
            return Some(Reason::KeyFull);
        }
        let waiter_ahead = member.queue.has_next().then_some(Reason::Full);
        self.shortage(seat, weight).or(waiter_ahead)
    }

    /// Which of the pool and its parent lacks the permits.
    #[inline]
    pub(super) fn shortage(&self, seat: MemberId, weight: usize) -> Option<Reason> {
        let member = &self.members[seat];
        if !fits(member.tally.in_use, weight, member.room()) {
            return Some(Reason::Full);
        }
        if seat == OWNER {
            return None;
        }
        let total = self.members[OWNER].room();
        let loan = member.borrowed_with(weight).min(weight);
        let lendable = total.saturating_sub(self.reserved);
        let parent_has_room =
            fits(self.in_use, weight, total) && fits(self.borrowed, loan, lendable);
        (!parent_has_room).then_some(Reason::ParentFull)
    }
}
