//! Work that runs as a Tokio task and owns its permit.

use std::fmt;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tokio::runtime::Handle;
use tokio::task::{JoinError, JoinHandle};

use crate::call::entry::Entry;
use crate::call::permit::Permit;
use crate::engine::Engine;
use crate::util::shared::{Name, Shared};
use crate::values::rejected::{Reason, Rejected};

/// Work that a pool accepted, from [`Pool::spawn`](crate::Pool::spawn).
///
/// Awaiting it gives the work's output, after its permit is released. It gives a rejection if the
/// job lost its place in the queue, and [`Closed`](Reason::Closed) if its runtime shut down first.
///
/// # Cancellation
///
/// Dropping a job detaches it: it keeps its place and runs to its end.
///
/// # Panics
///
/// A panic in the work releases the permit and resumes in whoever awaits the job.
pub struct Job<T> {
    /// `None` if there was no runtime to spawn it on.
    task: Option<JoinHandle<Result<T, Rejected>>>,
    pool: Name,
}

impl<T> Job<T> {
    #[inline]
    pub(crate) fn spawn<F>(runtime: &Handle, pool: Name, entry: Entry, work: F) -> Self
    where
        F: Future<Output = T> + Send + 'static,
        T: Send + 'static,
    {
        #[cfg(feature = "tracing")]
        let work = tracing::Instrument::in_current_span(work);
        let task = Some(runtime.spawn(Guarded { work, entry }));
        Self { task, pool }
    }

    pub(crate) fn lost(pool: Name) -> Self {
        Self { task: None, pool }
    }
}

impl<T> Future for Job<T> {
    type Output = Result<T, Rejected>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(task) = &mut self.task {
            match ready!(Pin::new(task).poll(cx)).map_err(JoinError::try_into_panic) {
                Ok(output) => return Poll::Ready(output),
                Err(Ok(payload)) => resume_unwind(payload),
                Err(Err(_cancelled)) => {}
            }
        }
        Poll::Ready(Err(Rejected::new(self.pool.clone(), Reason::Closed)))
    }
}

impl<T> fmt::Debug for Job<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("pool", &*self.pool)
            .finish_non_exhaustive()
    }
}

pin_project! {
    /// However a task ends, Tokio drops its future before it wakes the `JoinHandle`. So the work
    /// is dropped, then the permit, and only then is the result delivered.
    struct Guarded<F> {
        #[pin]
        work: F,
        entry: Entry,
    }
}

impl<F: Future> Future for Guarded<F> {
    type Output = Result<F::Output, Rejected>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if ready!(this.entry.poll_admitted(cx)) {
            this.work.poll(cx).map(Ok)
        } else {
            Poll::Ready(Err(this.entry.take_rejected()))
        }
    }
}

/// An admitted `detach` call, with a runtime to run it on.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "only expansions see it")]
pub struct Detached {
    permit: Option<Permit>,
    engine: Shared<Engine>,
    runtime: Handle,
}

#[doc(hidden)]
impl Detached {
    /// Everything that can refuse the call happens here, while a fallback still has the arguments.
    #[inline]
    pub async fn admit(mut entry: Entry) -> Result<Self, Rejected> {
        let permit = entry.permit().await?;
        let engine = permit.engine.clone();
        let runtime = Handle::try_current().map_err(|_| engine.reject(Reason::Closed))?;
        Ok(Self {
            permit: Some(permit),
            engine,
            runtime,
        })
    }

    /// Hands the permit to the body, for `permit = name`.
    pub fn take_permit(&mut self) -> Permit {
        self.permit.take().expect("the attribute binds it once")
    }

    #[inline]
    pub fn run<F>(self, work: F) -> Job<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let entry = Entry::holding(self.permit, &self.engine);
        Job::spawn(&self.runtime, self.engine.name.clone(), entry, work)
    }
}
