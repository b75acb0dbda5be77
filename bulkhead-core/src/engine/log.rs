//! What a pool logs.

use crate::util::shared::Name;
use crate::values::rejected::Reason;

pub(crate) enum Event {
    StartedRejecting(Name, Reason),
    /// With the number of calls that were rejected meanwhile.
    Recovered(Name, u64),
}

impl Event {
    /// The name is escaped, so that it cannot forge a line.
    pub(crate) fn emit(self) {
        match self {
            Self::StartedRejecting(name, reason) => {
                tracing::warn!(target: "bulkhead", pool = ?*name, ?reason, "pool started rejecting");
            }
            Self::Recovered(name, rejected) => {
                tracing::info!(target: "bulkhead", pool = ?*name, rejected, "pool recovered");
            }
        }
    }
}
