//! The context that a layer puts a request under. Users cannot name these traits.

use crate::values::context::CallContext;

/// `()`, the closure that `context_with` was given, or tonic's `GrpcTimeout` around either.
pub trait Scopes<R> {
    type Scope: Scope<R>;

    fn scope_of(&self, request: &R) -> Self::Scope;
}

/// What one request keeps of its context. `()` leaves the caller's in force, and costs nothing.
pub trait Scope<R>: Copy {
    fn enter<T>(self, work: impl FnOnce() -> T) -> T;

    /// Brings a request that has waited up to date, just before it is sent.
    #[inline]
    fn refresh(self, _: &mut R) {}

    /// Whether the request has a timeout for the whole call, and that has passed.
    #[inline]
    fn has_timed_out(self) -> bool {
        false
    }
}

impl<R> Scopes<R> for () {
    type Scope = ();

    #[inline]
    fn scope_of(&self, _: &R) {}
}

impl<R, F: Fn(&R) -> CallContext> Scopes<R> for F {
    type Scope = CallContext;

    #[inline]
    fn scope_of(&self, request: &R) -> CallContext {
        self(request)
    }
}

impl<R> Scope<R> for () {
    #[inline]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

impl<R> Scope<R> for CallContext {
    #[inline]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        self.during(work)
    }
}
