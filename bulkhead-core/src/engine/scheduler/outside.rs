//! The scheduler's side of outside limits.

use std::mem;

use tokio::time::Instant;

use super::queue::Verdict;
use super::{Grant, MemberId, OWNER, Scheduler};
use crate::engine::effects::{Effects, Step};
use crate::engine::key::Key;
use crate::engine::limiter::{Delayer, FleetShare, Limiter, Load};
use crate::engine::request::Request;
use crate::settings::limits::{clamped, left};
use crate::util::clock::Clock;
use crate::values::rejected::Reason;

/// A pool, and then its parent if it has one.
#[inline]
fn lineage(id: MemberId) -> impl Iterator<Item = MemberId> {
    [id].into_iter().chain((id != OWNER).then_some(OWNER))
}

impl Scheduler {
    pub(crate) fn lower_limit(&mut self, id: MemberId, limit: Option<usize>, step: &mut Step<'_>) {
        self.members[id].lowered = limit;
        self.members[id].update_limit();
        self.serve(id, step);
    }

    #[inline]
    pub(crate) fn has_limiters(&self) -> bool {
        self.totals.limiters > 0
    }

    fn limiter<T: Limiter>(&mut self, id: MemberId) -> Option<&mut T> {
        (self.members[id].limiters.iter_mut()).find_map(|limiter| limiter.as_any().downcast_mut())
    }

    /// Gives it back if the pool has one of its type.
    pub(crate) fn attach<T: Limiter>(&mut self, id: MemberId, mut limiter: T) -> Result<(), T> {
        if self.limiter::<T>(id).is_some() {
            return Err(limiter);
        }
        limiter.in_use_changed(clamped(self.members[id].in_use));
        self.members[id].limiters.push(Box::new(limiter));
        self.totals.limiters += 1;
        Ok(())
    }

    /// Changes the pool's limiter of this type, if it has one, and then serves the waiters.
    pub(crate) fn adjust<T: Limiter, R>(
        &mut self,
        id: MemberId,
        change: impl FnOnce(&mut T, &Load, &Clock, &mut Effects) -> R,
        step: &mut Step<'_>,
    ) -> Option<R> {
        let load = self.load(id, &step.clock);
        let result = change(self.limiter(id)?, &load, &step.clock, step.effects);
        self.serve(id, step);
        Some(result)
    }

    /// Gives each call that has been on hold since `began_by` a place in the queue, or refuses it.
    pub(crate) fn end_holds(&mut self, id: MemberId, began_by: Instant, step: &mut Step<'_>) {
        self.catch_up_with_time(id, step);
        while let Some((_, held)) =
            (self.members[id].queue.oldest_hold()).filter(|h| h.0 <= began_by)
        {
            let member = &self.members[id];
            let (waiter, has_queue) = (&member.queue.waiters[held], member.limits.queue > 0);
            let (key, terms) = (waiter.key, waiter.terms());
            match self.rules(id, &step.clock).lacks_place(key, terms) {
                None => self.members[id].queue.give_place(held),
                Some(full) if has_queue => self.displace_or_refuse(id, held, full, step),
                Some(_) => {
                    self.unlink(id, held, false);
                    let obstacle = self.rules(id, &step.clock).obstacle(key, terms);
                    let reason = obstacle.map_or(Reason::Full, |obstacle| obstacle.reason);
                    self.deliver(id, held, Verdict::Refused(reason.into()), step);
                }
            }
            // Those behind it may be lighter, and fit.
            self.serve(id, step);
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
            queue.give_place(held);
        }
        self.decide(id, victim, Verdict::Refused(Reason::Shed.into()), step);
    }

    pub(crate) fn reject_heavier(
        &mut self,
        id: MemberId,
        weight: usize,
        reason: Reason,
        step: &mut Step<'_>,
    ) {
        self.refuse_heavier(id, weight, reason, step);
        self.serve(id, step);
    }

