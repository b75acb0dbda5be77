//! The `grpc-timeout` header, as a deadline.

use std::time::Duration;

use http::{HeaderName, HeaderValue, Request};
use tokio::time::Instant;

use crate::tower::scope::{Scope, Scopes};
use crate::values::context::CallContext;

static GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// The header is a count of at most this many digits, and a unit.
const DIGITS: usize = 8;

/// What `write` can take off a timeout of up to a day.
const ROUNDING: Duration = Duration::from_millis(1);

/// Finest first. tonic keeps its own reader of the header private.
const UNITS: [(char, Duration); 6] = [
    ('n', Duration::from_nanos(1)),
    ('u', Duration::from_micros(1)),
    ('m', Duration::from_millis(1)),
    ('S', Duration::from_secs(1)),
    ('M', Duration::from_secs(60)),
    ('H', Duration::from_secs(60 * 60)),
];

/// Marks the type of a layer or a service that has [`grpc_timeout`](super::TonicLayer::grpc_timeout).
///
/// `X` is the closure of [`context_with`](super::TonicLayer::context_with).
#[derive(Clone, Copy, Debug)]
pub struct GrpcTimeout<X = ()>(pub(super) X);

#[derive(Clone, Copy, Debug)]
pub struct TimedScope {
    context: CallContext,
    /// The header's own deadline. The context's may be earlier, but that only ends waits, and so
    /// must not shorten the call.
    due: Option<Instant>,
}

impl<B, X: Scopes<Request<B>>> Scopes<Request<B>> for GrpcTimeout<X> {
    type Scope = TimedScope;

    fn scope_of(&self, request: &Request<B>) -> TimedScope {
        let timeout = request.headers().get(&GRPC_TIMEOUT).and_then(read);
        let due = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let context = self.0.scope_of(request).enter(CallContext::current);
        let context = context.with_deadline(due);
        TimedScope { context, due }
    }
}

impl<B> Scope<Request<B>> for TimedScope {
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        self.context.during(work)
    }

    fn refresh(self, request: &mut Request<B>) {
        let left = self.due.map(|due| due - Instant::now());
        if let Some(header) = left.and_then(write) {
            request.headers_mut().insert(&GRPC_TIMEOUT, header);
        }
    }

    fn has_timed_out(self) -> bool {
        self.due.is_some_and(|due| due - Instant::now() < ROUNDING)
    }
}

fn read(header: &HeaderValue) -> Option<Duration> {
    let text = header.to_str().ok()?;
    UNITS.into_iter().find_map(|(symbol, unit)| {
        let count = text.strip_suffix(symbol)?;
        (count.len() <= DIGITS).then_some(unit * count.parse().ok()?)
    })
}

/// Rounds down, but not to 0: gRPC asks for a positive count.
fn write(timeout: Duration) -> Option<HeaderValue> {
    UNITS.into_iter().find_map(|(symbol, unit)| {
        let count = (timeout.as_nanos() / unit.as_nanos()).max(1).to_string();
        let header = (count.len() <= DIGITS).then(|| format!("{count}{symbol}"))?;
        header.try_into().ok()
    })
}
