//! How much slower than the baseline calls may be.

use super::limit::Limit;

/// The power that turns a slowdown into an excess of load. It is below 1 because latency outgrows
/// load where a dependency thrashes, or fast calls queue behind slow ones.
pub(super) const ELASTICITY: f64 = 0.7;

/// A large pool keeps its dependency busy with this little queueing.
const LEAST_SLOWDOWN: f64 = 1.06;

/// The calls in flight vary by about the square root of their number, so a small pool needs more
/// in hand: this many square roots.
const SPARE_ROOTS: f64 = 0.45;

/// With this share of calls held back, the overload is lasting, and no queue would absorb it.
const OVERLOAD: f64 = 0.2;

/// With less than the first share held back, the dependency keeps up, however slow its calls are.
/// It is given the benefit of the doubt up to the second.
const CALM: f64 = 0.02;
const NO_LONGER_CALM: f64 = 0.1;

/// Short of overload, a burst is better served late than rejected. It may add this share of the
/// knee, and this many calls: enough for four workers that are nine-tenths busy.
const BURST_SHARE: f64 = 0.5;
const BURST_CALLS: f64 = 16.0;

/// The weight of one window in `pressure`, so that one burst does not count as overload.
const GAIN: f64 = 0.3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Target {
    /// The number of calls at which the dependency is thought to begin queueing.
    pub(super) knee: f64,
    /// The share of calls lately held back.
    pressure: f64,
    /// Next to no calls are held back.
    pub(super) is_calm: bool,
}

impl Target {
    pub(super) fn new(knee: f64) -> Self {
        Self {
            knee,
            pressure: 0.0,
            is_calm: true,
        }
    }

    /// The slowdown to aim for in overload.
    pub(super) fn strict(&self) -> f64 {
        LEAST_SLOWDOWN + SPARE_ROOTS / self.knee.max(1.0).sqrt()
    }

    /// The slowdown to aim for now.
    pub(super) fn slowdown(&self) -> f64 {
        let ease = (1.0 - self.pressure / OVERLOAD).max(0.0);
        self.strict() + ease * (BURST_SHARE + BURST_CALLS / self.knee)
    }

    /// The share of a limit that would bring this slowdown down to the strict target.
    pub(super) fn share_to_keep(&self, slowdown: f64) -> f64 {
        let room = (self.strict() / slowdown).min(1.0);
        // Over a long way, the allowance for elasticity would overshoot.
        room.powf(ELASTICITY).min(1.5 * room)
    }

    /// The standard error at which a reading can tell the strict target from the baseline.
    pub(super) fn precision(&self) -> f64 {
        self.strict().ln() / 2.5
    }

    pub(super) fn relax(&mut self) {
        self.set_pressure(0.0);
    }

    pub(super) fn is_overloaded(&self) -> bool {
        self.pressure > OVERLOAD
    }

    /// Whether enough calls are held back anyway that a probe adds few.
    pub(super) fn can_afford_probe(&self) -> bool {
        self.pressure > NO_LONGER_CALM
    }

    pub(super) fn is_holding_back(&self) -> bool {
        self.pressure > CALM
    }

    pub(super) fn follow_pressure(&mut self, limit: &Limit) {
        self.set_pressure(self.pressure + GAIN * (self.share_held_back(limit) - self.pressure));
    }

    /// For when there is no time, or no past, to average over.
    pub(super) fn jump_to_pressure(&mut self, limit: &Limit) {
        self.set_pressure(self.pressure.max(self.share_held_back(limit)));
    }

    fn share_held_back(&self, limit: &Limit) -> f64 {
        if self.is_calm && !limit.is_short() {
            0.0
        } else {
            limit.window.share_held_back()
        }
    }

    fn set_pressure(&mut self, pressure: f64) {
        self.is_calm = pressure < if self.is_calm { NO_LONGER_CALM } else { CALM };
        self.pressure = pressure;
    }
}
