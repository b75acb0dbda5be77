//! The search for the limit at which the dependency is busy and does not queue.
//!
//! While *tracking*, it compares each window's latency with the baseline, and steps towards the
//! target. Slow calls alone cannot say whether the dependency is queueing or has become slower, so
//! when in doubt it *probes*: it steps down until the dependency's output falls. A dependency that
//! does less than it could has no queue, so the latency there is the baseline. Every probe ends by
//! learning that, whatever began it, which is how a wrong baseline heals.

use super::baseline::{Baseline, Standing};
use super::limit::{Limit, MARGIN, SLIGHT};
use super::probe::Probe;
use super::target::Target;
use super::timetable::Timetable;
use super::tracking::{Stride, Tracking};
use super::window::{Call, End, REPRESENTATIVE, Reading, TURNOVERS, Window};

/// Fewer calls than this say too little about their own spread.
const FEWEST_CALLS: u32 = 20;
/// A probe's verdict lasts, so it takes more.
const FEWEST_CALLS_TO_END_A_PROBE: u32 = 40;
/// But each step of a probe costs calls, so its window is shorter.
const TURNOVERS_OF_A_STEP: f64 = 1.5;
/// Judging a window costs more than adding to it, so it is done at every fourth call.
const CALLS_BETWEEN_LOOKS: u32 = 4;
/// In seconds. A shorter window would mostly measure the operating system's scheduler.
const SHORTEST_WINDOW: f64 = 0.02;
/// The first window waits this many seconds for slow calls. Any that are left are streams.
const LONGEST_START: f64 = 120.0;
/// The first baseline is only a guess, so this standard error will do.
const ROUGH: f64 = 0.15;
/// At this multiple of the target, latency is still climbing, and a whole window would take long.
const ALARMING: f64 = 3.5;

#[derive(Clone, Copy, Debug)]
enum State {
    /// The first window will give a baseline.
    Starting,
    Tracking(Tracking),
    Probing(Probe),
}

#[derive(Debug)]
pub(super) struct Search {
    state: State,
    target: Target,
    timetable: Timetable,
}

impl Search {
    pub(super) fn new(first_calls: f64) -> Self {
        Self {
            state: State::Starting,
            target: Target::new(first_calls),
            timetable: Timetable::default(),
        }
    }

    pub(super) fn is_starting(&self) -> bool {
        matches!(self.state, State::Starting)
    }

    pub(super) fn is_probing(&self) -> bool {
        matches!(self.state, State::Probing(_))
    }

    pub(super) fn is_calm(&self) -> bool {
        self.target.is_calm && !self.is_probing()
    }

    /// Of a call that does not queue, or 0 if that is not known.
    pub(super) fn usual_duration(&self) -> f64 {
        match self.state {
            State::Starting => 0.0,
            State::Tracking(Tracking { baseline, .. }) | State::Probing(Probe { baseline, .. }) => {
                baseline.mean
            }
        }
    }

    /// Calls are no longer held back, so a probe has nothing to measure.
    pub(super) fn calm_down(&mut self, limit: &mut Limit) {
        self.target.relax();
        if let State::Probing(probe) = self.state {
            self.resume(probe.baseline, limit.exact(), Stride::Ordinary);
            limit.move_to(probe.origin.limit);
        }
    }

    /// Failures have cut the limit. A probe cannot compare readings across that, so it ends, and the
    /// way back leads to where it began.
    pub(super) fn note_cut(&mut self, limit: &mut Limit) {
        if let State::Probing(probe) = self.state {
            self.resume(probe.baseline, limit.exact(), Stride::Ordinary);
            limit.last_good = limit.last_good.map(|good| good.max(probe.origin.limit));
        }
        if let State::Tracking(tracking) = &mut self.state {
            tracking.note_cut(limit);
        }
    }

    /// For a call that the window has counted. Returns the window, if that has run its course.
    pub(super) fn ended(&mut self, limit: &mut Limit, call: &Call) -> Option<Window> {
        if let State::Probing(probe) = &mut self.state {
            probe.count(call, &limit.shape);
        }
        if let Some(probe) = self.check_due(limit) {
            self.step_down(limit, &probe);
        } else if let Some(changed) = limit.unsettled_since {
            limit.settle(changed, call);
        } else if call.end != End::Refused {
            return self.look(limit);
        }
        None
    }

