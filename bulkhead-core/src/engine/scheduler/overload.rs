//! Notices the start and end of a spell of rejections.

use std::time::Duration;

use tokio::time::Instant;

use crate::engine::effects::Effects;
use crate::engine::log::Event;
use crate::util::shared::Name;
use crate::values::rejected::Reason;
use crate::values::stats::Stats;

/// A pool at its limit admits and rejects in turn. Only this long without a rejection is recovery.
const QUIET: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Overload {
    spell: Option<Spell>,
    reason: Option<Reason>,
    /// The counters at the last look.
    admitted: u64,
    rejected: u64,
}

struct Spell {
    rejected_before: u64,
    last_rejection: Instant,
}

impl Overload {
    pub(super) fn is_ongoing(&self) -> bool {
        self.spell.is_some()
    }

    pub(super) fn note(&mut self, reason: Reason) {
        self.reason = Some(reason);
    }

    #[inline]
    pub(super) fn observe(&mut self, name: &Name, tally: &Stats, effects: &mut Effects) {
        if tally.rejected > self.rejected {
            self.rejecting(name, effects);
        } else if let Some(spell) = &self.spell {
            if tally.admitted > self.admitted && spell.last_rejection.elapsed() >= QUIET {
                let rejected = tally.rejected - spell.rejected_before;
                effects.log(Event::Recovered(name.clone(), rejected));
                self.spell = None;
            }
        }
        (self.admitted, self.rejected) = (tally.admitted, tally.rejected);
    }

    fn rejecting(&mut self, name: &Name, effects: &mut Effects) {
        let last_rejection = Instant::now();
        if let Some(spell) = &mut self.spell {
            spell.last_rejection = last_rejection;
            return;
        }
        self.spell = Some(Spell {
            rejected_before: self.rejected,
            last_rejection,
        });
        let reason = self.reason.unwrap_or(Reason::Full);
        effects.log(Event::StartedRejecting(name.clone(), reason));
    }
}
