//! The service, which asks for admission.

use std::fmt;
use std::task::{Context, Poll};

use tower_service::Service;

use super::closures::{Classifies, Describes};
use super::inner::Inner;
use super::scope::{Scope, Scopes};
use super::{BulkheadLayer, Error, ResponseFuture};
use crate::engine::request::Mode;
use crate::values::excess::Excess;

/// A service behind a pool, from [`BulkheadLayer`].
///
/// Admission happens in `call`, when the request's key and weight are known. `poll_ready` only asks
/// the inner service, so an idle clone holds no permit and a full pool does not stall a connection
/// or a router. The permit is released when the response future completes or is dropped.
///
/// # Requests that queue
///
/// The inner service need not be `Clone`. A request that queues is sent once it has been admitted and
/// the inner service is ready again. If it is dropped before that, no rate or budget is charged.
///
/// - A `Bulkhead` that is itself a clone gives each such request its own clone of the inner service.
///   What `poll_ready` reserved, such as a slot in a shared `Buffer`, is given back while a request
///   waits and when one is rejected. If you build a `Bulkhead` for each request, call a clone of it.
/// - Any other lends its one inner service to those requests, in turn, and is always ready until they
///   have been sent. What `poll_ready` reserved is kept for the next request to be sent.
#[derive(Clone)]
pub struct Bulkhead<S, C = (), K = (), X = ()> {
    pub(super) inner: Inner<S>,
    pub(super) layer: BulkheadLayer<C, K, X>,
}

impl<S, C, K, X> Bulkhead<S, C, K, X> {
    #[inline]
    pub(crate) fn poll_inner<R>(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>>
    where
        S: Service<R>,
    {
        self.inner.poll_ready(cx)
    }
}

impl<S, C, K, X, R> Service<R> for Bulkhead<S, C, K, X>
where
    S: Service<R>,
    C: Describes<R>,
    K: Classifies<S::Response, S::Error>,
    X: Scopes<R>,
{
    type Response = S::Response;
    type Error = Error<S::Error>;
    type Future = ResponseFuture<S, R, K, X::Scope>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.poll_inner(cx).map_err(Error::Inner)
    }

    #[inline]
    fn call(&mut self, request: R) -> Self::Future {
        let scope = self.layer.context.scope_of(&request);
        scope.enter(|| {
            let classify = self.layer.classify.clone();
            let entry = self.layer.claim_for(&request).enter(Mode::Wait);
            let mut excess = Excess::default();
            let (running, deferred) = match (entry.decision(), self.inner.here()) {
                (Some(true), Some(service)) => (Some(excess.watch(|| service.call(request))), None),
                (decision, _) => {
                    self.inner.give_up_readiness();
                    let defer = || Box::new(self.inner.defer(request));
                    (None, (decision != Some(false)).then(defer))
                }
            };
            ResponseFuture::new(running, deferred, entry, excess, classify, scope)
        })
    }
}

impl<S: fmt::Debug, C, K, X> fmt::Debug for Bulkhead<S, C, K, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bulkhead")
            .field("inner", &self.inner)
            .field("pool", &self.layer.pool.name())
            .finish()
    }
}
