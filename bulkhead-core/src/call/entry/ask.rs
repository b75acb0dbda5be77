//! Asking for a permit: every call that the gate does not decide alone and unobserved.

use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::{Entry, ScopedEntry, State};
use crate::call::permit::Permit;
use crate::call::wait::{Deadline, Wait};
use crate::engine::Engine;
use crate::engine::gate::Answer;
use crate::engine::key::Key;
use crate::engine::locked::Locked;
use crate::engine::request::{Mode, Request, Site};
use crate::engine::scheduler::{Admission, Grant};
use crate::util::clock::Clock;
use crate::util::shared::Shared;

/// Where a call's state goes. Each state is built there, because moving one that was just written
/// stalls the processor.
pub(super) trait Destination {
    type Output;

    fn put(self, state: State<'static>) -> Self::Output;
}

struct NewEntry;

impl Destination for NewEntry {
    type Output = Entry;

    #[inline(always)]
    fn put(self, state: State<'static>) -> Entry {
        state.into()
    }
}

/// The entry must own nothing.
impl Destination for &mut ScopedEntry<'_> {
    type Output = ();

    #[inline(always)]
    fn put(self, state: State<'static>) {
        self.overwrite(state);
    }
}

impl Entry {
    /// For any call.
    #[inline(never)]
    pub(crate) fn new(engine: Shared<Engine>, call: &Request<'_>) -> Self {
        ask(NewEntry, engine, call)
    }

    #[inline(never)]
    pub(super) fn plain_and_counted(
        engine: Arc<Engine>,
        weight: usize,
        mode: Mode,
        site: Site,
    ) -> Self {
        let engine = Shared::Counted(engine);
        match engine.gate.enter(weight) {
            Answer::Admitted => State::Admitted(Permit::from_gate(engine, weight, 0, None)).into(),
            Answer::Full => Self::full(&engine).into(),
            Answer::AskScheduler => Self::past_gate(engine, weight, mode, site),
        }
    }

    #[inline(never)]
    pub(super) fn full_and_counted(engine: &Engine) -> Self {
        Self::full(engine).into()
    }

    /// For a plain call that the gate has turned away.
    #[cold]
    pub(super) fn past_gate(engine: Shared<Engine>, weight: usize, mode: Mode, site: Site) -> Self {
        ask_plainly(NewEntry, engine, weight, mode, site)
    }
}

impl ScopedEntry<'_> {
    /// As `Entry::past_gate`, into a spent entry.
    #[cold]
    pub(super) fn go_past_gate(&mut self, engine: Shared<Engine>, site: Site) {
        ask_plainly(self, engine, 1, Mode::AtFirstPoll, site);
    }
}

#[inline(always)]
fn ask_plainly<D: Destination>(
    to: D,
    engine: Shared<Engine>,
    weight: usize,
    mode: Mode,
    site: Site,
) -> D::Output {
    // Bringing the waker along saves a turn of the lock, but cloning one in vain costs as much.
    if mode == Mode::AtFirstPoll && engine.last_call_queued() {
        return to.put(State::Unasked(engine, weight, site));
    }
    ask_now(to, engine, weight, mode, site)
}

#[inline(never)]
fn ask_now<D: Destination>(
    to: D,
    engine: Shared<Engine>,
    weight: usize,
    mode: Mode,
    site: Site,
) -> D::Output {
    let call = &Request::plain(weight, mode, site);
    if engine.observers.hear_calls() {
        ask(to, engine, call)
    } else {
        ask_scheduler(to, engine, call, &mut None)
    }
}

