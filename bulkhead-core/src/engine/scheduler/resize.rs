//! Permits that are forced, and permits that change their weight.

use std::cmp::Ordering;
use std::panic::Location;

use super::rules::Obstacle;
use super::{Grant, MemberId, Scheduler};
use crate::engine::effects::Step;
use crate::engine::request::{Mode, Request};
use crate::settings::limits::MOST_PERMITS;
use crate::values::rejected::Reason;

impl Scheduler {
    pub(crate) fn force(&mut self, id: MemberId, call: &Request<'_>, step: &mut Step<'_>) -> Grant {
        self.members[id].tally.admitted += 1;
        if !self.rules(id, &step.clock).takes_calls() {
            self.add_weightless(id, None);
            return Grant::LetThrough;
        }
        let terms = call.terms.with_weight(call.weight().min(MOST_PERMITS));
        let (key, _) = self.members[id].queue.keys.intern(call.key);
        self.take(id, key, terms.weight);
        self.serve(id, step);
        Grant::Permits(key, terms)
    }

    pub(crate) fn set_weight(
        &mut self,
        id: MemberId,
        grant: Grant,
        weight: usize,
        step: &mut Step<'_>,
    ) -> Grant {
        let Grant::Permits(key, terms) = grant else {
            return grant;
        };
        let (before, after) = (terms.weight, weight.min(MOST_PERMITS));
        // In this order the key is busy throughout, and so keeps its id.
        if after == 0 {
            self.add_weightless(id, Some(key));
        }
        match after.cmp(&before) {
            Ordering::Greater => self.take(id, key, after - before),
            Ordering::Less => self.give_back(id, key, before - after),
            Ordering::Equal => {}
        }
        if before == 0 {
            self.remove_weightless(id, Some(key));
        }
        self.serve(id, step);
        Grant::Permits(key, terms.with_weight(after))
    }

    pub(crate) fn try_grow(
        &mut self,
        id: MemberId,
        grant: Grant,
        more: usize,
        step: &mut Step<'_>,
    ) -> Result<Grant, Reason> {
        let Grant::Permits(key, terms) = grant else {
            return Ok(grant);
        };
        self.catch_up_with_time(id, step);
        let rules = self.rules(id, &step.clock);
        match rules.obstacle_now(key, terms.with_weight(more)) {
            None => Ok(self.set_weight(id, grant, terms.weight.saturating_add(more), step)),
            // A new call would be let through without the permits.
            Some(_) if !rules.member.limits.enforce && rules.unavailable().is_none() => Ok(grant),
            Some(Obstacle { reason, limiter }) => {
                // So that a second try can find the permits here.
                if let Some(index) = limiter {
                    let call = Request::plain(more, Mode::Now, Location::caller());
                    self.members[id].limiters[index].missed(&call, &step.clock);
                }
                Err(reason)
            }
        }
    }
}
