//! A new call: it runs, queues, takes another's place or is refused.

use std::task::Waker;

use super::keys::KeyId;
use super::lending::earlier;
use super::queue::{Extras, Verdict, Waiter};
use super::rules::Obstacle;
use super::{Grant, Member, MemberId, Scheduler};
use crate::engine::effects::Step;
use crate::engine::request::{Mode, Request};
use crate::settings::limits::{LONGEST_TIMER, fits};
use crate::util::clock::Clock;
use crate::values::rejected::{Reason, Refusal};

pub(crate) enum Admission {
    Running(KeyId),
    LetThrough,
    Queued(usize),
    Refused(Refusal),
}

/// How a call that cannot run now gets to wait.
#[derive(Clone, Copy)]
enum Room {
    FreePlace,
    OnHold,
    Displacing(usize),
}

impl Admission {
    #[inline]
    pub(crate) fn grant(&self, call: &Request<'_>) -> Grant {
        match *self {
            Self::Running(key) => Grant::Permits(key, call.terms),
            _ => Grant::LetThrough,
        }
    }
}

impl Scheduler {
    /// If the call queues, it takes `waker` along.
    #[inline(always)]
    pub(crate) fn admit(
        &mut self,
        id: MemberId,
        call: &Request<'_>,
        waker: &mut Option<Waker>,
        step: &mut Step<'_>,
    ) -> Admission {
        self.catch_up_with_time(id, step);
        let (key, _) = self.members[id].queue.keys.intern(call.key);
        let (terms, clock) = (call.terms, &step.clock);
        if self.has_limiters() || call.deadline.is_some() {
            if let Some(refusal) = self.screen(id, key, call, clock) {
                return self.refuse(id, key, refusal, step);
            }
        }

        let rules = self.rules(id, clock);
        if let Some(reason) = rules.unavailable() {
            return self.refuse(id, key, reason.into(), step);
        }
        let is_enforced = rules.member.enforces(call);
        let room = if let Some(reason) = rules.never_fits(terms) {
            Err(reason)
        } else if rules.member.queue.len() > 0
            && rules.shortage(terms.weight).is_some()
            && call.can_wait()
            && rules.lacks_place(key, terms).is_none()
        {
            // Whatever else is in its way makes no difference.
            Ok(Room::FreePlace)
        } else if let Some(obstacle) = rules.obstacle(key, terms) {
            self.room_to_wait(id, key, call, obstacle, clock)
        } else {
            self.members[id].tally.admitted += 1;
            self.take(id, key, terms.weight);
            // Its key's waiters may now be stopped, and so no longer hold up others.
            self.serve(id, step);
            return Admission::Running(key);
        };
        match room {
            _ if !is_enforced => {
                self.let_through(id);
                self.members[id].queue.keys.forget_if_idle(key);
                Admission::LetThrough
            }
            Ok(room) => Admission::Queued(self.enqueue(id, key, call, room, waker.take(), step)),
            Err(reason) => self.refuse(id, key, reason.into(), step),
        }
    }

    /// What refuses a call to an open pool, whether or not it would fit.
    fn screen(
        &mut self,
        id: MemberId,
        key: KeyId,
        call: &Request<'_>,
        clock: &Clock,
    ) -> Option<Refusal> {
        let rules = self.rules(id, clock);
        if rules.unavailable().is_some() {
            None
        } else if call.deadline.is_some_and(|due| due <= clock.now()) {
            Some(rules.timed_out(key, call.terms))
        } else {
            self.screen_by_limiters(id, call, clock).map(Refusal::from)
        }
    }

    #[inline]
    fn refuse(
        &mut self,
        id: MemberId,
        key: KeyId,
        refusal: Refusal,
        step: &mut Step<'_>,
    ) -> Admission {
        self.count_rejection(id, refusal, step);
        self.members[id].queue.keys.forget_if_idle(key);
        Admission::Refused(refusal)
    }

    #[inline(never)]
    fn room_to_wait(
        &mut self,
        id: MemberId,
        key: KeyId,
        call: &Request<'_>,
        obstacle: Obstacle,
        clock: &Clock,
    ) -> Result<Room, Reason> {
        let limiters = &mut self.members[id].limiters;
        let may_hold = (obstacle.limiter).is_some_and(|at| limiters[at].missed(call, clock));
        if !call.can_wait() {
            return Err(obstacle.reason);
        }
        let Some(full) = self.rules(id, clock).lacks_place(key, call.terms) else {
            return Ok(Room::FreePlace);
        };
        let member = &self.members[id];
        if !member.queue.can_store_another() {
            return Err(full);
        }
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
        let victim = member.queue.victim(full, key, call.terms.priority(), clock);
        victim.map(Room::Displacing).ok_or(full)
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
    ) -> usize {
        let (member, clock) = (&mut self.members[id], &step.clock);
        let has_extras = member.limits.max_wait.is_some()
            || call.deadline.is_some()
            || call.terms.key_max().is_some()
            || !matches!(room, Room::FreePlace)
            || member.observers.hear_waits();
        let extras = has_extras.then(|| Box::new(member.extras(call, room, clock)));
        let waiter = Waiter::new(key, call, waker, extras);
        let (waiter, is_at_the_back) = member.queue.push(waiter, clock);
        self.totals.waiters += 1;
        if let Room::Displacing(victim) = room {
            // Only now, so that a key which both share is never idle, and the pool never drained.
            self.decide(id, victim, Verdict::Refused(Reason::Shed.into()), step);
        } else if is_at_the_back {
            return waiter;
        }
        self.serve(id, step);
        waiter
    }
}

impl Member {
    #[inline]
    pub(super) fn enforces(&self, call: &Request<'_>) -> bool {
        self.limits.enforce || call.mode == Mode::Blocking
    }

    fn extras(&self, call: &Request<'_>, room: Room, clock: &Clock) -> Extras {
        let max_wait = self.limits.timed_wait();
        let own = call
            .deadline
            .filter(|&due| due - clock.now() <= LONGEST_TIMER);
        Extras {
            key_max: call.terms.key_max(),
            deadline: earlier(max_wait.map(|wait| clock.now() + wait), own),
            arrived: None,
            held_since: match room {
                Room::FreePlace => None,
                Room::OnHold => Some(clock.now()),
                // A victim on hold has no place to pass on, so the call takes over its hold.
                Room::Displacing(victim) => self.queue.waiters[victim].held_since(),
            },
            trace: self.observers.queued(call, clock),
        }
    }
}
