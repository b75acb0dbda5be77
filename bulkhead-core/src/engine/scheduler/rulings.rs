//! Putting a shared pool's waiters to its limiter, and acting on what that rules.

use std::collections::{HashMap, VecDeque};

use tokio::time::Instant;

use super::keys::KeyId;
use super::limited::waits_in_vain;
use super::queue::{Verdict, Waiter};
use super::rules::Rules;
use super::{MemberId, Scheduler};
use crate::engine::effects::Step;
use crate::engine::request::Terms;
use crate::engine::sharing::{Candidate, Docket, Fate, Ruling, Rulings};
use crate::settings::limits::{Allowance, UNLIMITED, clamped, fits_key};
use crate::util::clock::Clock;
use crate::values::rejected::Refusal;

/// Waiters beyond the pool's room that a docket has, in case the limiter stops the keys of others.
const STAND_BYS: usize = 16;

/// The calls that were denied, and now hold up others.
#[derive(Default)]
struct Denials {
    /// See [`Rulings::judges_anew`].
    are_as_of_new_calls: bool,
    /// The first that holds up all keys, with its priority.
    of_pool: Option<(i8, Refusal)>,
    of_keys: HashMap<KeyId, Refusal>,
    /// For a key, or else the pool: the first that was denied, if it was refused and so holds up none.
    refused: HashMap<Option<KeyId>, Terms>,
}

fn may_fare_better(call: &Terms, than: &Terms) -> bool {
    call.cost < than.cost
        || call.weight < than.weight
        || call.priority > than.priority
        || call.key_limits != than.key_limits
}

impl Rules<'_> {
    fn candidate(&self, id: usize, is_first_of_key: bool) -> Candidate {
        let (limits, queue) = (&self.member.limits, &self.member.queue);
        let (key, terms) = (queue.waiters[id].key, queue.waiters[id].terms());
        let count = |own: Option<usize>, pools: Option<Allowance>| {
            own.unwrap_or(pools.map_or(UNLIMITED, |allowance| allowance.count))
        };
        Candidate {
            waiter: id,
            key,
            key_text: is_first_of_key.then(|| queue.keys.text(key)).flatten(),
            key_held: clamped(queue.keys.held(key)),
            weight: terms.weight,
            cost: terms.cost,
            priority: terms.priority,
            key_max: self.key_max(&terms),
            key_rate: count(terms.key_limits.rate, limits.rate_per_key),
            key_budget: count(terms.key_limits.budget, limits.budget_per_key),
        }
    }

    /// Goes round the keys of each level, as serving them would. A pool without a queue lists every
    /// call, since each must have its own answer.
    fn docket(&self, most_calls: usize, most_keys: usize, clock: &Clock) -> Docket {
        let (member, queue) = (self.member, &self.member.queue);
        let (mut calls, room, lists_all) = (Vec::new(), self.room(), member.limits.queue == 0);
        let (mut listed, mut stand_bys) = (0_usize, 0);
        for (firsts, is_reversed) in queue.turns(member.share(), most_keys, clock) {
            // Each with the weight that its key has listed before it.
            let mut round: VecDeque<_> = firsts.into_iter().map(|id| (id, 0_usize)).collect();
            while let Some((id, in_key)) = round.pop_front() {
                let waiter = &queue.waiters[id];
                let (call, own) = (self.candidate(id, in_key == 0), self.obstacles_of(waiter));
                let would_hold = call.key_held.saturating_add(in_key) as u128;
                if own.concern_key()
                    || !(lists_all || fits_key(would_hold, call.weight, call.key_max))
                {
                    continue;
                }
                stand_bys += usize::from(listed >= room && !lists_all);
                if !own.but_limiter().is_empty()
                    || calls.len() == most_calls
                    || stand_bys > STAND_BYS
                {
                    return Docket { calls, room };
                }
                listed = listed.saturating_add(call.weight);
                let in_key = in_key.saturating_add(call.weight);
                round.extend(waiter.behind(is_reversed).map(|id| (id, in_key)));
                calls.push(call);
            }
        }
        Docket { calls, room }
    }
}

impl Scheduler {
    pub(crate) fn docket(
        &mut self,
        id: MemberId,
        most_calls: usize,
        most_keys: usize,
        step: &mut Step<'_>,
    ) -> Docket {
        self.catch_up_with_time(id, step);
        // If the pool's own rules keep it off this docket, it must be asked about when they let it go.
        if let Some(next) = self.members[id].next_waiter(&step.clock) {
            self.members[id].queue.waiters[next].extras().is_asked = false;
        }
        let docket = (self.rules(id, &step.clock)).docket(most_calls, most_keys, &step.clock);
        for call in &docket.calls {
            self.members[id].queue.waiters[call.waiter]
                .extras()
                .is_asked = true;
        }
        docket
    }

    /// The waiter that a docket listed, unless its wait has ended. One that has taken over its id has
    /// not been asked about.
    fn still_asked(&mut self, id: MemberId, waiter: usize) -> Option<&mut Waiter> {
        let waiter = self.members[id].queue.waiters.get_mut(waiter)?;
        (waiter.verdict.is_none() && waiter.is_asked()).then_some(waiter)
    }

