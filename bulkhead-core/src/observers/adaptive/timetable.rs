//! When a pool checks its baseline.
//!
//! A replica that probed alone would take the others' load for the baseline. So checks fall on
//! multiples of a power of two of seconds, which replicas share without talking to each other.

use std::time::{self, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

/// The shortest period in seconds. Most services get this one, so their replicas always coincide.
const SLOT: f64 = 16.0;

/// The least number of windows between checks. A check costs about one window's work.
const WINDOWS_IF_SURE: f64 = 64.0;
const WINDOWS_IF_NOT: f64 = 12.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timetable {
    next_slot: f64,
    /// The seconds that an exact reading has lately taken.
    pub(super) window: f64,
}

impl Timetable {
    pub(super) fn note_window(&mut self, seconds: f64) {
        let gain = if self.window == 0.0 { 1.0 } else { 0.25 };
        self.window += gain * (seconds - self.window);
    }

    /// True once in each period, which is longer if the controller `is_sure` of its baseline.
    pub(super) fn is_due(&mut self, now: f64, is_sure: bool) -> bool {
        if now < self.next_slot {
            return false;
        }
        let windows = if is_sure {
            WINDOWS_IF_SURE
        } else {
            WINDOWS_IF_NOT
        };
        let period = (windows * self.window).max(SLOT).log2().ceil().exp2();
        let is_due = (now / period).floor() * period >= self.next_slot;
        self.next_slot = ((now / SLOT).floor() + 1.0) * SLOT;
        is_due
    }
}

/// Turns Tokio's instants into seconds that replicas agree on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timeline {
    start: Instant,
    seconds_at_start: f64,
}

impl Default for Timeline {
    /// A paused clock starts from zero instead of the date, so that a test repeats exactly.
    fn default() -> Self {
        let (before, start, after) = (time::Instant::now(), Instant::now(), time::Instant::now());
        let is_real = (before..=after).contains(&start.into_std());
        let date = SystemTime::now().duration_since(UNIX_EPOCH).ok();
        // Whole periods make no difference, and would cost precision.
        let seconds = |date: time::Duration| date.as_secs_f64() % f64::from(1 << 20);
        Self {
            start,
            seconds_at_start: date.filter(|_| is_real).map_or(0.0, seconds),
        }
    }
}

impl Timeline {
    pub(super) fn seconds(&self, at: Instant) -> f64 {
        self.seconds_at_start + (at - self.start).as_secs_f64()
    }
}
