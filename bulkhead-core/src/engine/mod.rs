//! One pool's shared state, and the lock that joins its gate to its scheduler.

pub(crate) mod effects;
pub(crate) mod gate;
pub(crate) mod key;
pub(crate) mod limiter;
pub(crate) mod observers;
pub(crate) mod request;
pub(crate) mod scheduler;
pub(crate) mod threads;

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::sync::OnceCell;

use self::effects::{Effects, Step};
use self::gate::{Gate, LastReading};
use self::limiter::FleetShare;
use self::observers::{Interest, Observer, Observers, Trace};
use self::request::Request;
use self::scheduler::{Member, MemberId, OWNER, Scheduler};
use self::threads::Threads;
use crate::settings::Spec;
use crate::settings::limits::Limits;
use crate::util::clock::Clock;
use crate::util::shared::{Name, Shared};
use crate::util::sync::{Mutex, lock};
use crate::values::rejected::{Reason, Refusal, Rejected};
use crate::values::stats::Stats;

pub(crate) struct Engine {
    pub(crate) gate: Gate,
    pub(crate) name: Name,
    /// Whether a registry keeps its settings.
    pub(crate) is_global: bool,
    /// A private pool's settings, with where each was set.
    pub(crate) private_spec: std::sync::Mutex<Option<Spec>>,
    pub(crate) threads: Threads,
    pub(crate) observers: Arc<Observers>,
    last_call_queued: AtomicBool,
    /// A copy of `State::parent` from when that can no longer change, to spare a member its own lock.
    settled_parent: OnceCell<Membership>,
    /// A member's is taken before its parent's. A parent has no parent, so there is no cycle.
    state: Mutex<State>,
}

// Foreign code never runs while the state is being changed.
impl UnwindSafe for Engine {}
impl RefUnwindSafe for Engine {}

/// A parent, and a pool's id in its scheduler.
type Membership = (Shared<Engine>, MemberId);

struct State {
    seen: LastReading,
    /// A member's own gate stays shut, and its own scheduler is idle.
    parent: Option<Membership>,
    scheduler: Scheduler,
}

/// A pool cannot change its parent once it has been used.
pub(crate) struct AlreadyUsed;

impl State {
    #[inline]
    fn operate<R>(
        &mut self,
        gate: &Gate,
        id: MemberId,
        effects: &mut Effects,
        operation: impl FnOnce(&mut Scheduler, MemberId, &mut Step<'_>) -> R,
    ) -> R {
        let clock = Clock::default();
        let step = &mut Step { clock, effects };
        if let Some(traffic) = gate.shut(&mut self.seen) {
            self.scheduler.absorb(&traffic, step);
        }
        let result = operation(&mut self.scheduler, id, step);
        gate.instruct(&mut self.seen, self.scheduler.conclude(id, step));
        result
    }

    fn count_refusals(&mut self, gate: &Gate) {
        (self.scheduler).absorb_refusals(gate.new_refusals(&mut self.seen));
    }
}

impl Engine {
    /// A pool that takes no calls until it is configured.
    pub(crate) fn new(name: Name, is_global: bool) -> Self {
        let (gate, seen) = Gate::new();
        let observers = Arc::new(Observers::new(name.clone()));
        let state = State {
            seen,
            parent: None,
            scheduler: Scheduler::new(Member::new(Arc::clone(&observers))),
        };
        Self {
            gate,
            name,
            is_global,
            private_spec: std::sync::Mutex::default(),
            threads: Threads::default(),
            observers,
            last_call_queued: AtomicBool::new(false),
            settled_parent: OnceCell::new(),
            state: Mutex::new(state),
        }
    }

    /// Locks the state that this pool is scheduled in: its own, or its parent's.
    #[inline]
    fn with_state<R>(&self, visit: impl FnOnce(&mut State, &Gate, MemberId) -> R) -> R {
        let (engine, mut id) = match self.settled_parent.get() {
            Some((parent, id)) => (&**parent, *id),
            None => (self, OWNER),
        };
        let mut own = lock(&engine.state);
        let mut parents;
        let (state, gate) = if let Some(membership @ (parent, member)) = &own.parent {
            (parents, id) = (lock(&parent.state), *member);
            if parents.scheduler.is_settled(id) {
                // Only the holder of this pool's own lock gets here, so this never waits.
                self.settled_parent.get_or_init(|| membership.clone());
            }
            (&mut *parents, &parent.gate)
        } else {
            (&mut *own, &engine.gate)
        };
        visit(state, gate, id)
    }

