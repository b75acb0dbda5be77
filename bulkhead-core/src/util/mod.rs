//! Building blocks that know nothing of pools.

pub(crate) mod cancellation;
pub(crate) mod chain;
pub(crate) mod clock;
pub(crate) mod ranking;
pub(crate) mod room;
pub(crate) mod shared;
pub(crate) mod striped;
pub(crate) mod sync;
pub(crate) mod timer;
pub(crate) mod warnings;

use std::any::Any;

/// Lets a trait object be downcast, which Rust does by itself only from 1.86.
pub trait AsAny: Any {
    /// Returns `self`.
    fn as_any(&mut self) -> &mut dyn Any;
}

impl<T: Any> AsAny for T {
    fn as_any(&mut self) -> &mut dyn Any {
        self
    }
}
