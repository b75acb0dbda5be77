//! The limit, and what has been seen since it last moved.

use super::bounds::Bounds;
use super::ramp::PAUSE;
use super::shortage::Shortage;
use super::window::{Call, Reading, Shape, Window};

/// A limit that is set to fit a known demand is this multiple of it.
pub(super) const MARGIN: f64 = 1.5;

/// A change of limit by less than this factor does not disturb the next window.
pub(super) const SLIGHT: f64 = 1.15;

/// Limits and loads are in permits, and times in seconds.
#[derive(Debug)]
pub(super) struct Limit {
    pub(super) bounds: Bounds,
    /// As of the latest event.
    pub(super) now: f64,
    pub(super) in_use: f64,
    pub(super) window: Window,
    pub(super) shape: Shape,
    /// When the limit changed, while the calls in flight still reflect the old one.
    pub(super) unsettled_since: Option<f64>,
    /// Where failures found the limit, until it is back there or need not be.
    pub(super) last_good: Option<f64>,
    pub(super) failed_at: f64,
    pub(super) shortage: Option<Shortage>,
}

impl Limit {
    pub(super) fn new(first: f64) -> Self {
        Self {
            bounds: Bounds::new(first),
            now: 0.0,
            in_use: 0.0,
            window: Window::default(),
            shape: Shape::ASSUMED,
            unsettled_since: None,
            last_good: None,
            failed_at: f64::NEG_INFINITY,
            shortage: None,
        }
    }

    /// With its fraction.
    pub(super) fn exact(&self) -> f64 {
        let has_long_calls = self.shape.lingering > 0.0;
        (self.bounds).at_least(if has_long_calls { self.lowest() } else { 0.0 })
    }

    pub(super) fn whole(&self) -> f64 {
        self.exact().round()
    }

    /// The seconds in which this many pauses pass, and as many turnovers.
    pub(super) fn patience(&self, times: f64) -> f64 {
        times * PAUSE.max(self.shape.turnover)
    }

    pub(super) fn move_to(&mut self, limit: f64) {
        let before = self.whole();
        self.bounds.want(limit.max(self.shape.unit));
        let is_slight = (1.0 / SLIGHT..SLIGHT).contains(&(self.whole() / before));
        self.unsettled_since = (!is_slight).then_some(self.now);
        self.window.reopen(self.now, self.in_use);
    }

    /// For every call that ends, counted or not.
    pub(super) fn see_off(&mut self, call: &Call) {
        self.window.see_off(call, self.in_use);
        if call.began_by(self.shape.lingering_since) {
            self.shape.lingering -= call.weight;
        }
        self.shape.lingering = self.shape.lingering.clamp(0.0, self.in_use);
    }

    /// Waits for any excess of old calls to drain, and then for a turnover. Until then, the calls
    /// that end are mostly the slow ones after a cut, and the fast ones after a rise.
    pub(super) fn settle(&mut self, changed: f64, call: &Call) {
        let is_excess = self.to_allow(self.in_use) + call.weight > self.whole();
        let is_draining = is_excess && call.began_by(changed);
        let has_settled = !is_draining && self.age() >= self.shape.turnover;
        if has_settled {
            self.unsettled_since = None;
        }
        if has_settled || is_draining {
            self.window.reopen(self.now, self.in_use);
        }
    }

    /// Whether the shortage has held back a third as many calls as are in flight. Fewer are often
    /// chance.
    pub(super) fn is_short(&self) -> bool {
        (self.shortage).is_some_and(|it| 3.0 * it.calls * self.shape.unit >= self.in_use)
    }

    /// If so, many calls have yet to end, and the reading knows nothing of them.
    pub(super) fn is_piling_up(&self, reading: &Reading) -> bool {
        self.in_use > MARGIN * reading.load + self.shape.unit
    }

    /// Of the window.
    pub(super) fn age(&self) -> f64 {
        self.now - self.window.opened
    }

    /// The limit under which the pool's calls can reach `load`.
    pub(super) fn to_allow(&self, load: f64) -> f64 {
        load * self.shape.overhead
    }

    /// As much of the limit as this window's calls used. A cut has to start from there.
    pub(super) fn used(&self) -> f64 {
        (self.exact().min(self.to_allow(self.window.peak))).max(self.shape.unit)
    }

    pub(super) fn is_at_floor(&self) -> bool {
        self.whole() < self.lowest() + self.shape.unit / 2.0
    }

    /// Leaves room for a call beside the long-lived ones.
    fn lowest(&self) -> f64 {
        (self.bounds.floor).max(self.to_allow(self.shape.lingering) + self.shape.unit)
    }
}