    pub(super) fn screen_by_limiters(
        &mut self,
        id: MemberId,
        call: &Request<'_>,
        clock: &Clock,
    ) -> Option<Reason> {
        let is_enforced = self.members[id].enforces(call);
        lineage(id).find_map(|id| {
            let mut limiters = self.members[id].limiters.iter_mut();
            limiters.find_map(|limiter| limiter.screen(call, is_enforced, clock))
        })
    }

    #[inline]
    pub(crate) fn delays(&self, id: MemberId) -> bool {
        let delays = |id: MemberId| self.members[id].limiters.iter().any(|l| l.delays());
        self.has_limiters() && lineage(id).any(delays)
    }

    /// `key` is for a call that was let through, whose grant does not know it.
    pub(crate) fn delayer(
        &mut self,
        id: MemberId,
        grant: Grant,
        key: Option<&Key>,
    ) -> Option<Delayer> {
        let key = match grant {
            Grant::Permits(key, _) => self.members[id].queue.keys.text(key),
            Grant::LetThrough => key.map(|key| key.text.clone()),
        };
        lineage(id).find_map(|id| {
            let mut limiters = self.members[id].limiters.iter_mut();
            limiters.find_map(|limiter| limiter.delay(key.as_deref()))
        })
    }

    pub(crate) fn fleet_share(&self, id: MemberId, clock: &Clock) -> Option<FleetShare> {
        (self.members[id].limiters.iter()).find_map(|limiter| limiter.share(clock))
    }

    #[inline]
    fn load(&self, id: MemberId, clock: &Clock) -> Load {
        let member = &self.members[id];
        if member.queue.len() > 0 {
            return self.load_with_waiters(id, clock);
        }
        Load {
            in_use: clamped(member.in_use),
            ..Load::default()
        }
    }

    fn load_with_waiters(&self, id: MemberId, clock: &Clock) -> Load {
        let member = &self.members[id];
        let next = member
            .next_waiter(clock)
            .map(|next| member.queue.waiters[next].terms());
        let next = next.filter(|&terms| {
            self.rules(id, clock)
                .fits_locally(terms.weight, terms.priority())
        });
        let wanted = || clamped(member.queue.weight()).min(left(member.in_use, member.limit));
        Load {
            in_use: clamped(member.in_use),
            next_weight: next.map_or(0, |terms| terms.weight),
            wanted: next.map_or(0, |terms| wanted().max(terms.weight)),
            oldest_hold: member.queue.oldest_hold().map(|(since, _)| since),
        }
    }

    /// Makes this operation end by telling the pool's limiters.
    #[inline]
    pub(super) fn note_change(&mut self, id: MemberId) {
        let member = &mut self.members[id];
        if !member.limiters.is_empty() && !mem::replace(&mut member.is_changed, true) {
            self.changed.push(id);
        }
    }

    #[inline(never)]
    pub(super) fn tell_limiters(&mut self, id: MemberId, step: &mut Step<'_>) {
        // The pool is gone if this operation moved it to another parent.
        if self.members.contains(id) {
            self.note_change(id);
        }
        if id != OWNER {
            self.note_change(OWNER);
        }
        while let Some(id) = self.changed.pop() {
            let load = self.load(id, &step.clock);
            let is_watched = self.members[id].limiters.iter().any(|l| l.watches_stats());
            let stats = is_watched.then(|| self.stats(id));
            let member = &mut self.members[id];
            member.is_changed = false;
            for limiter in &mut member.limiters {
                limiter.concluded(&load, &step.clock, step.effects);
                if let Some(stats) = stats {
                    limiter.show_stats(stats, step.effects);
                }
            }
            while let Some(index) = member.limiters.iter().position(|l| l.is_finished()) {
                let finished = member.limiters.remove(index);
                self.totals.limiters -= 1;
                step.effects.later(move || drop(finished));
            }
        }
    }
}
