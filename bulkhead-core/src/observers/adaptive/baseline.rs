//! The dependency's latency when nothing queues.

use super::window::Reading;

/// Levels this close are the same for our purposes, however exactly they were measured.
const NEGLIGIBLE: f64 = 0.03;

/// The plain mean is heard only when the level shows this much more of a slowdown, and the level
/// always keeps this power of its own.
const MEAN_ALLOWANCE: f64 = 1.2;
const LEAST_SAY: f64 = 0.4;

/// Each reading that agrees counts for at least this much, so that the baseline follows a drift.
const LEAST_GAIN: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Seen in passing, perhaps while calls were queueing.
    Guessed,
    /// Found by one probe.
    Measured,
    /// The last probe agreed with it.
    Confirmed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Baseline {
    level: f64,
    pub(super) error: f64,
    pub(super) mean: f64,
    pub(super) standing: Standing,
}

impl Baseline {
    pub(super) fn new(reading: &Reading, standing: Standing) -> Self {
        Self {
            level: reading.level,
            error: reading.error,
            mean: reading.mean,
            standing,
        }
    }

    /// A reading's latency as a multiple of the baseline. It errs low, because a baseline that is
    /// a little too low wastes capacity, and one a little too high only adds a little latency.
    pub(super) fn slowdown(&self, reading: &Reading) -> f64 {
        let typical = (reading.level - self.level - self.error / 2.0).exp();
        // A short wait multiplies the latency of very fast calls, and so overstates the queue. The
        // plain mean does not, but is too noisy to do more than temper the verdict.
        let tempered = (MEAN_ALLOWANCE * reading.mean / self.mean).max(typical.powf(LEAST_SAY));
        typical.min(tempered)
    }

    /// The slowdown that is left once noise has had the benefit of the doubt.
    pub(super) fn least_slowdown(&self, reading: &Reading) -> f64 {
        self.slowdown(reading) / (1.5 * reading.noise(self.error)).exp()
    }

    pub(super) fn agrees_with(&self, reading: &Reading) -> bool {
        let noise = 2.0 * reading.noise(self.error);
        self.standing != Standing::Guessed
            && (reading.level - self.level).abs() < noise + NEGLIGIBLE
    }

    /// No load makes calls faster, so any reading can show that the baseline is too high, or that
    /// its error allows for too much.
    pub(super) fn lower_to(&mut self, reading: &Reading) {
        let is_lower = reading.level < self.level - 3.0 * reading.noise(self.error) - NEGLIGIBLE;
        let is_sharper = reading.error < self.error / 2.0
            && reading.level + reading.error < self.level + self.error;
        if is_lower {
            *self = Self::new(reading, Standing::Guessed);
        } else if is_sharper {
            *self = Self::new(reading, self.standing);
        }
    }

    /// Takes in a reading at which the dependency had capacity to spare.
    ///
    /// A higher level is believed only if latency was a problem. Otherwise it is likelier to be the
    /// queue of another replica, and replicas that built on each other's queues would drift up.
    pub(super) fn learn(&mut self, unloaded: &Reading, may_rise: bool) {
        if self.agrees_with(unloaded) {
            let (ours, theirs) = (self.error.powi(2), unloaded.error.powi(2));
            // `max` also stands in for 0 ÷ 0, when calls do not vary at all.
            let gain = (ours / (ours + theirs)).max(LEAST_GAIN);
            self.level += gain * (unloaded.level - self.level);
            self.mean += gain * (unloaded.mean - self.mean);
            self.error = (gain * theirs).sqrt();
            self.standing = Standing::Confirmed;
        } else if may_rise || self.standing == Standing::Guessed || unloaded.level < self.level {
            *self = Self::new(unloaded, Standing::Measured);
        } else {
            self.standing = Standing::Measured;
        }
    }
}
