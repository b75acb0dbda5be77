//! A descent in search of a load at which the dependency has capacity to spare.

use super::baseline::Baseline;
use super::limit::Limit;
use super::target::ELASTICITY;
use super::tracking::Tracking;
use super::window::{Call, Reading, Shape, Window};

/// Each step aims at this share of the knee that the baseline implies.
const BELOW_THE_KNEE: f64 = 0.7;

/// The share of the load that a step keeps. A smaller change would be lost in noise.
const MOST_KEPT: f64 = 0.55;
/// Deeper steps leave too few calls to measure soon. After the first, the baseline that would call
/// for one is itself in question.
const LEAST_KEPT_AT_FIRST: f64 = 0.2;
const LEAST_KEPT_LATER: f64 = 0.4;

/// The fall in output, as a logarithm, that shows spare capacity: half of what the shallowest step
/// can cause.
const OUTPUT_CHANGED: f64 = 0.3;
/// After a deep step, it must also be this share of the fall in load.
const IN_STEP_WITH_LOAD: f64 = 0.55;

/// The rise in level between two steps that is put down to drift.
const DRIFT: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    pub(super) baseline: Baseline,
    /// From just before the probe.
    pub(super) origin: Reading,
    /// From the step before.
    pub(super) above: Reading,
    /// What this step allows.
    pub(super) load: f64,
    /// The limit was only room, and not where latency had put it.
    pub(super) began_with_room: bool,
    /// The window behind `origin`, and when it was cut short, if its calls were still piling up.
    unfinished: Option<(Window, f64)>,
}

impl Probe {
    /// Where few calls are being turned away, it is as gentle as it can be.
    pub(super) fn routine(tracking: &Tracking, origin: Reading, is_calm: bool) -> Self {
        let least_kept = if is_calm {
            MOST_KEPT
        } else {
            LEAST_KEPT_AT_FIRST
        };
        Self {
            baseline: tracking.baseline,
            origin,
            above: origin,
            load: load_below(&origin, &tracking.baseline, least_kept),
            began_with_room: is_calm || origin.limit > 2.0 * tracking.proven,
            unfinished: None,
        }
    }

    /// For a reading of the limit's present window.
    pub(super) fn sudden(
        tracking: &Tracking,
        origin: Reading,
        was_calm: bool,
        limit: &Limit,
    ) -> Self {
        let probe = Self::routine(tracking, origin, false);
        let is_unfinished = was_calm || limit.is_piling_up(&origin);
        Self {
            began_with_room: was_calm || probe.began_with_room,
            unfinished: is_unfinished.then_some((limit.window, limit.now)),
            ..probe
        }
    }

    /// The next step.
    pub(super) fn below(self, last: Reading) -> Self {
        Self {
            above: last,
            load: load_below(&last, &self.baseline, LEAST_KEPT_LATER),
            unfinished: None,
            ..self
        }
    }

    /// A reading that was taken as calls piled up has met only the fastest. The rest complete it.
    pub(super) fn count(&mut self, call: &Call, shape: &Shape) {
        let Some((window, cut)) = &mut self.unfinished else {
            return;
        };
        if call.began_by(*cut) {
            window.count(call);
            self.origin = window.reading(self.origin.limit, *cut, shape);
            self.above = self.origin;
        }
    }

    /// Whether more calls could hardly change the verdict on this step.
    pub(super) fn is_clear(&self, reading: &Reading) -> bool {
        (self.falls(reading).1 - OUTPUT_CHANGED).abs() > 2.0 * reading.error
    }

    /// If less load made calls slower, the dependency changed between the two readings.
    pub(super) fn is_spoilt(&self, reading: &Reading) -> bool {
        reading.level - self.above.level > 2.0 * reading.noise(self.above.error) + DRIFT
    }

    pub(super) fn has_found_spare_capacity(&self, reading: &Reading) -> bool {
        let (load_fell, output_fell) = self.falls(reading);
        // To meet a measured baseline again is evidence in itself, unless less load got more done.
        if self.baseline.agrees_with(reading) {
            return output_fell > 0.0;
        }
        output_fell > OUTPUT_CHANGED.max(IN_STEP_WITH_LOAD * load_fell) && !self.is_spoilt(reading)
    }

    /// The falls in load and in output since the step before, as logarithms. By Little's law output
    /// is load ÷ latency, so it holds up for as long as calls are queueing.
    fn falls(&self, reading: &Reading) -> (f64, f64) {
        let load = (self.above.load / reading.load).ln();
        (load, load - (self.above.level - reading.level))
    }
}

fn load_below(reading: &Reading, baseline: &Baseline, least_kept: f64) -> f64 {
    let excess = baseline.slowdown(reading).powf(ELASTICITY);
    reading.load * (BELOW_THE_KNEE / excess).clamp(least_kept, MOST_KEPT)
}
