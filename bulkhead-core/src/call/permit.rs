//! The right to run.

use std::fmt;

use crate::engine::Engine;
use crate::engine::key::Key;
use crate::engine::limiter::Delay;
use crate::engine::observers::Trace;
use crate::engine::request::{Request, Terms};
use crate::engine::scheduler::{Grant, KeyId};
use crate::util::shared::Shared;
use crate::values::outcome::Outcome;
use crate::values::rejected::Rejected;

/// A call's share of a pool. Dropping it, on any thread, gives the share back.
///
/// When a call's true size is known only later, correct its permit:
///
/// ```
/// # use bulkhead_core::Pool;
/// let tokens = Pool::builder("tokens").max(1000).build()?;
/// let mut estimate = tokens.claim().weight(800).try_acquire()?;
///
/// estimate.set_weight(300);
/// assert!(estimate.try_grow(701).is_err());
/// estimate.try_grow(200)?;
/// assert_eq!((estimate.weight(), tokens.stats().in_use), (500, 500));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a permit is released as soon as it is dropped"]
pub struct Permit {
    pub(crate) engine: Shared<Engine>,
    issuer: Issuer,
    trace: Option<Box<Trace>>,
}

/// A permit goes back the way it came.
#[derive(Clone, Copy)]
enum Issuer {
    Gate(Terms),
    Scheduler(Grant),
}

impl Permit {
    #[inline]
    pub(crate) fn from_gate(
        engine: Shared<Engine>,
        weight: usize,
        priority: i8,
        trace: Option<Box<Trace>>,
    ) -> Self {
        let issuer = Issuer::Gate(Terms::new(weight, priority, None));
        Self {
            engine,
            issuer,
            trace,
        }
    }

    #[inline]
    pub(crate) fn from_scheduler(
        engine: Shared<Engine>,
        grant: Grant,
        trace: Option<Box<Trace>>,
    ) -> Self {
        let issuer = Issuer::Scheduler(grant);
        Self {
            engine,
            issuer,
            trace,
        }
    }

    pub(crate) fn forced(engine: Shared<Engine>, call: &Request<'_>) -> Self {
        let grant = engine.locked(|scheduler, id, step| scheduler.force(id, call, step));
        let trace = engine.admitted(Some(call), grant.weight(), None);
        Self::from_scheduler(engine, grant, trace)
    }

    #[cold]
    pub(super) fn delay(&self, key: Option<&Key>) -> Option<Delay> {
        let delayer =
            (self.engine).locked(|scheduler, id, _| scheduler.delayer(id, self.grant(), key));
        delayer.map(|delayer| delayer())
    }

    /// Taking the lock counts the gate's permits, so the scheduler can take any of them over.
    #[inline]
    fn grant(&self) -> Grant {
        match self.issuer {
            Issuer::Gate(terms) => Grant::from_gate(terms),
            Issuer::Scheduler(grant) => grant,
        }
    }

    /// How many of the pool's permits this holds.
    ///
    /// It is 0 for a call that `enforce = false` let through, and for one forced on a parent or an
    /// unconfigured pool. Resizing those does nothing.
    #[inline]
    #[must_use]
    pub fn weight(&self) -> usize {
        self.grant().weight()
    }

    /// Changes the weight. It never fails or waits.
    ///
    /// Shrinking serves waiters at once. A permit of weight 0 still delays
    /// [`drained`](crate::Pool::drained). Growing may pass every limit, as
    /// [`force`](crate::Claim::force) does, and rejects no waiter.
    pub fn set_weight(&mut self, weight: usize) {
        let grant = self.grant();
        if weight != grant.weight() {
            let engine = &self.engine;
            self.resized(
                engine.locked(|scheduler, id, step| scheduler.set_weight(id, grant, weight, step)),
            );
        }
    }

    /// Takes `more` permits, now or not at all. It counts as neither an admission nor a rejection.
    ///
    /// Under `enforce = false`, a permit that cannot grow stays as it is, and that is no error.
    ///
    /// # Errors
    ///
    /// If a new call of that weight, with this one's key, `key_max` and priority, could not run now.
    pub fn try_grow(&mut self, more: usize) -> Result<(), Rejected> {
        if more > 0 {
            let (engine, grant) = (&self.engine, self.grant());
            let grown =
                engine.locked(|scheduler, id, step| scheduler.try_grow(id, grant, more, step));
            self.resized(grown.map_err(|reason| engine.rejected(reason))?);
        }
        Ok(())
    }

    fn resized(&mut self, grant: Grant) {
        let before = self.weight();
        self.issuer = Issuer::Scheduler(grant);
        if let Some(trace) = &self.trace {
            self.engine.observers.resized(trace, before, grant.weight());
        }
    }

    /// Tells an adaptive pool how the call went. The last report before the release counts.
    #[inline]
    pub fn report(&mut self, outcome: Outcome) {
        if let Some(trace) = &mut self.trace {
            trace.outcome = outcome;
        }
    }

    /// All that releasing it takes, if it is the scheduler's and owns no memory.
    #[inline]
    pub(super) fn bare(&self) -> Option<(&'static Engine, KeyId, Terms)> {
        match (&self.engine, self.issuer, &self.trace) {
            (&Shared::Static(engine), Issuer::Scheduler(Grant::Permits(key, terms)), None) => {
                Some((engine, key, terms))
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn release(&self) {
        let engine = &self.engine;
        if let Some(trace) = &self.trace {
            engine.observers.released(trace, self.weight(), engine);
        }
        match self.issuer {
            Issuer::Gate(terms) => engine.leave_gate(terms.weight),
            Issuer::Scheduler(Grant::Permits(key, terms)) => engine.release(key, terms),
            Issuer::Scheduler(grant) => engine.lock().release(grant),
        }
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        match (self.issuer, &self.trace) {
            (Issuer::Gate(terms), None) => self.engine.leave_gate(terms.weight),
            _ => self.release(),
        }
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit")
            .field("pool", &*self.engine.name)
            .finish_non_exhaustive()
    }
}
