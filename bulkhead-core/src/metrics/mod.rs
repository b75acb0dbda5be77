//! Pools' statistics through the [`metrics`] facade.
//!
//! The facade has no callbacks and a pool has no background task, so call [`publish`] before each
//! scrape, or on a timer. The recorder may be installed before or after a pool's first call.
//!
//! | Metric | Kind | Meaning |
//! |---|---|---|
//! | `bulkhead_limit` | gauge | `max`; infinite if unlimited |
//! | `bulkhead_in_use` | gauge | Permits held |
//! | `bulkhead_queued` | gauge | Calls waiting |
//! | `bulkhead_admitted_total` | counter | Calls that received a permit |
//! | `bulkhead_rejected_total` | counter | Calls refused, by `reason`, such as `queue_full` |
//! | `bulkhead_would_reject_total` | counter | Calls let through by `enforce = false` |
//! | `bulkhead_wait_seconds` | histogram | Time until a call had its permit, after [`time_calls`] |
//! | `bulkhead_hold_seconds` | histogram | Time that it held the permit, after [`time_calls`] |
//!
//! Each has a `pool` label, and none has a key in a label. A parent's gauges and counters include
//! its members', so leave parents out of a sum over pools.

mod timing;

use metrics::{Unit, counter, describe_counter, describe_gauge, describe_histogram, gauge};

pub use self::timing::time_calls;
use self::timing::{HOLD, WAIT};
use crate::pool::Pool;
use crate::pool::global::pools;
use crate::settings::limits::UNLIMITED;
use crate::values::rejected::Reason;

const LIMIT: &str = "bulkhead_limit";
const IN_USE: &str = "bulkhead_in_use";
const QUEUED: &str = "bulkhead_queued";
const ADMITTED: &str = "bulkhead_admitted_total";
const REJECTED: &str = "bulkhead_rejected_total";
const WOULD_REJECT: &str = "bulkhead_would_reject_total";

/// Copies every global pool's gauges and counters to the recorder. They add nothing to a call.
pub fn publish() {
    describe();
    pools().iter().for_each(copy);
}

/// Does as [`publish`] for one pool, such as a private one. Its name should be unique.
pub fn publish_pool(pool: &Pool) {
    describe();
    copy(pool);
}

#[expect(
    clippy::cast_precision_loss,
    reason = "exact up to the largest finite `max`"
)]
fn copy(pool: &Pool) {
    let stats = pool.stats();
    let labels = [("pool", pool.name().to_owned())];
    gauge!(LIMIT, &labels).set(match stats.max {
        UNLIMITED => f64::INFINITY,
        max => max as f64,
    });
    gauge!(IN_USE, &labels).set(stats.in_use as f64);
    gauge!(QUEUED, &labels).set(stats.queued as f64);
    counter!(ADMITTED, &labels).absolute(stats.admitted);
    counter!(WOULD_REJECT, &labels).absolute(stats.would_reject);
    // Zeros too: a rate cannot see the first increase of a series that did not exist.
    for reason in Reason::ALL {
        counter!(REJECTED, "pool" => pool.name().to_owned(), "reason" => label(reason))
            .absolute(stats.rejected_for(reason));
    }
}

/// Repeated, because the recorder may have been installed since the last time.
fn describe() {
    describe_gauge!(LIMIT, "The most permits that the pool gives out.");
    describe_gauge!(IN_USE, "Permits held now.");
    describe_gauge!(QUEUED, "Calls waiting now.");
    describe_counter!(ADMITTED, "Calls that received a permit.");
    describe_counter!(REJECTED, "Calls that were refused.");
    describe_counter!(WOULD_REJECT, "Calls that did not fit, and ran unenforced.");
    describe_histogram!(WAIT, Unit::Seconds, "Time until a call had its permit.");
    describe_histogram!(HOLD, Unit::Seconds, "Time that a call held its permit.");
}

fn label(reason: Reason) -> &'static str {
    match reason {
        Reason::Full => "full",
        Reason::QueueFull => "queue_full",
        Reason::TimedOut => "timed_out",
        Reason::KeyFull => "key_full",
        Reason::ParentFull => "parent_full",
        Reason::Oversized => "oversized",
        Reason::Closed => "closed",
        Reason::Unconfigured => "unconfigured",
        Reason::Shed => "shed",
        Reason::FleetFull => "fleet_full",
        Reason::FleetUnreachable => "fleet_unreachable",
    }
}
