//! A new call: it runs, queues, takes another's place or is refused.

use super::enqueue::Place;
use super::keys::KeyId;
use super::member::Warning;
use super::{Grant, Issuer, Member, MemberId, Scheduler};
use crate::engine::effects::{Effects, Step};
use crate::engine::request::{Mode, Request, Terms};
use crate::util::clock::Clock;
use crate::values::rejected::Refusal;

pub(crate) enum Admission {
    /// With whether a fault may delay its start.
    Running(Grant, bool),
    Queued {
        waiter: usize,
        needs_timer: bool,
        /// A higher limit would have spared it the wait.
        for_want_of_room: bool,
    },
    Refused(Refusal),
}

impl Scheduler {
    #[inline(always)]
    pub(crate) fn admit(&mut self, id: MemberId, call: &Request, step: &mut Step<'_>) -> Admission {
        let queue = &mut self.members[id].queue;
        if queue.meter().is_some() {
            // With a meter, `begin` has seen to the waiters.
            queue.meter_now(&step.clock).sweep(step.effects);
        } else {
            self.catch_up_with_time(id, step);
        }
        let member = &mut self.members[id];
        member.take_note_of(&call.terms, step.effects);
        let key = member.queue.keys.intern(call.key.as_ref());
        let (terms, clock) = (&call.terms, &step.clock);
        if let Some(refusal) = self.screen(id, key, call, clock) {
            return self.refuse(id, key, refusal, step);
        }

        let rules = self.rules(id, clock);
        let is_enforced = rules.member.enforces(call);
        let place = if let Some(reason) = rules.never_fits(terms) {
            Err(reason.into())
        } else if let Some(refusal) = rules.lacks_room_for(key) {
            self.members[id].warn_once(Warning::TooManyKeys, step.effects);
            Err(refusal)
        } else {
            let own = rules.obstacles(key, terms);
            let must_wait = rules.lets_wait(call) && !own.but_limiter().is_empty();
            if must_wait && rules.lacks_place(key, terms).is_none() {
                // It needs no reason, so the waiters ahead make no difference.
                Ok((Place::Free, own.are_for_want_of_room()))
            } else if let Some(stopped) = rules.stopped(key, terms, own) {
                let place = self.find_place(id, key, call, stopped, clock);
                place.map(|place| (place, stopped.refusal.for_want_of_room))
            } else {
                return self.start(id, key, call, step);
            }
        };
        match place {
            // Only its limiter can say whether it would be refused.
            Ok((Place::OnHold, _)) if !is_enforced => {
                self.enqueue(id, key, call, Place::OnHold, false, step)
            }
            _ if !is_enforced => {
                self.let_through(id, key);
                let grant = Grant::new(Issuer::Nobody, key, terms);
                Admission::Running(grant, self.has_faults(id))
            }
            Ok((place, for_want_of_room)) => match self.in_vain(id, key, call, place, clock) {
                Some(refusal) => self.refuse(id, key, refusal, step),
                None => self.enqueue(id, key, call, place, for_want_of_room, step),
            },
            Err(refusal) => self.refuse(id, key, refusal, step),
        }
    }

    /// What refuses a call whether or not it would fit, even under `enforce = false`.
    #[inline(always)]
    fn screen(
        &mut self,
        id: MemberId,
        key: KeyId,
        call: &Request,
        clock: &Clock,
    ) -> Option<Refusal> {
        let rules = self.rules(id, clock);
        if let Some(reason) = rules.unavailable() {
            Some(reason.into())
        } else if call.deadline.is_some_and(|due| due <= clock.now()) {
            Some(rules.timed_out(key, &call.terms))
        } else if self.has_plugins() {
            self.screen_by_plugins(id, call, clock).map(Refusal::from)
        } else {
            None
        }
    }

    #[inline(always)]
    fn start(
        &mut self,
        id: MemberId,
        key: KeyId,
        call: &Request,
        step: &mut Step<'_>,
    ) -> Admission {
        let member = &mut self.members[id];
        let mut grant = Grant::new(Issuer::Scheduler, key, &call.terms);
        member.tally.admitted += 1;
        grant.stamp = member.queue.charge(key, grant.cost);
        member.report_charge(key, 1, grant.cost);
        self.take(id, key, call.weight());
        // Its key's waiters may now be stopped, and so no longer hold up others.
        self.serve(id, step);
        Admission::Running(grant, self.has_faults(id))
    }

    #[inline(always)]
    fn refuse(&mut self, id: MemberId, key: KeyId, why: Refusal, step: &mut Step<'_>) -> Admission {
        self.count_rejection(id, why, step);
        self.members[id].queue.keys.forget_if_idle(key);
        Admission::Refused(why)
    }
}

impl Member {
    #[inline]
    pub(super) fn enforces(&self, call: &Request) -> bool {
        self.limits.enforce || call.mode == Mode::Blocking
    }

    #[inline]
    fn take_note_of(&mut self, terms: &Terms, effects: &mut Effects) {
        if terms.may_be_shed() {
            self.has_low_priorities = true;
        }
        if terms.key_limits.rate.is_some() && self.limits.rate_per_key.is_none() {
            self.warn_once(Warning::KeyRateWithoutWindow, effects);
        }
        if terms.key_limits.budget.is_some() && self.limits.budget_per_key.is_none() {
            self.warn_once(Warning::KeyBudgetWithoutWindow, effects);
        }
    }
}
