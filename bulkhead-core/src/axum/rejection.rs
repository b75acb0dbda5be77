//! A rejection in HTTP's terms.

use std::time::Duration;

use axum_core::body::Body;
use axum_core::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::RETRY_AFTER;

use crate::tower::http::{Framework, HeldBody, is_callers_excess};
use crate::values::excess;
use crate::values::outcome::Outcome;
use crate::values::rejected::Rejected;

impl IntoResponse for Rejected {
    fn into_response(self) -> Response {
        let retry_after = self.retry_after();
        Body::rejection(self, retry_after)
    }
}

impl Framework for Body {
    const NO_RESPONSE: Outcome = Outcome::Normal;

    fn rejection(rejected: Rejected, retry_after: Option<Duration>) -> Response {
        excess::note_replied(&rejected);
        let status = if is_callers_excess(&rejected) {
            StatusCode::TOO_MANY_REQUESTS
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        };
        let mut response = (status, status.canonical_reason().unwrap_or_default()).into_response();
        response.extensions_mut().insert(rejected);
        if let Some(wait) = retry_after {
            let seconds = (wait.as_secs()).saturating_add(u64::from(wait.subsec_nanos() > 0));
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        response
    }

    fn boxed(body: HeldBody<Self>) -> Self {
        Self::new(body)
    }
}
