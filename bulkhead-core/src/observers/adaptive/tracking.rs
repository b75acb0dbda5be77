//! The steps that keep latency on target, for as long as the baseline can be believed.
//!
//! A pool that holds back next to nothing is *calm*. Its limit only rises, and keeps well ahead of
//! the load, so that a dependency which merely slows down costs no rejection.

use super::baseline::{Baseline, Standing};
use super::limit::{Limit, MARGIN, SLIGHT};
use super::target::{ELASTICITY, Target};
use super::window::Reading;

/// The power of the distance to the target by which an ordinary step moves. Readings are noisy, so
/// it takes a few that agree to go the whole way.
const DAMPING: f64 = 0.35;
/// The smallest step up, as a share of the limit, so that a low baseline cannot stall a climb.
const LEAST_GROWTH: f64 = 0.02;
/// Steps up double while all is well, up to this many ordinary ones.
const MOST_STEPS_AT_ONCE: f64 = 16.0;

/// Beyond its peak, a calm pool has room for this multiple of its load. Where a reading takes
/// seconds, a needless probe rejects calls for far longer, so the room grows up to the second figure.
pub(super) const ROOM_WHEN_CALM: f64 = 4.0;
const MOST_ROOM: f64 = 12.0;
/// It gets no such room for this many seconds after failures.
const MEMORY_OF_FAILURES: f64 = 120.0;
/// After being stuck for this many pauses, and as many turnovers, it is worth a few rejections to
/// look for a queue. Where calls are slow, one odd reading lasts longer, and so does a probe.
const LASTING: f64 = 24.0;

/// A limit this far above the proven one is an experiment, and is simply taken back if it fails.
const EXPERIMENT: f64 = 1.2;
/// A cut to below this share of the proven limit is too deep to make on the baseline's word alone.
const DOUBTFUL: f64 = 0.62;
/// One probe can read too low by chance, and the limit would then slide for no reason.
const DOUBTFUL_IF_MEASURED_ONCE: f64 = 0.8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Tracking {
    pub(super) baseline: Baseline,
    /// The highest limit lately used with latency on target.
    pub(super) proven: f64,
    pub(super) last: Option<Reading>,
    stride: Stride,
    /// The last reading called for a doubtful cut, and this one is the second opinion.
    is_in_doubt: bool,
    /// Since when the pool has been calm and slow, never empty, and getting less done.
    stuck_since: Option<f64>,
}

/// How far the next step up may go.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stride {
    /// Nothing speaks against doubling the limit.
    Bold,
    /// The last step was up too, or failures call for care.
    Of(f64),
    Ordinary,
}

impl Tracking {
    pub(super) fn new(baseline: Baseline, proven: f64, stride: Stride) -> Self {
        Self {
            baseline,
            proven,
            last: None,
            stride,
            is_in_doubt: false,
            stuck_since: None,
        }
    }

    pub(super) fn note_cut(&mut self, limit: &Limit) {
        self.proven = self.proven.min(limit.exact());
        // Half a call rounds up to one.
        self.stride = Stride::Of(limit.shape.unit / 2.0);
    }

    /// The baseline is checked in lasting overload. So it is in a calm pool that is stuck: callers
    /// that wait for replies or time out can keep up a queue below any limit.
    pub(super) fn wants_check(&mut self, limit: &Limit, target: &Target) -> bool {
        self.stuck_since = self.stuck_since.filter(|_| limit.in_use > 0.0);
        match self.stuck_since {
            Some(since) => target.is_holding_back() || limit.now - since > limit.patience(LASTING),
            None => target.can_afford_probe(),
        }
    }

    pub(super) fn is_sure(&self) -> bool {
        self.stuck_since.is_none() && self.baseline.standing == Standing::Confirmed
    }

