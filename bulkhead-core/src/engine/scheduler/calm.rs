//! Shortcuts for a pool with keys or a parent, while nobody waits.

use super::keys::KeyId;
use super::{MemberId, OWNER, Scheduler};
use crate::engine::request::Request;
use crate::settings::limits::UNLIMITED;
use crate::util::clock::Clock;

impl Scheduler {
    /// Whether there is no waiter, limiter or drain, and the gate stays shut whatever is held. The
    /// count of waiters is stale while a queue is lent out, but is never 0 then.
    #[inline(always)]
    fn is_calm(&self) -> bool {
        let totals = &self.totals;
        totals.waiters | totals.limiters | totals.drains == 0
            && (self.has_members() || self.members[OWNER].limits.max_per_key != UNLIMITED)
    }

    /// For `admit`, if the call runs at once.
    #[inline(always)]
    pub(crate) fn admit_calmly(&mut self, id: MemberId, call: &Request<'_>) -> Option<KeyId> {
        let terms = call.terms;
        if !self.is_calm() || call.deadline.is_some() {
            return None;
        }
        let clock = Clock::default();
        let rules = self.rules(id, &clock);
        if rules.unavailable().is_some()
            || rules.never_fits(terms).is_some()
            || !rules.fits_locally(terms.weight, terms.priority())
        {
            return None;
        }
        let (key_max, share) = (rules.key_max(terms), rules.member.share());
        let member = &mut self.members[id];
        let key = (member.queue).try_take(call.key, terms.weight, key_max, share)?;
        member.tally.admitted += 1;
        self.take_for_pool(id, terms.weight);
        self.audit_if_debugging();
        Some(key)
    }

    /// For `release`, if nobody waits.
    #[inline(always)]
    pub(crate) fn release_calmly(&mut self, id: MemberId, key: KeyId, weight: usize) -> bool {
        if !self.is_calm() || weight == 0 {
            return false;
        }
        self.give_back(id, key, weight);
        self.audit_if_debugging();
        true
    }
}
