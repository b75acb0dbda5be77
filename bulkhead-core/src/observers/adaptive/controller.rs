//! The rule that moves the limit: events in, a limit out, and no clock, lock or I/O.
//!
//! Three things move it.
//!
//! - **Latency**, which `search` judges a window at a time.
//! - **Failures.** Refusals and timeouts cut it at once.
//! - **Demand.** While calls are held back and no window can give a verdict soon, it rises by the
//!   clock: from cold, back to where failures found it, and when nothing ends at all. When a
//!   shortage has passed, it rises to what would have prevented that.

use super::keys::Keys;
use super::limit::{Limit, MARGIN};
use super::ramp::{PAUSE, Ramp};
use super::refusals::Refusals;
use super::search::Search;
use super::shortage::Shortage;
use super::tracking::ROOM_WHEN_CALM;
use super::window::{Call, End, TURNOVERS};

/// The first limit, in calls: few enough to see most dependencies unloaded, and enough for most
/// services to start without a rejection.
const FIRST_CALLS: f64 = 16.0;

/// This many calls in a row that were cancelled while none was served show an outage.
const TIMEOUTS_OF_AN_OUTAGE: u32 = 8;

/// A full pool has stalled when nothing ends for this many pauses, and as many turnovers. By then
/// most timeouts would have shown a hang.
const STALL: f64 = 4.0;

/// Limits and loads are in permits, and times in seconds.
#[derive(Debug)]
pub(super) struct Controller {
    limit: Limit,
    search: Search,
    /// The limit that it began with, until a call has taught it something.
    first: Option<f64>,
    /// The way up from cold, and back from failures.
    ramp: Ramp,
    /// The way out of a stall. Each call that ends puts it off.
    stall: Ramp,
    last_ended: f64,
    last_served: f64,
    last_ignored: f64,
    timeouts: u32,
    refusals: Refusals,
    keys: Keys,
}

impl Controller {
    /// A pool that is already busy starts with room for what it has `in_use`.
    pub(super) fn new(in_use: f64) -> Self {
        let first = FIRST_CALLS.max(MARGIN * in_use);
        Self {
            limit: Limit::new(first),
            search: Search::new(FIRST_CALLS),
            first: Some(first),
            ramp: Ramp::new(FIRST_CALLS, 0.0),
            stall: Ramp::new(1.0, 0.0),
            last_ended: f64::NEG_INFINITY,
            last_served: f64::NEG_INFINITY,
            last_ignored: f64::NEG_INFINITY,
            timeouts: 0,
            refusals: Refusals::default(),
            keys: Keys::default(),
        }
    }

    /// Returns whether a lowered ceiling was lifted, so that the calls it held back no longer count.
    pub(super) fn set_bounds(&mut self, floor: f64, ceiling: f64) -> bool {
        let restored = self.limit.bounds.set(floor, ceiling);
        if let Some(limit) = restored {
            self.calm_down();
            self.limit.move_to(limit);
        }
        restored.is_some()
    }

    /// A whole number.
    pub(super) fn limit(&self) -> f64 {
        self.limit.whole()
    }

    /// To be given back with each call that is admitted from now on.
    pub(super) fn window(&self) -> u16 {
        self.limit.window.number
    }

    /// Only a call that weighs more than this need be told to `admitted`.
    pub(super) fn heavy(&self) -> f64 {
        let may_rise = self.limit.last_good.is_none() && self.limit() < self.limit.bounds.ceiling;
        if may_rise && self.search.is_calm() {
            self.limit() / FIRST_CALLS
        } else {
            f64::MAX
        }
    }

    /// Until there is a sign of overload, the first number of calls fits, whatever they weigh.
    pub(super) fn admitted(&mut self, weight: f64) {
        if weight > self.heavy() {
            self.limit.bounds.want(FIRST_CALLS * weight);
            if self.first.is_some() {
                self.limit.shape.unit = weight;
            }
        }
    }

    /// Comes before every other event. Since the last, the limit has rejected `held_back` calls, or
    /// made them wait.
    pub(super) fn advance(&mut self, now: f64, in_use: f64, held_back: f64) {
        let is_first_call = self.first.is_some() && self.limit.in_use == 0.0;
        (self.limit.now, self.limit.in_use) = (now, in_use);
        if is_first_call {
            self.limit.window.reopen(now, 0.0);
            self.ramp = Ramp::new(FIRST_CALLS, now + PAUSE);
        }
        let duration = self.limit.window.turnover(self.limit.shape.turnover);
        if held_back > 0.0 {
            if self.limit.shortage.is_none() {
                self.stall = Ramp::new(1.0, now + self.limit.patience(STALL));
                // What a calm pool saw before it filled up says nothing of why it did.
                if self.search.is_calm() && !self.search.is_starting() {
                    self.limit.window.reopen(now, in_use);
                }
            }
            let (exact, limit) = (self.limit.exact(), &mut self.limit);
            limit.window.held_back += held_back;
            (limit.shortage.get_or_insert(Shortage::new(now))).add(held_back, now, exact);
            self.climb();
        } else if let Some(shortage) = self
            .limit
            .shortage
            .filter(|it| it.has_passed(now, duration))
        {
            self.calm_down();
            let mean = self.search.usual_duration().max(self.limit.window.mean());
            let missed = MARGIN * shortage.calls_missed(mean) * self.limit.shape.unit;
            let enough = shortage.limit + self.limit.to_allow(missed);
            if missed > 0.0 && enough > self.limit.exact() {
                self.limit.move_to(enough);
            }
        }
    }

