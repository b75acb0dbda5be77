//! Changes of settings and of membership, on a live scheduler.

use std::mem;

use super::queue::Outcome;
use super::{Member, MemberId, OWNER, Scheduler};
use crate::engine::effects::Effects;
use crate::settings::limits::Limits;
use crate::values::rejected::Reason;

impl Scheduler {
    /// Gives every member new limits in one step, so no call sees half a change.
    pub(crate) fn configure(
        &mut self,
        limits_for: impl Fn(&str, Limits) -> Limits,
        effects: &mut Effects,
    ) {
        for (_, member) in &mut self.members {
            member.limits = limits_for(&member.name, member.limits);
        }
        self.recount_reserves();
        for seat in self.waiting.clone() {
            self.review_waiters(seat, effects);
        }
        self.serve_waiters(effects);
    }

    /// Ends the waits that the new limits make pointless.
    fn review_waiters(&mut self, seat: MemberId, effects: &mut Effects) {
        let limits = self.members[seat].limits;
        let enforced = limits.enforce || self.is_closed(seat);
        for id in self.members[seat].queue.undecided() {
            let waiter = &self.members[seat].queue.waiters[id];
            let outcome = if !self.takes_calls(seat) {
                Outcome::Refused(Reason::Unconfigured)
            } else if !enforced && !waiter.always_enforced {
                Outcome::LetThrough
            } else if let Some(reason) = self.never_fits(seat, waiter.weight) {
                Outcome::Refused(reason)
            } else {
                let key = waiter.key;
                self.members[seat].queue.review(key, limits.max_per_key);
                continue;
            };
            self.decide(seat, id, outcome, effects);
        }
    }

    pub(super) fn recount_reserves(&mut self) {
        let members = || self.members.iter().map(|(_, member)| member);
        self.borrowed = members().map(|member| member.borrowed_with(0)).sum();
        let reserves = members().map(|member| member.limits.reserved);
        self.reserved = reserves.fold(0, usize::saturating_add);
    }

    #[cfg(feature = "sizing")]
    pub(crate) fn limits(&self, seat: MemberId) -> Limits {
        self.members[seat].limits
    }

    /// How many members the pool has.
    #[cfg(feature = "sizing")]
    pub(crate) fn members(&self, seat: MemberId) -> usize {
        usize::from(seat == OWNER) * (self.members.len() - 1)
    }

    /// Takes a pool out, to seat it elsewhere, unless it has been used here.
    ///
    /// Until it is next configured it takes no calls.
    pub(crate) fn unseat(&mut self, seat: MemberId) -> Option<Member> {
        if !self.members[seat].is_unused() {
            return None;
        }
        let mut member = if seat == OWNER {
            let stand_in = Member::new(self.members[OWNER].name.clone());
            mem::replace(&mut self.members[OWNER], stand_in)
        } else {
            self.members.remove(seat)
        };
        member.limits.takes_calls = false;
        Some(member)
    }

    pub(crate) fn seat(&mut self, member: Member) -> MemberId {
        self.members.insert(member)
    }
}
