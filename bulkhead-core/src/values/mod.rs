//! The plain values that a pool gives its callers.

pub(crate) mod context;
pub(crate) mod deadline;
#[cfg(feature = "tower")]
pub(crate) mod excess;
pub(crate) mod outcome;
pub(crate) mod rejected;
pub(crate) mod stats;
