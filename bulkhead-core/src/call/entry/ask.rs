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

impl Entry {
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

    /// For any call.
    #[inline(always)]
    pub(crate) fn new(engine: Shared<Engine>, call: &Request<'_>) -> Self {
        let mut entry = Self::spent();
        entry.ask(engine, call, &mut None);
        entry
    }

    /// Rejects a call that has not been rejected already, and gives up what it holds.
    pub(crate) fn refuse(&mut self, reason: Reason) {
        if let State::Waiting(wait) = &mut *self.0 {
            let end = wait.give_up(reason);
            let engine = wait.engine.clone();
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
    /// Ready once the call is admitted or rejected, whatever delay or yield is still to come.
    #[inline(always)]
    pub(super) fn poll_decision(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let State::Unasked(ref engine, weight, site) = *self.0 {
            // A clone that is not needed costs nearly as much as the turn of the lock that it saves.
            let mut waker = engine.last_call_queued().then(|| cx.waker().clone());
            let call = &Request::plain(weight, Mode::Wait, site);
            if let State::Unasked(engine, ..) = self.spend() {
                self.ask(engine, call, &mut waker);
            }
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

    /// Fills a spent entry. Each state is built where it will stay: moving one that was just written
    /// stalls the processor.
    #[inline(never)]
    fn ask(&mut self, engine: Shared<Engine>, call: &Request<'_>, waker: &mut Option<Waker>) {
        let (terms, clock) = (call.terms, Clock::default());
        let needs_scheduler = call.key.is_some()
            || terms.priority() < 0
            || terms.key_max().is_some()
            || call.deadline.is_some_and(|due| due <= clock.now());
        match (!needs_scheduler).then(|| engine.gate.enter_observed(terms.weight)) {
            Some(Answer::Admitted) => {
                let trace = engine.admitted(Some(call), terms.weight, None);
                let permit = Permit::from_gate(engine, terms.weight, terms.priority(), trace);
                self.overwrite(State::Admitted(permit));
            }
            Some(Answer::Full) => {
                engine.refused_by_gate(&clock);
                self.overwrite(Entry::full(&engine));
            }
            Some(Answer::AskScheduler) | None => self.ask_scheduler(engine, call, waker),
        }
    }

    #[inline(always)]
    fn ask_scheduler(
        &mut self,
        engine: Shared<Engine>,
        call: &Request<'_>,
        waker: &mut Option<Waker>,
    ) {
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
                self.overwrite(State::Waiting(Wait::new(
                    engine, waiter, deadline, has_waker,
                )));
            }
            Admission::Refused(refusal) => {
                self.overwrite(State::Rejected(engine.rejected(refusal)));
            }
            Admission::Running(_) | Admission::LetThrough => {
                let grant = admission.grant(call);
                let trace = engine.admitted(Some(call), grant.weight(), None);
                self.overwrite(State::Admitted(Permit::from_scheduler(
                    engine, grant, trace,
                )));
                if is_delayed && call.can_wait() {
                    self.delay(call.key);
                }
            }
        }
    }

    #[inline(always)]
    fn end_wait(&mut self, engine: Shared<Engine>, end: Result<Collected, Refusal>) {
        *self.0 = State::Spent;
        match end {
            Ok(collected) => {
                let trace = engine.admitted(None, collected.grant.weight(), collected.trace);
                let permit = Permit::from_scheduler(engine, collected.grant, trace);
                self.overwrite(State::Admitted(permit));
                if collected.is_delayed {
                    self.delay(None);
                }
            }
            Err(refusal) => self.overwrite(State::Rejected(engine.rejected(refusal))),
        }
    }

    /// Holds up an admitted call, if a limiter wants that.
    #[cold]
    fn delay(&mut self, key: Option<&Key>) {
        if let Some(delay) = self.permit_mut().and_then(|permit| permit.delay(key)) {
            let permit = self.take_otherwise().ok();
            self.overwrite(State::Delayed(Box::new((permit, delay))));
        }
    }
}
