//! What the calls that end under one limit add up to.
//!
//! Latency is handled as a *level*: the mean of its logarithm. A few very slow calls barely move
//! that, and a dependency that becomes twice as slow shifts it by the same amount at any scale.

/// In seconds. Under paused time a call can take none, which has no logarithm.
const INSTANT: f64 = 1e-6;

/// A window's own spread is trusted as far as an earlier one of this many calls. A short window can
/// miss the slow calls of a mix altogether, and would then look exact.
const WEIGHT_OF_MEMORY: f64 = 50.0;

/// A window of this many calls has met the slow ones, if they are common enough to matter.
pub(super) const REPRESENTATIVE: u32 = 200;

/// The share of the load that the calls which ended must account for.
const EXPLAINED: f64 = 0.8;

/// With this share of calls held back, the peak was all that the limit allowed.
const PRESSING: f64 = 0.1;
/// Enough for a headroom of 90%.
const MOST_OVERHEAD: f64 = 10.0;

/// With this share of calls cancelled, callers are giving up on the dependency.
const TIMING_OUT: f64 = 0.03;

/// A window lasts this many turnovers, so that calls which end in waves are seen whole.
pub(super) const TURNOVERS: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Served,
    /// For load.
    Refused,
    /// By its caller, so that its duration is only a lower bound.
    Cancelled,
    /// It says nothing.
    Ignored,
}

/// One call that has ended. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub(super) ended: f64,
    pub(super) held: f64,
    /// In the queue, before it was held.
    pub(super) waited: f64,
    pub(super) weight: f64,
    /// The weight in use as it was admitted, its own included.
    pub(super) crowd: f64,
    /// The number of the window in which it was admitted.
    pub(super) window: u16,
    /// The hash of its key.
    pub(super) key: u64,
    pub(super) end: End,
}

impl Call {
    pub(super) fn began_by(&self, time: f64) -> bool {
        self.ended - self.held < time + INSTANT
    }
}

/// What a window found.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    /// The limit under which it was taken.
    pub(super) limit: f64,
    /// The mean weight that the dependency was working on.
    pub(super) load: f64,
    pub(super) level: f64,
    /// The plain mean of latency, in seconds.
    pub(super) mean: f64,
    /// The standard error of `level`.
    pub(super) error: f64,
}

impl Reading {
    /// The standard error of a difference between this level and one with the error `other`.
    pub(super) fn noise(&self, other: f64) -> f64 {
        self.error.hypot(other)
    }
}

/// What earlier windows showed of the calls themselves.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    /// Of the logarithm of latency.
    variance: f64,
    /// How long a call that is found in flight lasts, on average: the time in which the dependency
    /// gets over a change of limit. In a mix, it is near the slow calls' duration.
    pub(super) turnover: f64,
    /// The mean weight of a call, and so the smallest change of limit that has an effect.
    pub(super) unit: f64,
    /// The weight of the calls in flight that outlasted the last whole window, and when that began.
    pub(super) lingering: f64,
    pub(super) lingering_since: f64,
    /// The permits of limit that it takes to let one be used. It is above 1 where these calls may
    /// not use the headroom.
    pub(super) overhead: f64,
}

impl Shape {
    /// Until shown otherwise, calls vary about as much as exponential ones.
    pub(super) const ASSUMED: Self = Self {
        variance: 1.0,
        turnover: 0.0,
        unit: 1.0,
        lingering: 0.0,
        lingering_since: 0.0,
        overhead: 1.0,
    };
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Window {
    /// Wraps around.
    pub(super) number: u16,
    pub(super) opened: f64,
    /// Includes the calls that were `cancelled`.
    pub(super) served: u32,
    pub(super) cancelled: u32,
    pub(super) refused: u32,
    /// Served calls that do not count towards the share of refusals.
    pub(super) left_out: f64,
    /// Calls that the limit rejected or kept waiting.
    pub(super) held_back: f64,
    /// The largest crowd.
    pub(super) peak: f64,
    /// The weight that was in use when it opened, and has not come back since.
    lingering: f64,
    weights: f64,
    crowds: f64,
    /// Weight times seconds.
    refused_work: f64,
    seconds: f64,
    squared_seconds: f64,
    logs: f64,
    squared_logs: f64,
}

impl Window {
    /// Empties it, to begin again.
    pub(super) fn reopen(&mut self, now: f64, in_use: f64) {
        *self = Self {
            number: self.number.wrapping_add(1),
            opened: now,
            lingering: in_use,
            ..Self::default()
        };
    }

