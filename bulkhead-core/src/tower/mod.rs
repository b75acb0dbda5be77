//! A pool as tower middleware, for clients and servers.
//!
//! ```
//! use bulkhead_core::Pool;
//! use bulkhead_core::tower::BulkheadLayer;
//! use tower::{BoxError, ServiceBuilder, ServiceExt};
//!
//! struct Upload {
//!     tenant: String,
//!     bytes: Vec<u8>,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), BoxError> {
//! let memory = Pool::builder("uploads").max(1024).max_per_key(256).build()?;
//! let layer = BulkheadLayer::new(memory).claim_with(|upload: &Upload, claim| {
//!     claim.key(&upload.tenant).weight(upload.bytes.len())
//! });
//! let store = ServiceBuilder::new()
//!     .layer(layer)
//!     .service_fn(|upload: Upload| async move { Ok::<_, BoxError>(upload.bytes.len()) });
//!
//! let upload = Upload { tenant: "acme".into(), bytes: vec![0; 100] };
//! assert_eq!(store.oneshot(upload).await?, 100);
//! # Ok(()) }
//! ```

mod inner;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use self::inner::{Deferred, Inner};
use crate::call::entry::Entry;
use crate::engine::request::Mode;
use crate::pool::Pool;
use crate::pool::claim::Claim;
use crate::values::rejected::Rejected;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Guards services with a pool. Every service that it wraps shares that pool.
#[derive(Clone)]
pub struct BulkheadLayer<C = ()> {
    pool: Pool,
    claim: C,
}

impl BulkheadLayer {
    /// Each request takes one permit from `pool`.
    #[must_use]
    pub fn new(pool: Pool) -> Self {
        Self { pool, claim: () }
    }

    /// Takes each request's [`key`](Claim::key) and [`weight`](Claim::weight) from the request.
    pub fn claim_with<R, C>(self, claim: C) -> BulkheadLayer<C>
    where
        C: Fn(&R, Claim) -> Claim,
    {
        let pool = self.pool;
        BulkheadLayer { pool, claim }
    }
}

impl<S, C: Clone> Layer<S> for BulkheadLayer<C> {
    type Service = Bulkhead<S, C>;

    fn layer(&self, inner: S) -> Self::Service {
        let (inner, layer) = (Inner::new(inner), self.clone());
        Bulkhead { inner, layer }
    }
}

impl<C> fmt::Debug for BulkheadLayer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BulkheadLayer")
            .field("pool", &self.pool.name())
            .finish_non_exhaustive()
    }
}

/// Sealed: nothing outside this crate can name it.
mod sealed {
    use super::Claim;

    /// `()`, or the closure that `claim_with` was given.
    pub trait Describes<R> {
        fn describe(&self, request: &R, claim: Claim) -> Claim;
    }

    impl<R> Describes<R> for () {
        #[inline]
        fn describe(&self, _: &R, claim: Claim) -> Claim {
            claim
        }
    }

    impl<R, F: Fn(&R, Claim) -> Claim> Describes<R> for F {
        #[inline]
        fn describe(&self, request: &R, claim: Claim) -> Claim {
            self(request, claim)
        }
    }
}

pub(crate) use sealed::Describes;

/// A service behind a pool, from [`BulkheadLayer`].
///
/// Admission happens in `call`. `poll_ready` only asks the inner service, so an idle clone holds no
/// permit and a full pool does not stall a connection or a router. The permit is released when the
/// response future completes or is dropped.
///
/// # Requests that queue
///
/// The inner service need not be `Clone`. A request that queues is sent once it has been admitted and
/// the inner service is ready again.
///
/// - A `Bulkhead` that is itself a clone gives each such request its own clone of the inner service.
///   What `poll_ready` reserved, such as a slot in a shared `Buffer`, is given back while a request
///   waits and when one is rejected. If you build a `Bulkhead` for each request, call a clone of it.
/// - Any other lends its one inner service to those requests, in turn, and is always ready until they
///   have been sent. What `poll_ready` reserved is kept for the next request to be sent.
#[derive(Clone)]
pub struct Bulkhead<S, C = ()> {
    inner: Inner<S>,
    layer: BulkheadLayer<C>,
}

