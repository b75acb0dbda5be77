//! A stretch of time in which the limit holds calls back.

use super::ramp::PAUSE;
use super::window::TURNOVERS;

/// Times are in seconds, and a `duration` is that of a call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shortage {
    began: f64,
    latest: f64,
    pub(super) calls: f64,
    /// The limit that held back the latest.
    pub(super) limit: f64,
    has_failures: bool,
}

impl Shortage {
    pub(super) fn new(now: f64) -> Self {
        Self {
            began: now,
            latest: now,
            calls: 0.0,
            limit: 0.0,
            has_failures: false,
        }
    }

    pub(super) fn add(&mut self, calls: f64, now: f64, limit: f64) {
        self.calls += calls;
        (self.latest, self.limit) = (now, limit);
    }

    /// Refusals or timeouts have cut the limit.
    pub(super) fn note_failure(&mut self, now: f64) {
        (self.has_failures, self.latest) = (true, now);
    }

    pub(super) fn has_passed(&self, now: f64, duration: f64) -> bool {
        now - self.latest > PAUSE.max(TURNOVERS * duration)
    }

    /// How many more calls a higher limit could have served at once.
    pub(super) fn calls_missed(&self, duration: f64) -> f64 {
        if self.has_failures {
            return 0.0;
        }
        // `min` also stands in for 0 ÷ 0.
        self.calls * (duration / (self.latest - self.began)).min(1.0)
    }
}
