//! Rejections as HTTP responses.
//!
//! A [`Rejected`] is a response: 429 for [`KeyFull`](Reason::KeyFull) and 503 otherwise, with a body
//! that names neither the pool nor the key. The `Rejected` itself is in the response's extensions,
//! for your own middleware.
//!
//! ```
//! use axum::{Router, routing::get};
//! use bulkhead_core::tower::BulkheadLayer;
//! use bulkhead_core::{Pool, Rejected, bulkhead};
//!
//! #[bulkhead(pool = "search", max = 20)]
//! async fn search() -> Result<&'static str, Rejected> {
//!     Ok("results")
//! }
//!
//! let exports = Pool::builder("exports").max(2).register()?;
//! let exports = BulkheadLayer::new(exports).for_axum().hold_until_body_ends();
//!
//! let app: Router = Router::new()
//!     .route("/search", get(search))
//!     .route("/export", get(|| async { "rows" }).layer(exports));
//! # Ok::<(), bulkhead_core::ConfigError>(())
//! ```
//!
//! A handler is admitted after its extractors have run. To refuse a request before its body is read,
//! use the layer.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum_core::body::Body;
use axum_core::response::{IntoResponse, Response};
use http::StatusCode;
use http_body::{Body as HttpBody, Frame, SizeHint};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::call::held::Held;
use crate::tower::{Bulkhead, BulkheadLayer, Describes, Error};
use crate::values::rejected::{Reason, Rejected};

impl IntoResponse for Rejected {
    fn into_response(self) -> Response {
        let status = match self.reason() {
            Reason::KeyFull => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        let mut response = (status, status.canonical_reason().unwrap_or_default()).into_response();
        response.extensions_mut().insert(self);
        response
    }
}

impl<C> BulkheadLayer<C> {
    /// Answers a rejected request with a 503 or a 429 instead of an error, as axum's routers need.
    pub fn for_axum(self) -> AxumLayer<C> {
        AxumLayer {
            layer: self,
            holds_for_body: false,
        }
    }
}

/// A [`BulkheadLayer`] that turns rejections into responses, from [`BulkheadLayer::for_axum`].
#[derive(Clone)]
#[must_use = "a layer does nothing until it wraps a service"]
pub struct AxumLayer<C = ()> {
    layer: BulkheadLayer<C>,
    holds_for_body: bool,
}

impl<C> AxumLayer<C> {
    /// Keeps the permit until the response's body ends, fails or is dropped, as it is when the client
    /// disconnects. By default the permit is released when the handler returns.
    ///
    /// A client that reads slowly then holds a permit for as long as it likes, so give the server a
    /// timeout.
    pub fn hold_until_body_ends(mut self) -> Self {
        self.holds_for_body = true;
        self
    }
}

impl<S: Clone, C: Clone> Layer<S> for AxumLayer<C> {
    type Service = AxumBulkhead<S, C>;

    fn layer(&self, inner: S) -> Self::Service {
        AxumBulkhead {
            // `Handler::layer` wraps anew for each request, and only a clone can undo `poll_ready`.
            bulkhead: self.layer.layer(inner).clone(),
            holds_for_body: self.holds_for_body,
        }
    }
}

impl<C> fmt::Debug for AxumLayer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AxumLayer")
            .field("layer", &self.layer)
            .field("holds_for_body", &self.holds_for_body)
            .finish()
    }
}

/// A [`Bulkhead`] that turns rejections into responses, from [`AxumLayer`].
#[derive(Clone)]
pub struct AxumBulkhead<S, C = ()> {
    bulkhead: Bulkhead<S, C>,
    holds_for_body: bool,
}

impl<S, C, R> Service<R> for AxumBulkhead<S, C>
where
    S: Service<R, Response: IntoResponse>,
    C: Describes<R>,
{
    type Response = Response;
    type Error = S::Error;
    type Future = ResponseFuture<S, R>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.bulkhead.poll_inner(cx)
    }

    fn call(&mut self, request: R) -> Self::Future {
        ResponseFuture {
            inner: self.bulkhead.call(request),
            holds_for_body: self.holds_for_body,
        }
    }
}

impl<S: fmt::Debug, C> fmt::Debug for AxumBulkhead<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AxumBulkhead")
            .field("bulkhead", &self.bulkhead)
            .field("holds_for_body", &self.holds_for_body)
            .finish()
    }
}

pin_project! {
    /// The response of an [`AxumBulkhead`]. Dropping it frees its permit or its place in the queue.
    #[must_use = "futures do nothing unless they are polled"]
    pub struct ResponseFuture<S, R> where S: Service<R> {
        #[pin]
        inner: crate::tower::ResponseFuture<S, R>,
        holds_for_body: bool,
    }
}

impl<S: Service<R, Response: IntoResponse>, R> Future for ResponseFuture<S, R> {
    type Output = Result<Response, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let outcome = ready!(this.inner.as_mut().poll_response(cx));
        let entry = this.inner.entry();
        let outcome = match outcome {
            Ok(response) if *this.holds_for_body => {
                let hold = |body| Body::new(HeldBody(Some(entry.take_permit().hold(body))));
                Ok(response.into_response().map(hold))
            }
            Ok(response) => Ok(response.into_response()),
            Err(Error::Rejected(rejected)) => Ok(rejected.into_response()),
            Err(Error::Inner(error)) => Err(error),
        };
        entry.release();
        Poll::Ready(outcome)
    }
}

impl<S: Service<R>, R> fmt::Debug for ResponseFuture<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

/// `None` once the body has ended.
struct HeldBody(Option<Held<Body>>);

impl HttpBody for HeldBody {
    type Data = <Body as HttpBody>::Data;
    type Error = <Body as HttpBody>::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, Self::Error>>> {
        let Some(body) = self.0.as_deref_mut() else {
            return Poll::Ready(None);
        };
        let frame = ready!(Pin::new(body).poll_frame(cx));
        if !matches!(frame, Some(Ok(_))) {
            self.0 = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_deref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        (self.0.as_deref()).map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}
