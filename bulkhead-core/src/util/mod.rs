//! Building blocks that know nothing of pools.

pub(crate) mod chain;
pub(crate) mod shared;
pub(crate) mod sync;
