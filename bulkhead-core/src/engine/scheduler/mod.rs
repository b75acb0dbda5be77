//! Who runs, who waits and who is refused: plain data, behind the pool's lock.
//!
//! A scheduler serves one pool, its owner. If the owner is a parent, its members are seated in the
//! same scheduler, so one lock covers a total and all its parts. Nothing here runs foreign code;
//! that is left in [`Effects`].

mod admit;
mod configure;
#[cfg(feature = "_testing")]
pub(crate) mod faults;
mod keys;
mod member;
#[cfg(feature = "tracing")]
mod overload;
mod queue;
mod waiting;

use std::collections::VecDeque;

use slab::Slab;
use tokio::sync::oneshot;

pub(crate) use self::admit::{Admission, Call, Mode};
use self::keys::KeyId;
pub(crate) use self::member::Member;
pub(crate) use self::waiting::Progress;
use crate::engine::effects::Effects;
use crate::engine::gate::{Instructions, Traffic};
use crate::settings::limits::UNLIMITED;
use crate::values::rejected::Reason;
use crate::values::stats::Stats;

/// A pool's index in a scheduler.
pub(crate) type MemberId = usize;

pub(crate) const OWNER: MemberId = 0;

/// What a running call must hand back. A weight of 0 is a call let through without a permit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grant {
    key: KeyId,
    weight: usize,
}

impl Grant {
    const LET_THROUGH: Self = Self {
        key: KeyId::NONE,
        weight: 0,
    };

    pub(crate) fn weight(self) -> usize {
        self.weight
    }
}

pub(crate) struct Scheduler {
    members: Slab<Member>,
    /// The members that have waiters, next in turn first.
    waiting: VecDeque<MemberId>,
    /// Sums over the members.
    in_use: usize,
    borrowed: usize,
    reserved: usize,
    /// The highest `in_use`.
    peak: usize,
    /// Callers of `drained`, each released by dropping its sender.
    drains: Vec<(MemberId, oneshot::Sender<()>)>,
}

impl Scheduler {
    pub(crate) fn new(owner: Member) -> Self {
        let mut members = Slab::with_capacity(1);
        members.insert(owner);
        let mut scheduler = Self {
            members,
            waiting: VecDeque::new(),
            in_use: 0,
            borrowed: 0,
            reserved: 0,
            peak: 0,
            drains: Vec::new(),
        };
        scheduler.recount_reserves();
        scheduler
    }

    /// Catches up with the owner's gate. Its calls have no key.
    pub(crate) fn absorb(&mut self, traffic: &Traffic, effects: &mut Effects) {
        let owner = &mut self.members[OWNER];
        owner.tally.admitted += traffic.admitted;
        owner.tally.count_rejections(Reason::Full, traffic.refused);
        owner.queue.keys.state(KeyId::NONE).held += traffic.taken;
        self.take(OWNER, traffic.taken);
        if traffic.returned > 0 {
            let (key, weight) = (KeyId::NONE, traffic.returned);
            self.release(OWNER, Grant { key, weight }, effects);
        }
    }

    /// Ends every operation: tells those who watch, and says what the gate may do until the next.
    #[inline]
    pub(crate) fn conclude(&mut self, seat: MemberId, effects: &mut Effects) -> Instructions {
        if !self.drains.is_empty() {
            self.finish_drains(effects);
        }
        #[cfg(feature = "tracing")]
        if let Some(member) = self.members.get_mut(seat) {
            (member.overload).observe(&member.name, &member.tally, effects);
        }
        #[cfg(not(feature = "tracing"))]
        let _ = seat;
        #[cfg(feature = "_testing")]
        self.notify_observers(effects);
        self.instructions()
    }

    #[inline]
    fn instructions(&self) -> Instructions {
        let owner = &self.members[OWNER];
        let (limits, tally) = (&owner.limits, &owner.tally);
        let plain = self.waiting.is_empty()
            && limits.max_per_key == UNLIMITED
            && self.takes_calls(OWNER)
            && !owner.closed;
        #[cfg(feature = "_testing")]
        let plain = plain && !owner.faults.is_active();
        if !plain {
            return Instructions::default();
        }

        // The gate stops at the peak so far. A new peak is thus set under the lock, and costs other
        // calls nothing.
        let ceiling = limits.capacity().min(tally.peak);
        let admits = owner.probes == 0 && self.drains.is_empty();
        let refuses = limits.queue == 0 && limits.enforce && ceiling == limits.capacity();
        // The first rejection must be seen, to log it; after that the admissions, to log recovery.
        #[cfg(feature = "tracing")]
        let (admits, refuses) = {
            let overloaded = owner.overload.is_ongoing();
            (admits && !overloaded, refuses && overloaded)
        };
        Instructions {
            admits,
            refuses,
            in_use: tally.in_use,
            ceiling,
        }
    }

    #[inline]
    pub(crate) fn release(&mut self, seat: MemberId, grant: Grant, effects: &mut Effects) {
        let member = &mut self.members[seat];
        if grant.weight == 0 {
            member.let_through -= 1;
            return;
        }
        (member.queue).release(grant.key, grant.weight, member.limits.max_per_key);
        self.borrowed -= member.borrowed_with(0).min(grant.weight);
        member.tally.in_use -= grant.weight;
        self.in_use -= grant.weight;
        self.serve_waiters(effects);
    }

    /// Counts permits against a pool and its parent.
    #[inline]
    fn take(&mut self, seat: MemberId, weight: usize) {
        let member = &mut self.members[seat];
        self.borrowed += member.borrowed_with(weight).min(weight);
        member.tally.in_use += weight;
        self.in_use += weight;
        if member.tally.in_use > member.tally.peak {
            member.tally.peak = member.tally.in_use;
        }
        if self.in_use > self.peak {
            self.peak = self.in_use;
        }
    }

    fn is_parent(&self, seat: MemberId) -> bool {
        seat == OWNER && self.members.len() > 1
    }

    pub(crate) fn stats(&self, seat: MemberId) -> Stats {
        let mut stats = self.members[seat].stats();
        if self.is_parent(seat) {
            for (_, member) in self.members.iter().skip(1) {
                stats.add_member(&member.stats());
            }
            stats.peak = self.peak;
        }
        stats
    }

    pub(crate) fn count_rejection(&mut self, seat: MemberId, reason: Reason) {
        let member = &mut self.members[seat];
        member.tally.count_rejections(reason, 1);
        #[cfg(feature = "tracing")]
        member.overload.note(reason);
    }

    pub(crate) fn close(&mut self, seat: MemberId) {
        self.members[seat].closed = true;
    }

    /// `sender` is dropped as soon as nothing runs or waits.
    pub(crate) fn watch_drain(&mut self, seat: MemberId, sender: oneshot::Sender<()>) {
        self.drains.push((seat, sender));
    }

    fn finish_drains(&mut self, effects: &mut Effects) {
        let mut index = 0;
        while let Some((seat, sender)) = self.drains.get(index) {
            let idle = if *seat == OWNER {
                self.in_use == 0 && self.members.iter().all(|(_, member)| member.is_idle())
            } else {
                self.members[*seat].is_idle()
            };
            if idle || sender.is_closed() {
                let drain = self.drains.swap_remove(index);
                effects.later(move || drop(drain));
            } else {
                index += 1;
            }
        }
    }

    #[cfg(any(feature = "metrics", feature = "sizing"))]
    pub(crate) fn probes(&mut self, seat: MemberId) -> &mut usize {
        &mut self.members[seat].probes
    }
}