impl<S: fmt::Debug, C> fmt::Debug for Bulkhead<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bulkhead")
            .field("inner", &self.inner)
            .field("pool", &self.layer.pool.name())
            .finish()
    }
}

impl<S, C> Bulkhead<S, C> {
    #[inline]
    pub(crate) fn poll_inner<R>(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>>
    where
        S: Service<R>,
    {
        self.inner.poll_ready(cx)
    }
}

impl<S, C, R> Service<R> for Bulkhead<S, C>
where
    S: Service<R>,
    C: Describes<R>,
{
    type Response = S::Response;
    type Error = Error<S::Error>;
    type Future = ResponseFuture<S, R>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.poll_inner(cx).map_err(Error::Inner)
    }

    #[inline]
    fn call(&mut self, request: R) -> Self::Future {
        let claim = self.layer.claim.describe(&request, self.layer.pool.claim());
        let mut entry = claim.enter(Mode::Wait);
        let (running, deferred) = match (entry.decision(), self.inner.here()) {
            (Some(true), Some(service)) => (Some(service.call(request)), None),
            (decision, _) => {
                self.inner.give_up_readiness();
                let defer = || Box::new(self.inner.defer(request));
                (None, (decision != Some(false)).then(defer))
            }
        };
        ResponseFuture {
            running,
            deferred,
            entry: entry.moved(),
        }
    }
}

pin_project! {
    /// The response of a [`Bulkhead`]. Dropping it frees its permit or its place in the queue.
    #[must_use = "futures do nothing unless they are polled"]
    pub struct ResponseFuture<S, R> where S: Service<R> {
        // Fields drop in this order: the work, then its permit.
        #[pin]
        running: Option<S::Future>,
        deferred: Option<Box<Deferred<S, R>>>,
        entry: Entry,
    }
}

impl<S: Service<R>, R> ResponseFuture<S, R> {
    /// Polls for the response, and leaves the permit in the entry.
    #[inline]
    pub(crate) fn poll_response(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<<Self as Future>::Output> {
        let mut this = self.project();
        if this.running.is_none() {
            if !ready!(this.entry.poll_admitted(cx)) {
                return Poll::Ready(Err(Error::Rejected(this.entry.take_rejected())));
            }
            let started = ready!(start_deferred(this.deferred, cx)).map_err(Error::Inner)?;
            this.running.set(Some(started));
        }
        let running = this.running.as_mut().as_pin_mut();
        let response = ready!(running.expect("it has been started").poll(cx));
        this.running.set(None);
        Poll::Ready(response.map_err(Error::Inner))
    }

    #[inline]
    pub(crate) fn entry(self: Pin<&mut Self>) -> &mut Entry {
        self.project().entry
    }
}

#[cold]
fn start_deferred<S: Service<R>, R>(
    deferred: &mut Option<Box<Deferred<S, R>>>,
    cx: &mut Context<'_>,
) -> Poll<Result<S::Future, S::Error>> {
    let mut call = deferred.take().expect("polled after completion");
    if call.poll_ready(cx)?.is_pending() {
        *deferred = Some(call);
        return Poll::Pending;
    }
    Poll::Ready(Ok(call.call()))
}

impl<S: Service<R>, R> Future for ResponseFuture<S, R> {
    type Output = Result<S::Response, Error<S::Error>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(self.as_mut().poll_response(cx));
        self.entry().release();
        Poll::Ready(outcome)
    }
}

impl<S: Service<R>, R> fmt::Debug for ResponseFuture<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ResponseFuture").field(&self.entry).finish()
    }
}

/// The error of a [`Bulkhead`]. It is not boxed, so a rejection allocates nothing.
///
/// It converts into tower's `BoxError`, with `?` or in the next layer, as the value inside it: the
/// box downcasts to [`Rejected`] or to the inner error. That conversion rules out implementing
/// `std::error::Error`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error<E> {
    /// The pool refused the request, which never reached the inner service.
    Rejected(Rejected),
    /// The inner service failed.
    Inner(E),
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejected) => rejected.fmt(f),
            Self::Inner(error) => error.fmt(f),
        }
    }
}

impl<E: Into<BoxError>> From<Error<E>> for BoxError {
    fn from(error: Error<E>) -> Self {
        match error {
            Error::Rejected(rejected) => rejected.into(),
            Error::Inner(error) => error.into(),
        }
    }
}
