//! Pools' statistics through the [`metrics`] facade.
//!
//! The facade has no callbacks and an idle pool runs no task, so call [`publish`] before each
//! scrape, or on a timer. The recorder may be installed before or after a pool's first call.
//!
//! | Metric | Kind | Meaning |
//! |---|---|---|
//! | `bulkhead_limit` | gauge | The limit now: `max`, or what `adaptive` chose; infinite if unlimited |
//! | `bulkhead_max` | gauge | `max`; infinite if unlimited |
//! | `bulkhead_in_use` | gauge | Permits held |
//! | `bulkhead_queued` | gauge | Calls waiting |
//! | `bulkhead_fair_keys` | gauge | 1 if the pool has `fair_keys`, and so can be stuck below its limit; else 0 |
//! | `bulkhead_allowance` | gauge | The count of each window, by `setting` (`rate` or `budget`) and `window` (such as `60s`); infinite once that window is lifted |
//! | `bulkhead_allowance_used` | gauge | The calls or the cost that it holds now, with the same labels |
//! | `bulkhead_paused` | gauge | 1 if the pool is paused; else 0 |
//! | `bulkhead_fleet_cap` | gauge | The cap across replicas, if the pool has one |
//! | `bulkhead_fleet_held` | gauge | The permits of that cap that this replica has, in use or idle |
//! | `bulkhead_fleet_usable` | gauge | How much of that cap can be granted: less than all while the fleet recovers from a loss of data |
//! | `bulkhead_fleet_held_by_silent` | gauge | The permits of that cap that are kept for replicas which have died or lost touch |
//! | `bulkhead_fleet_connected` | gauge | 1 if it can reach the server that keeps that cap; else 0 |
//! | `bulkhead_oldest_holder_seconds` | gauge | The age of the oldest holder, once the pool has had `track`; 0 if there is none, or tracking is off again |
//! | `bulkhead_admitted_total` | counter | Calls that received a permit |
//! | `bulkhead_rejected_total` | counter | Calls refused, by `reason`, such as `queue_full` |
//! | `bulkhead_timed_out_behind_key_total` | counter | The part of `timed_out` whose [obstacle](crate::Rejected::obstacle) was the call's own key |
//! | `bulkhead_would_reject_total` | counter | Calls let through by `enforce = false` |
//! | `bulkhead_wait_seconds` | histogram | Time until a call had its permit, after [`time_calls`] |
//! | `bulkhead_hold_seconds` | histogram | Time that it held the permit, after [`time_calls`] |
//!
//! Each has a `pool` label, and none has a key in a label. A parent's gauges and counters include
//! its members', so leave parents out of a sum over pools.

mod ledger;
mod reading;
mod series;
mod timing;

use self::reading::Reading;
pub use self::timing::time_calls;
use crate::pool::Pool;
use crate::pool::global::pools;
use crate::util::shared::Shared;

/// Copies every global pool's gauges and counters to the recorder. They add nothing to a call.
pub fn publish() {
    series::describe();
    ledger::lock().retire_dropped(usize::MAX);
    pools().iter().for_each(copy);
}

/// Does as [`publish`] for one pool, such as a private one.
///
/// Private pools that have one name share its series, so a pool can be rebuilt: the counters go on
/// from where they were, and the gauges are those of the pool that was published last. Once a pool
/// has been dropped, with all of its permits, later calls of either function set its gauges to 0.
/// What it counted after it was last published is lost.
///
/// The facade cannot remove a series, so do not make up names without end.
pub fn publish_pool(pool: &Pool) {
    /// Looking at all of them in each call would make a round of many pools quadratic.
    const POOLS_TO_CHECK: usize = 64;

    series::describe();
    ledger::lock().retire_dropped(POOLS_TO_CHECK);
    copy(pool);
}

fn copy(pool: &Pool) {
    let engine = pool.engine();
    let reading = Reading::of(pool);
    match &engine {
        Shared::Counted(private) if !engine.is_global => ledger::lock().publish(private, reading),
        _ => {
            ledger::lock().note_windows(&engine, &reading.gauges);
            reading.gauges.show();
            reading.counters.set();
        }
    }
}
