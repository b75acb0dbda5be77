//! The handle to a pool.

pub(crate) mod builder;
pub(crate) mod claim;
pub(crate) mod global;
#[cfg(test)]
mod races;
pub(crate) mod ticket;

use std::fmt;

use tokio::sync::oneshot;

use crate::call::job::Job;
use crate::call::permit::Permit;
use crate::engine::Engine;
use crate::engine::effects::Effects;
use crate::engine::scheduler::Mode;
use crate::pool::claim::Claim;
use crate::pool::ticket::Ticket;
use crate::registry;
use crate::settings::Source;
use crate::settings::limits::Limits;
use crate::util::shared::Shared;
use crate::values::rejected::Rejected;
use crate::values::stats::Stats;

/// A capped pool of permits. The handle is cheap, and clones share the pool.
///
/// ```
/// use bulkhead_core::{Pool, Reason};
///
/// let email = Pool::builder("email").max(1).build()?;
/// let permit = email.try_acquire()?;
/// assert_eq!(email.try_acquire().unwrap_err().reason(), Reason::Full);
///
/// drop(permit);
/// assert!(email.try_acquire().is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Admission and fairness
///
/// A call runs if it fits its key, its pool and the pool's parent, and no waiter of its pool is
/// ahead. Otherwise it queues if there is room, or is rejected.
///
/// A key's waiters are first in, first out, and keys take turns. The waiter whose turn it is holds
/// up lighter ones, so a heavy call cannot starve. A waiter held back by `max_per_key` holds up only
/// its own key. A parent's members take turns at the permits that it lends, ahead of new calls.
///
/// # Nested calls
///
/// A pool is not re-entrant: a nested call takes a second permit. If all permits belong to outer
/// calls, a fail-fast pool rejects the inner ones, but on a pool with a queue they wait for each
/// other until `max_wait`, or for ever without one. Give the inner call its own pool.
///
/// # Runtimes
///
/// A pool has no runtime and no background task, and can be shared between runtimes. Only
/// `max_wait`, [`spawn`](Self::spawn) and `detach` need Tokio; without it they give
/// [`Closed`](crate::Reason::Closed).
#[derive(Clone)]
pub struct Pool {
    engine: Shared<Engine>,
    #[cfg(feature = "_testing")]
    origin: registry::sandboxes::Origin,
}

impl Pool {
    #[inline]
    pub(crate) fn new(engine: Shared<Engine>) -> Self {
        Self {
            #[cfg(feature = "_testing")]
            origin: registry::sandboxes::Origin::of(&engine),
            engine,
        }
    }

    /// The pool that this handle stands for, which in a sandbox is the sandbox's copy.
    #[inline]
    pub(crate) fn engine(&self) -> Shared<Engine> {
        #[cfg(feature = "_testing")]
        if let Some(engine) = self.origin.redirect(&self.engine) {
            return engine;
        }
        self.engine.clone()
    }

