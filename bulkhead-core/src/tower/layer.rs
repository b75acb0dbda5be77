//! The layer, which holds what all of its services share.

use std::fmt;
use std::panic::Location;

use tower_layer::Layer;

use super::Bulkhead;
use super::closures::Describes;
use super::inner::Inner;
use crate::pool::Pool;
use crate::pool::claim::Claim;
use crate::values::context::CallContext;
use crate::values::outcome::Outcome;

/// Guards services with a pool. Every service that it wraps shares that pool.
///
/// `C`, `K` and `X` are the closures of [`claim_with`](Self::claim_with),
/// [`classify_with`](Self::classify_with) and [`context_with`](Self::context_with).
#[derive(Clone)]
pub struct BulkheadLayer<C = (), K = (), X = ()> {
    pub(super) pool: Pool,
    site: &'static Location<'static>,
    claim: C,
    pub(super) classify: K,
    pub(super) context: X,
}

impl BulkheadLayer {
    /// Each request takes one permit from `pool`. A snapshot gives this call as its site.
    #[must_use]
    #[track_caller]
    pub fn new(pool: Pool) -> Self {
        Self {
            pool,
            site: Location::caller(),
            claim: (),
            classify: (),
            context: (),
        }
    }
}

impl<K, X> BulkheadLayer<(), K, X> {
    /// Describes each request's [`Claim`]: its key, weight, cost, priority and the rest.
    ///
    /// A layer cannot correct a cost afterwards. For that, take the permit in the service itself.
    #[must_use]
    pub fn claim_with<R, C>(self, claim: C) -> BulkheadLayer<C, K, X>
    where
        C: Fn(&R, Claim) -> Claim,
    {
        BulkheadLayer {
            pool: self.pool,
            site: self.site,
            claim,
            classify: self.classify,
            context: self.context,
        }
    }
}

impl<C, X> BulkheadLayer<C, (), X> {
    /// Tells an adaptive pool what each of the inner service's answers says about its load.
    ///
    /// Without this, an answer is [`Normal`](Outcome::Normal), except as the layers for axum and
    /// tonic say. But every layer [ignores](Outcome::Ignore) a request that fails after an inner
    /// pool has rejected one key or an oversized call, whatever the error's type. A rejection in a
    /// task that the service spawns goes unseen.
    ///
    /// The closure replaces all of that. It is cloned for each request, and never sees this layer's
    /// rejections.
    ///
    /// ```
    /// use bulkhead_core::tower::BulkheadLayer;
    /// use bulkhead_core::{Outcome, Pool};
    /// use std::io;
    ///
    /// let vendor = Pool::builder("vendor").max(100).adaptive(true).build()?;
    /// let layer = BulkheadLayer::new(vendor).classify_with(|answer: &io::Result<String>| {
    ///     match answer.as_ref().map_err(io::Error::kind) {
    ///         Err(io::ErrorKind::QuotaExceeded) => Outcome::Overloaded,
    ///         Err(io::ErrorKind::InvalidInput) => Outcome::Ignore,
    ///         _ => Outcome::Normal,
    ///     }
    /// });
    /// # Ok::<(), bulkhead_core::ConfigError>(())
    /// ```
    #[must_use]
    pub fn classify_with<T, E, K>(self, classify: K) -> BulkheadLayer<C, K, X>
    where
        K: Fn(&Result<T, E>) -> Outcome + Clone,
    {
        BulkheadLayer {
            pool: self.pool,
            site: self.site,
            claim: self.claim,
            classify,
            context: self.context,
        }
    }
}

impl<C, K> BulkheadLayer<C, K> {
    /// Gives each request its [`CallContext`], so that its priority and deadline reach this layer's
    /// pool and every guarded call that the inner service makes.
    ///
    /// ```
    /// use bulkhead_core::tower::BulkheadLayer;
    /// use bulkhead_core::{CallContext, Pool};
    ///
    /// struct Job {
    ///     is_urgent: bool,
    ///     due: std::time::Instant,
    /// }
    ///
    /// let jobs = Pool::builder("jobs").max(10).queue(100).build()?;
    /// let layer = BulkheadLayer::new(jobs).context_with(|job: &Job| {
    ///     CallContext::new().with_priority(job.is_urgent.into()).with_deadline(job.due)
    /// });
    /// # Ok::<(), bulkhead_core::ConfigError>(())
    /// ```
    ///
    /// The context replaces the caller's; start from [`CallContext::current`] to add to that. It is
    /// in force in this layer's other closures, in the inner service's `call` and while its future
    /// is polled. That leaves out a response's body, which is read later, and a service behind a
    /// `Buffer`, whose `call` runs in another task.
    #[must_use]
    pub fn context_with<R, X>(self, context: X) -> BulkheadLayer<C, K, X>
    where
        X: Fn(&R) -> CallContext,
    {
        self.map_context(|()| context)
    }
}

impl<C, K, X> BulkheadLayer<C, K, X> {
    pub(crate) fn map_context<Y>(self, map: impl FnOnce(X) -> Y) -> BulkheadLayer<C, K, Y> {
        BulkheadLayer {
            pool: self.pool,
            site: self.site,
            claim: self.claim,
            classify: self.classify,
            context: map(self.context),
        }
    }

    #[inline]
    pub(super) fn claim_for<R>(&self, request: &R) -> Claim
    where
        C: Describes<R>,
    {
        self.claim
            .describe(request, self.pool.claim())
            .at(self.site)
    }
}

impl<S, C: Clone, K: Clone, X: Clone> Layer<S> for BulkheadLayer<C, K, X> {
    type Service = Bulkhead<S, C, K, X>;

    fn layer(&self, inner: S) -> Self::Service {
        let (inner, layer) = (Inner::new(inner), self.clone());
        Bulkhead { inner, layer }
    }
}

impl<C, K, X> fmt::Debug for BulkheadLayer<C, K, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BulkheadLayer")
            .field("pool", &self.pool.name())
            .finish_non_exhaustive()
    }
}
