//! What the layers for axum and tonic share: a rejection is a response, and a body can keep a permit.

mod body;
mod outcome;

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body::Body;
use tower_service::Service;

pub(crate) use self::body::HeldBody;
use super::ResponseFuture;
use super::closures::Classifies;
use super::future::Unanswered;
use super::scope::Scope;
use crate::call::entry::Entry;
use crate::values::outcome::Outcome;
use crate::values::rejected::{Reason, Rejected};

/// A framework's type of body, and with it the framework's way of saying no.
pub(crate) trait Framework: Body<Data = Bytes> + Unpin + Sized {
    /// What the inner service's failure to give any response says about its load.
    const NO_RESPONSE: Outcome;

    fn rejection(rejected: Rejected, retry_after: Option<Duration>) -> Response<Self>;

    fn boxed(body: HeldBody<Self>) -> Self;
}

/// Whether the caller is over its own limit, and the server may well have room for others.
pub(crate) fn is_callers_excess(rejected: &Rejected) -> bool {
    rejected.obstacle().is_about_key()
}

/// How a layer replies.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) holds_for_body: bool,
    pub(crate) retry_after: Option<Duration>,
}

impl Options {
    /// The longer of the layer's wait and the rejection's, unless waiting cannot help.
    fn retry_after(&self, rejected: &Rejected) -> Option<Duration> {
        let wait = self.retry_after.max(rejected.retry_after());
        wait.filter(|_| rejected.reason() != Reason::Oversized)
    }
}

impl<S, R, K, Z> ResponseFuture<S, R, K, Z>
where
    S: Service<R>,
    K: Classifies<S::Response, S::Error>,
    Z: Scope<R>,
{
    /// Polls for a response, be it the inner service's or a rejection.
    pub(crate) fn poll_reply<B: Framework>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        options: &Options,
        convert: impl FnOnce(S::Response) -> Response<B>,
    ) -> Poll<Result<Response<B>, S::Error>> {
        let mut reply = match ready!(self.as_mut().poll_answer(cx)) {
            Ok(answer) => answer.map(convert),
            Err(rejected) => {
                let retry_after = options.retry_after(&rejected);
                return Poll::Ready(Ok(B::rejection(rejected, retry_after)));
            }
        };
        let classifies = !K::IS_GIVEN;
        // It failed when its client stopped waiting, which may be because of its wait in our queue.
        if classifies && outcome::is_failure(&reply) && self.has_timed_out() {
            self.call().cancel();
            return Poll::Ready(reply);
        }
        let Unanswered { entry, excess, .. } = self.call();
        if classifies {
            entry.report(match &reply {
                Ok(response) => outcome::of_head(response, *excess),
                Err(_) if excess.explains_error() => Outcome::Ignore,
                Err(_) => B::NO_RESPONSE,
            });
        }
        if options.holds_for_body {
            let excess = classifies.then_some(*excess);
            let hold = |body| B::boxed(HeldBody::new(body, entry.take_permit(), excess));
            reply = reply.map(|response| response.map(hold));
        }
        *entry = Entry::default();
        Poll::Ready(reply)
    }
}
