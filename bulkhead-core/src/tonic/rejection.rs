//! A rejection in gRPC's terms.

use std::sync::Arc;
use std::time::Duration;

use http::Response;
use tonic::Status;
use tonic::body::Body;

use crate::tower::http::{Framework, HeldBody, is_callers_excess};
use crate::values::excess;
use crate::values::outcome::Outcome;
use crate::values::rejected::Rejected;

impl From<Rejected> for Status {
    fn from(rejected: Rejected) -> Self {
        let retry_after = rejected.retry_after();
        status(rejected, retry_after)
    }
}

fn status(rejected: Rejected, retry_after: Option<Duration>) -> Status {
    excess::note_replied(&rejected);
    let mut status = if is_callers_excess(&rejected) {
        Status::resource_exhausted("Too Many Requests")
    } else {
        Status::unavailable("Service Unavailable")
    };
    status.set_source(Arc::new(rejected));
    if let Some(wait) = retry_after {
        // Clients read a signed 32-bit number, and take anything else for "never retry".
        let millis = i32::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX);
        (status.metadata_mut()).insert("grpc-retry-pushback-ms", millis.into());
    }
    status
}

impl Framework for Body {
    /// A server's services cannot fail, and a channel fails when it cannot connect, loses its
    /// connection or times out.
    const NO_RESPONSE: Outcome = Outcome::Overloaded;

    fn rejection(rejected: Rejected, retry_after: Option<Duration>) -> Response<Self> {
        let mut response = status(rejected.clone(), retry_after).into_http();
        response.extensions_mut().insert(rejected);
        response
    }

    fn boxed(body: HeldBody<Self>) -> Self {
        Self::new(body)
    }
}
