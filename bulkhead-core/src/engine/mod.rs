//! One pool's shared state.

pub(crate) mod effects;
pub(crate) mod gate;
pub(crate) mod key;
pub(crate) mod limiter;
pub(crate) mod locked;
pub(crate) mod observers;
pub(crate) mod request;
pub(crate) mod scheduler;
pub(crate) mod threads;

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Waker;

use once_cell::sync::OnceCell;

use self::effects::{Effects, Step};
use self::gate::Gate;
use self::limiter::FleetShare;
use self::locked::{Locked, State};
use self::observers::{Interest, Observer, Observers, Trace};
use self::request::{Request, Terms};
use self::scheduler::{Grant, KeyId, Member, MemberId, OWNER, Scheduler};
use self::threads::Threads;
use crate::settings::Spec;
use crate::settings::limits::Limits;
use crate::util::clock::Clock;
use crate::util::shared::{Name, Shared};
use crate::util::striped::OwnCacheLine;
use crate::util::sync::{Mutex, MutexGuard, ignore_panic, unpoisoned};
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
    state: OwnCacheLine<Mutex<State>>,
}

// Foreign code never runs while the state is being changed.
impl UnwindSafe for Engine {}
impl RefUnwindSafe for Engine {}

/// A parent, and a pool's id in its scheduler.
type Membership = (Shared<Engine>, MemberId);

/// A pool cannot change its parent once it has been used.
pub(crate) struct AlreadyUsed;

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
            state: OwnCacheLine(Mutex::new(state)),
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Locked<'_> {
        Locked::new(self)
    }

    /// Its own, even if it is a member.
    fn own_state(&self) -> MutexGuard<'_, State> {
        unpoisoned(self.state.0.lock())
    }

    /// Runs one operation under the lock, and then its effects.
    #[inline]
    pub(crate) fn locked<R>(
        &self,
        operation: impl FnOnce(&mut Scheduler, MemberId, &mut Step<'_>) -> R,
    ) -> R {
        self.lock().run(operation)
    }

    /// Gives back permits that the gate admitted.
    #[inline]
    pub(crate) fn leave_gate(&self, weight: usize) {
        if self.gate.leave(weight) {
            self.tell_scheduler();
        }
    }

    /// Gives back what the scheduler granted.
    #[inline(never)]
    pub(crate) fn release(&self, key: KeyId, terms: Terms) {
        let (mut locked, mut waker) = (self.lock(), None);
        if let Some((scheduler, id)) = locked.shortcuts() {
            if scheduler.release_calmly(id, key, terms.weight) {
                return;
            }
            if key == KeyId::NONE && terms.weight == 1 && scheduler.pass_on(id, &mut waker) {
                drop(locked);
                return ignore_panic(|| waker.map_or((), Waker::wake));
            }
        }
        locked.release(Grant::Permits(key, terms));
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
        self.lock().visit(|state, gate, id| {
            state.count_refusals(gate);
            state.operate(gate, id, effects, |scheduler, id, _| scheduler.stats(id))
        })
    }

    pub(crate) fn limits(&self) -> Limits {
        self.lock().visit(|state, _, id| state.scheduler.limits(id))
    }

    pub(crate) fn fleet_share(&self) -> Option<FleetShare> {
        self.lock()
            .visit(|state, _, id| state.scheduler.fleet_share(id, &Clock::default()))
    }

    /// Sets the limits of this pool and of all that share its scheduler, in one step.
    pub(crate) fn configure(
        &self,
        limits_for: impl Fn(&str, Limits) -> Limits,
        effects: &mut Effects,
    ) {
        self.lock().run_with(effects, |scheduler, _, step| {
            scheduler.configure_all(limits_for, step);
        });
    }

    /// Sets this pool's limits alone. It looks at no waiter and no sibling, unless they shrink.
    pub(crate) fn configure_alone(
        &self,
        change: impl FnOnce(Limits) -> Limits,
        effects: &mut Effects,
    ) {
        self.lock().run_with(effects, |scheduler, id, step| {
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
        let own = &mut *self.own_state();
        let leave = |scheduler: &mut Scheduler, id, step: &mut Step<'_>| {
            scheduler.remove_member(id, step).ok_or(AlreadyUsed)
        };
        let member = if let Some((old, id)) = &own.parent {
            old.own_state().operate(&old.gate, *id, effects, leave)?
        } else {
            own.count_refusals(&self.gate);
            own.operate(&self.gate, OWNER, effects, leave)?
        };
        let id = parent
            .own_state()
            .operate(&parent.gate, OWNER, effects, |scheduler, _, step| {
                scheduler.add_member(member, limits, parents_limits, step)
            });
        own.parent = Some((parent.clone(), id));
        Ok(())
    }

    #[allow(dead_code, reason = "only some features ask")]
    pub(crate) fn parent(&self) -> Option<Shared<Self>> {
        let state = self.own_state();
        state.parent.as_ref().map(|(parent, _)| parent.clone())
    }
}