    fn check_due(&mut self, limit: &Limit) -> Option<Probe> {
        let State::Tracking(tracking) = &mut self.state else {
            // A slot that passes meanwhile is spent: the other replicas will not wait.
            self.timetable.is_due(limit.now, true);
            return None;
        };
        let is_wanted = tracking.wants_check(limit, &self.target);
        let is_due = self.timetable.is_due(limit.now, tracking.is_sure());
        // Where failures set the limit, the baseline does not matter.
        if !is_due || !is_wanted || limit.last_good.is_some() {
            return None;
        }
        let mut last = tracking.last?;
        last.limit = last.limit.min(limit.exact());
        Some(Probe::routine(tracking, last, self.target.is_calm))
    }

    /// Acts on the window, if it has seen enough.
    fn look(&mut self, limit: &mut Limit) -> Option<Window> {
        let (served, age) = (limit.window.served, limit.age());
        if served < FEWEST_CALLS || served % CALLS_BETWEEN_LOOKS != 0 || age < SHORTEST_WINDOW {
            return None;
        }
        let window = limit.window;
        let reading = window.reading(limit.exact(), limit.now, &limit.shape);
        if let Some(probe) = self.alarm(limit, reading) {
            self.step_down(limit, &probe);
            return None;
        }
        if !self.is_whole(limit) || !self.is_conclusive(limit, &reading) {
            return None;
        }

        limit.shape = window.shape(limit.whole(), limit.in_use, &limit.shape);
        // The error falls with the square root of the time taken.
        let shortfall = reading.error / self.target.precision();
        self.timetable.note_window(age * shortfall * shortfall);
        match self.state {
            State::Starting => {
                self.target.jump_to_pressure(limit);
                // The first calls to end are the fast ones, so it errs by more than chance.
                let guess = Reading {
                    error: MARGIN * ROUGH,
                    ..reading
                };
                let baseline = Baseline::new(&guess, Standing::Guessed);
                let mut tracking = Tracking::new(baseline, 0.0, Stride::Bold);
                if limit.failed_at.is_finite() {
                    tracking.note_cut(limit);
                }
                self.track(limit, tracking, reading);
            }
            State::Tracking(tracking) => self.track(limit, tracking, reading),
            State::Probing(probe) => self.descend(limit, probe, reading),
        }
        Some(window)
    }

    fn alarm(&mut self, limit: &Limit, reading: Reading) -> Option<Probe> {
        let State::Tracking(tracking) = &self.state else {
            return None;
        };
        let (was_calm, mut pressed) = (self.target.is_calm, self.target);
        pressed.jump_to_pressure(limit);
        let is_alarming = limit.age() >= TURNOVERS * limit.shape.turnover
            && limit.window.held_back > 0.0
            && !pressed.is_calm
            && tracking.baseline.least_slowdown(&reading) > ALARMING * pressed.slowdown();
        is_alarming.then(|| {
            self.target = pressed;
            Probe::sudden(tracking, reading, was_calm, limit)
        })
    }

    /// Whether the window has lasted long enough to meet the slow calls.
    fn is_whole(&self, limit: &Limit) -> bool {
        let (window, age) = (&limit.window, limit.age());
        let turnovers = age / window.turnover(limit.shape.turnover);
        match self.state {
            State::Starting if age < LONGEST_START => {
                // While no call is held back, it costs nothing to wait for a better guess.
                let is_enough = window.served >= REPRESENTATIVE || limit.shortage.is_some();
                turnovers >= TURNOVERS && is_enough && window.explains_load(limit.now)
            }
            State::Starting | State::Tracking(_) => turnovers >= TURNOVERS,
            State::Probing(_) => turnovers >= TURNOVERS_OF_A_STEP,
        }
    }

