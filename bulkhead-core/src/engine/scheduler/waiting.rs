//! A waiter's life after it is queued: granted, refused, collected or cancelled.

use std::mem;
use std::task::Waker;

use tokio::time::Instant;

use super::keys::KeyId;
use super::queue::{Verdict, Waiter};
use super::{Grant, Member, MemberId, OWNER, Scheduler};
use crate::engine::effects::Step;
use crate::engine::observers::{Arrival, Stop};
use crate::settings::limits::Sum;
use crate::util::clock::Clock;
use crate::util::room::shrink_if_empty;
use crate::values::rejected::{Reason, Refusal};

pub(crate) enum Progress {
    Done,
    /// With its deadline, which the caller must time, and whether the pool needs a timer too.
    Waiting(Option<Instant>, bool),
    /// Ask again with a clone of the waker. Cloning is foreign code, so it is not done here.
    NeedsWaker,
}

/// What a waiter takes away. The caller lends it, because returning it would cost more than the rest
/// of the operation: each copy must wait for the narrow writes that made it.
#[derive(Default)]
pub(crate) struct Collected {
    waiter: Option<Waiter>,
    /// Whether a fault may delay its start.
    pub(crate) has_faults: bool,
}

impl Collected {
    /// Call it once the wait has ended.
    #[inline(always)]
    pub(crate) fn verdict(&mut self) -> Result<(Grant, Arrival<'static>), Refusal> {
        let waiter = self.waiter.as_mut().expect("its wait has ended");
        let grant = waiter.grant().expect("its wait has ended")?;
        let arrival = Arrival::AfterWaiting {
            trace: waiter.take_trace(),
            for_want_of_room: waiter.for_want_of_room,
        };
        Ok((grant, arrival))
    }
}

impl Member {
    /// Gives a waiter that has been unlinked its verdict.
    #[inline]
    fn tell(&mut self, waiter: usize, verdict: Verdict, step: &mut Step<'_>) {
        let waiter = &mut self.queue.waiters[waiter];
        waiter.verdict = Some(verdict);
        step.effects.wake(waiter.waker.take());
        if let Some(trace) = waiter.trace() {
            match verdict {
                Verdict::Granted => self.observers.granted(trace, waiter.weight, &step.clock),
                Verdict::LetThrough => self.observers.granted(trace, 0, &step.clock),
                Verdict::Refused(why) => self.observers.left(trace, Some(why.reason), &step.clock),
            }
        }
    }
}

impl Scheduler {
    /// Hands free permits to waiters, after a change to this pool.
    #[inline]
    pub(super) fn serve(&mut self, id: MemberId, step: &mut Step<'_>) {
        if self.totals.waiters == 0 && self.borrowers.is_empty() {
            return;
        }
        if self.has_members() {
            self.serve_members(id, step);
        } else {
            self.serve_owner(step);
        }
    }

    #[inline(never)]
    fn serve_owner(&mut self, step: &mut Step<'_>) {
        // A full pool is spared the search, unless that could turn up a waiter to time out.
        let can_advance = |owner: &Member, clock: &Clock| {
            owner.has_room(1) || owner.queue.overdue(clock).is_some()
        };
        while can_advance(&self.members[OWNER], &step.clock) && self.advance(OWNER, step) {}
    }

    /// A shortcut for a release. In a full pool where only room counts, permits that go to a waiter of
    /// the same weight change no sum, and leave no room for another. Returns whether they did.
    #[inline]
    pub(super) fn pass_on(&mut self, grant: &Grant, step: &mut Step<'_>) -> bool {
        if grant.key != KeyId::NONE || self.has_members() {
            return false;
        }
        let member = &mut self.members[OWNER];
        let Some(next) = member.queue.next_in_rotation() else {
            return false;
        };
        let waiter = &member.queue.waiters[next];
        let is_alike = waiter.key == KeyId::NONE && waiter.weight == grant.weight;
        let is_full = member.in_use == member.limit as Sum;
        if !(is_alike && is_full && member.needs_only_room(waiter, &step.clock)) {
            return false;
        }
        member.queue.pass_on(next);
        self.totals.waiters -= 1;
        member.tell(next, Verdict::Granted, step);
        // The next in line may be late, and nothing else need have noticed.
        if member.queue.depends_on_time() {
            self.serve(OWNER, step);
        }
        true
    }

