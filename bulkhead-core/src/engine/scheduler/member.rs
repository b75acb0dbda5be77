//! One pool's share of a scheduler.

use super::queue::Queue;
use crate::settings::limits::Limits;
use crate::util::shared::Name;
use crate::values::stats::Stats;

pub(crate) struct Member {
    pub(super) name: Name,
    pub(super) limits: Limits,
    pub(super) closed: bool,
    pub(super) queue: Queue,
    /// Whether the scheduler lists it among the members that have waiters.
    pub(super) listed: bool,
    /// Calls that are running without a permit, under `enforce = false`.
    pub(super) let_through: usize,
    /// `max` and `queued` are filled in when it is read.
    pub(super) tally: Stats,
    /// How many histograms and recordings need every call to bypass the gate.
    pub(super) probes: usize,
    #[cfg(feature = "tracing")]
    pub(super) overload: super::overload::Overload,
    #[cfg(feature = "_testing")]
    pub(super) faults: super::faults::Injected,
}

impl Member {
    pub(crate) fn new(name: Name) -> Self {
        Self {
            name,
            limits: Limits::default(),
            closed: false,
            queue: Queue::default(),
            listed: false,
            let_through: 0,
            tally: Stats::default(),
            probes: 0,
            #[cfg(feature = "tracing")]
            overload: super::overload::Overload::default(),
            #[cfg(feature = "_testing")]
            faults: super::faults::Injected::default(),
        }
    }

    pub(super) fn stats(&self) -> Stats {
        let mut stats = self.tally;
        stats.max = self.limits.max;
        stats.limit = self.limits.max;
        stats.queued = self.queue.len();
        stats
    }

    /// The permits that it would hold beyond its reserve, with `weight` more.
    pub(super) fn borrowed_with(&self, weight: usize) -> usize {
        (self.tally.in_use.saturating_add(weight)).saturating_sub(self.limits.reserved)
    }

    /// The permits that calls may hold.
    pub(super) fn room(&self) -> usize {
        #[cfg(feature = "_testing")]
        if self.faults.saturated {
            return 0;
        }
        self.limits.capacity()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.tally.in_use == 0 && self.let_through == 0 && self.queue.len() == 0
    }

    /// Whether no call has ever run in it and none holds a place.
    pub(super) fn is_unused(&self) -> bool {
        self.tally.peak == 0 && self.tally.would_reject == 0 && self.queue.waiters.is_empty()
    }
}
