//! Building blocks that know nothing of pools.

pub(crate) mod chain;
pub(crate) mod clock;
pub(crate) mod ranking;
pub(crate) mod shared;
pub(crate) mod striped;
pub(crate) mod sync;
