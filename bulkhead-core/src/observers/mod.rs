//! The observers that a pool's settings and the crate's features switch on.

mod adaptive;
#[cfg(feature = "tracing")]
mod overload;
pub(crate) mod tracking;

use crate::engine::Engine;
use crate::settings::limits::Limits;

/// Must follow the making of a pool and every change of its limits, outside the pool's lock.
pub(crate) fn follow_settings(engine: &Engine, limits: &Limits) {
    #[cfg(feature = "tracing")]
    overload::watch(engine);
    adaptive::follow_settings(engine, limits);
    tracking::follow_settings(engine, limits.track);
}