    /// Ends the wait of a pool's next waiter. Returns false if that has to go on waiting.
    #[inline]
    pub(super) fn advance(&mut self, id: MemberId, step: &mut Step<'_>) -> bool {
        self.members[id].queue.tick(&step.clock);
        let (rules, clock) = (self.rules(id, &step.clock), &step.clock);
        let Some(next) = rules.member.next_waiter(clock) else {
            return false;
        };
        let waiter = &rules.member.queue.waiters[next];
        if waiter.is_late(clock) {
            self.time_out(id, next, step);
            return true;
        }
        if !rules.obstacles_of(waiter).is_empty() {
            return false;
        }
        self.grant(id, next, false, step);
        true
    }

    /// Starts a waiter that has no obstacle left. A limiter that `has_ruled` on it has charged it too.
    #[inline]
    pub(super) fn grant(
        &mut self,
        id: MemberId,
        next: usize,
        has_ruled: bool,
        step: &mut Step<'_>,
    ) {
        let weight = self.members[id].queue.waiters[next].weight;
        if id != OWNER {
            self.spend_turn(id, weight);
        }
        let queue = &mut self.members[id].queue;
        if queue.meter.is_some() {
            let stamp = queue.charge(queue.waiters[next].key, queue.waiters[next].terms().cost);
            if stamp.was_charged() {
                queue.waiters[next].extras().stamp = stamp;
            }
        }
        self.unlink(id, next, true);
        let member = &mut self.members[id];
        member.tell(next, Verdict::Granted, step);
        if member.is_shared {
            member.report_grant(next, has_ruled);
        }
        self.take_for_pool(id, weight);
    }

    /// No timer marks when `lifo_after` begins to apply, nor the deadline of a waiter that nobody
    /// polls. So a new call first sees to what has fallen due, in its pool and among its siblings.
    #[inline]
    pub(super) fn catch_up_with_time(&mut self, id: MemberId, step: &mut Step<'_>) {
        let depends_on_time =
            || self.members[id].queue.depends_on_time() || self.borrowers.depend_on_time();
        if self.totals.waiters > 0 && depends_on_time() {
            self.see_to_what_is_due(id, step);
        }
    }

    #[inline(never)]
    pub(super) fn see_to_what_is_due(&mut self, id: MemberId, step: &mut Step<'_>) {
        while let Some(late) = self.members[id].queue.overdue(&step.clock) {
            self.time_out(id, late, step);
        }
        self.serve(id, step);
    }

    #[cold]
    pub(super) fn time_out(&mut self, id: MemberId, waiter: usize, step: &mut Step<'_>) {
        // It leaves first, so that it is not its own obstacle.
        self.unlink(id, waiter, false);
        let late = &self.members[id].queue.waiters[waiter];
        let refusal = self
            .rules(id, &step.clock)
            .timed_out(late.key, &late.terms());
        self.deliver(id, waiter, Verdict::Refused(refusal), step);
    }

    /// Ends a wait other than by granting it. The caller must go on to `serve`.
    pub(super) fn decide(
        &mut self,
        id: MemberId,
        waiter: usize,
        verdict: Verdict,
        step: &mut Step<'_>,
    ) {
        if let Verdict::LetThrough = verdict {
            // First, so that its key is never idle.
            self.let_through(id, self.members[id].queue.waiters[waiter].key);
        }
        self.unlink(id, waiter, false);
        self.deliver(id, waiter, verdict, step);
    }

    #[inline]
    pub(super) fn unlink(&mut self, id: MemberId, waiter: usize, is_granted: bool) {
        self.members[id].queue.unlink(waiter, is_granted);
        self.totals.waiters -= 1;
    }

    /// The second half of `decide`.
    pub(super) fn deliver(
        &mut self,
        id: MemberId,
        waiter: usize,
        verdict: Verdict,
        step: &mut Step<'_>,
    ) {
        self.members[id].tell(waiter, verdict, step);
        if let Verdict::Refused(refusal) = verdict {
            self.count_rejection(id, refusal, step);
            self.finish_drains(id, step);
        }
    }

    /// `WaitsForRoom` if that holds for any of a pool's waiters, and `None` if it has none.
    pub(crate) fn stop_of_waiters(&self, id: MemberId, step: &Step<'_>) -> Option<Stop> {
        let rules = self.rules(id, &step.clock);
        let queue = &rules.member.queue;
        let lacks_room = |waiter| {
            rules
                .obstacles_of(&queue.waiters[waiter])
                .are_for_want_of_room()
        };
        (queue.len() > 0).then(|| Stop::waiting(queue.undecided().into_iter().any(lacks_room)))
    }

