//! Which `max` would have rejected at most a given share of calls?
//!
//! Lift the limit with `enforce = false`, record the busiest hours, and ask:
//!
//! ```
//! use bulkhead_core::Pool;
//! use bulkhead_core::sizing::{Advice, Recording};
//!
//! let email = Pool::builder("email").max(1).enforce(false).register()?;
//! let recording = Recording::start(bulkhead_core::pools());
//! for _ in 0..20_000 {
//!     let _three_at_once = [email.try_acquire()?, email.try_acquire()?, email.try_acquire()?];
//! }
//!
//! let report = recording.report(0.001)?;
//! assert_eq!(report.advice("email"), Some(Advice::Max(3)));
//! assert_eq!(report.to_toml(), "[pools.email]\nmax = 3\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The answer is exact for the recorded traffic, bursts included, provided that calls fail fast,
//! weigh 1, and would have lasted as long at another size.

mod advice;
mod demand;
mod report;

use std::collections::BTreeMap;
use std::fmt;

pub use self::advice::Advice;
use self::advice::Sample;
use self::demand::Demand;
pub use self::report::Report;
use self::report::Row;
use crate::engine::Engine;
use crate::pool::Pool;
use crate::settings::config_error::ConfigError;
use crate::util::shared::Shared;

/// Records the demand on some pools until it is dropped.
///
/// Meanwhile each of their calls takes a lock of the recording's. Memory is 10 bytes for each call in flight at the
/// peak, up to 65,536 calls, however long it runs. Recordings may overlap.
#[must_use = "a recording stops when it is dropped"]
pub struct Recording {
    /// Each pool, and its counts at the start.
    pools: Vec<(Shared<Engine>, Sample)>,
}

impl Recording {
    /// Starts recording. Calls that are already running are not seen.
    ///
    /// Pass [`pools()`](crate::pools) for all the global ones. A parent's total needs the parent and
    /// all its members. Of several pools with one name, the last is recorded.
    pub fn start(pools: impl IntoIterator<Item = Pool>) -> Self {
        let by_name: BTreeMap<_, _> = (pools.into_iter())
            .map(|pool| (pool.name().to_owned(), pool.engine()))
            .collect();
        let start = |engine: Shared<Engine>| {
            Demand::start(&engine);
            let baseline = Sample::of(&engine);
            (engine, baseline)
        };
        let pools = by_name.into_values().map(start).collect();
        Self { pools }
    }

    /// Advises on each pool, from the calls so far. `target` is the share of calls that may be
    /// rejected: 0.001 for one in a thousand.
    ///
    /// # Errors
    ///
    /// Unless `target` is above 0 and below 1.
    pub fn report(&self, target: f64) -> Result<Report, ConfigError> {
        if !(target > 0.0 && target < 1.0) {
            return Err(ConfigError::new(format!(
                "a sizing target of {target} is not a share of calls; give one above 0 and below \
                 1, such as 0.001 for 0.1%"
            )));
        }
        let row = |(engine, baseline): &(Shared<Engine>, Sample)| {
            let (limits, members) = engine
                .locked(|scheduler, id, _| (scheduler.limits(id), scheduler.member_count(id)));
            let sample = Sample::of(engine).since(baseline);
            Row {
                pool: engine.name.to_string(),
                parent: engine.parent().map(|parent| parent.name.to_string()),
                members,
                limits,
                calls: sample.calls(),
                advice: sample.advise(&limits, target),
            }
        };
        Ok(Report::new(self.pools.iter().map(row).collect(), target))
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        for (engine, _) in &self.pools {
            Demand::stop(engine);
        }
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pools: Vec<_> = self.pools.iter().map(|(engine, _)| &*engine.name).collect();
        f.debug_struct("Recording").field("pools", &pools).finish()
    }
}
