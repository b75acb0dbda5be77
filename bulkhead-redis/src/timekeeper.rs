//! Whose clock a cap keeps.
//!
//! Tokio's clock is the real one unless a test has paused it. A cap on a real Redis must keep real
//! time even then, as its thread and its server do.

use std::cell::Cell;

use bulkhead_core::__private::limit::{Clock, Effects, log_warning};
use tokio::time::Instant;

pub(crate) struct Timekeeper {
    has_real_server: bool,
    /// Set once a caller's clock has been seen to differ from the real one.
    ignores_callers: Cell<bool>,
    /// The pool's name, until it has been warned of that.
    to_warn: Option<String>,
}

impl Timekeeper {
    pub(crate) fn new(pool: &str, has_real_server: bool) -> Self {
        let timekeeper = Self {
            has_real_server,
            ignores_callers: Cell::new(false),
            to_warn: Some(pool.to_owned()),
        };
        timekeeper.check_callers_clock();
        timekeeper
    }

    #[inline]
    pub(crate) fn now(&self, clock: &Clock) -> Instant {
        if self.ignores_callers.get() {
            std::time::Instant::now().into()
        } else {
            clock.now()
        }
    }

    /// This costs three readings, so it is only for a call that is about to wait or be refused.
    pub(crate) fn check_callers_clock(&self) {
        if self.has_real_server && !self.ignores_callers.get() {
            let (before, callers) = (std::time::Instant::now(), Instant::now().into_std());
            let is_real = (before..=std::time::Instant::now()).contains(&callers);
            self.ignores_callers.set(!is_real);
        }
    }

    #[inline]
    pub(crate) fn warn_if_due(&mut self, effects: &mut Effects) {
        if self.ignores_callers.get()
            && let Some(pool) = self.to_warn.take()
        {
            effects.later(move || {
                log_warning(
                    &pool,
                    "Tokio's clock is paused, but its fleet's Redis keeps real time, so a timeout or \
                     `max_wait` may end before Redis can answer; test with \
                     `bulkhead_redis::testing::Server`, which keeps the test's time",
                );
            });
        }
    }
}
