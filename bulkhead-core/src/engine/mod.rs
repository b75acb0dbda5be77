//! One pool's shared state, and the lock that joins its gate to its scheduler.

pub(crate) mod effects;
pub(crate) mod gate;
pub(crate) mod key;
#[cfg(feature = "tracing")]
mod log;
pub(crate) mod probes;
pub(crate) mod scheduler;
pub(crate) mod threads;

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::engine::effects::Effects;
use crate::engine::gate::{Gate, LastReading};
use crate::engine::probes::Probes;
use crate::engine::scheduler::{Member, MemberId, OWNER, Scheduler};
use crate::engine::threads::Threads;
use crate::settings::limits::Limits;
use crate::util::shared::{Name, Shared};
use crate::util::sync::{Mutex, lock};
use crate::values::rejected::{Reason, Rejected};
use crate::values::stats::Stats;

pub(crate) struct Engine {
    pub(crate) gate: Gate,
    pub(crate) name: Name,
    /// Whether a registry keeps its settings.
    pub(crate) is_global: bool,
    pub(crate) threads: Threads,
    pub(crate) probes: Probes,
    /// A member's is taken before its parent's. A parent has no parent, so there is no cycle.
    state: Mutex<State>,
}

// Foreign code never runs while the state is being changed.
impl UnwindSafe for Engine {}
impl RefUnwindSafe for Engine {}

struct State {
    seen: LastReading,
    /// A member is seated in its parent's scheduler, and its own gate stays shut.
    parent: Option<(Shared<Engine>, MemberId)>,
    scheduler: Scheduler,
}

/// A pool cannot change its parent once it has been used.
pub(crate) struct AlreadyUsed;

impl Engine {
    /// A pool that takes no calls until it is configured.
    pub(crate) fn new(name: Name, is_global: bool) -> Self {
        let (gate, seen) = Gate::new();
        let state = State {
            seen,
            parent: None,
            scheduler: Scheduler::new(Member::new(name.clone())),
        };
        Self {
            gate,
            name,
            is_global,
            threads: Threads::default(),
            probes: Probes::default(),
            state: Mutex::new(state),
        }
    }

    /// Runs one operation under the lock, and then its effects.
    #[inline]
    pub(crate) fn locked<R>(
        &self,
        operation: impl FnOnce(&mut Scheduler, MemberId, &mut Effects) -> R,
    ) -> R {
        let mut effects = Effects::default();
        let mut state = lock(&self.state);
        self.operate(&mut state, &mut effects, operation)
    }

    /// Runs an operation that neither reads nor changes who holds or waits for permits.
    #[inline]
    pub(crate) fn locked_without_gate<R>(
        &self,
        operation: impl FnOnce(&mut Scheduler, MemberId) -> R,
    ) -> R {
        if cfg!(feature = "_testing") {
            // Its observers must hear of every change.
            return self.locked(|scheduler, seat, _| operation(scheduler, seat));
        }
        let state = &mut *lock(&self.state);
        let mut parents_state;
        let (scheduler, seat) = if let Some((parent, seat)) = &state.parent {
            parents_state = lock(&parent.state);
            (&mut parents_state.scheduler, *seat)
        } else {
            (&mut state.scheduler, OWNER)
        };
        operation(scheduler, seat)
    }

    #[inline]
    fn operate<R>(
        &self,
        state: &mut State,
        effects: &mut Effects,
        operation: impl FnOnce(&mut Scheduler, MemberId, &mut Effects) -> R,
    ) -> R {
        let mut parents_state;
        let (gate, state, seat) = if let Some((parent, seat)) = &state.parent {
            parents_state = lock(&parent.state);
            (&parent.gate, &mut *parents_state, *seat)
        } else {
            (&self.gate, state, OWNER)
        };
        if let Some(traffic) = gate.shut(&mut state.seen) {
            state.scheduler.absorb(&traffic, effects);
        }
        let result = operation(&mut state.scheduler, seat, effects);
        let instructions = state.scheduler.conclude(seat, effects);
        gate.instruct(&mut state.seen, &instructions);
        result
    }

    /// Gives back permits that the gate admitted.
    #[inline]
    pub(crate) fn leave_gate(&self, weight: usize) {
        if self.gate.leave(weight) {
            self.tell_scheduler();
        }
    }

    /// Taking the lock is enough: that absorbs what the gate released, and serves the waiters.
    #[cold]
    fn tell_scheduler(&self) {
        self.locked(|_, _, _| ());
    }

    #[inline]
    pub(crate) fn rejected(&self, reason: Reason) -> Rejected {
        Rejected::new(self.name.clone(), reason)
    }

    /// Rejects a call for want of something other than permits: a thread or a runtime.
    pub(crate) fn reject(&self, reason: Reason) -> Rejected {
        self.locked(|scheduler, seat, _| scheduler.count_rejection(seat, reason));
        self.rejected(reason)
    }

    pub(crate) fn stats(&self) -> Stats {
        self.locked(|scheduler, seat, _| scheduler.stats(seat))
    }

    /// Sets the limits of this pool and of all that share its scheduler.
    pub(crate) fn configure(
        &self,
        limits_for: impl Fn(&str, Limits) -> Limits,
        effects: &mut Effects,
    ) {
        let mut state = lock(&self.state);
        self.operate(&mut state, effects, |scheduler, _, effects| {
            scheduler.configure(limits_for, effects);
        });
    }

    /// Makes this pool a member of `parent`, and configures that family before any call can see it.
    pub(crate) fn join(
        &self,
        parent: &Shared<Self>,
        limits_for: impl Fn(&str, Limits) -> Limits,
        effects: &mut Effects,
    ) -> Result<(), AlreadyUsed> {
        let mut state = lock(&self.state);
        let member = self.operate(&mut state, effects, |scheduler, seat, _| {
            scheduler.unseat(seat).ok_or(AlreadyUsed)
        })?;
        let mut parents_state = lock(&parent.state);
        let seat = parent.operate(&mut parents_state, effects, |scheduler, _, effects| {
            let seat = scheduler.seat(member);
            scheduler.configure(limits_for, effects);
            seat
        });
        state.parent = Some((parent.clone(), seat));
        Ok(())
    }

    #[cfg(feature = "sizing")]
    pub(crate) fn parent(&self) -> Option<Shared<Self>> {
        let state = lock(&self.state);
        state.parent.as_ref().map(|(parent, _)| parent.clone())
    }
}