    /// The name that the pool was given.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.engine.name
    }

    /// A snapshot of the pool's gauges and counters.
    #[must_use]
    pub fn stats(&self) -> Stats {
        self.engine().stats()
    }

    /// Starts a call that has a [`key`](Claim::key) or a [`weight`](Claim::weight).
    #[inline]
    pub fn claim(&self) -> Claim {
        Claim::new(self.engine())
    }

    /// Takes a permit now. It never queues, never overtakes a waiter and needs no runtime.
    ///
    /// # Errors
    ///
    /// If the call cannot run now.
    #[inline]
    pub fn try_acquire(&self) -> Result<Permit, Rejected> {
        self.claim().try_acquire()
    }

    /// Takes a permit, waiting for one if the pool has a queue.
    ///
    /// # Cancellation
    ///
    /// The place is taken at the first poll. From then on the future behaves as a [`Ticket`]:
    /// dropping it frees the place and loses no permit.
    ///
    /// # Errors
    ///
    /// If the call can neither run nor wait, waits for `max_wait`, or can no longer fit after a
    /// change of settings.
    #[inline]
    pub async fn acquire(&self) -> Result<Permit, Rejected> {
        self.claim().enter(Mode::Wait).permit().await
    }

    /// Takes a permit or a place in the queue now, to be awaited later.
    ///
    /// # Errors
    ///
    /// If the call can neither run nor wait.
    pub fn enqueue(&self) -> Result<Ticket, Rejected> {
        self.claim().enqueue()
    }

    /// Runs `future` under a permit.
    ///
    /// # Cancellation
    ///
    /// Dropping the call drops `future` and then releases the permit. So does a panic.
    ///
    /// # Errors
    ///
    /// As for [`acquire`](Self::acquire). `future` is then dropped without being polled.
    #[inline]
    pub async fn run<F: Future>(&self, future: F) -> Result<F::Output, Rejected> {
        // Going through `Claim::run` would store `future` once more.
        let mut entry = self.claim().enter(Mode::Wait);
        if entry.admitted().await {
            Ok(future.await)
        } else {
            Err(entry.take_rejected())
        }
    }

    /// Runs synchronous work under a permit, on one of the pool's own threads.
    ///
    /// Each admitted call gets a thread at once. Threads are named after the pool, start on demand,
    /// exit after five idle seconds and do not keep the process alive. The caller's Tokio runtime,
    /// if any, is current inside `work`.
    ///
    /// # Cancellation
    ///
    /// Dropping the call while it waits gives up its place. Once started, the work runs to its end
    /// and keeps its permit until then.
    ///
    /// # Errors
    ///
    /// As for [`acquire`](Self::acquire), and [`Full`](crate::Reason::Full) if the system refuses a
    /// thread. Such a call counts as both admitted and rejected.
    ///
    /// # Panics
    ///
    /// A panic in `work` releases the permit and resumes in the caller.
    pub async fn run_blocking<T, F>(&self, work: F) -> Result<T, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.claim().run_blocking(work).await
    }

    /// Takes a permit or a place now, and runs `future` as a Tokio task once it has the permit.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let reports = bulkhead_core::Pool::builder("reports").max(1).queue(1).build()?;
    /// let running = reports.spawn(async { 1 })?;
    /// let waiting = reports.spawn(async { 2 })?;
    /// assert!(reports.spawn(async { 3 }).is_err());
    ///
    /// reports.close();
    /// reports.drained().await;
    /// assert_eq!(running.await? + waiting.await?, 3);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](Self::enqueue), and [`Closed`](crate::Reason::Closed) outside a Tokio
    /// runtime.
    pub fn spawn<F>(&self, future: F) -> Result<Job<F::Output>, Rejected>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.claim().spawn(future)
    }

    /// Changes `max` at once, until something sets it again. It never waits and revokes nothing.
    ///
    /// Growing admits waiters. Shrinking rejects the waiters that can no longer fit; a `max` of 0
    /// rejects all. It takes time in proportion to the number of waiters.
    ///
    /// The value is not validated: if it overbooks a parent, the total stays hard, the reserves are
    /// no longer guaranteed, and [`check`](crate::check) says so.
    #[track_caller]
    pub fn set_max(&self, max: usize) {
        let engine = self.engine();
        if engine.is_global {
            let source = Source::caller();
            registry::with(|registry, effects| {
                registry.set_max(self.name(), max, &source, effects);
            });
        } else {
            engine.configure(|_, old| Limits { max, ..old }, &mut Effects::default());
        }
    }

    /// Refuses new calls for good, those of a parent's members too. Waiters keep their places.
    pub fn close(&self) {
        (self.engine()).locked(|scheduler, seat, _| scheduler.close(seat));
    }

    /// Waits until nothing runs or waits in the pool, or in a parent's members.
    ///
    /// On an open pool it completes if the pool is idle at any moment after the first poll, even if
    /// calls have come since. To shut down, [`close`](Self::close) first. Awaiting it while holding
    /// one of the pool's permits never completes. Dropping it has no effect on the pool.
    pub async fn drained(&self) {
        let (sender, idle) = oneshot::channel();
        (self.engine()).locked(|scheduler, seat, _| scheduler.watch_drain(seat, sender));
        let _ = idle.await;
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("name", &self.name())
            .field("stats", &self.stats())
            .finish()
    }
}
