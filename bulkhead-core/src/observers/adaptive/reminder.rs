//! Comes back to a pool that has waiters. Behind streams or nested calls, no call may ever arrive or
//! end again, and they would wait for ever below a `max` that has room for them.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::Instant;

use super::ramp::PAUSE;
use crate::util::timer::poll_timer;

/// A reminder that is this many seconds late is on a runtime that has stopped.
const GIVEN_UP_AFTER: f64 = 2.0 * PAUSE;

/// Relaxed: `remind` takes the pool's lock after this is cleared, so a waiter that found it set is seen.
#[derive(Default)]
pub(super) struct Reminder {
    /// The bits of an `f64`: until when one is expected, in the pool's seconds.
    expected_until: AtomicU64,
}

impl Reminder {
    /// Whether the caller is to `send` one, because none is on its way.
    pub(super) fn claim(&self, now: f64) -> bool {
        let renew = |until| {
            (now >= f64::from_bits(until)).then(|| (now + PAUSE + GIVEN_UP_AFTER).to_bits())
        };
        (self.expected_until.fetch_update(Relaxed, Relaxed, renew)).is_ok()
    }

    /// Without timers, it is never tried again.
    pub(super) fn arrived(&self, has_timers: bool) {
        let until = if has_timers { 0.0 } else { f64::INFINITY };
        self.expected_until.store(until.to_bits(), Relaxed);
    }
}

/// Calls `remind` after a pause, or at once with `false` if the runtime has no timers. Outside a
/// runtime it does nothing.
pub(super) fn send(remind: impl FnOnce(bool) + Send + 'static) {
    let Ok(runtime) = Handle::try_current() else {
        return;
    };
    let due = Instant::now() + Duration::from_secs_f64(PAUSE);
    runtime.spawn(async move {
        let mut timer = None;
        remind(poll_fn(|cx| poll_timer(&mut timer, due, cx)).await.is_ok());
    });
}
