//! The layer, which holds what all of its services share.

use std::fmt;
use std::panic::Location;

use tower_layer::Layer;

use super::Bulkhead;
use super::closures::Describes;
use super::inner::Inner;
use crate::pool::Pool;
use crate::pool::claim::Claim;
use crate::values::outcome::Outcome;

/// Guards services with a pool. Every service that it wraps shares that pool.
///
/// `C` and `K` are the closures of [`claim_with`](Self::claim_with) and
/// [`classify_with`](Self::classify_with).
#[derive(Clone)]
pub struct BulkheadLayer<C = (), K = ()> {
    pub(super) pool: Pool,
    site: &'static Location<'static>,
    claim: C,
    pub(super) classify: K,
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
        }
    }
}

impl<K> BulkheadLayer<(), K> {
    /// Describes each request's [`Claim`]: its key, `key_max`, weight, priority and deadline.
    #[must_use]
    pub fn claim_with<R, C>(self, claim: C) -> BulkheadLayer<C, K>
    where
        C: Fn(&R, Claim) -> Claim,
    {
        BulkheadLayer {
            pool: self.pool,
            site: self.site,
            claim,
            classify: self.classify,
        }
    }
}

impl<C> BulkheadLayer<C> {
    /// Tells an adaptive pool what each of the inner service's answers says about its load.
    ///
    /// Without this, every answer is [`Normal`](Outcome::Normal), except as the layers for axum and
    /// tonic say. The closure is cloned for each request, and never sees this layer's rejections.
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
    pub fn classify_with<T, E, K>(self, classify: K) -> BulkheadLayer<C, K>
    where
        K: Fn(&Result<T, E>) -> Outcome + Clone,
    {
        BulkheadLayer {
            pool: self.pool,
            site: self.site,
            claim: self.claim,
            classify,
        }
    }
}

impl<C, K> BulkheadLayer<C, K> {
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

impl<S, C: Clone, K: Clone> Layer<S> for BulkheadLayer<C, K> {
    type Service = Bulkhead<S, C, K>;

    fn layer(&self, inner: S) -> Self::Service {
        let (inner, layer) = (Inner::new(inner), self.clone());
        Bulkhead { inner, layer }
    }
}

impl<C, K> fmt::Debug for BulkheadLayer<C, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BulkheadLayer")
            .field("pool", &self.pool.name())
            .finish_non_exhaustive()
    }
}
