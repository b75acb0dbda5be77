//! The caller's side of a place in the queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tokio::runtime::Handle;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::engine::Engine;
use crate::engine::scheduler::{Collected, Grant, Progress};
use crate::util::shared::Shared;
use crate::util::sync::ignore_panic;
use crate::values::rejected::{Reason, Refusal};

pub(crate) struct Wait {
    pub(super) engine: Shared<Engine>,
    waiter: usize,
    stage: Stage,
    deadline: Option<Pin<Box<Deadline>>>,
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
        waiter: usize,
        deadline: Option<Pin<Box<Deadline>>>,
        has_waker: bool,
    ) -> Self {
        Self {
            engine,
            waiter,
            stage: if has_waker {
                Stage::HasWaker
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
            self.end();
            let (engine, waiter) = (&self.engine, self.waiter);
            return Poll::Ready(
                engine.locked(|scheduler, id, step| scheduler.miss_deadline(id, waiter, step)),
            );
        }
        loop {
            let mut spare = (self.stage == Stage::NeedsWaker).then(|| cx.waker().clone());
            let progress = self.engine.lock().run_without_gate(|scheduler, id| {
                scheduler.poll(id, self.waiter, cx.waker(), &mut spare)
            });
            if let Some(spare) = spare {
                ignore_panic(|| drop(spare));
            }
            match progress {
                Progress::Done(end) => {
                    self.end();
                    return Poll::Ready(end);
                }
                Progress::NeedsWaker => self.stage = Stage::NeedsWaker,
                Progress::Waiting => break,
            }
        }
        self.stage = Stage::HasWaker;
        self.poll_deadline(cx)
    }

    /// Collects a grant that no observer has followed, for less than `poll` would take.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "keeps the grant in registers")]
    pub(super) fn pick_up(&mut self) -> Option<Grant> {
        let must_be_on_time = matches!(&self.deadline, Some(due) if due.starts_by.is_some());
        if self.stage != Stage::HasWaker || must_be_on_time || self.engine.observers.hear_waits() {
            return None;
        }
        let mut locked = self.engine.lock();
        let (scheduler, id) = locked.shortcuts()?;
        let grant = scheduler.pick_up(id, self.waiter)?;
        drop(locked);
        self.end();
        Some(grant)
    }

    #[inline]
    pub(super) fn has_deadline(&self) -> bool {
        self.deadline.is_some()
    }

    /// Enough of a poll if the scheduler has just been given its waker.
    pub(super) fn poll_deadline(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Collected, Refusal>> {
        let Some(deadline) = &mut self.deadline else {
            return Poll::Pending;
        };
        let reason = ready!(deadline.as_mut().poll(cx));
        Poll::Ready(self.give_up(reason))
    }

    /// Ends the wait for this reason, unless it has ended otherwise.
    pub(crate) fn give_up(&mut self, reason: Reason) -> Result<Collected, Refusal> {
        self.end();
        (self.engine).locked(|scheduler, id, step| scheduler.give_up(id, self.waiter, reason, step))
    }

    /// The timer has a waker. Were dropping that to panic here, nothing would own the permits.
    #[inline]
    fn end(&mut self) {
        self.stage = Stage::Over;
        if let Some(deadline) = self.deadline.take() {
            ignore_panic(|| drop(deadline));
        }
    }
}

impl Drop for Wait {
    #[inline]
    fn drop(&mut self) {
        if self.stage != Stage::Over {
            cancel(&self.engine, self.waiter);
        }
    }
}

#[inline(never)]
fn cancel(engine: &Engine, waiter: usize) {
    engine.locked(|scheduler, id, step| scheduler.cancel(id, waiter, step));
}

pin_project! {
    pub(crate) struct Deadline {
        // The end of the wait. As far as `max_wait` goes, an earlier grant may be collected at any time.
        due: Instant,
        // The call's own deadline, by which it must also have collected.
        starts_by: Option<Instant>,
        // Started at the first poll, so that a place can be taken outside a runtime.
        #[pin]
        timer: Option<Sleep>,
    }
}

impl Deadline {
    pub(super) fn new(due: Instant, starts_by: Option<Instant>) -> Pin<Box<Self>> {
        Box::pin(Self {
            due,
            starts_by,
            timer: None,
        })
    }

    fn is_too_late_to_start(&self) -> bool {
        self.starts_by
            .is_some_and(|moment| moment <= Instant::now())
    }

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Reason> {
        let mut this = self.project();
        if this.timer.is_none() && Handle::try_current().is_err() {
            return Poll::Ready(Reason::Closed);
        }
        // Tokio panics if its timers are disabled or shut down, and has no way to ask first.
        let polled = catch_unwind(AssertUnwindSafe(|| {
            if this.timer.is_none() {
                this.timer.set(Some(sleep_until(*this.due)));
            }
            let timer = this.timer.as_pin_mut().expect("it has been started");
            timer.poll(cx).map(|()| Reason::TimedOut)
        }));
        polled.unwrap_or(Poll::Ready(Reason::Closed))
    }
}
