//! The rule that moves the limit: ended calls in, a limit out, and no clock, lock or I/O.
//!
//! While *tracking*, it compares each window's latency with the baseline, and steps towards the
//! target. Slow calls alone cannot say whether the dependency is queueing or has become slower, so
//! when in doubt it *probes*: it steps down until the dependency's output falls. A dependency that
//! does less than it could has no queue, so the latency there is the baseline. Every probe ends by
//! learning that, whatever began it, which is how a wrong baseline heals.

use super::baseline::{Baseline, Standing};
use super::probe::{ELASTICITY, Probe};
use super::refusals::Refusals;
use super::target::Target;
use super::timetable::Timetable;
use super::window::{Call, Reading, Shape, Window};
use crate::values::outcome::Outcome;

/// The first limit, in calls: few enough to see most dependencies unloaded, and enough for most
/// services to start without a rejection.
const FIRST_CALLS: f64 = 16.0;

/// Fewer calls than this say too little about their own spread.
const FEWEST_CALLS: u32 = 20;
/// A probe's verdict lasts, so it takes more.
const FEWEST_CALLS_TO_END_A_PROBE: u32 = 40;
/// Judging a window costs more than adding to it, so it is done at every fourth call.
const CALLS_BETWEEN_LOOKS: u32 = 4;
/// In seconds. A shorter window would mostly measure the operating system's scheduler.
const SHORTEST_WINDOW: f64 = 0.02;
/// A window lasts this many turnovers, so that calls which end in waves are seen whole.
const TURNOVERS: f64 = 2.0;
/// The first baseline is only a guess, so this standard error will do.
const ROUGH: f64 = 0.15;

/// A change of limit by less than this factor does not disturb the next window.
const SLIGHT: f64 = 1.15;
/// The power of the distance to the target by which an ordinary step moves. Readings are noisy, so
/// it takes a few that agree to go the whole way.
const DAMPING: f64 = 0.35;
/// The smallest step up, as a share of the limit, so that a low baseline cannot stall a climb.
const LEAST_GROWTH: f64 = 0.02;
/// Steps up double while all is well, up to this many ordinary ones.
const MOST_STEPS_AT_ONCE: f64 = 16.0;
/// A limit that holds nothing back grows to this multiple of the peak, to be ready for bursts.
const ROOM_FOR_BURSTS: f64 = 1.5;

/// A limit this far above the proven one is an experiment, and is simply taken back if it fails.
const EXPERIMENT: f64 = 1.2;
/// A cut to below this share of the proven limit is too deep to make on the baseline's word alone.
const DOUBTFUL: f64 = 0.62;
/// One probe can read too low by chance, and the limit would then slide for no reason.
const DOUBTFUL_IF_MEASURED_ONCE: f64 = 0.95;
/// At this multiple of the target, latency is still climbing, and a whole window would take long.
const ALARMING: f64 = 3.5;

/// After a probe that changed the picture, the climb starts with this share of the limit.
const FRESH_STRIDE: f64 = 0.15;

#[derive(Clone, Copy, Debug)]
enum State {
    /// No call has ended.
    New,
    /// The first window will give a baseline.
    Starting,
    Tracking(Tracking),
    Probing(Probe),
}

#[derive(Clone, Copy, Debug)]
struct Tracking {
    baseline: Baseline,
    /// The highest limit lately used with latency on target.
    proven: f64,
    /// The last reading called for a doubtful cut, and this one is the second opinion.
    is_in_doubt: bool,
    last: Option<Reading>,
}

/// Limits and loads are in permits, and times in seconds.
#[derive(Debug)]
pub(super) struct Controller {
    state: State,
    /// Keeps its fraction, so that small steps add up. New bounds do not change it.
    wanted: f64,
    floor: f64,
    ceiling: f64,
    /// The next step up, if the last was one too, or if refusals call for care.
    stride: Option<f64>,
    /// When the limit changed, while the calls in flight still reflect the old one.
    unsettled_since: Option<f64>,
    window: Window,
    shape: Shape,
    target: Target,
    refusals: Refusals,
    timetable: Timetable,
}

impl Controller {
    /// A pool that is already busy starts with room for what it has `in_use`.
    pub(super) fn new(in_use: f64) -> Self {
        Self {
            state: State::New,
            wanted: FIRST_CALLS.max(ROOM_FOR_BURSTS * in_use),
            floor: 1.0,
            ceiling: f64::MAX,
            stride: Some(f64::INFINITY),
            unsettled_since: None,
            window: Window::default(),
            shape: Shape::assumed(1.0),
            target: Target::new(FIRST_CALLS),
            refusals: Refusals::default(),
            timetable: Timetable::default(),
        }
    }

