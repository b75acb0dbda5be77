//! What `blocking` and `detach` share: work that owns its permit, and so can outlive its caller.

#![expect(
    clippy::inline_always,
    reason = "moving an entry through memory costs more than its admission"
)]

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::entry::Entry;
use super::permit::Permit;
use crate::engine::Engine;
use crate::util::shared::Shared;
use crate::values::outcome::Outcome;
use crate::values::rejected::{Reason, Rejected};

/// An admitted call, with a thread or a runtime to run it on.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "only expansions see it")]
pub struct Owned<R> {
    /// With the permit, unless the body has been handed that, and with any delay, which is part of
    /// the work and so outlives the caller too.
    pub(super) entry: Entry,
    pub(super) binds_permit: bool,
    pub(super) engine: Shared<Engine>,
    pub(super) runner: R,
}

pub(crate) trait Runner: Sized {
    /// What is remembered between polls.
    type Search: Default + Unpin;

    fn poll_find(
        engine: &Engine,
        search: &mut Self::Search,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Self, Reason>>;
}

/// Everything that can refuse the call happens here, while a fallback still has the arguments.
pub(crate) struct Admitting<R: Runner> {
    entry: Entry,
    search: R::Search,
}

impl<R: Runner> Admitting<R> {
    #[inline(always)]
    pub(crate) fn new(mut entry: Entry) -> Self {
        Self {
            entry: entry.moved(),
            search: R::Search::default(),
        }
    }
}

impl<R: Runner> Future for Admitting<R> {
    type Output = Result<Owned<R>, Rejected>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { entry, search } = self.get_mut();
        while let Some(engine) = ready!(entry.poll_undelayed(cx)) {
            match ready!(R::poll_find(&engine, search, cx)) {
                Ok(runner) => {
                    return Poll::Ready(Ok(Owned {
                        entry: entry.moved(),
                        binds_permit: false,
                        engine,
                        runner,
                    }));
                }
                Err(reason) => entry.refuse(reason),
            }
        }
        Poll::Ready(Err(entry.take_rejected()))
    }
}

#[doc(hidden)]
impl<R> Owned<R> {
    /// Hands the permit to the body, for `permit = name`.
    pub fn take_permit(&mut self) -> Permit {
        self.binds_permit = true;
        self.entry.take_permit()
    }
}

/// Stands in for a missing `classify`.
#[doc(hidden)]
#[inline]
#[must_use]
pub fn unclassified<T>(_: &T) -> Outcome {
    Outcome::Normal
}

/// Tokio drops a runtime's tasks while its other workers may still be polling. Each of them notices
/// the shutdown within `event_interval` polls, 61 by default, so this leaves room for 1,000 workers.
const POLLS_TO_OUTLAST_A_SHUTDOWN: usize = 1 << 16;

/// A shutdown took the work, and with it the arguments that the fallback needs. No value is left
/// to return.
///
/// # Panics
///
/// Unless the caller is a task of that runtime, which is dropped first. Waiting for ever instead
/// would hang a `block_on`, and Tokio does not tell the two apart.
#[doc(hidden)]
pub async fn lost<T>(rejected: Rejected) -> T {
    let mut polls = 0..POLLS_TO_OUTLAST_A_SHUTDOWN;
    poll_fn(|cx| match polls.next() {
        Some(_) => {
            cx.waker().wake_by_ref();
            Poll::Pending
        }
        None => Poll::Ready(()),
    })
    .await;
    panic!("{rejected}, and its `fallback` needs an argument that was lost with the work")
}