    /// `None` if only a probe can tell. An exact reading has lately `taken` so many seconds.
    pub(super) fn next_limit(
        &mut self,
        limit: &mut Limit,
        target: &mut Target,
        reading: Reading,
        taken: f64,
    ) -> Option<f64> {
        let (window, used, was_calm) = (limit.window, limit.used(), target.is_calm);
        target.follow_pressure(limit);
        let slowdown = self.judge(limit, target, reading);
        let room = target.slowdown() / slowdown;
        let is_calm = target.is_calm && 2 * window.cancelled < window.served;
        let was_in_doubt = std::mem::take(&mut self.is_in_doubt);
        // Where the load rose with latency and nothing times out, the dependency keeps up.
        let does_less = used < MARGIN * self.proven || window.has_timeouts();
        let is_stuck = is_calm && room < 1.0 && does_less;
        self.stuck_since = is_stuck.then(|| self.stuck_since.unwrap_or(limit.now));
        let is_way_back = if is_calm {
            limit.now - limit.failed_at < MEMORY_OF_FAILURES
        } else {
            room >= 1.0
        };
        limit.last_good = (limit.last_good).filter(|&good| is_way_back && limit.exact() < good);

        let mut next = limit.exact();
        if room >= 1.0 {
            if !is_calm || (slowdown < MARGIN * target.strict() && !limit.is_piling_up(&reading)) {
                let is_pressed = window.held_back > 0.0;
                self.proven = used.max(if is_pressed { self.proven } else { 0.0 });
            }
            next += self.step_up(limit, room, slowdown <= target.strict());
        } else if !is_calm {
            // Neither the room of a calm pool is given up on the baseline's word alone, nor anything
            // on a guess.
            if was_calm || (self.baseline.standing == Standing::Guessed && target.is_overloaded()) {
                return None;
            }
            next = self.lowered(used, room, was_in_doubt)?;
        }
        if is_calm && limit.last_good.is_none() {
            self.stride = Stride::Bold;
            let times = (ROOM_WHEN_CALM * taken.sqrt()).clamp(ROOM_WHEN_CALM, MOST_ROOM);
            // Dividing keeps a queue that grows from taking the limit with it.
            let load = (times * reading.load + window.peak) / slowdown.max(1.0);
            next = next.max(limit.to_allow(load));
        }
        Some(next)
    }

    /// Learns what the reading shows of the baseline and the knee, and gives its slowdown.
    fn judge(&mut self, limit: &Limit, target: &mut Target, reading: Reading) -> f64 {
        self.baseline.lower_to(&reading);
        // No probe could see the dependency with less load. But where failures put the limit there,
        // a few lucky calls must not undo what was known, and so bar the way back.
        if limit.is_at_floor() && limit.last_good.is_none() {
            self.baseline.learn(&reading, true);
        }
        self.last = Some(Reading {
            limit: limit.used(),
            ..reading
        });
        let slowdown = self.baseline.slowdown(&reading);
        target.knee = reading.load / slowdown.max(1.0) / limit.shape.unit;
        // A rough baseline holds calls back only for a slowdown that its error cannot explain.
        let is_rough = !target.is_calm && self.baseline.error > 2.0 * target.precision();
        if is_rough && self.baseline.least_slowdown(&reading) <= target.strict() {
            slowdown.min(target.strict())
        } else {
            slowdown
        }
    }

    /// For when latency is on target.
    fn step_up(&mut self, limit: &Limit, room: f64, has_no_queue: bool) -> f64 {
        let (window, current) = (&limit.window, limit.exact());
        if window.held_back == 0.0 || window.peak * SLIGHT < limit.in_use {
            return 0.0;
        }
        let ordinary = current * (room.powf(DAMPING) - 1.0).max(LEAST_GROWTH);
        let step = match self.stride {
            Stride::Bold if has_no_queue => return current,
            Stride::Bold => MOST_STEPS_AT_ONCE * ordinary,
            Stride::Of(stride) => stride.min(MOST_STEPS_AT_ONCE * ordinary),
            Stride::Ordinary => ordinary,
        };
        self.stride = Stride::Of(2.0 * step.min(current));
        step.min(current)
    }

    /// For when latency is above target.
    fn lowered(&mut self, used: f64, room: f64, was_in_doubt: bool) -> Option<f64> {
        let on_target = used * room.powf(ELASTICITY);
        let doubtful = match self.baseline.standing {
            Standing::Measured => DOUBTFUL_IF_MEASURED_ONCE,
            Standing::Guessed | Standing::Confirmed => DOUBTFUL,
        };
        self.stride = Stride::Ordinary;
        if used > EXPERIMENT * self.proven {
            Some(on_target.max(self.proven))
        } else if on_target < doubtful * self.proven {
            self.is_in_doubt = true;
            (!was_in_doubt).then_some(used)
        } else {
            Some(used * room.powf(DAMPING))
        }
    }
}