    /// The ceiling wins over the floor.
    pub(super) fn set_bounds(&mut self, floor: f64, ceiling: f64) {
        self.ceiling = ceiling.max(1.0);
        self.floor = floor.clamp(1.0, self.ceiling);
    }

    /// A whole number.
    pub(super) fn limit(&self) -> f64 {
        self.bounded().round()
    }

    /// To be given back with each call that is admitted from now on.
    pub(super) fn window(&self) -> u16 {
        self.window.number
    }

    /// The limit rejected this many more calls, or made them wait.
    pub(super) fn held_back(&mut self, calls: f64) {
        self.window.held_back += calls;
    }

    pub(super) fn ended(&mut self, call: &Call) {
        self.window.see_off(call);
        self.shape.lingering = self.shape.lingering.min(call.others);
        let is_refusal = call.outcome == Outcome::Overloaded;
        // A call that was admitted under a higher limit says nothing against this one.
        let is_stale = is_refusal && call.crowd > self.limit().max(call.weight);
        if is_stale || call.outcome == Outcome::Ignore {
            return;
        }
        if matches!(self.state, State::New) {
            self.begin(call);
        }
        self.window.count(call);

        if is_refusal && self.refusals.are_excessive(&self.window) {
            self.back_off(call);
        } else if let Some((baseline, last)) = self.check_due(call.ended) {
            self.start_probe(baseline, last, call);
        } else if let Some(changed) = self.unsettled_since {
            self.settle(changed, call);
        } else if !is_refusal {
            self.look(call);
        }
    }

    fn begin(&mut self, first: &Call) {
        self.state = State::Starting;
        self.shape = Shape::assumed(first.weight);
        self.wanted = self.wanted.max(FIRST_CALLS * self.shape.unit);
        let held_back = self.window.held_back;
        self.window.reopen(first);
        self.window.held_back = held_back;
    }

    /// Falls to what the dependency was in fact working on, by at least a call and at most half.
    fn back_off(&mut self, call: &Call) {
        self.shape.unit = self.window.unit();
        let accepted = self.window.load(call.ended).max(self.used() / 2.0).ceil();
        let limit = accepted.min(self.limit() - self.shape.unit);
        if let State::Tracking(tracking) = &mut self.state {
            tracking.proven = tracking.proven.min(limit);
        }
        self.refusals.note_cut();
        self.stride = Some(self.least_stride());
        self.move_to(limit, call);
    }

    fn check_due(&mut self, now: f64) -> Option<(Baseline, Reading)> {
        let State::Tracking(tracking) = &self.state else {
            // A slot that passes meanwhile is spent: the other replicas will not wait.
            self.timetable.is_due(now, Standing::Guessed);
            return None;
        };
        let is_due = self.timetable.is_due(now, tracking.baseline.standing);
        if !(is_due && self.target.can_afford_probe()) {
            return None;
        }
        let mut last = tracking.last?;
        last.limit = last.limit.min(self.bounded());
        Some((tracking.baseline, last))
    }

    /// Waits for any excess of old calls to drain, and then for a turnover. Until then, the calls
    /// that end are mostly the slow ones after a cut, and the fast ones after a rise.
    fn settle(&mut self, changed: f64, call: &Call) {
        let is_draining = call.others + call.weight > self.limit() && call.began_before(changed);
        let has_settled = !is_draining && call.ended - self.window.opened >= self.shape.turnover;
        if has_settled {
            self.unsettled_since = None;
        }
        if has_settled || is_draining {
            self.window.reopen(call);
        }
    }

    /// Acts on the window, if it has seen enough.
    fn look(&mut self, call: &Call) {
        let (served, age) = (self.window.served, call.ended - self.window.opened);
        if served < FEWEST_CALLS || served % CALLS_BETWEEN_LOOKS != 0 || age < SHORTEST_WINDOW {
            return;
        }
        let reading = (self.window).reading(self.bounded(), call.ended, &self.shape);
        if let State::Tracking(tracking) = self.state {
            let is_old_enough = age >= TURNOVERS * self.shape.turnover;
            if is_old_enough && self.is_alarming(&tracking.baseline, &reading) {
                return self.retreat(&tracking, reading, call);
            }
        }
        let is_whole = age >= TURNOVERS * self.window.turnover(self.shape.turnover);
        if !(is_whole && self.is_conclusive(&reading)) {
            return;
        }

        self.shape = self.window.shape(&self.shape);
        self.refusals.learn(&self.window);
        // The error falls with the square root of the time taken.
        let shortfall = reading.error / self.target.precision();
        self.timetable.note_window(age * shortfall * shortfall);
        match self.state {
            State::New | State::Starting => {
                self.target.jump_to_pressure(&self.window);
                let baseline = Baseline::new(&reading, Standing::Guessed);
                self.track(Tracking::new(baseline, 0.0), reading, call);
            }
            State::Tracking(tracking) => self.track(tracking, reading, call),
            State::Probing(probe) => self.descend(probe, reading, call),
        }
    }