    /// Refuses every waiter of a pool, and of its members.
    pub(crate) fn reject_waiters(&mut self, id: MemberId, step: &mut Step<'_>) {
        for id in self.covered_by(id) {
            self.refuse_heavier(id, 0, Reason::Closed, step);
            self.rank_member(id, &step.clock);
        }
    }

    /// Refuses a pool's waiters that weigh more than `weight`.
    pub(super) fn refuse_heavier(
        &mut self,
        id: MemberId,
        weight: usize,
        reason: Reason,
        step: &mut Step<'_>,
    ) {
        for waiter in self.members[id].queue.undecided() {
            if self.members[id].queue.waiters[waiter].weight > weight {
                self.decide(id, waiter, Verdict::Refused(reason.into()), step);
            }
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
        out: &mut Collected,
        step: &mut Step<'_>,
    ) -> Progress {
        let queue = &mut self.members[id].queue;
        let (needs_timer, stored) = (queue.meter().is_some(), &mut queue.waiters[waiter]);
        if stored.is_too_late_to_start(&step.clock) {
            self.miss_deadline(id, waiter, out, step);
            return Progress::Done;
        } else if stored.verdict.is_some() {
            self.collect(id, waiter, out);
            return Progress::Done;
        } else if spare.is_some() {
            mem::swap(&mut stored.waker, spare);
        } else if !stored.waker.as_ref().is_some_and(|w| w.will_wake(waker)) {
            return Progress::NeedsWaker;
        }
        stored.has_timer = needs_timer;
        Progress::Waiting(stored.deadline(), needs_timer)
    }

    /// Refuses a waiter at its own caller's request, unless its wait ended first.
    pub(crate) fn give_up(
        &mut self,
        id: MemberId,
        waiter: usize,
        reason: Reason,
        out: &mut Collected,
        step: &mut Step<'_>,
    ) {
        let stored = &mut self.members[id].queue.waiters[waiter];
        if stored.verdict.is_none() {
            step.effects.discard(stored.waker.take());
            match reason {
                Reason::TimedOut => self.time_out(id, waiter, step),
                _ => self.decide(id, waiter, Verdict::Refused(reason.into()), step),
            }
            self.serve(id, step);
        }
        self.collect(id, waiter, out);
    }

    /// Refuses a waiter that comes for its verdict after its own deadline. Permits that it was
    /// handed in time go to the next.
    #[cold]
    fn miss_deadline(
        &mut self,
        id: MemberId,
        waiter: usize,
        out: &mut Collected,
        step: &mut Step<'_>,
    ) {
        if let None | Some(Verdict::Refused(_)) = self.members[id].queue.waiters[waiter].verdict {
            return self.give_up(id, waiter, Reason::TimedOut, out, step);
        }
        self.count_rejection(id, Reason::TimedOut.into(), step);
        let late = out.waiter.insert(self.cancel(id, waiter, step));
        late.verdict = Some(Verdict::Refused(Reason::TimedOut.into()));
    }

    /// Takes a waiter out, and passes on whatever it was handed.
    pub(crate) fn cancel(&mut self, id: MemberId, waiter: usize, step: &mut Step<'_>) -> Waiter {
        if self.members[id].queue.waiters[waiter].verdict.is_none() {
            self.unlink(id, waiter, false);
        }
        let member = &mut self.members[id];
        let mut waiter = member.queue.waiters.remove(waiter);
        shrink_if_empty(&mut member.queue.waiters);
        step.effects.discard(waiter.waker.take());
        if let Some(Verdict::Refused(_)) = waiter.verdict {
            return waiter;
        }
        if let Some(trace) = waiter.trace() {
            member.observers.left(trace, None, &step.clock);
        }
        if let Some(Ok(grant)) = waiter.grant() {
            self.refund(id, &grant);
            self.release(id, &grant, step);
        } else {
            self.after_departure(id, step);
        }
        waiter
    }

    #[inline(always)]
    fn collect(&mut self, id: MemberId, waiter: usize, out: &mut Collected) {
        out.has_faults = self.has_faults(id);
        let member = &mut self.members[id];
        let is_granted = matches!(member.queue.waiters[waiter].verdict, Some(Verdict::Granted));
        member.tally.admitted += u64::from(is_granted);
        out.waiter = member.queue.waiters.try_remove(waiter);
        shrink_if_empty(&mut member.queue.waiters);
    }
}