    /// A reading need not be precise if more calls could hardly change what is done about it.
    fn is_conclusive(&self, limit: &Limit, reading: &Reading) -> bool {
        let (error, precision) = (reading.error, self.target.precision());
        match &self.state {
            _ if error < precision => true,
            State::Starting => error < ROUGH,
            State::Tracking(Tracking { baseline, .. }) => {
                // Looking again and again finds more flukes than one test would.
                let room = (self.target.slowdown() / baseline.slowdown(reading)).ln();
                room < -3.0 * error || (room > 4.0 * error && limit.window.held_back > 0.0)
            }
            State::Probing(probe) => {
                // A surprise needs more evidence, unless a healthy pool is waiting for its room.
                let is_enough = if probe.baseline.slowdown(reading) > 2.0 * self.target.strict() {
                    probe.began_with_room
                } else {
                    error < 1.5 * precision
                };
                limit.window.served >= FEWEST_CALLS_TO_END_A_PROBE
                    && is_enough
                    && (limit.is_at_floor() || probe.is_clear(reading))
            }
        }
    }

    fn track(&mut self, limit: &mut Limit, mut tracking: Tracking, reading: Reading) {
        let was_calm = self.target.is_calm;
        match tracking.next_limit(limit, &mut self.target, reading, self.timetable.window) {
            Some(next) => {
                let is_mere_room = limit.window.held_back == 0.0 && next >= limit.exact();
                self.state = State::Tracking(tracking);
                limit.move_to(next);
                if is_mere_room {
                    limit.unsettled_since = None;
                }
            }
            None => self.step_down(limit, &Probe::sudden(&tracking, reading, was_calm, limit)),
        }
    }

    fn resume(&mut self, baseline: Baseline, proven: f64, stride: Stride) {
        self.state = State::Tracking(Tracking::new(baseline, proven, stride));
    }

    fn step_down(&mut self, limit: &mut Limit, probe: &Probe) {
        let (unit, calls) = (limit.shape.unit, probe.load / limit.shape.unit);
        self.target.knee = self.target.knee.min(calls);
        self.state = State::Probing(*probe);
        // The way back would undo each step, and the probe would never end.
        limit.last_good = None;
        let next = limit.to_allow(calls.round() * unit);
        limit.move_to(next.min(limit.whole() - unit));
        limit.unsettled_since = Some(limit.now);
    }

    fn descend(&mut self, limit: &mut Limit, probe: Probe, reading: Reading) {
        let is_as_usual =
            probe.began_with_room && probe.baseline.slowdown(&reading) < self.target.strict();
        // The dependency may still be working for callers that left, which is load that we cannot see.
        let is_unseen = !self.target.is_calm && limit.window.has_timeouts();
        let is_unloaded = is_as_usual || (probe.has_found_spare_capacity(&reading) && !is_unseen);
        if is_unloaded || limit.is_at_floor() {
            self.end_probe(limit, &probe, &reading);
        } else if probe.began_with_room && probe.is_spoilt(&reading) && !is_unseen {
            self.calm_down(limit);
        } else {
            self.step_down(limit, &probe.below(reading));
        }
    }

    /// Judges the earlier readings by the new baseline, and returns to the best limit among them.
    fn end_probe(&mut self, limit: &mut Limit, probe: &Probe, unloaded: &Reading) {
        let (mut baseline, origin) = (probe.baseline, probe.origin);
        baseline.learn(unloaded, baseline.slowdown(&origin) >= self.target.strict());
        let was_free = probe.began_with_room || probe.baseline.standing == Standing::Guessed;
        if was_free && baseline.least_slowdown(&origin) < self.target.strict() {
            // No queue was found. Calls that are only slow need more room, not less.
            self.resume(baseline, origin.limit, Stride::Bold);
            return limit.move_to(MARGIN * origin.limit);
        }

        // There was a queue. A pool that stayed calm would make room for it again.
        self.target.jump_to_pressure(limit);
        let mut best = limit.exact();
        for reading in [probe.above, origin] {
            let slowdown = baseline.slowdown(&reading).max(1.0);
            self.target.knee = (reading.load / slowdown).max(unloaded.load) / limit.shape.unit;
            best = best.max(reading.limit * self.target.share_to_keep(slowdown));
        }
        self.resume(baseline, limit.exact().max(best / SLIGHT), Stride::Ordinary);
        limit.move_to(best);
    }
}
