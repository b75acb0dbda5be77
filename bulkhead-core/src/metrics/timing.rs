//! Histograms of waiting and holding time.

use crate::engine::probes::timing::Histograms;
pub(super) use crate::engine::probes::timing::{HOLD, WAIT};
use crate::pool::Pool;

/// Records this pool's two histograms from now on. On a parent, which takes no calls, it does nothing.
///
/// Each call then takes the pool's lock, reads the clock and visits the recorder, which costs many
/// times as much as an untimed call.
pub fn time_calls(pool: &Pool) {
    let engine = pool.engine();
    if engine
        .probes
        .timing
        .set(Histograms::new(pool.name()))
        .is_ok()
    {
        engine.locked(|scheduler, seat, _| *scheduler.probes(seat) += 1);
    }
}
