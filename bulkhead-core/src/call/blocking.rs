//! Synchronous work that runs on a pool's own thread and owns its permit.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::call::entry::Entry;
use crate::call::permit::Permit;
use crate::engine::Engine;
use crate::engine::threads::Worker;
use crate::util::shared::Shared;
use crate::util::sync::ignore_panic;
use crate::values::rejected::{Reason, Rejected};

/// An admitted `blocking` call, with a thread to run it on.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "only expansions see it")]
pub struct Blocking {
    permit: Option<Permit>,
    engine: Shared<Engine>,
    worker: Worker,
}

#[doc(hidden)]
impl Blocking {
    /// Everything that can refuse the call happens here, while a fallback still has the arguments.
    pub async fn admit(mut entry: Entry) -> Result<Self, Rejected> {
        let permit = entry.permit().await?;
        let engine = permit.engine.clone();
        let thread = engine.threads.idle_or_new(&engine.name);
        Ok(Self {
            worker: thread.map_err(|_| engine.reject(Reason::Full))?,
            permit: Some(permit),
            engine,
        })
    }

    /// Hands the permit to the body, for `permit = name`.
    pub fn take_permit(&mut self) -> Permit {
        self.permit.take().expect("the attribute binds it once")
    }

    pub async fn run<T, F>(self, work: F) -> Result<T, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        #[cfg(feature = "tracing")]
        let work = {
            let span = tracing::Span::current();
            move || span.in_scope(work)
        };
        let (reply, result) = oneshot::channel();
        let engine = self.engine.clone();
        #[cfg(feature = "_testing")]
        crate::call::virtual_time::start_thread(&engine, move |clock_hold| {
            self.start(work, reply, clock_hold);
        });
        #[cfg(not(feature = "_testing"))]
        self.start(work, reply, ());
        match result.await {
            Ok(outcome) => Ok(outcome.unwrap_or_else(|payload| resume_unwind(payload))),
            Err(_) => Err(engine.rejected(Reason::Closed)),
        }
    }

    /// `keep` is dropped once the reply is sent.
    fn start<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
        reply: oneshot::Sender<thread::Result<T>>,
        keep: impl Send + 'static,
    ) {
        let runtime = Handle::try_current().ok();
        self.worker.run(move |worker| {
            // Entered, not `block_on`: blocking clients refuse to run inside the latter.
            let _context = runtime.as_ref().map(Handle::enter);
            let mut outcome = Some(catch_unwind(AssertUnwindSafe(work)));
            if reply.is_closed() {
                // Dropping it may be slow, so do that before the thread is offered to others.
                ignore_panic(|| outcome = None);
            }
            // In this order, the call that takes this permit, or follows this reply, finds both a
            // permit and a thread free.
            self.engine.threads.put_back(worker);
            drop(self.permit);
            if let Some(outcome) = outcome {
                let _ = reply.send(outcome);
            }
            drop(keep);
        });
    }
}
