//! The service behind the layer for tonic.

use std::fmt;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::Response;
use tonic::body::Body;
use tonic::server::NamedService;
use tower_service::Service;

use super::ResponseFuture;
use crate::tower::Bulkhead;
use crate::tower::closures::{Classifies, Describes};
use crate::tower::error::BoxError;
use crate::tower::http::Options;

/// A [`Bulkhead`] that turns rejections into statuses, from [`TonicLayer`](super::TonicLayer).
#[derive(Clone)]
pub struct TonicBulkhead<S, C = (), K = ()> {
    pub(super) bulkhead: Bulkhead<S, C, K>,
    pub(super) options: Options,
}

impl<S, C, K, R, B> Service<R> for TonicBulkhead<S, C, K>
where
    S: Service<R, Response = Response<B>>,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    C: Describes<R>,
    K: Classifies<S::Response, S::Error>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = ResponseFuture<S, R, K>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.bulkhead.poll_inner(cx)
    }

    fn call(&mut self, request: R) -> Self::Future {
        ResponseFuture::new(self.bulkhead.call(request), self.options)
    }
}

impl<S: NamedService, C, K> NamedService for TonicBulkhead<S, C, K> {
    const NAME: &'static str = S::NAME;
}

impl<S: fmt::Debug, C, K> fmt::Debug for TonicBulkhead<S, C, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TonicBulkhead")
            .field("bulkhead", &self.bulkhead)
            .field("options", &self.options)
            .finish()
    }
}
