//! A replica's state machines as its pool's limiter, under the pool's lock.

use std::sync::Arc;
use std::task::Waker;

use bulkhead_core::__private::limit::{
    Change, Clock, Effects, FleetShare, Limiter, Load, Request as Call, log_warning,
};
use bulkhead_core::Reason;
use tokio::time::Instant;

use crate::protocol::message::{Answer, Hint};
use crate::protocol::replica::{Action, Event, Replica, Settings};
use crate::protocol::share::{Share, Task};
use crate::timekeeper::Timekeeper;

const CANNOT_ASK: &str = "`try_acquire`, `try_grow` and `sync` cannot wait for Redis, so in a shared \
    pool they get `FleetFull`; use a call that can wait, or `Fleet::cap` in place of `Fleet::share`";

pub(crate) struct FleetLimiter {
    pub(crate) replica: Replica,
    /// `None` if the pool is only capped.
    pub(crate) share: Option<Box<Share>>,
    pub(crate) time: Timekeeper,
    /// Why Redis is lost, as the driver last logged it.
    pub(crate) problem: Option<Arc<str>>,
    /// Whether the call that was last screened would be refused rather than let through.
    is_enforced: bool,
    /// From when to when the driver sleeps, unless it is about to look.
    sleep: Option<(Instant, Instant)>,
    driver: Waker,
    is_finished: bool,
    /// Whether a call that cannot wait has come to a shared pool.
    could_not_ask: bool,
    /// The pool's name, until it has been warned of that.
    to_warn: Option<String>,
}

impl FleetLimiter {
    pub(crate) fn new(pool: &str, settings: Settings, time: Timekeeper, driver: Waker) -> Self {
        Self {
            replica: Replica::new(settings, time.now(&Clock::default())),
            share: settings.is_shared.then(|| Share::new().into()),
            time,
            problem: None,
            is_enforced: true,
            sleep: None,
            driver,
            is_finished: false,
            could_not_ask: false,
            to_warn: Some(pool.to_owned()),
        }
    }

    pub(crate) fn figures(&self, now: Instant) -> FleetShare {
        let (replica, reply) = (&self.replica, self.replica.last_reply());
        FleetShare {
            cap: replica.cap(),
            usable: reply.usable,
            held: replica.held(now),
            held_by_others: replica.held_by_others(),
            held_by_silent: reply.silent_held,
            replicas: reply.replicas,
            recovering: replica.is_held_back(),
            connected: replica.is_connected(now),
            problem: self.problem.clone().filter(|_| replica.is_lost(now)),
        }
    }

    pub(crate) fn handle(&mut self, event: Event, now: Instant) {
        self.sleep = None;
        match (&mut self.share, event) {
            (Some(share), Event::SetLimit(limit)) => {
                share.set_limit(limit);
                self.replica.set_limit(share.total());
            }
            (Some(share), Event::Hint(Hint::Key(key))) => share.hinted(key),
            // It keeps no idle permits.
            (Some(_), Event::Hint(Hint::RecallIdle | Hint::RecallShare)) => {}
            _ => self.replica.handle(event, now),
        }
    }

    pub(crate) fn hear(&mut self, answer: &Answer, now: Instant) -> Option<Task> {
        let is_awaited = self.replica.awaits(answer.reply.seq);
        let was_held_back = self.replica.is_held_back();
        self.handle(Event::Reply(answer.reply), now);
        let share = self.share.as_mut().filter(|_| is_awaited)?;
        if was_held_back && !self.replica.is_held_back() {
            share.wake_all();
        }
        share.hear(&answer.findings, &self.replica, now)
    }

    /// The load as the replica is to see it. In a shared pool, waiters ask through `Share` instead.
    #[inline]
    fn replicas_load(&mut self, load: &Load, now: Instant) -> Load {
        let Some(share) = &self.share else {
            return *load;
        };
        self.replica.set_errands(share.errands(load, now));
        Load {
            next_weight: 0,
            wanted: 0,
            ..*load
        }
    }

    pub(crate) fn next(&mut self, load: &Load, now: Instant) -> Action {
        let load = self.replicas_load(load, now);
        let action = self.replica.next(&load, now);
        if let (Some(share), Action::EndHolds(_)) = (&mut self.share, action) {
            share.note_unjudged();
        }
        self.is_finished = matches!(action, Action::Stop);
        self.sleep = match action {
            Action::Sleep(alarm) => Some((now, alarm)),
            _ => None,
        };
        action
    }
}

impl Limiter for FleetLimiter {
    fn screen(&mut self, call: &Call, is_enforced: bool, clock: &Clock) -> Option<Reason> {
        self.is_enforced = is_enforced;
        self.replica.screen(call.weight(), self.now(clock))?;
        self.time.check_callers_clock();
        // A call that the pool's own `max` shuts out gets the pool's own reason.
        let is_for_pool = (self.share.as_ref()).is_some_and(|share| share.pool_max() == 0);
        let reason = self.replica.screen(call.weight(), self.now(clock));
        reason.filter(|_| is_enforced && !is_for_pool)
    }

    fn room(&self, clock: &Clock) -> usize {
        self.replica.room(self.now(clock))
    }

    fn reason(&self, weight: usize, clock: &Clock) -> Reason {
        self.replica.reason(weight, self.now(clock))
    }

    fn missed(&mut self, call: &Call, clock: &Clock) -> bool {
        self.time.check_callers_clock();
        let now = self.now(clock);
        let Some(share) = &mut self.share else {
            let can_wait = call.can_wait() && self.is_enforced;
            return self.replica.missed(call.weight(), can_wait, now);
        };
        self.could_not_ask |= !call.can_wait();
        let can_ask = call.can_wait() && !self.replica.is_lost(now);
        if can_ask {
            share.missed(call.key());
        } else if call.can_wait() {
            share.note_unjudged();
        }
        can_ask
    }

    #[inline]
    fn now(&self, clock: &Clock) -> Instant {
        self.time.now(clock)
    }

    fn in_use_changed(&mut self, in_use: usize) {
        self.replica.in_use_changed(in_use);
    }

    fn judges_calls(&self) -> bool {
        self.share.is_some()
    }

    fn note(&mut self, change: Change<'_>, clock: &Clock) {
        let now = self.now(clock);
        if let Some(share) = &mut self.share {
            share.note(change, self.replica.is_lost(now), now);
            self.replica.set_limit(share.total());
        }
    }

    fn concluded(&mut self, load: &Load, _: &Clock, effects: &mut Effects) -> bool {
        self.time.warn_if_due(effects);
        if let Some(pool) = self.to_warn.take_if(|_| self.could_not_ask) {
            effects.later(move || log_warning(&pool, CANNOT_ASK));
        }
        // The alarm covers whatever time alone brings due, so a release need not read the clock.
        if let Some((from, to)) = self.sleep {
            let load = self.replicas_load(load, from);
            if self.replica.due(&load, from) < to {
                self.sleep = None;
                effects.wake(Some(self.driver.clone()));
            }
        }
        !self.is_finished
    }

    fn share(&self, clock: &Clock) -> Option<FleetShare> {
        Some(self.figures(self.now(clock)))
    }
}
