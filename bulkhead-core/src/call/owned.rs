//! What `blocking` and `detach` share: work that owns its permit, and so can outlive its caller.

use std::future::poll_fn;
use std::task::{Context, Poll};

use super::entry::Entry;
use super::permit::Permit;
use crate::engine::Engine;
use crate::engine::limiter::Delay;
use crate::util::shared::Shared;
use crate::values::outcome::Outcome;
use crate::values::rejected::{Reason, Rejected};

/// An admitted call, with a thread or a runtime to run it on.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "only expansions see it")]
pub struct Owned<R> {
    /// `None` once the body has been handed it.
    pub(super) permit: Option<Permit>,
    /// It is part of the work, so it too outlives the caller.
    pub(super) delay: Option<Delay>,
    pub(super) engine: Shared<Engine>,
    pub(super) runner: R,
}

pub(crate) trait Runner: Sized {
    /// What is remembered between polls.
    type Search: Default;

    fn poll_find(
        engine: &Engine,
        search: &mut Self::Search,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Self, Reason>>;
}

/// Everything that can refuse the call happens here, while a fallback still has the arguments.
#[inline]
pub(crate) async fn admit<R: Runner>(mut entry: Entry) -> Result<Owned<R>, Rejected> {
    let (permit, delay) = poll_fn(|cx| entry.poll_take_undelayed(cx)).await?;
    let mut search = R::Search::default();
    match poll_fn(|cx| R::poll_find(&permit.engine, &mut search, cx)).await {
        Ok(runner) => Ok(Owned {
            engine: permit.engine.clone(),
            permit: Some(permit),
            delay,
            runner,
        }),
        Err(reason) => {
            entry = Entry::holding(Some(permit));
            entry = Entry::rejected(entry.refuse(reason));
            entry.admitted().await;
            Err(entry.take_rejected())
        }
    }
}

#[doc(hidden)]
impl<R> Owned<R> {
    /// Hands the permit to the body, for `permit = name`.
    pub fn take_permit(&mut self) -> Permit {
        self.permit.take().expect("the attribute binds it once")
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
