//! The layer for tonic's servers, services and channels.

use std::fmt;
use std::time::Duration;

use tower_layer::Layer;

use super::{GrpcTimeout, TonicBulkhead};
use crate::tower::BulkheadLayer;
use crate::tower::http::Options;
use crate::values::context::CallContext;
use crate::values::outcome::Outcome;

impl<C, K, X> BulkheadLayer<C, K, X> {
    /// Answers a rejected call with `UNAVAILABLE` or `RESOURCE_EXHAUSTED` instead of an error.
    pub fn for_tonic(self) -> TonicLayer<C, K, X> {
        let options = Options {
            holds_for_body: true,
            retry_after: None,
        };
        TonicLayer {
            layer: self,
            options,
        }
    }
}

/// A [`BulkheadLayer`] that turns rejections into statuses, from [`BulkheadLayer::for_tonic`].
///
/// A call keeps its permit until its status is sent or its client leaves, so a streaming reply holds
/// one from start to end. Give long-lived streams a pool of their own, with a fixed `max`.
///
/// An adaptive pool counts the inner service's `RESOURCE_EXHAUSTED` and `UNAVAILABLE` as
/// [`Overloaded`](Outcome::Overloaded), also at the end of a stream. So it does HTTP's 429, 502, 503
/// and 504, and the inner service's errors: a channel fails when it cannot connect, loses its
/// connection or times out. If middleware inside this layer has errors of its own, tell them apart
/// with [`classify_with`](Self::classify_with).
///
/// The pool [ignores](Outcome::Ignore) an inner pool's rejection of one key or of an oversized call,
/// as a status or as an error.
#[derive(Clone)]
#[must_use = "a layer does nothing until it wraps a service"]
pub struct TonicLayer<C = (), K = (), X = ()> {
    layer: BulkheadLayer<C, K, X>,
    options: Options,
}

impl<C, K, X> TonicLayer<C, K, X> {
    /// Adds `grpc-retry-pushback-ms` to this layer's rejections, rounded up. Clients that have a
    /// gRPC retry policy wait that long.
    ///
    /// A rejection's own [`retry_after`](crate::Rejected::retry_after) is sent if that is longer. An
    /// [`Oversized`](crate::Reason::Oversized) call gets no pushback, since it would fail again.
    pub fn retry_after(mut self, duration: Duration) -> Self {
        self.options.retry_after = Some(duration);
        self
    }

    /// Takes each call's `grpc-timeout` header as the deadline of its [`CallContext`]. A client sets
    /// that header with `Request::set_timeout`.
    ///
    /// The timeout then ends the call's wait in this layer's queue, with
    /// [`TimedOut`](crate::Reason::TimedOut). A call that has waited is passed on with the header
    /// lowered to what is left. On a server, the timeout also ends the waits of the guarded calls
    /// that the method makes.
    ///
    /// A call that fails as its timeout ends may have spent that time in the queue. So an adaptive
    /// pool takes it for a call that its caller dropped, and goes by how long it ran.
    ///
    /// The context keeps its priority, and its own deadline if that is earlier. That deadline is
    /// never written to the header, and a call without a valid header is passed on as it is.
    ///
    /// ```
    /// use bulkhead_core::Pool;
    /// use bulkhead_core::tonic::{GrpcTimeout, TonicBulkhead};
    /// use bulkhead_core::tower::BulkheadLayer;
    /// use tower::Layer;
    /// # type Channel = ();
    ///
    /// fn guard(channel: Channel, vendor: Pool) -> TonicBulkhead<Channel, (), (), GrpcTimeout> {
    ///     BulkheadLayer::new(vendor).for_tonic().grpc_timeout().layer(channel)
    /// }
    /// ```
    pub fn grpc_timeout(self) -> TonicLayer<C, K, GrpcTimeout<X>> {
        TonicLayer {
            layer: self.layer.map_context(GrpcTimeout),
            options: self.options,
        }
    }
}

impl<C, X> TonicLayer<C, (), X> {
    /// As [`BulkheadLayer::classify_with`]. It replaces the default, and sees the HTTP response
    /// before its body: a call that failed before its first reply has `grpc-status` in the headers.
    pub fn classify_with<T, E, K>(self, classify: K) -> TonicLayer<C, K, X>
    where
        K: Fn(&Result<T, E>) -> Outcome + Clone,
    {
        TonicLayer {
            layer: self.layer.classify_with(classify),
            options: self.options,
        }
    }
}

impl<C, K> TonicLayer<C, K> {
    /// As [`BulkheadLayer::context_with`].
    pub fn context_with<R, X>(self, context: X) -> TonicLayer<C, K, X>
    where
        X: Fn(&R) -> CallContext,
    {
        TonicLayer {
            layer: self.layer.context_with(context),
            options: self.options,
        }
    }
}

impl<C, K> TonicLayer<C, K, GrpcTimeout> {
    /// As [`BulkheadLayer::context_with`]. The earlier of its deadline and the header's holds.
    pub fn context_with<R, X>(self, context: X) -> TonicLayer<C, K, GrpcTimeout<X>>
    where
        X: Fn(&R) -> CallContext,
    {
        TonicLayer {
            layer: self.layer.map_context(|_| GrpcTimeout(context)),
            options: self.options,
        }
    }
}

impl<S: Clone, C: Clone, K: Clone, X: Clone> Layer<S> for TonicLayer<C, K, X> {
    type Service = TonicBulkhead<S, C, K, X>;

    fn layer(&self, inner: S) -> Self::Service {
        TonicBulkhead {
            // Only a clone can undo `poll_ready`, which on a `Channel` takes a slot in its buffer.
            bulkhead: self.layer.layer(inner).clone(),
            options: self.options,
        }
    }
}

impl<C, K, X> fmt::Debug for TonicLayer<C, K, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TonicLayer")
            .field("layer", &self.layer)
            .field("options", &self.options)
            .finish()
    }
}