    fn is_alarming(&self, baseline: &Baseline, reading: &Reading) -> bool {
        let at_least = baseline.slowdown(reading) / (2.0 * reading.error).exp();
        self.window.held_back > 0.0 && at_least > ALARMING * self.target.slowdown()
    }

    /// A reading need not be precise if more calls could hardly change what is done about it.
    fn is_conclusive(&self, reading: &Reading) -> bool {
        let (error, precision) = (reading.error, self.target.precision());
        match &self.state {
            _ if error < precision => true,
            State::New | State::Starting => error < ROUGH,
            State::Tracking(Tracking { baseline, .. }) => {
                // Looking again and again finds more flukes than one test would.
                let room = (self.target.slowdown() / baseline.slowdown(reading)).ln();
                room < -3.0 * error || (room > 4.0 * error && self.window.held_back > 0.0)
            }
            State::Probing(probe) => {
                self.window.served >= FEWEST_CALLS_TO_END_A_PROBE
                    && error < 1.5 * precision
                    && (self.is_at_floor() || probe.is_clear(reading))
            }
        }
    }

    fn retreat(&mut self, tracking: &Tracking, reading: Reading, call: &Call) {
        self.target.jump_to_pressure(&self.window);
        let is_experiment = self.bounded() > EXPERIMENT * tracking.proven;
        if is_experiment && tracking.baseline.standing != Standing::Guessed {
            self.stride = None;
            self.move_to(tracking.proven, call);
        } else {
            self.start_probe(tracking.baseline, reading, call);
        }
    }

    fn track(&mut self, mut tracking: Tracking, reading: Reading, call: &Call) {
        tracking.baseline.lower_to(&reading);
        tracking.last = Some(reading);
        let slowdown = tracking.baseline.slowdown(&reading);
        self.target.follow_pressure(&self.window);
        self.target.knee = reading.load / slowdown.max(1.0) / self.shape.unit;
        let (room, used) = (self.target.slowdown() / slowdown, self.used());
        let is_holding_back = self.window.held_back > 0.0;
        let was_in_doubt = std::mem::take(&mut tracking.is_in_doubt);

        let limit = if room >= 1.0 {
            let earlier = if is_holding_back {
                tracking.proven
            } else {
                0.0
            };
            tracking.proven = used.max(earlier);
            self.raised(slowdown, call)
        } else {
            let on_target = used * room.powf(ELASTICITY);
            let is_experiment = used > EXPERIMENT * tracking.proven;
            let is_measured = tracking.baseline.standing == Standing::Measured;
            let doubtful = if is_measured {
                DOUBTFUL_IF_MEASURED_ONCE
            } else {
                DOUBTFUL
            };
            tracking.is_in_doubt = !is_experiment && on_target < doubtful * tracking.proven;
            let is_guess = tracking.baseline.standing == Standing::Guessed;
            if (was_in_doubt && tracking.is_in_doubt) || (is_guess && self.target.is_overloaded()) {
                return self.start_probe(tracking.baseline, reading, call);
            }
            self.stride = None;
            if tracking.is_in_doubt {
                used
            } else if is_experiment {
                on_target.max(tracking.proven)
            } else {
                used * room.powf(DAMPING)
            }
        };

        let is_mere_room = !is_holding_back && limit >= self.bounded();
        self.state = State::Tracking(tracking);
        self.move_to(limit, call);
        if is_mere_room {
            self.unsettled_since = None;
        }
    }

