//! A test's own copy of the global pools.

use std::fmt;
use std::sync::Arc;

use bulkhead_core::__private::hook;
use tokio::runtime::Handle;

use crate::faults::Faults;

/// Gives the current Tokio runtime a fresh copy of every global pool, until it is dropped.
///
/// The copies have the settings that the process's pools have now, and none of their calls or
/// counts. Spawned tasks, worker threads and `blocking` bodies see them; so does a handle cached in a
/// static. A thread of your own sees them once it enters the runtime's `Handle`.
///
/// `register`, `apply`, `set_max` and `close` inside a sandbox stay inside it, so parallel tests share
/// nothing. A handle that was registered in one test brings its settings to another only if the pool
/// has no `max` there; that keeps a lazily registered static working in every test.
///
/// Under paused time, the clock stands still while a `blocking` body runs, as it does for
/// `spawn_blocking`. To let time pass during such a call, use [`Faults::slow`].
#[must_use = "a sandbox ends when it is dropped; keep it with `let sandbox = Sandbox::new();`"]
pub struct Sandbox(Arc<hook::Sandbox>);

impl Sandbox {
    /// Opens a sandbox on the current runtime.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime, or if the runtime has a sandbox already.
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "it changes the current runtime")]
    pub fn new() -> Self {
        let Ok(runtime) = Handle::try_current() else {
            panic!(
                "`Sandbox::new()` needs a Tokio runtime: mark the test `#[tokio::test]`, or call \
                 it inside `Runtime::block_on`"
            );
        };
        let Some(sandbox) = hook::Sandbox::open(runtime.id(), crate::injected::heal) else {
            panic!(
                "this runtime already has a `Sandbox`: share that one, drop it first, or give \
                 each test its own runtime"
            );
        };
        Self(Arc::new(sandbox))
    }

    /// The faults of this sandbox's copy of a global pool.
    ///
    /// # Panics
    ///
    /// If there is no such pool. The message suggests the nearest name.
    #[track_caller]
    #[must_use]
    pub fn pool(&self, name: &str) -> Faults {
        if let Some(pool) = self.0.pool(name) {
            return Faults::new(pool, Some(Arc::downgrade(&self.0)));
        }
        let distance = |pool: &hook::Target| strsim::damerau_levenshtein(name, pool.name());
        let nearest = self.0.pools().into_iter().min_by_key(distance);
        let suggestion = nearest.map(|pool| format!("did you mean {:?}? ", pool.name()));
        let suggestion = suggestion.unwrap_or_default();
        panic!(
            "there is no global pool {name:?}: {suggestion}Name it in an attribute or register it \
             first. For a private pool, or a handle in a static, use `Faults::on(&pool)`"
        );
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").finish_non_exhaustive()
    }
}