    pub(super) fn ended(&mut self, call: &Call) {
        self.limit.see_off(call);
        let is_first_after_a_stall = self.stall.has_stepped && !call.began_by(self.last_ended);
        let timeout = if call.end == End::Cancelled {
            call.held
        } else {
            0.0
        };
        self.stall = Ramp::new(
            1.0,
            call.ended + self.limit.patience(STALL).max(2.0 * timeout),
        );
        self.last_ended = call.ended;
        match call.end {
            End::Served => {
                let is_left_out = self.keys.served(call.key, call.ended);
                self.limit.window.left_out += f64::from(is_left_out);
                self.ramp.hasten(call.ended);
                (self.last_served, self.timeouts) = (call.ended, 0);
                if is_first_after_a_stall && self.limit.shape.lingering > 0.0 {
                    // The dependency answers, so the calls that fill the pool are only long.
                    self.calm_down();
                    self.limit.move_to(ROOM_WHEN_CALM * self.limit.exact());
                } else {
                    self.count(call);
                }
            }
            End::Refused => {
                let turnover = self.limit.shape.turnover;
                if !(self.keys.refused(call.key, call.ended, turnover) || self.is_stale(call)) {
                    self.count(call);
                }
            }
            // It spent its time in the queue, and a lower limit would only make that worse.
            End::Cancelled if call.held < call.waited => {}
            End::Cancelled if call.held <= self.search.usual_duration() => self.ignore(call),
            // Others were served meanwhile, so it was merely one of the slow calls.
            End::Cancelled if call.began_by(self.last_served) => self.count(call),
            End::Cancelled => self.time_out(call),
            End::Ignored => self.ignore(call),
        }
    }

    fn count(&mut self, call: &Call) {
        let limit = &mut self.limit;
        if self.first.take().is_some() {
            limit.shape.unit = call.weight.max(1.0);
        }
        limit.window.count(call);
        if call.end == End::Refused && self.refusals.are_excessive(&limit.window) {
            // Fall to what the dependency was in fact working on, and by at most half.
            self.refusals.note_cut();
            limit.shape.unit = limit.window.unit();
            let accepted = limit.to_allow(limit.window.load(call.ended));
            self.back_off(accepted.max(self.limit.used() / 2.0), call);
        } else if let Some(window) = self.search.ended(limit, call) {
            self.refusals.learn(&window);
        }
    }

    fn ignore(&mut self, call: &Call) {
        self.last_ignored = call.ended;
        // Nor does its weight say anything.
        if let Some(first) = self.first.filter(|_| self.limit.in_use == 0.0) {
            self.limit.bounds.want(first);
            self.limit.shape.unit = 1.0;
        }
    }

    fn time_out(&mut self, call: &Call) {
        self.first = None;
        self.ramp.set_back(call.ended, call.held);
        // A probe admits too few calls to meet an outage by itself, and would measure across it.
        self.timeouts += u32::from(!self.is_stale(call) || self.search.is_probing());
        if self.timeouts == TIMEOUTS_OF_AN_OUTAGE {
            self.timeouts = 0;
            self.back_off(
                self.limit.to_allow(call.crowd).min(self.limit()) / 2.0,
                call,
            );
        }
    }

    /// A call that was admitted under a higher limit says nothing against this one.
    fn is_stale(&self, call: &Call) -> bool {
        call.crowd > self.limit().max(call.weight)
    }

    /// Falls to `limit`, and by at least a call.
    fn back_off(&mut self, limit: f64, call: &Call) {
        let before = self.limit.exact();
        self.limit.last_good = Some(self.limit.last_good.map_or(before, |good| good.max(before)));
        self.limit.failed_at = call.ended;
        self.ramp.set_back(call.ended, call.held);
        (self.limit.shortage.get_or_insert(Shortage::new(call.ended))).note_failure(call.ended);
        (self.limit).move_to(limit.ceil().min(self.limit() - self.limit.shape.unit));
        self.search.note_cut(&mut self.limit);
    }

    /// Raises the limit by the clock, if there is reason to.
    fn climb(&mut self) {
        let (patience, limit) = (self.limit.patience(STALL), &mut self.limit);
        let (now, unit) = (limit.now, limit.shape.unit);
        // A pool whose calls are all ignored would never find a reason to stop.
        let is_blind = limit.window.served == 0 && now - self.last_ignored < PAUSE;
        if self.search.is_starting() && !is_blind {
            if let Some(calls) = self.ramp.step(now, PAUSE) {
                // The window stays open, since it has to see the slowest calls end.
                limit.bounds.want(limit.exact() + calls * unit);
                limit.window.held_back = 0.0;
            }
        } else if let Some(good) = limit.last_good.filter(|&good| limit.exact() < good) {
            // It has been there before, so quick calls need not be given as long to fail.
            let pause = (2.0 * TURNOVERS * limit.shape.turnover).clamp(PAUSE / 2.0, PAUSE);
            if let Some(calls) = self.ramp.step(now, pause) {
                limit.move_to(good.min(limit.exact() + calls * unit));
            }
        } else if let Some(calls) = self.stall.step(now, patience) {
            let full = limit.exact().max(limit.to_allow(limit.in_use));
            (limit.shape.lingering, limit.shape.lingering_since) = (limit.in_use, now);
            limit.move_to(full + calls * unit);
        }
    }

    fn calm_down(&mut self) {
        self.limit.shortage = None;
        self.ramp.forget_setbacks();
        self.search.calm_down(&mut self.limit);
    }
}
