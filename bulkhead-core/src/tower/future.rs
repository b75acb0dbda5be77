//! One request's life: it waits, runs, and gives its permit back.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower_service::Service;

use super::Error;
use super::closures::Classifies;
use super::inner::Deferred;
use super::scope::Scope;
use crate::call::entry::Entry;
use crate::util::cancellation::cancel;
use crate::values::excess::Excess;
use crate::values::outcome::Outcome;
use crate::values::rejected::Rejected;

pin_project! {
    /// The response of a [`Bulkhead`](super::Bulkhead). Dropping it frees its permit or its place in
    /// the queue.
    #[must_use = "futures do nothing unless they are polled"]
    pub struct ResponseFuture<S, R, K = (), Z = ()> where S: Service<R> {
        // Fields drop in this order: the work, then its permit.
        #[pin]
        running: Option<S::Future>,
        deferred: Option<Box<Deferred<S, R>>>,
        call: Unanswered,
        classify: K,
        scope: Z,
    }
}

/// The entry is emptied when the answer comes, so a permit that is still here was cancelled.
pub(super) struct Unanswered {
    pub(super) entry: Entry,
    /// Whether the inner service has been called.
    is_sent: bool,
    pub(super) excess: Excess,
}

impl Unanswered {
    /// Gives the permit back as that of a call whose caller has gone.
    #[cold]
    pub(super) fn cancel(&mut self) {
        if !self.is_sent && self.entry.is_admitted() {
            self.entry.refund();
        }
        cancel(|| self.entry = Entry::default());
    }
}

impl Drop for Unanswered {
    #[inline]
    fn drop(&mut self) {
        if self.entry.is_admitted() || self.entry.is_delayed() {
            self.cancel();
        }
    }
}

type Answer<S, R> = Result<<S as Service<R>>::Response, <S as Service<R>>::Error>;

impl<S, R, K, Z> ResponseFuture<S, R, K, Z>
where
    S: Service<R>,
    K: Classifies<S::Response, S::Error>,
    Z: Scope<R>,
{
    #[inline]
    pub(super) fn new(
        running: Option<S::Future>,
        deferred: Option<Box<Deferred<S, R>>>,
        entry: Entry,
        excess: Excess,
        classify: K,
        scope: Z,
    ) -> Self {
        Self {
            call: Unanswered {
                entry,
                is_sent: running.is_some(),
                excess,
            },
            running,
            deferred,
            classify,
            scope,
        }
    }

    /// Polls for the inner service's answer, classifies it, and leaves the permit in the entry.
    #[inline]
    pub(super) fn poll_answer(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Answer<S, R>, Rejected>> {
        self.scope.enter(|| self.poll_in_scope(cx))
    }

    #[inline]
    fn poll_in_scope(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Answer<S, R>, Rejected>> {
        let mut this = self.project();
        let answer = 'answer: {
            if this.running.is_none() {
                if !ready!(this.call.entry.poll_admitted(cx)) {
                    return Poll::Ready(Err(this.call.entry.take_rejected()));
                }
                match ready!(start_deferred(this.deferred, this.call, *this.scope, cx)) {
                    Ok(started) => this.running.set(Some(started)),
                    Err(error) => break 'answer Err(error),
                }
            }
            let running = this.running.as_mut().as_pin_mut();
            let running = running.expect("it has been started");
            ready!(this.call.excess.watch(|| running.poll(cx)))
        };
        this.running.set(None);
        if K::IS_GIVEN {
            this.call.entry.report(this.classify.classify(&answer));
        }
        Poll::Ready(Ok(answer))
    }

    #[inline]
    pub(super) fn call(self: Pin<&mut Self>) -> &mut Unanswered {
        self.project().call
    }

    #[cfg(any(feature = "axum", feature = "tonic"))]
    pub(super) fn has_timed_out(&self) -> bool {
        self.scope.has_timed_out()
    }
}

#[cold]
fn start_deferred<S: Service<R>, R>(
    deferred: &mut Option<Box<Deferred<S, R>>>,
    call: &mut Unanswered,
    scope: impl Scope<R>,
    cx: &mut Context<'_>,
) -> Poll<Result<S::Future, S::Error>> {
    let mut unsent = deferred.take().expect("polled after completion");
    if call.excess.watch(|| unsent.poll_ready(cx))?.is_pending() {
        *deferred = Some(unsent);
        return Poll::Pending;
    }
    scope.refresh(unsent.request());
    call.is_sent = true;
    Poll::Ready(Ok(call.excess.watch(|| unsent.call())))
}

impl<S, R, K, Z> Future for ResponseFuture<S, R, K, Z>
where
    S: Service<R>,
    K: Classifies<S::Response, S::Error>,
    Z: Scope<R>,
{
    type Output = Result<S::Response, Error<S::Error>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(match ready!(self.as_mut().poll_answer(cx)) {
            Ok(answer) => {
                let Unanswered { entry, excess, .. } = self.call();
                let is_excess = match answer {
                    Ok(_) => excess.explains_response(),
                    Err(_) => excess.explains_error(),
                };
                if is_excess && !K::IS_GIVEN {
                    entry.report(Outcome::Ignore);
                }
                *entry = Entry::default();
                answer.map_err(Error::Inner)
            }
            Err(rejected) => Err(Error::Rejected(rejected)),
        })
    }
}

impl<S: Service<R>, R, K, Z> fmt::Debug for ResponseFuture<S, R, K, Z> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ResponseFuture")
            .field(&self.call.entry)
            .finish()
    }
}
