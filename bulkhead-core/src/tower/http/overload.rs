//! How a server says that it refused for load, in HTTP and in gRPC.

use http::{HeaderMap, HeaderName, Response, StatusCode};

static GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const RESOURCE_EXHAUSTED: &str = "8";
const UNAVAILABLE: &str = "14";

pub(super) fn in_head<B>(response: &Response<B>) -> bool {
    matches!(
        response.status(),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
    ) || in_grpc_status(response.headers())
}

/// A gRPC status is in the trailers, or in the headers if the call failed before any reply.
pub(super) fn in_grpc_status(fields: &HeaderMap) -> bool {
    (fields.get(&GRPC_STATUS)).is_some_and(|code| code == RESOURCE_EXHAUSTED || code == UNAVAILABLE)
}
