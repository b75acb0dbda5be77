//! Optional measurements of single calls. They see only calls that pass the scheduler, so the gate
//! stays shut while one is on. With their features off, all of this is empty.

#[cfg(feature = "sizing")]
pub(crate) mod demand;
#[cfg(feature = "metrics")]
pub(crate) mod timing;

#[derive(Default)]
pub(crate) struct Probes {
    #[cfg(feature = "metrics")]
    pub(crate) timing: once_cell::sync::OnceCell<timing::Histograms>,
    #[cfg(feature = "sizing")]
    pub(crate) demand: demand::Demand,
}

/// What the probes noted about one call.
#[derive(Clone, Copy, Default)]
pub(crate) struct Trace {
    /// When it began to wait, or to run.
    #[cfg(feature = "metrics")]
    since: Option<tokio::time::Instant>,
    #[cfg(feature = "sizing")]
    slot: Option<u16>,
}

#[allow(
    unused_variables,
    clippy::unused_self,
    clippy::trivially_copy_pass_by_ref,
    reason = "what is used depends on the features"
)]
impl Probes {
    #[inline]
    pub(crate) fn queued(&self) -> Trace {
        Trace {
            #[cfg(feature = "metrics")]
            since: self.timing.get().map(|_| tokio::time::Instant::now()),
            #[cfg(feature = "sizing")]
            slot: None,
        }
    }

    #[inline]
    pub(crate) fn started(&self, queued: Trace, weight: usize) -> Trace {
        Trace {
            #[cfg(feature = "metrics")]
            since: self.timing.get().map(|timing| timing.started(queued.since)),
            #[cfg(feature = "sizing")]
            slot: self.demand.arrive(weight),
        }
    }

    #[inline]
    pub(crate) fn ended(&self, trace: Trace) {
        #[cfg(feature = "metrics")]
        if let (Some(since), Some(timing)) = (trace.since, self.timing.get()) {
            timing.ended(since);
        }
        #[cfg(feature = "sizing")]
        if let Some(slot) = trace.slot {
            self.demand.depart(slot);
        }
    }
}
