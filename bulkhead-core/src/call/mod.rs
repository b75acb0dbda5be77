//! One call's life, from asking for a permit to giving it back.

pub(crate) mod blocking;
pub(crate) mod entry;
pub(crate) mod job;
pub(crate) mod permit;
#[cfg(feature = "_testing")]
mod virtual_time;
pub(crate) mod wait;
