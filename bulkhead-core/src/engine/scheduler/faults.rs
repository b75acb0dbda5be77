//! Where `bulkhead-testing` reaches into admission. A parent's faults apply to its members.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;

use super::{MemberId, OWNER, Scheduler};
use crate::engine::effects::Effects;
use crate::values::rejected::Reason;
use crate::values::stats::Stats;

/// What an admitted call waits for before its body starts.
pub type Delay = Pin<Box<dyn Future<Output = ()> + Send + Sync>>;

/// Makes each call's [`Delay`].
pub type Delayer = Arc<dyn Fn() -> Delay + Send + Sync>;

#[derive(Default)]
pub(crate) struct Injected {
    pub(crate) saturated: bool,
    /// Runs of rejections to come, none empty.
    pub(crate) rejections: VecDeque<(usize, Reason)>,
    pub(crate) delayer: Option<Delayer>,
    /// Kept alive until the faults end. Delays under way watch for that.
    pub(crate) until_healed: Vec<Box<dyn Send>>,
    pub(crate) observers: Vec<UnboundedSender<Stats>>,
}

impl Injected {
    pub(super) fn is_active(&self) -> bool {
        self.saturated
            || !self.rejections.is_empty()
            || self.delayer.is_some()
            || !self.observers.is_empty()
    }
}

impl Scheduler {
    pub(crate) fn inject(
        &mut self,
        seat: MemberId,
        change: impl FnOnce(&mut Injected, &mut Effects),
        effects: &mut Effects,
    ) {
        change(&mut self.members[seat].faults, effects);
        self.serve_waiters(effects);
    }

    pub(super) fn injected_rejection(&mut self, seat: MemberId) -> Option<Reason> {
        [seat, OWNER].into_iter().find_map(|seat| {
            let runs = &mut self.members[seat].faults.rejections;
            let (calls, reason) = runs.pop_front()?;
            if calls > 1 {
                runs.push_front((calls - 1, reason));
            }
            Some(reason)
        })
    }

    pub(crate) fn delayer(&self, seat: MemberId) -> Option<Delayer> {
        [seat, OWNER]
            .into_iter()
            .find_map(|seat| self.members[seat].faults.delayer.clone())
    }

    /// Sends every state, so that an observer cannot miss a brief one.
    pub(super) fn notify_observers(&mut self, effects: &mut Effects) {
        for (_, member) in &mut self.members {
            member.faults.observers.retain(|sender| !sender.is_closed());
        }
        for (seat, member) in &self.members {
            for observer in &member.faults.observers {
                let (observer, stats) = (observer.clone(), self.stats(seat));
                effects.later(move || _ = observer.send(stats));
            }
        }
    }
}
