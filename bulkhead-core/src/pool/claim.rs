//! One call's key and weight, and the six ways to make the call.

use std::fmt::{self, Display};

use tokio::runtime::Handle;

use crate::call::blocking::Blocking;
use crate::call::entry::Entry;
use crate::call::job::Job;
use crate::call::permit::Permit;
use crate::engine::Engine;
use crate::engine::key::Key;
use crate::engine::scheduler::Mode;
use crate::pool::ticket::Ticket;
use crate::util::shared::Shared;
use crate::values::rejected::{Reason, Rejected};

/// A call with a key or a weight, from [`Pool::claim`](crate::Pool::claim).
///
/// It holds nothing until one of its six calls is made. They behave as those of
/// [`Pool`](crate::Pool) do.
///
/// ```
/// # use bulkhead_core::{Pool, Reason};
/// let search = Pool::builder("search").max(10).max_per_key(4).build()?;
/// let _big = search.claim().key("acme").weight(4).try_acquire()?;
///
/// let refused = search.claim().key("acme").try_acquire().unwrap_err();
/// assert_eq!(refused.reason(), Reason::KeyFull);
/// assert!(search.claim().key("globex").try_acquire().is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use = "a claim does nothing until one of its calls is made"]
pub struct Claim {
    engine: Shared<Engine>,
    key: Option<Key>,
    weight: usize,
}

impl Claim {
    #[inline]
    pub(crate) fn new(engine: Shared<Engine>) -> Self {
        Self {
            engine,
            key: None,
            weight: 1,
        }
    }

    /// Says whose call this is, for `max_per_key`, `queue_per_key` and taking turns in the queue.
    ///
    /// The value is printed now; values that print alike are one key. Calls without a key share
    /// one, which is not the empty string. A pool stores a key only while it has holders or waiters.
    #[inline]
    pub fn key(mut self, key: impl Display) -> Self {
        self.key.insert(Key::default()).fill(format_args!("{key}"));
        self
    }

    /// Sets how many permits the call takes. The default is 1, and 0 counts as 1.
    ///
    /// A weight that could never be granted is [`Oversized`](Reason::Oversized) at once.
    #[inline]
    pub fn weight(mut self, weight: usize) -> Self {
        self.weight = weight;
        self
    }

    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "lets the key and the weight fold away"
    )]
    pub(crate) fn enter(self, mode: Mode) -> Entry {
        Entry::new(self.engine, self.key.as_ref(), self.weight, mode)
    }

    /// See [`Pool::try_acquire`](crate::Pool::try_acquire).
    ///
    /// # Errors
    ///
    /// If the call cannot run now.
    #[inline]
    pub fn try_acquire(self) -> Result<Permit, Rejected> {
        self.enter(Mode::Now).take()
    }

    /// See [`Pool::acquire`](crate::Pool::acquire).
    ///
    /// # Errors
    ///
    /// If the call can neither run nor wait, or loses its place.
    #[inline]
    pub async fn acquire(self) -> Result<Permit, Rejected> {
        self.enter(Mode::Wait).permit().await
    }

    /// See [`Pool::enqueue`](crate::Pool::enqueue).
    ///
    /// # Errors
    ///
    /// If the call can neither run nor wait.
    pub fn enqueue(self) -> Result<Ticket, Rejected> {
        let pool = self.engine.name.clone();
        let mut entry = self.enter(Mode::Wait);
        match entry.decision() {
            Some(false) => Err(entry.take_rejected()),
            _ => Ok(Ticket { entry, pool }),
        }
    }

    /// See [`Pool::run`](crate::Pool::run).
    ///
    /// # Errors
    ///
    /// As for [`acquire`](Self::acquire).
    #[inline]
    pub async fn run<F: Future>(self, future: F) -> Result<F::Output, Rejected> {
        let mut entry = self.enter(Mode::Wait);
        if entry.admitted().await {
            Ok(future.await)
        } else {
            Err(entry.take_rejected())
        }
    }

    /// See [`Pool::run_blocking`](crate::Pool::run_blocking). Whatever its weight, the call gets
    /// one thread.
    ///
    /// # Errors
    ///
    /// As for [`acquire`](Self::acquire), or if the system refuses a thread.
    pub async fn run_blocking<T, F>(self, work: F) -> Result<T, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let admitted = Blocking::admit(self.enter(Mode::Blocking)).await?;
        admitted.run(work).await
    }

    /// See [`Pool::spawn`](crate::Pool::spawn).
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](Self::enqueue), or outside a Tokio runtime.
    pub fn spawn<F>(self, future: F) -> Result<Job<F::Output>, Rejected>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let runtime = Handle::try_current().map_err(|_| self.engine.reject(Reason::Closed))?;
        let Ticket { entry, pool } = self.enqueue()?;
        Ok(Job::spawn(&runtime, pool, entry, future))
    }
}

/// Leaves the key out: it may identify a customer.
impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim")
            .field("pool", &*self.engine.name)
            .field("weight", &self.weight)
            .finish_non_exhaustive()
    }
}
