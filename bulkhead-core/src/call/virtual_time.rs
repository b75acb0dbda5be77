//! Makes a pool's threads keep step with a sandbox's paused clock.

use std::sync::mpsc;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot;

use crate::registry::sandboxes;

/// A paused clock does not jump ahead until the result is dropped.
///
/// Tokio cannot see our threads, so it would find itself idle and fire every timeout at once. It
/// does hold the clock for a `spawn_blocking` task, so one is parked for as long as the work runs.
pub(super) fn hold_clock() -> Option<oneshot::Sender<()>> {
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
