//! Moves an adaptive pool's limit. This file feeds the pool's events to the rule in `controller`.

mod baseline;
mod bounds;
mod controller;
mod keys;
mod limit;
mod probe;
mod ramp;
mod refusals;
mod reminder;
mod search;
mod shortage;
mod target;
mod timetable;
mod tracking;
mod window;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU16, AtomicU64, AtomicUsize, Ordering::Relaxed};

use self::controller::Controller;
use self::reminder::Reminder;
use self::timetable::Timeline;
use self::window::{Call, End};
use crate::engine::Engine;
use crate::engine::observers::{
    Admitted, Interest, Kind, Note, Observer, Observers, Released, Stop,
};
use crate::settings::limits::Limits;
use crate::util::clock::Clock;
use crate::util::shared::Shared;
use crate::util::sync::unpoisoned;
use crate::values::outcome::Outcome;
use crate::values::rejected::Refusal;

/// Stands for the limit while `adaptive` is off.
const OFF: usize = 0;

/// A call's note holds its window's number above this many bits, and its crowd in them.
const CROWD_BITS: u32 = 48;
const MOST_CROWD: u64 = (1 << CROWD_BITS) - 1;

/// While no call ends, new calls tell the controller the time: one in this many seconds.
const TICK: f64 = 0.1;

/// The atomics spare most admissions and rejections the lock. Relaxed throughout: the counts are
/// only statistics, and `publish` says what orders `limit`.
#[derive(Default)]
struct Adaptive {
    /// The weight of the calls that have a note.
    in_use: AtomicU64,
    /// Calls that the limit has rejected or kept waiting, since the controller last heard.
    held_back: AtomicU64,
    /// These four are the controller's, and are written only under its lock.
    limit: AtomicUsize,
    window: AtomicU16,
    heavy: AtomicUsize,
    /// The bits of an `f64`.
    next_tick: AtomicU64,
    controller: Mutex<Option<Controller>>,
    timeline: Timeline,
    reminder: Reminder,
}

/// Starts, stops or bounds the controller, as the pool's settings now say.
pub(super) fn follow_settings(engine: &Engine, limits: &Limits) {
    if !limits.adaptive && engine.observers.get::<Adaptive>().is_none() {
        return;
    }
    let adaptive = engine.observers.attach(Adaptive::default);
    let in_use = real(engine.stats().in_use as u64);

    let mut running = unpoisoned(adaptive.controller.lock());
    let (limit, interest) = if limits.adaptive {
        let controller = running.get_or_insert_with(|| Controller::new(in_use));
        let floor = limits.min.max(limits.reserved);
        if controller.set_bounds(real(floor as u64), real(limits.capacity() as u64)) {
            adaptive.held_back.store(0, Relaxed);
        }
        adaptive.next_tick.store(0, Relaxed);
        // Only from the queue can a waiter's key be learnt.
        (whole(controller.limit()), Interest::Waits)
    } else {
        *running = None;
        (OFF, Interest::Nothing)
    };
    adaptive.limit.store(limit, Relaxed);
    engine.observers.listen::<Adaptive>(interest);
    drop(running);
    // This takes the pool's lock, which also tells the gate of the new interest.
    adaptive.publish(engine);
}

/// Takes the pool's waiters as if one had just queued.
fn remind(engine: &Shared<Engine>, has_timers: bool) {
    if let Some(adaptive) = engine.observers.get::<Adaptive>() {
        adaptive.reminder.arrived(has_timers);
    }
    if let Some(stop) = engine.locked(|scheduler, id, step| scheduler.stop_of_waiters(id, step)) {
        engine.observers.stopped(stop, engine);
    }
}

impl Adaptive {
    fn is_tick_due(&self, clock: &Clock) -> bool {
        self.timeline.seconds(clock.now()) >= f64::from_bits(self.next_tick.load(Relaxed))
    }

