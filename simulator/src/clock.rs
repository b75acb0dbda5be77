//! Keeps Tokio's paused clock in step with the simulation.

use std::cell::Cell;
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::time::advance;

pub(crate) struct PausedClock {
    pub runtime: Runtime,
    now: Cell<Duration>,
}

impl PausedClock {
    /// Runs `work` with a paused clock as Tokio's.
    pub fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        let mut builder = Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        let now = Cell::default();
        let clock = Self { runtime, now };
        let _entered = clock.runtime.enter();
        work(&clock)
    }

    /// `advance` moves the clock as it is first polled, and then only yields. Unlike a sleep, it is
    /// exact to the nanosecond.
    pub fn set(&self, now: Duration) {
        advance(now.saturating_sub(self.now.replace(now))).now_or_never();
    }
}