/// The gate serves any call that has nothing for the scheduler to judge.
#[inline(always)]
fn ask<D: Destination>(to: D, engine: Shared<Engine>, call: &Request<'_>) -> D::Output {
    let (terms, clock) = (call.terms, Clock::default());
    let needs_scheduler = call.key.is_some()
        || terms.priority() < 0
        || terms.key_max().is_some()
        || call.deadline.is_some_and(|due| due <= clock.now());
    match (!needs_scheduler).then(|| engine.gate.enter_observed(terms.weight)) {
        Some(Answer::Admitted) => {
            let trace = engine.admitted(Some(call), terms.weight, None);
            to.put(State::Admitted(Permit::from_gate(
                engine,
                terms.weight,
                terms.priority(),
                trace,
            )))
        }
        Some(Answer::Full) => {
            engine.refused_by_gate(&clock);
            to.put(Entry::full(&engine))
        }
        Some(Answer::AskScheduler) | None => ask_scheduler(to, engine, call, &mut None),
    }
}

/// If the call queues, it takes `waker` along.
#[inline(always)]
pub(super) fn ask_scheduler<D: Destination>(
    to: D,
    engine: Shared<Engine>,
    call: &Request<'_>,
    waker: &mut Option<Waker>,
) -> D::Output {
    let (has_waker, is_followed) = (waker.is_some(), engine.observers.hear_waits());
    let mut locked = engine.lock();
    if let Some((scheduler, id)) = locked.shortcuts() {
        if !is_followed && call.is_plain() {
            if let Some((waiter, due)) = scheduler.join(id, call.mode, waker) {
                drop(locked);
                engine.note_whether_queued(true);
                let deadline = due.map(|due| Deadline::new(due, None));
                return to.put(State::Waiting(Wait::new(
                    engine, waiter, deadline, has_waker,
                )));
            }
        }
        if let Some(key) = scheduler.admit_calmly(id, call) {
            drop(locked);
            engine.note_whether_queued(false);
            let trace = engine.admitted(Some(call), call.weight(), None);
            let grant = Grant::Permits(key, call.terms);
            return to.put(State::Admitted(Permit::from_scheduler(
                engine, grant, trace,
            )));
        }
    }
    let ruling = admit(locked, call, waker);
    follow(to, engine, call, &ruling, has_waker)
}

/// All that the scheduler says of a new call.
struct Ruling {
    admission: Admission,
    deadline: Option<Instant>,
    is_delayed: bool,
}

#[inline(never)]
fn admit(locked: Locked<'_>, call: &Request<'_>, waker: &mut Option<Waker>) -> Ruling {
    let (mut deadline, mut is_delayed) = (None, false);
    let admission = locked.run(|scheduler, id, step| {
        let admission = scheduler.admit(id, call, waker, step);
        match admission {
            Admission::Queued(waiter) => deadline = scheduler.deadline(id, waiter),
            _ => is_delayed = scheduler.delays(id),
        }
        admission
    });
    Ruling {
        admission,
        deadline,
        is_delayed,
    }
}

#[inline(never)]
fn follow<D: Destination>(
    to: D,
    engine: Shared<Engine>,
    call: &Request<'_>,
    ruling: &Ruling,
    has_waker: bool,
) -> D::Output {
    let admission = &ruling.admission;
    engine.note_whether_queued(matches!(admission, Admission::Queued(_)));
    match *admission {
        Admission::Queued(waiter) => {
            let deadline = ruling.deadline.map(|due| Deadline::new(due, call.deadline));
            to.put(State::Waiting(Wait::new(
                engine, waiter, deadline, has_waker,
            )))
        }
        Admission::Refused(refusal) => to.put(State::Rejected(engine.rejected(refusal))),
        Admission::Running(_) | Admission::LetThrough => {
            let grant = admission.grant(call);
            let trace = engine.admitted(Some(call), grant.weight(), None);
            if ruling.is_delayed && call.can_wait() {
                return to.put(delayed(
                    Permit::from_scheduler(engine, grant, trace),
                    call.key,
                ));
            }
            to.put(State::Admitted(Permit::from_scheduler(
                engine, grant, trace,
            )))
        }
    }
}

#[cold]
pub(super) fn delayed(permit: Permit, key: Option<&Key>) -> State<'static> {
    match permit.delay(key) {
        Some(delay) => State::Delayed(Box::new((Some(permit), delay))),
        None => State::Admitted(permit),
    }
}