    /// The next limit, when latency is on target.
    fn raised(&mut self, slowdown: f64, call: &Call) -> f64 {
        let limit = self.bounded();
        // Calls that are piling up have not ended, so the reading knows nothing of them.
        let is_piling_up = self.window.peak * SLIGHT < call.others;
        let step = if is_piling_up {
            0.0
        } else if self.window.held_back > 0.0 {
            let room = self.target.slowdown() / slowdown;
            let ordinary = limit * (room.powf(DAMPING) - 1.0).max(LEAST_GROWTH);
            let hastened = |stride: f64| stride.min(MOST_STEPS_AT_ONCE * ordinary);
            let step = self.stride.map_or(ordinary, hastened).min(limit);
            self.stride = Some(2.0 * step);
            step
        } else if slowdown < self.target.strict() {
            self.stride = self.stride.map(|stride| 2.0 * stride);
            (ROOM_FOR_BURSTS * self.window.peak - limit).clamp(0.0, self.stride.unwrap_or(limit))
        } else {
            0.0
        };
        limit + step
    }

    fn start_probe(&mut self, baseline: Baseline, origin: Reading, call: &Call) {
        let is_piling_up = call.others > EXPERIMENT * origin.load + self.shape.unit;
        let is_soaring = baseline.slowdown(&origin) > ALARMING * self.target.strict();
        let probe = Probe {
            baseline,
            origin,
            above: (!is_piling_up && !is_soaring).then_some(origin),
        };
        self.step_down(&probe, probe.first_load(), call);
    }

    fn step_down(&mut self, probe: &Probe, load: f64, call: &Call) {
        let calls = load / self.shape.unit;
        let limit = (calls.round() * self.shape.unit).min(self.limit() - self.shape.unit);
        self.target.knee = self.target.knee.min(calls);
        self.state = State::Probing(*probe);
        self.move_to(limit, call);
        self.unsettled_since = Some(call.ended);
    }

    fn descend(&mut self, mut probe: Probe, reading: Reading, call: &Call) {
        if probe.has_found_spare_capacity(&reading) || self.is_at_floor() {
            self.end_probe(probe, &reading, call);
        } else {
            probe.above = Some(reading);
            self.step_down(&probe, probe.next_load(&reading), call);
        }
    }

    /// Judges the earlier readings by the new baseline, and returns to the best limit among them.
    fn end_probe(&mut self, probe: Probe, unloaded: &Reading, call: &Call) {
        let (mut baseline, origin) = (probe.baseline, probe.origin);
        baseline.learn(unloaded, baseline.slowdown(&origin) >= self.target.strict());

        let mut limit = self.bounded();
        for reading in [probe.above.unwrap_or(origin), origin] {
            let slowdown = baseline.slowdown(&reading).max(1.0);
            self.target.knee = (reading.load / slowdown).max(unloaded.load) / self.shape.unit;
            let room = (self.target.strict() / slowdown).min(1.0);
            // Over a long way, the allowance for elasticity would overshoot.
            limit = limit.max(reading.limit * room.powf(ELASTICITY).min(1.5 * room));
        }
        if baseline.standing != Standing::Confirmed || limit * SLIGHT < origin.limit {
            self.stride = Some((FRESH_STRIDE * limit).max(self.least_stride()));
        }
        let proven = (limit / SLIGHT).max(self.bounded());
        self.state = State::Tracking(Tracking::new(baseline, proven));
        self.move_to(limit, call);
    }

    fn move_to(&mut self, limit: f64, call: &Call) {
        let before = self.limit();
        let least = self.lowest().min(before).max(self.shape.unit);
        self.wanted = limit.max(least).clamp(self.floor, self.ceiling);
        let is_slight = (1.0 / SLIGHT..SLIGHT).contains(&(self.limit() / before));
        self.unsettled_since = (!is_slight).then_some(call.ended);
        self.window.reopen(call);
    }

    fn bounded(&self) -> f64 {
        self.wanted.clamp(self.floor, self.ceiling)
    }

    /// As much of the limit as this window's calls used. A cut has to start from there.
    fn used(&self) -> f64 {
        self.bounded().min(self.window.peak).max(self.shape.unit)
    }

    /// Leaves room for a call beside the long-lived ones. Without it, nothing would be admitted,
    /// so nothing would end, and the limit would never rise again.
    fn lowest(&self) -> f64 {
        self.floor.max(self.shape.lingering + self.shape.unit)
    }

    fn is_at_floor(&self) -> bool {
        self.limit() < self.lowest() + self.shape.unit / 2.0
    }

    /// Half a call, which rounds up to one.
    fn least_stride(&self) -> f64 {
        self.shape.unit / 2.0
    }
}

impl Tracking {
    fn new(baseline: Baseline, proven: f64) -> Self {
        Self {
            baseline,
            proven,
            is_in_doubt: false,
            last: None,
        }
    }
}
