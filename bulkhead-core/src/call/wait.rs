//! The caller's side of a place in the queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::runtime::Handle;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::call::permit::Permit;
use crate::engine::Engine;
use crate::engine::probes::Trace;
use crate::engine::scheduler::{Grant, Mode, Progress};
use crate::util::shared::Shared;
use crate::util::sync::ignore_panic;
use crate::values::rejected::{Reason, Rejected};

pub(crate) struct Wait {
    engine: Shared<Engine>,
    id: usize,
    pub(crate) mode: Mode,
    stage: Stage,
    deadline: Option<Box<Deadline>>,
    trace: Trace,
}

#[derive(PartialEq, Eq)]
enum Stage {
    NeedsWaker,
    HasWaker,
    Over,
}

impl Wait {
    #[inline]
    pub(crate) fn new(
        engine: Shared<Engine>,
        id: usize,
        mode: Mode,
        deadline: Option<Instant>,
    ) -> Self {
        Self {
            trace: engine.probes.queued(),
            engine,
            id,
            mode,
            stage: Stage::NeedsWaker,
            deadline: deadline.map(|due| Box::new(Deadline { due, timer: None })),
        }
    }

    /// Must not be called again once it is ready.
    #[inline]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Permit, Rejected>> {
        loop {
            let mut spare = (self.stage == Stage::NeedsWaker).then(|| cx.waker().clone());
            let progress = self.engine.locked_without_gate(|scheduler, seat| {
                scheduler.poll(seat, self.id, cx.waker(), &mut spare)
            });
            ignore_panic(|| drop(spare));
            match progress {
                Progress::Done(outcome) => return Poll::Ready(self.finish(outcome)),
                Progress::NeedsWaker => self.stage = Stage::NeedsWaker,
                Progress::Waiting => break,
            }
        }
        self.stage = Stage::HasWaker;
        let Some(deadline) = &mut self.deadline else {
            return Poll::Pending;
        };
        let reason = ready!(deadline.poll(cx));
        Poll::Ready(self.expire(reason))
    }

    pub(crate) fn expire(&mut self, reason: Reason) -> Result<Permit, Rejected> {
        let outcome = (self.engine)
            .locked(|scheduler, seat, effects| scheduler.expire(seat, self.id, reason, effects));
        self.finish(outcome)
    }

    #[inline]
    fn finish(&mut self, outcome: Result<Grant, Reason>) -> Result<Permit, Rejected> {
        self.stage = Stage::Over;
        let grant = outcome.map_err(|reason| self.engine.rejected(reason))?;
        let trace = self.engine.probes.started(self.trace, grant.weight());
        Ok(Permit::from_scheduler(self.engine.clone(), grant, trace))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if self.stage != Stage::Over {
            (self.engine)
                .locked(|scheduler, seat, effects| scheduler.cancel(seat, self.id, effects));
        }
    }
}

struct Deadline {
    due: Instant,
    /// Started at the first poll, so that a place can be taken outside a runtime.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Deadline {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Reason> {
        if self.timer.is_none() && Handle::try_current().is_err() {
            return Poll::Ready(Reason::Closed);
        }
        // Tokio panics if its timers are disabled or shut down, and has no way to ask first.
        let polled = catch_unwind(AssertUnwindSafe(|| {
            let timer = self
                .timer
                .get_or_insert_with(|| Box::pin(sleep_until(self.due)));
            timer.as_mut().poll(cx).map(|()| Reason::TimedOut)
        }));
        polled.unwrap_or(Poll::Ready(Reason::Closed))
    }
}
