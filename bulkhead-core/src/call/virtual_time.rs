//! Makes a pool's threads keep step with a test's faults and paused clock.

use std::sync::mpsc;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot;

use crate::engine::Engine;
use crate::registry::sandboxes;

/// A paused clock does not jump ahead until this is dropped.
pub(crate) type ClockHold = Option<oneshot::Sender<()>>;

/// Calls `start` after any injected delay, whether or not the caller is still there.
pub(crate) fn start_thread(engine: &Engine, start: impl FnOnce(ClockHold) + Send + 'static) {
    let delayer = engine.locked(|scheduler, seat, _| scheduler.delayer(seat));
    match (delayer, Handle::try_current()) {
        (Some(delayer), Ok(runtime)) => drop(runtime.spawn(async move {
            delayer().await;
            start(hold_clock());
        })),
        _ => start(hold_clock()),
    }
}

/// Tokio cannot see our threads, so it would find itself idle and fire every timeout at once. It
/// does hold the clock for a `spawn_blocking` task, so one is parked for as long as the work runs.
fn hold_clock() -> ClockHold {
    sandboxes::current()?;
    if Handle::current().runtime_flavor() != RuntimeFlavor::CurrentThread {
        return None;
    }
    let (hold, released) = oneshot::channel();
    let (unpark, parked) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || parked.recv());
    // Through a task, which a shutdown drops: the runtime then need not wait for the work.
    tokio::spawn(async move {
        let _ = released.await;
        drop(unpark);
    });
    Some(hold)
}
