//! Every call that the gate does not decide alone and unobserved.

use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::{Entry, ScopedEntry, State};
use crate::call::permit::Permit;
use crate::call::wait::{Deadline, Wait};
use crate::engine::Engine;
use crate::engine::gate::Answer;
use crate::engine::key::Key;
use crate::engine::request::{Mode, Request, Site};
use crate::engine::scheduler::{Admission, Collected};
use crate::util::clock::Clock;
use crate::util::shared::Shared;
use crate::util::sync::ignore_panic;
use crate::values::rejected::{Reason, Refusal, Rejected};

/// Where a call's state goes. Each state is built there, because moving one that was just written
/// stalls the processor.
trait Destination {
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

    /// Rejects a call that has not been rejected already, and gives up what it holds.
    pub(crate) fn refuse(&mut self, reason: Reason) {
        if let State::Waiting(wait) = &mut *self.0 {
            let (engine, end) = (wait.engine.clone(), wait.give_up(reason));
            self.end_wait(engine, end);
        }
        let rejected: Rejected = match self.take() {
            Ok(permit) => permit.engine.reject(reason),
            Err(rejected) => rejected,
        };
        *self.0 = State::Rejected(rejected);
    }
}

impl ScopedEntry<'_> {
    /// As `Entry::past_gate`, into a spent entry.
    #[cold]
    pub(super) fn go_past_gate(&mut self, engine: Shared<Engine>, site: Site) {
        ask_plainly(self, engine, 1, Mode::AtFirstPoll, site);
    }

    /// Ready once the call is admitted or rejected, whatever delay or yield is still to come.
    #[inline(always)]
    pub(super) fn poll_decision(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let State::Unasked(ref engine, weight, site) = *self.0 {
            let (engine, mut waker) = (engine.clone(), Some(cx.waker().clone()));
            // What is overwritten must own nothing.
            if let Shared::Counted(_) = engine {
                self.release_otherwise();
            }
            ask_scheduler(
                &mut *self,
                engine,
                &Request::plain(weight, Mode::Wait, site),
                &mut waker,
            );
            if waker.is_some() {
                ignore_panic(|| drop(waker));
            }
        }
        if let State::Waiting(wait) = &mut *self.0 {
            let end = ready!(wait.poll(cx));
            let engine = wait.engine.clone();
            self.end_wait(engine, end);
        }
        Poll::Ready(())
    }

    #[inline(always)]
    fn end_wait(&mut self, engine: Shared<Engine>, end: Result<Collected, Refusal>) {
        *self.0 = State::Spent;
        match end {
            Ok(Collected {
                grant,
                trace,
                is_delayed,
            }) => {
                let trace = engine.admitted(None, grant.weight(), trace);
                if is_delayed {
                    return self.put(delayed(Permit::from_scheduler(engine, grant, trace), None));
                }
                self.put(State::Admitted(Permit::from_scheduler(
                    engine, grant, trace,
                )));
            }
            Err(refusal) => self.put(State::Rejected(engine.rejected(refusal))),
        }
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

#[inline(never)]
fn ask_scheduler<D: Destination>(
    to: D,
    engine: Shared<Engine>,
    call: &Request<'_>,
    waker: &mut Option<Waker>,
) -> D::Output {
    let (has_waker, mut deadline, mut is_delayed) = (waker.is_some(), None, false);
    let admission = engine.locked(|scheduler, id, step| {
        let admission = scheduler.admit(id, call, waker, step);
        match admission {
            Admission::Queued(waiter) => deadline = scheduler.deadline(id, waiter),
            _ => is_delayed = scheduler.delays(id),
        }
        admission
    });
    engine.note_whether_queued(matches!(admission, Admission::Queued(_)));
    match admission {
        Admission::Queued(waiter) => {
            let deadline = deadline.map(|due| Box::new(Deadline::new(due, call.deadline)));
            to.put(State::Waiting(Wait::new(
                engine, waiter, deadline, has_waker,
            )))
        }
        Admission::Refused(refusal) => to.put(State::Rejected(engine.rejected(refusal))),
        Admission::Running(_) | Admission::LetThrough => {
            let grant = admission.grant(call);
            let trace = engine.admitted(Some(call), grant.weight(), None);
            if is_delayed && call.can_wait() {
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
fn delayed(permit: Permit, key: Option<&Key>) -> State<'static> {
    match permit.delay(key) {
        Some(delay) => State::Delayed(Box::new((Some(permit), delay))),
        None => State::Admitted(permit),
    }
}
