//! One turn of a pool's lock, which joins its gate to its scheduler.

#![expect(clippy::inline_always, reason = "keeps the guard in registers")]

use super::effects::{Effects, Step};
use super::gate::{Gate, LastReading};
use super::scheduler::{Grant, MemberId, OWNER, Scheduler};
use super::{Engine, Membership};
use crate::util::clock::Clock;
use crate::util::sync::{MutexGuard, lock_backing_off_if};

/// What the lock guards. The scheduler begins with what changes most, so it comes first.
#[repr(C)]
pub(super) struct State {
    pub(super) scheduler: Scheduler,
    pub(super) seen: LastReading,
    /// A member's own gate stays shut, and its own scheduler is idle.
    pub(super) parent: Option<Membership>,
}

impl State {
    #[inline]
    pub(super) fn operate<R>(
        &mut self,
        gate: &Gate,
        id: MemberId,
        effects: &mut Effects,
        operation: impl FnOnce(&mut Scheduler, MemberId, &mut Step<'_>) -> R,
    ) -> R {
        self.scheduler.end_steady();
        let clock = Clock::default();
        let step = &mut Step { clock, effects };
        if let Some(traffic) = gate.shut(&mut self.seen) {
            self.scheduler.absorb(&traffic, step);
        }
        let result = operation(&mut self.scheduler, id, step);
        gate.instruct(&mut self.seen, self.scheduler.conclude(id, step));
        result
    }

    pub(super) fn count_refusals(&mut self, gate: &Gate) {
        (self.scheduler).absorb_refusals(gate.new_refusals(&mut self.seen));
    }
}

/// A pool's own lock, or its parent's once that is settled.
pub(crate) struct Locked<'a> {
    state: MutexGuard<'a, State>,
    owner: &'a Engine,
    id: MemberId,
}

impl<'a> Locked<'a> {
    #[inline(always)]
    pub(super) fn new(engine: &'a Engine) -> Self {
        let (owner, id) = match engine.settled_parent.get() {
            Some((parent, id)) => (&**parent, *id),
            None => (engine, OWNER),
        };
        // While calls queue, each moment away from the lock keeps a permit idle.
        let state = lock_backing_off_if(&owner.state.0, || !engine.last_call_queued());
        Self { state, owner, id }
    }

    /// For the scheduler's shortcuts alone. `None` for a member that is not settled.
    #[inline(always)]
    pub(crate) fn shortcuts(&mut self) -> Option<(&mut Scheduler, MemberId)> {
        let state = &mut *self.state;
        (state.parent.is_none()).then_some((&mut state.scheduler, self.id))
    }

    /// Visits the state that the pool is scheduled in, and then unlocks.
    #[inline]
    pub(super) fn visit<R>(mut self, visit: impl FnOnce(&mut State, &Gate, MemberId) -> R) -> R {
        let mut parents;
        let (state, gate, id) = if let Some(membership @ (parent, id)) = &self.state.parent {
            parents = parent.own_state();
            if parents.scheduler.is_settled(*id) {
                // Only the holder of this pool's own lock gets here, so this never waits.
                self.owner.settled_parent.get_or_init(|| membership.clone());
            }
            (&mut *parents, &parent.gate, *id)
        } else {
            (&mut *self.state, &self.owner.gate, self.id)
        };
        visit(state, gate, id)
    }

    /// Runs one operation, unlocks, and then runs the operation's effects.
    #[inline]
    pub(crate) fn run<R>(
        self,
        operation: impl FnOnce(&mut Scheduler, MemberId, &mut Step<'_>) -> R,
    ) -> R {
        self.run_with(&mut Effects::default(), operation)
    }

    /// For a caller that holds a lock of its own, and so runs the effects later.
    #[inline]
    pub(super) fn run_with<R>(
        self,
        effects: &mut Effects,
        operation: impl FnOnce(&mut Scheduler, MemberId, &mut Step<'_>) -> R,
    ) -> R {
        self.visit(|state, gate, id| state.operate(gate, id, effects, operation))
    }

    #[inline(never)]
    pub(crate) fn release(self, grant: Grant) {
        self.run(|scheduler, id, step| scheduler.release(id, grant, step));
    }

    /// Runs an operation that neither reads nor changes who holds or waits for permits.
    #[inline]
    pub(crate) fn run_without_gate<R>(
        self,
        operation: impl FnOnce(&mut Scheduler, MemberId) -> R,
    ) -> R {
        let effects = &mut Effects::default();
        self.visit(|state, gate, id| {
            state.scheduler.end_steady();
            let result = operation(&mut state.scheduler, id);
            if state.scheduler.has_limiters() {
                // They hear of every change, and this may have changed a counter.
                state.operate(gate, id, effects, |_, _, _| ());
            }
            result
        })
    }
}
