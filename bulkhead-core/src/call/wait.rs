//! The caller's side of a place in the queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::runtime::Handle;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::engine::Engine;
use crate::engine::scheduler::{Collected, Progress};
use crate::util::shared::Shared;
use crate::util::sync::ignore_panic;
use crate::values::rejected::{Reason, Refusal};

pub(crate) struct Wait {
    pub(super) engine: Shared<Engine>,
    waiter: usize,
    stage: Stage,
    deadline: Option<Box<Deadline>>,
}

#[derive(PartialEq, Eq)]
enum Stage {
    NeedsWaker,
    /// In this very poll, so the scheduler wakes it for any verdict.
    QueuedWithWaker,
    HasWaker,
    Over,
}

impl Wait {
    #[inline]
    pub(crate) fn new(
        engine: Shared<Engine>,
        waiter: usize,
        deadline: Option<Box<Deadline>>,
        has_waker: bool,
    ) -> Self {
        Self {
            engine,
            waiter,
            stage: if has_waker {
                Stage::QueuedWithWaker
            } else {
                Stage::NeedsWaker
            },
            deadline,
        }
    }

    /// Must not be called again once it is ready.
    #[inline]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Collected, Refusal>> {
        if self
            .deadline
            .as_deref()
            .is_some_and(Deadline::is_too_late_to_start)
        {
            self.stage = Stage::Over;
            let (engine, waiter) = (&self.engine, self.waiter);
            return Poll::Ready(
                engine.locked(|scheduler, id, step| scheduler.miss_deadline(id, waiter, step)),
            );
        }
        while self.stage != Stage::QueuedWithWaker {
            let mut spare = (self.stage == Stage::NeedsWaker).then(|| cx.waker().clone());
            let progress = self.engine.locked_without_gate(|scheduler, id| {
                scheduler.poll(id, self.waiter, cx.waker(), &mut spare)
            });
            if let Some(spare) = spare {
                ignore_panic(|| drop(spare));
            }
            match progress {
                Progress::Done(end) => {
                    self.stage = Stage::Over;
                    return Poll::Ready(end);
                }
                Progress::NeedsWaker => self.stage = Stage::NeedsWaker,
                Progress::Waiting => break,
            }
        }
        self.stage = Stage::HasWaker;
        let Some(deadline) = &mut self.deadline else {
            return Poll::Pending;
        };
        let reason = ready!(deadline.poll(cx));
        Poll::Ready(self.give_up(reason))
    }

    /// Ends the wait for this reason, unless it has ended otherwise.
    pub(crate) fn give_up(&mut self, reason: Reason) -> Result<Collected, Refusal> {
        self.stage = Stage::Over;
        (self.engine).locked(|scheduler, id, step| scheduler.give_up(id, self.waiter, reason, step))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if self.stage != Stage::Over {
            (self.engine).locked(|scheduler, id, step| scheduler.cancel(id, self.waiter, step));
        }
    }
}

pub(crate) struct Deadline {
    /// The end of the wait. As far as `max_wait` goes, an earlier grant may be collected at any time.
    due: Instant,
    /// The call's own deadline, by which it must also have collected.
    starts_by: Option<Instant>,
    /// Started at the first poll, so that a place can be taken outside a runtime.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Deadline {
    pub(super) fn new(due: Instant, starts_by: Option<Instant>) -> Self {
        Self {
            due,
            starts_by,
            timer: None,
        }
    }

    fn is_too_late_to_start(&self) -> bool {
        self.starts_by
            .is_some_and(|moment| moment <= Instant::now())
    }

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