    /// For every call, counted or not.
    pub(super) fn see_off(&mut self, call: &Call, in_use: f64) {
        if call.window != self.number {
            self.lingering -= call.weight;
        }
        self.lingering = self.lingering.min(in_use).max(0.0);
    }

    pub(super) fn count(&mut self, call: &Call) {
        self.peak = self.peak.max(call.crowd);
        self.crowds += call.crowd;
        self.weights += call.weight;
        if call.end == End::Refused {
            self.refused = self.refused.saturating_add(1);
            self.refused_work += call.held * call.weight;
            return;
        }
        let held = call.held.max(INSTANT);
        let log = held.ln();
        self.served = self.served.saturating_add(1);
        self.cancelled = (self.cancelled).saturating_add((call.end == End::Cancelled).into());
        self.seconds += held;
        self.squared_seconds += held * held;
        self.logs += log;
        self.squared_logs += log * log;
    }

    pub(super) fn calls(&self) -> f64 {
        f64::from(self.served) + f64::from(self.refused)
    }

    /// Of latency, or 0 if no call was served.
    pub(super) fn mean(&self) -> f64 {
        self.seconds / f64::from(self.served.max(1))
    }

    pub(super) fn share_held_back(&self) -> f64 {
        self.held_back / (self.held_back + self.calls())
    }

    pub(super) fn has_timeouts(&self) -> bool {
        f64::from(self.cancelled) > TIMING_OUT * f64::from(self.served)
    }

    pub(super) fn unit(&self) -> f64 {
        (self.weights / self.calls()).max(1.0)
    }

    /// Calls on their way to a refusal hold permits, but are no load.
    pub(super) fn load(&self, now: f64) -> f64 {
        let refused = self.refused_work / (now - self.opened).max(INSTANT);
        (self.crowds / self.calls() - refused).max(self.unit())
    }

    /// Needs a served call, as do the methods below.
    pub(super) fn reading(&self, limit: f64, now: f64, before: &Shape) -> Reading {
        let served = f64::from(self.served);
        Reading {
            limit,
            load: self.load(now),
            level: self.logs / served,
            mean: self.mean(),
            error: (self.variance(before) / served).sqrt(),
        }
    }

    /// Whether the calls that ended account for the load, by Little's law. If they do not, slower
    /// ones are still to end.
    pub(super) fn explains_load(&self, now: f64) -> bool {
        let explained = self.unit() * self.seconds / (now - self.opened).max(INSTANT);
        explained >= EXPLAINED * (self.load(now) - self.unit())
    }

    pub(super) fn shape(&self, limit: f64, in_use: f64, before: &Shape) -> Shape {
        let overhead = if self.share_held_back() > PRESSING && self.peak <= limit {
            ((limit - self.unit() + 1.0) / self.peak.max(in_use)).clamp(1.0, MOST_OVERHEAD)
        } else {
            before.overhead
        };
        Shape {
            overhead,
            variance: self.variance(before),
            turnover: self.turnover(before.turnover / 2.0),
            unit: self.unit(),
            lingering: self.lingering,
            lingering_since: self.opened,
        }
    }

    /// At least `remembered`, if the window may have missed the slow calls.
    pub(super) fn turnover(&self, remembered: f64) -> f64 {
        let own = self.squared_seconds / self.seconds.max(INSTANT);
        if self.served < REPRESENTATIVE || self.lingering > (1.0 - EXPLAINED) * self.peak {
            own.max(remembered)
        } else {
            own
        }
    }

    fn variance(&self, before: &Shape) -> f64 {
        let served = f64::from(self.served);
        let deviations = (self.squared_logs - self.logs * self.logs / served).max(0.0);
        (deviations + WEIGHT_OF_MEMORY * before.variance) / (served + WEIGHT_OF_MEMORY)
    }
}