    /// Gives each call's fate, and the time of the charges.
    pub(crate) fn rule(
        &mut self,
        id: MemberId,
        rulings: &Rulings,
        step: &mut Step<'_>,
    ) -> (Vec<Fate>, Instant) {
        if rulings.resumes {
            self.end_pauses(id, &step.clock);
        }
        if let Some(duration) = rulings.pause {
            self.meter_now(id, &step.clock).pause(None, duration);
        }
        self.catch_up_with_time(id, step);

        // Grants go first, so that a denied call displaces none that has one.
        let mut fates = vec![Fate::Gone; rulings.calls.len()];
        let limiter = self.members[id].limiter.as_ref();
        let is_valid = limiter.is_some_and(|it| it.now(&step.clock) < rulings.valid_until);
        for (&(waiter, ruling), fate) in rulings.calls.iter().zip(&mut fates) {
            if let (Ruling::Granted, Some(_)) = (ruling, self.still_asked(id, waiter)) {
                let rules = self.rules(id, &step.clock);
                let own = rules.obstacles_of(&rules.member.queue.waiters[waiter]);
                if is_valid && own.but_limiter().is_empty() {
                    self.grant(id, waiter, true, step);
                    *fate = Fate::Started;
                }
            }
        }
        let mut denials = Denials {
            are_as_of_new_calls: rulings.judges_anew,
            ..Denials::default()
        };
        for (&(waiter, ruling), fate) in rulings.calls.iter().zip(&mut fates) {
            if self.still_asked(id, waiter).is_some() {
                *fate = self.keep_waiting(id, waiter, ruling, &mut denials, step);
            }
        }
        self.end_hopeless_holds(id, &denials, step);
        for &key in denials.of_keys.keys() {
            self.members[id].queue.set_parked(key, true);
        }
        self.serve(id, step);
        (fates, step.clock.now())
    }

    fn keep_waiting(
        &mut self,
        id: MemberId,
        waiter: usize,
        ruling: Ruling,
        denials: &mut Denials,
        step: &mut Step<'_>,
    ) -> Fate {
        let stored = &mut self.members[id].queue.waiters[waiter];
        let (key, priority) = (stored.key, stored.priority);
        stored.extras().is_asked = matches!(ruling, Ruling::Pending);
        let Ruling::Denied {
            reason,
            retry_after,
            by_key,
        } = ruling
        else {
            return Fate::Waiting;
        };
        // With a queue, the calls behind a denied one are given its denial, which may not be theirs.
        let (terms, scope) = (stored.terms(), by_key.then_some(key));
        if (denials.refused.get(&scope)).is_some_and(|first| may_fare_better(&terms, first)) {
            return Fate::Waiting;
        }
        let refusal = Refusal::retrying(reason, retry_after);
        self.finish_hold(id, waiter, refusal, step);
        let stored = &self.members[id].queue.waiters[waiter];
        if denials.are_as_of_new_calls
            && stored.verdict.is_none()
            && waits_in_vain(stored, refusal, &step.clock)
        {
            self.decide(id, waiter, Verdict::Refused(refusal), step);
        }
        let is_first = scope.map_or(denials.of_pool.is_none(), |key| {
            !denials.of_keys.contains_key(&key)
        });
        let has_queue = self.members[id].limits.queue > 0;
        let stored = &mut self.members[id].queue.waiters[waiter];
        if stored.verdict.is_some() {
            if is_first && has_queue {
                denials.refused.entry(scope).or_insert(terms);
            }
            Fate::Gone
        } else if by_key {
            denials.of_keys.entry(key).or_insert(refusal);
            Fate::Parked
        } else {
            // While it is next, the limiter has nothing new to ask.
            stored.extras().is_asked = denials.of_pool.is_none();
            denials.of_pool.get_or_insert((priority, refusal));
            Fate::Waiting
        }
    }

    /// A call on hold needs no answer of its own once the pool, or a waiter ahead, stops it.
    fn end_hopeless_holds(&mut self, id: MemberId, denials: &Denials, step: &mut Step<'_>) {
        for held in self.members[id].queue.on_hold() {
            let rules = self.rules(id, &step.clock);
            let waiter = &rules.member.queue.waiters[held];
            let (key, terms, own) = (waiter.key, waiter.terms(), rules.obstacles_of(waiter));
            // Without a queue, the calls ahead are not waiting for anything but their answers.
            let may_be_stopped = rules.member.limits.queue > 0 || !own.but_limiter().is_empty();
            let stopped = may_be_stopped.then(|| rules.stopped(key, &terms, own));
            let ahead = denials.of_pool.filter(|ahead| ahead.0 >= terms.priority);
            let refusal = (stopped.flatten().filter(|it| !it.by_limiter_alone))
                .map(|stopped| stopped.refusal)
                .or(denials.of_keys.get(&key).copied())
                .or(ahead.map(|ahead| ahead.1));
            if let Some(refusal) = refusal {
                self.finish_hold(id, held, refusal, step);
            }
        }
    }

    /// Does nothing unless the call is on hold.
    pub(super) fn finish_hold(
        &mut self,
        id: MemberId,
        held: usize,
        why: Refusal,
        step: &mut Step<'_>,
    ) {
        while self.members[id].queue.waiters[held].held_since().is_some() {
            self.end_hold(id, held, Some(why), step);
        }
    }

    /// Gives these keys their turns back.
    pub(crate) fn unpark(&mut self, id: MemberId, keys: &[KeyId], step: &mut Step<'_>) {
        for &key in keys {
            self.members[id].queue.set_parked(key, false);
        }
        self.serve(id, step);
    }
}
