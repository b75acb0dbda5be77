//! When time alone could next let a waiter start, and the timers that come back then.
//!
//! No waiter can keep the time for the others, since it may never be polled again. Nor can any one
//! runtime, since it may stop. So while a pool has waiters and an active meter, each runtime that
//! polls one of them runs a timer for the pool; see `call::timer`.

use std::task::Waker;

use tokio::runtime;
use tokio::time::Instant;

use super::{Member, MemberId, Scheduler};
use crate::engine::effects::{Effects, Step};
use crate::engine::meter::NOW;
use crate::settings::limits::LONGEST_TIMER;
use crate::util::clock::Clock;
use crate::values::deadline::earlier;

#[derive(Default)]
pub(super) struct Alarm {
    /// Whether the pool had waiters and an active meter when the last operation ended.
    is_needed: bool,
    /// Each timer is set for no later than this, or has been woken to look again.
    at: Option<Instant>,
    timers: Vec<(runtime::Id, Option<Waker>)>,
}

impl Alarm {
    /// Returns whether the runtime had one.
    fn remove_timer(&mut self, runtime: runtime::Id, effects: &mut Effects) -> bool {
        let index = self.timers.iter().position(|timer| timer.0 == runtime);
        if let Some(index) = index {
            effects.discard(self.timers.swap_remove(index).1);
        }
        index.is_some()
    }
}

/// What a timer is to do next.
pub(crate) enum Order {
    SleepUntil(Instant),
    SleepUntilWoken,
    End,
}

impl Scheduler {
    /// Ends every operation in a family that has a meter.
    #[inline]
    pub(super) fn set_alarms(&mut self, id: MemberId, step: &mut Step<'_>) {
        // The pool is gone if this operation moved it to another parent.
        let may_have_one = |member: &Member| {
            member.queue.len() > 0 || member.alarm.is_needed || !member.alarm.timers.is_empty()
        };
        if self.members.get(id).is_some_and(may_have_one) {
            self.set_alarm(id, step);
        }
        while let Some(id) = self.reranked.pop() {
            self.set_alarm(id, step);
        }
    }

    #[inline(never)]
    fn set_alarm(&mut self, id: MemberId, step: &mut Step<'_>) {
        let queue = &self.members[id].queue;
        let is_needed = queue.len() > 0 && queue.meter().is_some();
        let at = is_needed
            .then(|| self.next_change(id, &step.clock))
            .flatten();
        let member = &mut self.members[id];
        if is_needed && !member.alarm.is_needed {
            member.queue.wake(|waiter| !waiter.has_timer, step.effects);
        }
        let alarm = &mut member.alarm;
        if member.queue.len() == 0 || earlier(at, alarm.at) != alarm.at {
            (alarm.timers.iter_mut()).for_each(|(_, waker)| step.effects.wake(waker.take()));
        }
        (alarm.is_needed, alarm.at) = (is_needed, at);
    }

    fn next_change(&self, id: MemberId, clock: &Clock) -> Option<Instant> {
        let member = &self.members[id];
        let (queue, meter) = (&member.queue, member.queue.meter()?);
        let next = member.next_waiter(clock).map(|next| &queue.waiters[next]);
        let may_start = next.map(|next| meter.waits(next.key.fingerprint(), &next.terms()).all());
        let moment = earlier(may_start.filter(|&at| at != NOW), queue.next_recheck());
        let refill = moment.and_then(|at| meter.instant(at));
        let refill = refill.filter(|&at| at - clock.now() <= LONGEST_TIMER);
        // These two can put a cheaper waiter first.
        let deadline = queue.earliest_deadline().map(|(due, _)| due);
        earlier(refill, earlier(deadline, queue.next_reversal(clock)))
    }

    pub(crate) fn has_timer(&self, id: MemberId, runtime: runtime::Id) -> bool {
        (self.members[id].alarm.timers.iter()).any(|timer| timer.0 == runtime)
    }

    /// Returns whether the caller is to start it, because there was none.
    pub(crate) fn add_timer(&mut self, id: MemberId, runtime: runtime::Id) -> bool {
        let is_new = !self.has_timer(id, runtime);
        (self.members[id].alarm.timers).extend(is_new.then_some((runtime, None)));
        is_new
    }

    /// For a timer that is polled. The operation's beginning has served the waiters.
    pub(crate) fn ring(
        &mut self,
        id: MemberId,
        runtime: runtime::Id,
        waker: Waker,
        step: &mut Step<'_>,
    ) -> Order {
        self.members[id].alarm.remove_timer(runtime, step.effects);
        self.set_alarm(id, step);
        let Member { alarm, queue, .. } = &mut self.members[id];
        // It outlasts a pause, or the next would have to wake every waiter again.
        if queue.len() == 0 {
            step.effects.discard(Some(waker));
            return Order::End;
        }
        alarm.timers.push((runtime, Some(waker)));
        alarm.at.map_or(Order::SleepUntilWoken, Order::SleepUntil)
    }

    /// For a timer whose runtime has shut down. The waiters then start others, or find that they cannot.
    pub(crate) fn lose_timer(&mut self, id: MemberId, runtime: runtime::Id, step: &mut Step<'_>) {
        let Some(member) = self.members.get_mut(id) else {
            return;
        };
        if member.alarm.remove_timer(runtime, step.effects) {
            member.queue.wake(|_| true, step.effects);
        }
    }
}
