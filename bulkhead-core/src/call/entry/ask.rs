//! Every call that the gate does not decide alone and unobserved.

use std::task::{Context, Poll, Waker, ready};

use super::{Entry, ScopedEntry, State};
use crate::call::permit::Permit;
use crate::call::wait::Wait;
use crate::engine::Engine;
use crate::engine::gate::Answer;
use crate::engine::key::Key;
use crate::engine::request::{Mode, Request, Site};
use crate::engine::scheduler::{Admission, Collected};
use crate::util::clock::Clock;
use crate::util::shared::Shared;
use crate::util::sync::ignore_panic;
use crate::values::rejected::{Reason, Refusal, Rejected};

impl Entry {
    #[inline(never)]
    pub(super) fn plain_and_counted(
        engine: Shared<Engine>,
        weight: usize,
        mode: Mode,
        site: Site,
    ) -> Self {
        match engine.gate.enter(weight) {
            Answer::Admitted => State::Admitted(Permit::from_gate(engine, weight, 0, None)).into(),
            Answer::Full => Self::full(&engine),
            Answer::AskScheduler => Self::past_gate(engine, weight, mode, site),
        }
    }

    #[inline(never)]
    pub(super) fn full_and_counted(engine: &Engine) -> Self {
        State::Rejected(engine.rejected(Reason::Full)).into()
    }

    #[inline(always)]
    pub(super) fn past_gate(engine: Shared<Engine>, weight: usize, mode: Mode, site: Site) -> Self {
        match mode {
            Mode::AtFirstPoll => State::Unasked(engine, weight, site).into(),
            _ => Self::ask_plainly(engine, weight, mode, site),
        }
    }

    /// Keeps the building of a request out of the caller's code.
    #[cold]
    fn ask_plainly(engine: Shared<Engine>, weight: usize, mode: Mode, site: Site) -> Self {
        Self::new(engine, &Request::plain(weight, mode, site))
    }

    /// For any call. The gate serves one that has nothing for the scheduler to judge.
    #[inline(never)]
    pub(crate) fn new(engine: Shared<Engine>, call: &Request<'_>) -> Self {
        let (terms, clock) = (call.terms, Clock::default());
        let needs_scheduler = call.key.is_some()
            || terms.priority() < 0
            || terms.key_max().is_some()
            || call.deadline.is_some_and(|due| due <= clock.now());
        if needs_scheduler {
            return Self::ask_scheduler(engine, call, &mut None);
        }
        match engine.gate.enter_observed(terms.weight) {
            Answer::Admitted => {
                let trace = engine.admitted(Some(call), terms.weight, None);
                State::Admitted(Permit::from_gate(
                    engine,
                    terms.weight,
                    terms.priority(),
                    trace,
                ))
                .into()
            }
            Answer::Full => {
                engine.refused_by_gate(&clock);
                Self::full(&engine)
            }
            Answer::AskScheduler => Self::ask_scheduler(engine, call, &mut None),
        }
    }

    #[inline(never)]
    fn ask_scheduler(
        engine: Shared<Engine>,
        call: &Request<'_>,
        waker: &mut Option<Waker>,
    ) -> Self {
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
                State::Waiting(Wait::new(engine, waiter, deadline, has_waker)).into()
            }
            Admission::Refused(refusal) => State::Rejected(engine.rejected(refusal)).into(),
            Admission::Running(_) | Admission::LetThrough => {
                let grant = admission.grant(call);
                let trace = engine.admitted(Some(call), grant.weight(), None);
                if is_delayed && call.can_wait() {
                    return delayed(Permit::from_scheduler(engine, grant, trace), call.key).into();
                }
                State::Admitted(Permit::from_scheduler(engine, grant, trace)).into()
            }
        }
    }

    /// Rejects a call that has not been rejected already, and gives up what it holds.
    pub(crate) fn refuse(&mut self, reason: Reason) {
        if let State::Waiting(wait) = &mut *self.0 {
            let end = wait.give_up(reason);
            *self.0 = after_waiting(wait.engine.clone(), end);
        }
        let rejected: Rejected = match self.take() {
            Ok(permit) => permit.engine.reject(reason),
            Err(rejected) => rejected,
        };
        *self.0 = State::Rejected(rejected);
    }
}

impl ScopedEntry<'_> {
    /// Ready once the call is admitted or rejected, whatever delay or yield is still to come.
    #[inline(never)]
    pub(super) fn poll_decision(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let State::Unasked(ref engine, weight, site) = *self.0 {
            let (engine, call) = (engine.clone(), &Request::plain(weight, Mode::Wait, site));
            if engine.gate.is_observed() {
                *self = Entry::new(engine, call);
            } else {
                // A clone that is not needed costs nearly as much as the turn of the lock it saves.
                let mut waker = engine.last_call_queued().then(|| cx.waker().clone());
                *self = Entry::ask_scheduler(engine, call, &mut waker);
                if waker.is_some() {
                    ignore_panic(|| drop(waker));
                }
            }
        }
        if let State::Waiting(wait) = &mut *self.0 {
            let end = ready!(wait.poll(cx));
            *self.0 = after_waiting(wait.engine.clone(), end);
        }
        Poll::Ready(())
    }
}

#[inline(always)]
fn after_waiting(engine: Shared<Engine>, end: Result<Collected, Refusal>) -> State<'static> {
    match end {
        Ok(Collected {
            grant,
            trace,
            is_delayed,
        }) => {
            let trace = engine.admitted(None, grant.weight(), trace);
            if is_delayed {
                return delayed(Permit::from_scheduler(engine, grant, trace), None);
            }
            State::Admitted(Permit::from_scheduler(engine, grant, trace))
        }
        Err(refusal) => State::Rejected(engine.rejected(refusal)),
    }
}

#[cold]
fn delayed(permit: Permit, key: Option<&Key>) -> State<'static> {
    match permit.delay(key) {
        Some(delay) => State::Delayed(Box::new((Some(permit), delay))),
        None => State::Admitted(permit),
    }
}
