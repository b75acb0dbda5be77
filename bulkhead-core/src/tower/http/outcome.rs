//! What a response says about its server's load, in HTTP and in gRPC.

use http::{Extensions, HeaderMap, HeaderName, Response, StatusCode};

use crate::values::excess::Excess;
use crate::values::outcome::Outcome;
use crate::values::rejected::Rejected;

static GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const OK: &str = "0";
const RESOURCE_EXHAUSTED: &str = "8";
const UNAVAILABLE: &str = "14";

/// The statuses that a gRPC client reads as `UNAVAILABLE`.
const UNAVAILABLE_IN_HTTP: [StatusCode; 4] = [
    StatusCode::TOO_MANY_REQUESTS,
    StatusCode::BAD_GATEWAY,
    StatusCode::SERVICE_UNAVAILABLE,
    StatusCode::GATEWAY_TIMEOUT,
];

pub(super) fn of_head<B>(response: &Response<B>, excess: Excess) -> Outcome {
    if !(UNAVAILABLE_IN_HTTP.contains(&response.status()) || is_overload(response.headers())) {
        Outcome::Normal
    } else if own_rejection(response.extensions())
        .map_or(excess.explains_response(), Rejected::is_about_the_call)
    {
        Outcome::Ignore
    } else {
        Outcome::Overloaded
    }
}

/// `None` leaves the head's outcome as it is.
pub(super) fn of_trailers(trailers: &HeaderMap, excess: Excess) -> Option<Outcome> {
    is_overload(trailers).then_some(if excess.explains_response() {
        Outcome::Ignore
    } else {
        Outcome::Overloaded
    })
}

/// Whether a gRPC call has failed before any reply.
pub(super) fn is_failure<B, E>(answer: &Result<Response<B>, E>) -> bool {
    let has_failed = |response: &Response<B>| {
        (response.headers().get(&GRPC_STATUS)).is_some_and(|code| code != OK)
    };
    answer.as_ref().map_or(true, has_failed)
}

/// A gRPC status is in the trailers, or in the headers if the call failed before any reply.
fn is_overload(fields: &HeaderMap) -> bool {
    (fields.get(&GRPC_STATUS)).is_some_and(|code| code == RESOURCE_EXHAUSTED || code == UNAVAILABLE)
}

/// The rejection that a response was made from, by a layer or a handler in this process.
fn own_rejection(extensions: &Extensions) -> Option<&Rejected> {
    #[cfg(feature = "tonic")]
    if let Some(status) = extensions.get::<tonic::Status>() {
        return std::error::Error::source(status)?.downcast_ref();
    }
    extensions.get()
}
