//! A new call: it runs, queues, takes another's place or is refused.

use std::task::Waker;

use tokio::time::Instant;

use super::keys::KeyId;
use super::lending::earlier;
use super::queue::{Verdict, Waiter};
use super::rules::Obstacle;
use super::{Grant, MemberId, Scheduler};
use crate::engine::effects::Step;
use crate::engine::request::{Mode, Request, Terms};
use crate::settings::limits::{LONGEST_TIMER, fits};
use crate::util::chain::MOST_LINKED;
use crate::util::clock::Clock;
use crate::values::rejected::{Reason, Refusal};

pub(crate) enum Admission {
    Running {
        grant: Grant,
        is_delayed: bool,
    },
    Queued {
        waiter: usize,
        deadline: Option<Instant>,
    },
    Refused(Refusal),
}

/// How a call that cannot run now gets to wait.
#[derive(Clone, Copy)]
enum Room {
    FreePlace,
    OnHold,
    Displacing(usize),
}

impl Scheduler {
    /// If the call queues, it takes `waker` along.
    #[inline]
    pub(crate) fn admit(
        &mut self,
        id: MemberId,
        call: &Request<'_>,
        waker: &mut Option<Waker>,
        step: &mut Step<'_>,
    ) -> Admission {
        self.catch_up_with_time(id, step);
        let key = self.members[id].queue.keys.intern(call.key);
        let admission = self.judge(id, key, call, waker, step);
        let keeps_key = match admission {
            Admission::Running { grant, .. } => matches!(grant, Grant::Permits(..)),
            Admission::Queued { .. } => true,
            Admission::Refused(refusal) => {
                self.count_rejection(id, refusal, step);
                false
            }
        };
        if keeps_key {
            // The key holds more or has a new first waiter, so it may hold up others no longer.
            self.serve(id, step);
        } else {
            self.members[id].queue.keys.forget_if_idle(key);
        }
        admission
    }

    #[inline]
    fn judge(
        &mut self,
        id: MemberId,
        key: KeyId,
        call: &Request<'_>,
        waker: &mut Option<Waker>,
        step: &mut Step<'_>,
    ) -> Admission {
        let (terms, clock) = (call.terms, &step.clock);
        if let Some(reason) = self.unavailable(id) {
            return Admission::Refused(reason.into());
        }
        if call.deadline.is_some_and(|due| due <= clock.now()) {
            return Admission::Refused(self.timed_out(id, key, terms, clock));
        }
        let is_enforced = self.members[id].limits.enforce || call.mode == Mode::Blocking;
        if let Some(reason) = self.screen(id, call, is_enforced, clock) {
            return Admission::Refused(reason.into());
        }

        let waits = if let Some(reason) = self.never_fits(id, terms) {
            Err(reason)
        } else if let Some(obstacle) = self.obstacle(id, key, terms, clock) {
            self.room_to_wait(id, key, call, obstacle, clock)
        } else {
            self.members[id].tally.admitted += 1;
            self.change_held(id, key, 0, terms.weight);
            return self.running(id, Grant::Permits(key, terms));
        };
        if !is_enforced {
            self.let_through(id);
            return self.running(id, Grant::LetThrough);
        }
        match waits {
            Ok(room) => self.enqueue(id, key, call, room, waker.take(), step),
            Err(reason) => Admission::Refused(reason.into()),
        }
    }

    #[inline]
    fn running(&self, id: MemberId, grant: Grant) -> Admission {
        let is_delayed = self.delays(id);
        Admission::Running { grant, is_delayed }
    }

    #[inline]
    fn room_to_wait(
        &mut self,
        id: MemberId,
        key: KeyId,
        call: &Request<'_>,
        obstacle: Obstacle,
        clock: &Clock,
    ) -> Result<Room, Reason> {
        let member = &mut self.members[id];
        let may_hold = (obstacle.limiter).is_some_and(|at| member.limiters[at].missed(call, clock));
        if !call.can_wait() {
            return Err(obstacle.reason);
        }
        if member.queue.waiters.len() >= MOST_LINKED {
            return Err(Reason::QueueFull);
        }
        let Some(full) = self.lacks_place(id, key, call.terms) else {
            return Ok(Room::FreePlace);
        };
        let member = &self.members[id];
        // No more are put on hold than the pool itself could run.
        let spoken_for = member.in_use + member.queue.weight_on_hold();
        if may_hold && (spoken_for == 0 || fits(spoken_for, call.weight(), member.limit)) {
            return Ok(Room::OnHold);
        }
        if member.limits.queue == 0 {
            return Err(if may_hold {
                Reason::Full
            } else {
                obstacle.reason
            });
        }
        let among = (full == Reason::KeyFull).then_some(key);
        let victim = member.queue.victim(among, call.terms.priority, clock);
        victim.map(Room::Displacing).ok_or(full)
    }

    /// Whose places are all taken: the key's or the pool's.
    #[inline]
    pub(super) fn lacks_place(&self, id: MemberId, key: KeyId, terms: Terms) -> Option<Reason> {
        let (limits, queue) = (&self.members[id].limits, &self.members[id].queue);
        let per_key = limits.queue_per_key.or(terms.key_max());
        if queue.places_of(key) >= per_key.unwrap_or(limits.max_per_key) {
            return Some(Reason::KeyFull);
        }
        (queue.places() >= limits.queue).then_some(Reason::QueueFull)
    }

    #[inline]
    fn enqueue(
        &mut self,
        id: MemberId,
        key: KeyId,
        call: &Request<'_>,
        room: Room,
        waker: Option<Waker>,
        step: &mut Step<'_>,
    ) -> Admission {
        let (member, clock) = (&mut self.members[id], &step.clock);
        let max_wait = member.limits.max_wait.filter(|&wait| wait <= LONGEST_TIMER);
        let own = call
            .deadline
            .filter(|&due| due - clock.now() <= LONGEST_TIMER);
        let deadline = earlier(max_wait.map(|wait| clock.now() + wait), own);
        // It inherits a hold from its victim, or the queue would gain a place.
        let held_since = match room {
            Room::FreePlace => None,
            Room::OnHold => Some(clock.now()),
            Room::Displacing(victim) => member.queue.waiters[victim].held_since(),
        };
        let (key_max, trace) = (call.terms.key_max(), member.observers.queued(call, clock));

        let mut waiter = Waiter::new(key, call.terms, call.mode == Mode::Blocking);
        waiter.waker = waker;
        if deadline.or(held_since).is_some() || key_max.is_some() || trace.is_some() {
            let extras = waiter.extras();
            (extras.deadline, extras.held_since) = (deadline, held_since);
            (extras.key_max, extras.trace) = (key_max, trace);
        }
        let waiter = member.queue.push(waiter, clock);
        self.totals.waiters += 1;
        // Only now, so that a key which both share is never idle, and the pool never drained.
        if let Room::Displacing(victim) = room {
            self.decide(id, victim, Verdict::Refused(Reason::Shed.into()), step);
        }
        Admission::Queued { waiter, deadline }
    }
}
