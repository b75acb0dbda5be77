//! Histograms of waiting and holding time.

use std::time::Duration;

use metrics::{Key, Label, Level, Metadata};
use tokio::time::Instant;

use crate::util::sync::ignore_panic;

pub(crate) const WAIT: &str = "bulkhead_wait_seconds";
pub(crate) const HOLD: &str = "bulkhead_hold_seconds";

/// Keys, not handles: a handle taken before the recorder is installed would stay a no-op.
pub(crate) struct Histograms {
    wait: Key,
    hold: Key,
}

impl Histograms {
    pub(crate) fn new(pool: &str) -> Self {
        let key = |name| Key::from_parts(name, vec![Label::new("pool", pool.to_owned())]);
        Self {
            wait: key(WAIT),
            hold: key(HOLD),
        }
    }

    pub(super) fn started(&self, queued: Option<Instant>) -> Instant {
        let now = Instant::now();
        record(&self.wait, now - queued.unwrap_or(now));
        now
    }

    pub(super) fn ended(&self, started: Instant) {
        record(&self.hold, started.elapsed());
    }
}

fn record(key: &Key, time: Duration) {
    static METADATA: Metadata<'static> = Metadata::new("bulkhead", Level::INFO, None);
    ignore_panic(|| {
        metrics::with_recorder(|recorder| recorder.register_histogram(key, &METADATA)).record(time);
    });
}
