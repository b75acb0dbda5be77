//! Finding the global pools, and reading and checking their settings.

use crate::pool::Pool;
use crate::registry;
use crate::settings::EffectiveSetting;
use crate::settings::config_error::ConfigError;

impl Pool {
    /// Every setting, with the value that holds and where that was given.
    pub(crate) fn effective_settings(&self) -> Vec<EffectiveSetting> {
        let engine = self.engine();
        if engine.is_global {
            registry::with(|registry, _| registry.catalog().effective(self.name()))
        } else {
            registry::private_pools::catalog(&engine).effective(self.name())
        }
    }
}

/// The global pool of this name, if an attribute, a registration or a `parent` names it.
///
/// This takes a lock. Keep the handle instead of calling it for each request.
#[must_use]
pub fn pool(name: &str) -> Option<Pool> {
    registry::with(|registry, effects| registry.find(name, effects)).map(Pool::new)
}

/// Every global pool, called yet or not, in order of name.
#[must_use]
pub fn pools() -> Vec<Pool> {
    let engines = registry::with(|registry, _| registry.engines());
    engines.into_iter().map(Pool::new).collect()
}

/// Checks the settings of every global pool. Call it at start-up, after any registrations.
///
/// ```
/// use bulkhead_core::{Rejected, bulkhead};
///
/// #[bulkhead(pool = "emial")]
/// async fn send() -> Result<(), Rejected> {
///     Ok(())
/// }
///
/// let problems = bulkhead_core::check().unwrap_err().to_string();
/// assert!(problems.contains("has no `max`; check the spelling"));
/// ```
///
/// # Errors
///
/// With every problem at once, each with its `file:line`: attributes that disagree, pools without a
/// `max`, overbooked parents, and settings that contradict each other.
pub fn check() -> Result<(), ConfigError> {
    registry::with(|registry, _| registry.catalog().check())
}