    /// Runs one operation under the lock, and then its effects.
    #[inline]
    pub(crate) fn locked<R>(
        &self,
        operation: impl FnOnce(&mut Scheduler, MemberId, &mut Step<'_>) -> R,
    ) -> R {
        self.locked_with(&mut Effects::default(), operation)
    }

    /// For a caller that holds a lock of its own, and so runs the effects later.
    #[inline]
    fn locked_with<R>(
        &self,
        effects: &mut Effects,
        operation: impl FnOnce(&mut Scheduler, MemberId, &mut Step<'_>) -> R,
    ) -> R {
        self.with_state(|state, gate, id| state.operate(gate, id, effects, operation))
    }

    /// Runs an operation that neither reads nor changes who holds or waits for permits.
    #[inline]
    pub(crate) fn locked_without_gate<R>(
        &self,
        operation: impl FnOnce(&mut Scheduler, MemberId) -> R,
    ) -> R {
        let effects = &mut Effects::default();
        self.with_state(|state, gate, id| {
            let result = operation(&mut state.scheduler, id);
            if state.scheduler.has_limiters() {
                // They hear of every change, and this may have changed a counter.
                state.operate(gate, id, effects, |_, _, _| ());
            }
            result
        })
    }

    /// Gives back permits that the gate admitted.
    #[inline]
    pub(crate) fn leave_gate(&self, weight: usize) {
        if self.gate.leave(weight) {
            self.tell_scheduler();
        }
    }

    /// Taking the lock is enough: that absorbs what the gate released, serves the waiters, and gives
    /// the gate new instructions.
    #[cold]
    pub(crate) fn tell_scheduler(&self) {
        self.locked(|_, _, _| ());
    }

    /// Sets what this pool's observer of type `T` listens to.
    pub(crate) fn listen<T: Observer>(&self, interest: Interest) {
        self.observers.listen::<T>(interest);
        self.tell_scheduler();
    }

    /// Tells any observers that a call has its permit, given its request if it did not wait, or else
    /// its trace from the queue.
    #[inline]
    pub(crate) fn admitted(
        &self,
        request: Option<&Request<'_>>,
        weight: usize,
        queued: Option<Box<Trace>>,
    ) -> Option<Box<Trace>> {
        if queued.is_none() && !self.observers.hear_calls() {
            return None;
        }
        self.observers.admitted(request, weight, queued, self)
    }

    /// Tells any observers of a rejection that took no lock.
    pub(crate) fn refused_by_gate(&self, clock: &Clock) {
        if self.observers.rejected(Reason::Full.into(), clock) {
            self.observers.report();
            // It may have made one of them listen to calls.
            self.tell_scheduler();
        }
    }

    /// A guess at whether the next call will queue. Relaxed, here and below: it guards no data.
    #[inline]
    pub(crate) fn last_call_queued(&self) -> bool {
        self.last_call_queued.load(Relaxed)
    }

    #[inline]
    pub(crate) fn note_whether_queued(&self, has_queued: bool) {
        if self.last_call_queued() != has_queued {
            self.last_call_queued.store(has_queued, Relaxed);
        }
    }

    /// Lowers the limit of a pool that has `adaptive`, within its `min`, `reserved` and `max`.
    pub(crate) fn lower_limit(&self, limit: Option<usize>) {
        self.locked(|scheduler, id, step| scheduler.lower_limit(id, limit, step));
    }

    #[inline]
    pub(crate) fn rejected(&self, refusal: impl Into<Refusal>) -> Rejected {
        Rejected::new(self.name.clone(), refusal)
    }

    /// Rejects a call for want of something other than permits: a thread or a runtime.
    pub(crate) fn reject(&self, reason: Reason) -> Rejected {
        self.locked(|scheduler, id, step| scheduler.count_rejection(id, reason.into(), step));
        self.rejected(reason)
    }

    pub(crate) fn stats(&self) -> Stats {
        let effects = &mut Effects::default();
        self.with_state(|state, gate, id| {
            state.count_refusals(gate);
            state.operate(gate, id, effects, |scheduler, id, _| scheduler.stats(id))
        })
    }

    pub(crate) fn limits(&self) -> Limits {
        self.with_state(|state, _, id| state.scheduler.limits(id))
    }

    pub(crate) fn fleet_share(&self) -> Option<FleetShare> {
        self.with_state(|state, _, id| state.scheduler.fleet_share(id, &Clock::default()))
    }

    /// Sets the limits of this pool and of all that share its scheduler, in one step.
    pub(crate) fn configure(
        &self,
        limits_for: impl Fn(&str, Limits) -> Limits,
        effects: &mut Effects,
    ) {
        self.locked_with(effects, |scheduler, _, step| {
            scheduler.configure_all(limits_for, step);
        });
    }

    /// Sets this pool's limits alone. It looks at no waiter and no sibling, unless they shrink.
    pub(crate) fn configure_alone(
        &self,
        change: impl FnOnce(Limits) -> Limits,
        effects: &mut Effects,
    ) {
        self.locked_with(effects, |scheduler, id, step| {
            scheduler.configure(&[(id, change(scheduler.limits(id)))], step);
        });
    }

    /// Makes this pool a member of `parent`, and configures both before any call can see that.
    pub(crate) fn join(
        &self,
        parent: &Shared<Self>,
        limits: Limits,
        parents_limits: Limits,
        effects: &mut Effects,
    ) -> Result<(), AlreadyUsed> {
        let own = &mut *lock(&self.state);
        let leave = |scheduler: &mut Scheduler, id, step: &mut Step<'_>| {
            scheduler.remove_member(id, step).ok_or(AlreadyUsed)
        };
        let member = if let Some((old, id)) = &own.parent {
            lock(&old.state).operate(&old.gate, *id, effects, leave)?
        } else {
            own.count_refusals(&self.gate);
            own.operate(&self.gate, OWNER, effects, leave)?
        };
        let id = lock(&parent.state).operate(&parent.gate, OWNER, effects, |scheduler, _, step| {
            scheduler.add_member(member, limits, parents_limits, step)
        });
        own.parent = Some((parent.clone(), id));
        Ok(())
    }

    #[allow(dead_code, reason = "only some features ask")]
    pub(crate) fn parent(&self) -> Option<Shared<Self>> {
        let state = lock(&self.state);
        state.parent.as_ref().map(|(parent, _)| parent.clone())
    }
}
