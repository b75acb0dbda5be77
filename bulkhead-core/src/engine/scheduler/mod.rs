//! Who runs, who waits and who is refused: plain data, behind the pool's lock.
//!
//! A scheduler serves one pool, its owner. If the owner is a parent, its members join the same
//! scheduler, so one lock covers a total and all its parts. Nothing here runs foreign code: each
//! operation is given a [`Step`] for that, and for the time.
//!
//! Between operations, no waiter that could run is still waiting. So every change ends in `serve`.
//!
//! `calm` and `steady` have shortcuts for the commonest operations. Each gives exactly the result of
//! the full operation, or leaves the call to that. None concerns a limiter or a drain, or alters what
//! the gate may do, so none needs a `Step`. They do not look for permits that were released at the
//! shut gate: the releaser is on its way to the lock, so its release simply comes later.

#![expect(
    clippy::inline_always,
    reason = "these steps cost less than calling them"
)]

mod accounts;
mod admit;
mod audit;
mod calm;
mod configure;
mod drains;
mod keys;
mod lending;
mod member;
mod outside;
mod queue;
mod resize;
mod rules;
mod steady;
mod waiting;

use slab::Slab;

pub(crate) use self::accounts::Grant;
use self::accounts::Totals;
pub(crate) use self::admit::Admission;
pub(crate) use self::keys::KeyId;
use self::lending::Borrowers;
pub(crate) use self::member::Member;
use self::steady::Steady;
pub(crate) use self::waiting::{Collected, Progress};
use super::effects::Step;
use super::gate::Instructions;
use crate::settings::limits::{MOST_PERMITS, Sum, UNLIMITED, clamped};

/// A pool's index in a scheduler.
pub(crate) type MemberId = usize;

pub(crate) const OWNER: MemberId = 0;

/// In this order; see [`Steady`].
#[repr(C)]
pub(crate) struct Scheduler {
    steady: Option<Steady>,
    members: Slab<Member>,
    totals: Totals,
    borrowers: Borrowers,
    /// Members whose limiters have yet to hear of this operation.
    changed: Vec<MemberId>,
    /// The operations to go until a debug build next recounts everything.
    until_audit: usize,
}

impl Scheduler {
    pub(crate) fn new(owner: Member) -> Self {
        let mut members = Slab::with_capacity(1);
        members.insert(owner);
        Self {
            members,
            totals: Totals::default(),
            borrowers: Borrowers::default(),
            steady: None,
            changed: Vec::new(),
            until_audit: 0,
        }
    }

    #[inline]
    fn has_members(&self) -> bool {
        self.members.len() > 1
    }

    #[inline]
    pub(crate) fn is_parent(&self, id: MemberId) -> bool {
        id == OWNER && self.has_members()
    }

    /// The pools that an order to this one covers: a parent's members too.
    fn covered_by(&self, id: MemberId) -> Vec<MemberId> {
        match id {
            OWNER => self.members.iter().map(|(id, _)| id).collect(),
            _ => vec![id],
        }
    }

    /// Ends every operation, and says what the gate may do until the next, if anything.
    #[inline(always)]
    pub(crate) fn conclude(&mut self, id: MemberId, step: &mut Step<'_>) -> Option<Instructions> {
        if self.has_limiters() {
            self.tell_limiters(id, step);
        }
        if self.totals.drains > 0 {
            self.forget_abandoned_drain(step);
        }
        self.audit_if_debugging();
        self.instructions()
    }

    #[inline]
    fn instructions(&self) -> Option<Instructions> {
        if self.totals.waiters > 0 || self.has_members() {
            return None;
        }
        let owner = &self.members[OWNER];
        let limits = &owner.limits;
        let is_plain = limits.max_per_key == UNLIMITED
            && limits.takes_calls
            && !owner.closed
            && owner.limiters.is_empty()
            && owner.in_use <= MOST_PERMITS as Sum;
        if !is_plain {
            return None;
        }

        // The gate stops at the peak so far. A new peak is thus set under the lock, and costs other
        // calls nothing.
        let ceiling = owner.limit.min(owner.tally.peak);
        let is_observed = owner.observers.hear_calls();
        let may_refuse = is_observed || !owner.observers.hear_rejections();
        Some(Instructions {
            admits: owner.drain.is_none(),
            refuses: may_refuse && limits.queue == 0 && limits.enforce && ceiling == owner.limit,
            is_observed,
            in_use: clamped(owner.in_use),
            ceiling,
        })
    }
}
