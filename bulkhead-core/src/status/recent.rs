//! Earlier readings of the pools' counters, to tell rejections of now from those of last week.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::util::sync::unpoisoned;
use crate::values::stats::Stats;

/// How far to look back, while requests keep coming.
const WINDOW: Duration = Duration::from_secs(15);

/// A reading older than this says nothing of the present.
const STALE: Duration = Duration::from_secs(120);

/// With `WINDOW`, this bounds the readings kept, however many requests come.
const SPACING: Duration = Duration::from_secs(4);

/// By the address of a pool's engine. A pool that is missing had counted nothing.
pub(super) type Counters = HashMap<usize, Stats>;

/// Oldest first.
pub(super) struct Recent(Mutex<VecDeque<(Instant, Arc<Counters>)>>);

/// A page is made as its program starts.
impl Default for Recent {
    fn default() -> Self {
        Self(Mutex::new([(Instant::now(), Arc::default())].into()))
    }
}

impl Recent {
    /// Takes the counters of now, and gives those to compare them with, and their age.
    pub(super) fn exchange(&self, counters: Counters) -> Option<(Duration, Arc<Counters>)> {
        let mut readings = unpoisoned(self.0.lock());
        let now = Instant::now();
        readings.retain(|(at, _)| now - *at <= STALE);
        while readings.get(1).is_some_and(|(at, _)| now - *at >= WINDOW) {
            readings.pop_front();
        }
        let earlier = (readings.front()).map(|(at, counters)| (now - *at, Arc::clone(counters)));
        if readings.back().is_none_or(|(at, _)| now - *at >= SPACING) {
            readings.push_back((now, Arc::new(counters)));
        }
        earlier
    }
}

impl fmt::Debug for Recent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recent").finish_non_exhaustive()
    }
}
