//! The layer for axum's routers and handlers.

use std::fmt;
use std::time::Duration;

use tower_layer::Layer;

use super::AxumBulkhead;
use crate::tower::BulkheadLayer;
use crate::tower::http::Options;
use crate::values::context::CallContext;
use crate::values::outcome::Outcome;

impl<C, K, X> BulkheadLayer<C, K, X> {
    /// Answers a rejected request with a 503 or a 429 instead of an error, as axum's routers need.
    pub fn for_axum(self) -> AxumLayer<C, K, X> {
        AxumLayer {
            layer: self,
            options: Options::default(),
        }
    }
}

/// A [`BulkheadLayer`] that turns rejections into responses, from [`BulkheadLayer::for_axum`].
///
/// An adaptive pool counts the inner service's 429, 502, 503 and 504 as
/// [`Overloaded`](Outcome::Overloaded), and gRPC's `RESOURCE_EXHAUSTED` and `UNAVAILABLE` too. It
/// [ignores](Outcome::Ignore) an inner pool's rejection of one key or of an oversized call, as a
/// response or as an error.
#[derive(Clone)]
#[must_use = "a layer does nothing until it wraps a service"]
pub struct AxumLayer<C = (), K = (), X = ()> {
    layer: BulkheadLayer<C, K, X>,
    options: Options,
}

impl<C, K, X> AxumLayer<C, K, X> {
    /// Keeps the permit until the response's body ends, fails or is dropped, as it is when the client
    /// disconnects. By default the permit is released when the handler returns.
    ///
    /// A large frame is passed on in pieces of 64 KiB, without copying, so the permit lasts until
    /// all that is unsent fits the server's and the socket's buffers. Middleware outside this layer
    /// that collects the body, as a cache does, ends the permit when it has done so.
    ///
    /// A client that reads slowly holds a permit for as long as it likes, so give the server a
    /// timeout. An adaptive pool takes that time for the handler's.
    ///
    /// An upgraded connection, such as a WebSocket, is not a body. Take its permit in the handler,
    /// and move that into `on_upgrade`.
    pub fn hold_until_body_ends(mut self) -> Self {
        self.options.holds_for_body = true;
        self
    }

    /// Adds a `Retry-After` header to this layer's rejections, in whole seconds, rounded up.
    ///
    /// A rejection's own [`retry_after`](crate::Rejected::retry_after) is sent if that is longer. An
    /// [`Oversized`](crate::Reason::Oversized) request gets no header, since it would fail again.
    pub fn retry_after(mut self, duration: Duration) -> Self {
        self.options.retry_after = Some(duration);
        self
    }
}

impl<C, X> AxumLayer<C, (), X> {
    /// As [`BulkheadLayer::classify_with`]. It replaces the default, so do this where a 429 from your
    /// own code is about one client and not about load.
    pub fn classify_with<T, E, K>(self, classify: K) -> AxumLayer<C, K, X>
    where
        K: Fn(&Result<T, E>) -> Outcome + Clone,
    {
        AxumLayer {
            layer: self.layer.classify_with(classify),
            options: self.options,
        }
    }
}

impl<C, K> AxumLayer<C, K> {
    /// As [`BulkheadLayer::context_with`].
    pub fn context_with<R, X>(self, context: X) -> AxumLayer<C, K, X>
    where
        X: Fn(&R) -> CallContext,
    {
        AxumLayer {
            layer: self.layer.context_with(context),
            options: self.options,
        }
    }
}

impl<S: Clone, C: Clone, K: Clone, X: Clone> Layer<S> for AxumLayer<C, K, X> {
    type Service = AxumBulkhead<S, C, K, X>;

    fn layer(&self, inner: S) -> Self::Service {
        AxumBulkhead {
            // `Handler::layer` wraps anew for each request, and only a clone can undo `poll_ready`.
            bulkhead: self.layer.layer(inner).clone(),
            options: self.options,
        }
    }
}

impl<C, K, X> fmt::Debug for AxumLayer<C, K, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AxumLayer")
            .field("layer", &self.layer)
            .field("options", &self.options)
            .finish()
    }
}