    /// Brings the controller up to date, tells it of `event`, and applies the limit that results.
    fn tell(&self, clock: &Clock, engine: &Engine, event: impl FnOnce(&mut Controller)) {
        let now = self.timeline.seconds(clock.now());
        let mut running = unpoisoned(self.controller.lock());
        let Some(controller) = &mut *running else {
            return;
        };
        let held_back = match self.held_back.load(Relaxed) {
            0 => 0,
            _ => self.held_back.swap(0, Relaxed),
        };
        controller.advance(now, real(self.in_use.load(Relaxed)), real(held_back));
        event(controller);
        self.window.store(controller.window(), Relaxed);
        self.heavy.store(whole(controller.heavy()), Relaxed);
        self.next_tick.store((now + TICK).to_bits(), Relaxed);
        let limit = whole(controller.limit());
        if self.limit.load(Relaxed) != limit {
            self.limit.store(limit, Relaxed);
            drop(running);
            self.publish(engine);
        }
    }

    /// Hands the limit to the pool. That wakes waiters, so it cannot happen under our lock, and two
    /// threads may hand theirs over in the wrong order. The one that comes last has then followed
    /// the other through the pool's lock, so it sees the newer limit, and goes again.
    fn publish(&self, engine: &Engine) {
        loop {
            let limit = self.limit.load(Relaxed);
            engine.lower_limit((limit != OFF).then_some(limit));
            if self.limit.load(Relaxed) == limit {
                return;
            }
        }
    }
}

impl Observer for Adaptive {
    fn kind() -> Kind {
        Kind::Adaptive
    }

    fn rejected(&self, refusal: Refusal, _: &Clock, _: &Observers) -> bool {
        if refusal.for_want_of_room {
            self.held_back.fetch_add(1, Relaxed);
        }
        false
    }

    fn stopped(&self, stop: Stop, engine: &Shared<Engine>) {
        let clock = Clock::default();
        if self.is_tick_due(&clock) {
            // Where nothing ends no wait does, and this is all that shows the demand.
            (self.held_back).fetch_add((stop == Stop::WaitsForRoom).into(), Relaxed);
            self.tell(&clock, engine, |_| {});
        }
        if stop != Stop::Rejected && self.reminder.claim(self.timeline.seconds(clock.now())) {
            let engine = engine.clone();
            reminder::send(move |has_timers| remind(&engine, has_timers));
        }
    }

    fn admitted(&self, call: &Admitted<'_>, clock: &Clock, engine: &Engine) -> Option<Note> {
        let weight = call.weight as u64;
        let crowd = self.in_use.fetch_add(weight, Relaxed).wrapping_add(weight);
        // A wait is counted as it ends, so that a backlog presses for as long as it lasts.
        if call.for_want_of_room {
            self.held_back.fetch_add(1, Relaxed);
        }
        // Reading the clock is also what has the call timed.
        if self.is_tick_due(clock) || call.weight > self.heavy.load(Relaxed) {
            self.tell(clock, engine, |controller| {
                controller.admitted(real(weight));
            });
        }
        Some(u64::from(self.window.load(Relaxed)) << CROWD_BITS | crowd.min(MOST_CROWD))
    }

    fn resized(&self, _: Note, from: usize, to: usize) {
        (self.in_use).fetch_add((to as u64).wrapping_sub(from as u64), Relaxed);
    }

    fn released(&self, note: Note, call: &Released, clock: &Clock, engine: &Engine) {
        let weight = call.weight as u64;
        self.in_use.fetch_sub(weight, Relaxed);
        let call = Call {
            ended: self.timeline.seconds(clock.now()),
            held: call.held(clock).as_secs_f64(),
            waited: call.waited.as_secs_f64(),
            weight: real(weight),
            // A permit that grew was part of a larger crowd than it joined.
            crowd: real((note & MOST_CROWD).max(weight)),
            window: (note >> CROWD_BITS) as u16,
            key: call.key_hash,
            end: match call.outcome {
                Outcome::Normal if call.is_cancelled => End::Cancelled,
                Outcome::Normal => End::Served,
                Outcome::Overloaded | Outcome::Pause(_) => End::Refused,
                Outcome::Ignore | Outcome::PauseKey(_) => End::Ignored,
            },
        };
        self.tell(clock, engine, |controller| controller.ended(&call));
    }
}

#[expect(clippy::cast_precision_loss, reason = "a limit has at most 47 bits")]
fn real(count: u64) -> f64 {
    count as f64
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "it is not negative, and may saturate"
)]
fn whole(permits: f64) -> usize {
    permits as usize
}
