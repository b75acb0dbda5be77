//! Tells a layer that, under it, a pool has rejected one key or an oversized call.
//!
//! Such a rejection says nothing of the service's load. A layer cannot find it in the service's
//! error, which may be of any type and need not be `'static`. So the thread counts them, and a layer
//! looks whether the counts move while its request runs.

use std::cell::Cell;

use super::rejected::Rejected;

thread_local! {
    static MADE: Cell<u32> = const { Cell::new(0) };
    static REPLIED: Cell<u32> = const { Cell::new(0) };
}

#[inline]
pub(super) fn note_made(rejected: &Rejected) {
    if rejected.is_about_the_call() {
        MADE.set(MADE.get().wrapping_add(1));
    }
}

/// For a rejection that becomes a response or a status.
#[cfg(any(feature = "axum", feature = "tonic"))]
pub(crate) fn note_replied(rejected: &Rejected) {
    if rejected.is_about_the_call() {
        REPLIED.set(REPLIED.get().wrapping_add(1));
    }
}

/// What one request has met of such rejections so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Excess {
    was_made: bool,
    was_replied: bool,
}

impl Excess {
    /// Runs a part of the request.
    #[inline]
    pub(crate) fn watch<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (made, replied) = (MADE.get(), REPLIED.get());
        let result = work();
        self.was_made |= MADE.get() != made;
        self.was_replied |= REPLIED.get() != replied;
        result
    }

    /// Whether to put an error down to such a rejection.
    #[inline]
    pub(crate) fn explains_error(self) -> bool {
        self.was_made || self.was_replied
    }

    /// Likewise for a response. A service may recover from a rejection, so that alone is not enough.
    #[inline]
    pub(crate) fn explains_response(self) -> bool {
        self.was_replied
    }
}
