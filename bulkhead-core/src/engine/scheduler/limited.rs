//! Waiters that only a limiter stops, and calls that it has put on hold.

use tokio::time::Instant;

use super::queue::{Verdict, Waiter};
use super::{MemberId, Scheduler};
use crate::engine::effects::Step;
use crate::engine::limiter::Load;
use crate::settings::limits::{clamped, left};
use crate::util::clock::Clock;
use crate::values::deadline::earlier;
use crate::values::rejected::{Reason, Refusal};

/// Whether its wait will end before what stops it does.
pub(super) fn waits_in_vain(waiter: &Waiter, why: Refusal, clock: &Clock) -> bool {
    let end = earlier(waiter.deadline(), waiter.deadline_after_hold());
    let is_beyond = |wait| end.is_some_and(|end| wait > end - clock.now());
    why.retry_after.get().is_some_and(is_beyond)
}

impl Scheduler {
    pub(super) fn add_waiters_to(&self, load: &mut Load, id: MemberId, clock: &Clock) {
        let rules = self.rules(id, clock);
        let (member, queue) = (rules.member, &rules.member.queue);
        let next = member.next_waiter(clock).map(|next| &queue.waiters[next]);
        if let Some(next) = next.filter(|next| rules.obstacles_of(next).but_limiter().is_empty()) {
            let wanted = clamped(queue.weight()).min(left(member.in_use, member.limit));
            (load.next_weight, load.wanted) = (next.weight, wanted.max(next.weight));
            load.is_next_unasked = !next.is_asked();
        }
        load.oldest_hold = queue.oldest_hold().map(|(since, _)| since);
    }

    /// Gives each call that has been on hold since `began_by` a place in the queue, or refuses it.
    pub(crate) fn end_holds(&mut self, id: MemberId, began_by: Instant, step: &mut Step<'_>) {
        self.catch_up_with_time(id, step);
        while let Some((_, held)) =
            (self.members[id].queue.oldest_hold()).filter(|h| h.0 <= began_by)
        {
            self.end_hold(id, held, None, step);
            // Those behind it may be lighter, and fit.
            self.serve(id, step);
        }
    }

    /// `why` is what stops the call, if the limiter has said. The caller must go on to `serve`.
    pub(super) fn end_hold(
        &mut self,
        id: MemberId,
        held: usize,
        why: Option<Refusal>,
        step: &mut Step<'_>,
    ) {
        let (member, clock) = (&self.members[id], &step.clock);
        let (waiter, has_queue) = (&member.queue.waiters[held], member.limits.queue > 0);
        let (key, terms) = (waiter.key, waiter.terms());
        let in_vain = why.filter(|&why| waits_in_vain(waiter, why, clock));
        let is_late = (waiter.deadline_after_hold()).is_some_and(|due| due <= clock.now());
        match (self.rules(id, clock).lacks_place(key, &terms), in_vain) {
            _ if !member.limits.enforce && !waiter.always_enforced => {
                self.decide(id, held, Verdict::LetThrough, step);
            }
            (_, Some(refusal)) => self.decide(id, held, Verdict::Refused(refusal), step),
            _ if is_late && has_queue => self.time_out(id, held, step),
            (None, _) => step.effects.wake(self.members[id].queue.give_place(held)),
            (Some(full), _) if has_queue => self.displace_or_refuse(id, held, full, step),
            (Some(_), _) => {
                self.unlink(id, held, false);
                let rules = self.rules(id, &step.clock);
                let stopped = || rules.stopped(key, &terms, rules.obstacles(key, &terms));
                let refusal = why.or_else(|| Some(stopped()?.refusal));
                let refusal = refusal.unwrap_or(Reason::Full.into());
                self.deliver(id, held, Verdict::Refused(refusal), step);
            }
        }
    }

    /// Treats a call whose hold has ended as a new one that finds the queue `full`. A victim that was
    /// on hold too frees no place, so `held` then stays on hold, to be looked at again.
    fn displace_or_refuse(&mut self, id: MemberId, held: usize, full: Reason, step: &mut Step<'_>) {
        let queue = &mut self.members[id].queue;
        let waiter = &queue.waiters[held];
        let victim = queue.victim(full, waiter.key, waiter.priority, &step.clock);
        let Some(victim) = victim.filter(|&victim| victim != held) else {
            return self.decide(id, held, Verdict::Refused(full.into()), step);
        };
        if queue.waiters[victim].held_since().is_none() {
            step.effects.wake(queue.give_place(held));
        }
        self.shed(id, victim, step);
    }

    pub(crate) fn reject_heavier(
        &mut self,
        id: MemberId,
        weight: usize,
        reason: Reason,
        step: &mut Step<'_>,
    ) {
        if !self.members[id].limits.enforce {
            // These were waiting only to learn whether they would be refused.
            for held in self.members[id].queue.on_hold() {
                self.finish_hold(id, held, reason.into(), step);
            }
        }
        self.refuse_heavier(id, weight, reason, step);
        self.serve(id, step);
    }
}
