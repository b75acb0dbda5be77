//! The one admission path. The attribute, the `Pool` methods and the tower layer all come here.
//!
//! What the gate decides for a plain call costs a few nanoseconds, so those two cases are inlined
//! into the caller and own nothing that needs dropping. All others are kept out of line.

#![expect(
    clippy::inline_always,
    reason = "a call here costs as much as the admission"
)]

use std::fmt;
use std::future::poll_fn;
use std::mem::{self, ManuallyDrop};
use std::task::{Context, Poll, Waker, ready};

use tokio::task::coop;

use super::permit::Permit;
use super::wait::Wait;
use crate::engine::Engine;
use crate::engine::gate::Answer;
use crate::engine::key::Key;
use crate::engine::limiter::Delay;
use crate::engine::request::{Mode, Request, Site};
use crate::engine::scheduler::{Admission, Collected};
use crate::util::clock::Clock;
use crate::util::shared::Shared;
use crate::values::outcome::Outcome;
use crate::values::rejected::{Reason, Refusal, Rejected};

/// An entry that may outlive the handle through which its pool was called.
#[doc(hidden)]
pub type Entry = ScopedEntry<'static>;

/// One call's standing with a pool. It owns whatever the call holds: a permit or a place.
///
/// It drops its state by hand, because the compiler's code for that is too large to inline.
#[doc(hidden)]
pub struct ScopedEntry<'a>(ManuallyDrop<State<'a>>);

enum State<'a> {
    /// Admitted by the gate, with this weight.
    Passed(&'a Engine, usize),
    /// Refused by a global pool's gate, with the pool's name.
    Full(&'static String),
    Admitted(Permit),
    Rejected(Rejected),
    /// Rejected, and it has let other tasks run.
    Yielded(Rejected),
    Waiting(Wait),
    /// Admitted, and held up by a limiter before its body may start.
    Delayed(Box<(Permit, Delay)>),
    /// The permit or the rejection was taken out.
    Spent,
}

impl<'a> From<State<'a>> for ScopedEntry<'a> {
    #[inline(always)]
    fn from(state: State<'a>) -> Self {
        Self(ManuallyDrop::new(state))
    }
}

/// Counts a rejection against the task's turn, so that a loop of them cannot keep a thread for
/// ever. Returns false if the turn is over.
#[inline(always)]
fn spend_budget() -> bool {
    // Tokio would put off waking the real waker until its scheduler runs. Inside another executor's
    // `block_on`, it never does.
    let unwoken = &mut Context::from_waker(Waker::noop());
    let spent = coop::poll_proceed(unwoken).map(|budget| budget.made_progress());
    spent.is_ready()
}

#[doc(hidden)]
impl Entry {
    /// For a call that has nothing but a weight.
    #[inline(always)]
    pub(crate) fn plain(engine: Shared<Engine>, weight: usize, mode: Mode, site: Site) -> Self {
        match (engine.gate.enter(weight), engine) {
            (Answer::Admitted, Shared::Static(engine)) => State::Passed(engine, weight).into(),
            (Answer::Admitted, engine) => {
                State::Admitted(Permit::from_gate(engine, weight, 0)).into()
            }
            (Answer::Full, engine) => Self::full(&engine),
            (Answer::AskScheduler, engine) => Self::ask_plainly(engine, weight, mode, site),
        }
    }

    #[inline(always)]
    fn full(engine: &Engine) -> Self {
        match engine.name {
            Shared::Static(name) => State::Full(name).into(),
            Shared::Counted(_) => State::Rejected(engine.rejected(Reason::Full)).into(),
        }
    }

    /// Keeps the building of a request out of the caller's code.
    #[cold]
    fn ask_plainly(engine: Shared<Engine>, weight: usize, mode: Mode, site: Site) -> Self {
        let call = &Request::plain(weight, mode, site);
        if engine.observers.hear_calls() {
            Self::new(engine, call)
        } else {
            Self::ask_scheduler(engine, call)
        }
    }

    /// The gate serves any call that has nothing for the scheduler to judge.
    #[inline(never)]
    pub(crate) fn new(engine: Shared<Engine>, call: &Request<'_>) -> Self {
        let (terms, clock) = (call.terms, Clock::default());
        let needs_scheduler = call.key.is_some()
            || terms.priority < 0
            || terms.key_max().is_some()
            || call.deadline.is_some_and(|due| due <= clock.now());
        if needs_scheduler {
            return Self::ask_scheduler(engine, call);
        }
        match engine.gate.enter_observed(terms.weight) {
            Answer::Admitted => {
                let mut permit = Permit::from_gate(engine, terms.weight, terms.priority);
                permit.tell_observers(Some(call), None);
                State::Admitted(permit).into()
            }
            Answer::Full => {
                if engine.observers.rejected(Reason::Full.into(), &clock) {
                    engine.observers.report();
                }
                engine.follow_observers();
                Self::full(&engine)
            }
            Answer::AskScheduler => Self::ask_scheduler(engine, call),
        }
    }

    #[inline(never)]
    fn ask_scheduler(engine: Shared<Engine>, call: &Request<'_>) -> Self {
        let (mut deadline, mut is_delayed) = (None, false);
        let admission = engine.locked(|scheduler, id, step| {
            let admission = scheduler.admit(id, call, &mut None, step);
            match admission {
                Admission::Queued(waiter) => deadline = scheduler.deadline(id, waiter),
                _ => is_delayed = scheduler.delays(id),
            }
            admission
        });
        match admission {
            Admission::Queued(waiter) => State::Waiting(Wait::new(engine, waiter, deadline)).into(),
            Admission::Refused(refusal) => State::Rejected(engine.rejected(refusal)).into(),
            _ if !is_delayed && !engine.observers.hear_calls() => {
                State::Admitted(Permit::from_scheduler(engine, admission.grant(call))).into()
            }
            _ => {
                let mut permit = Permit::from_scheduler(engine, admission.grant(call));
                permit.tell_observers(Some(call), None);
                Self::admitted_with(permit, is_delayed && call.can_wait(), call.key)
            }
        }
    }

    #[inline]
    fn admitted_with(permit: Permit, is_delayed: bool, key: Option<&Key>) -> Self {
        match is_delayed.then(|| permit.delay(key)).flatten() {
            Some(delay) => State::Delayed(Box::new((permit, delay))).into(),
            None => State::Admitted(permit).into(),
        }
    }

    #[inline]
    fn after_waiting(engine: Shared<Engine>, end: Result<Collected, Refusal>) -> Self {
        match end {
            Ok(collected) => {
                let mut permit = Permit::from_scheduler(engine, collected.grant);
                permit.tell_observers(None, collected.trace);
                Self::admitted_with(permit, collected.is_delayed, None)
            }
            Err(refusal) => State::Rejected(engine.rejected(refusal)).into(),
        }
    }

    /// An entry that just keeps a permit, if there is one.
    #[inline]
    pub(super) fn holding(permit: Option<Permit>) -> Self {
        permit.map_or(State::Spent, State::Admitted).into()
    }

    pub(super) fn rejected(rejected: Rejected) -> Self {
        State::Rejected(rejected).into()
    }

    /// Rejects a call that has not been rejected already, and gives up what it holds.
    pub(crate) fn refuse(&mut self, reason: Reason) -> Rejected {
        if let State::Waiting(wait) = &mut *self.0 {
            let end = wait.give_up(reason);
            *self = Self::after_waiting(wait.engine.clone(), end);
        }
        match self.take() {
            Ok(permit) => permit.engine.reject(reason),
            Err(rejected) => rejected,
        }
    }

    /// Moves the entry. A plain move copies it in wider words than it was just written in, which
    /// stalls the processor for as long as the admission took.
    #[cfg(feature = "tower")]
    #[inline(always)]
    pub(crate) fn moved(&mut self) -> Self {
        match *self.0 {
            State::Passed(engine, weight) => {
                mem::forget(self.spend());
                State::Passed(engine, weight).into()
            }
            State::Full(name) => State::Full(name).into(),
            _ => self.spend().into(),
        }
    }

    /// Takes out the decision, which must have been made.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Result<Permit, Rejected> {
        match *self.0 {
            State::Passed(engine, weight) => {
                mem::forget(self.spend());
                Ok(Permit::from_gate(Shared::Static(engine), weight, 0))
            }
            State::Full(_) => Err(self.take_rejected()),
            _ => self.take_otherwise(),
        }
    }

    /// Takes the permit out, after `admitted` gave true.
    #[inline(always)]
    pub fn take_permit(&mut self) -> Permit {
        self.take().expect("the call was admitted")
    }

    /// For work that owns its permit, and so serves any delay itself.
    #[inline]
    pub(super) fn poll_take_undelayed(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(Permit, Option<Delay>), Rejected>> {
        ready!(self.poll_wait(cx));
        if let State::Delayed(_) = *self.0 {
            if let State::Delayed(delayed) = self.spend() {
                return Poll::Ready(Ok((delayed.0, Some(delayed.1))));
            }
        }
        self.poll_take(cx).map_ok(|permit| (permit, None))
    }

    #[inline(always)]
    pub(crate) fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Result<Permit, Rejected>> {
        self.poll_admitted(cx).map(|_| self.take())
    }

    /// Waits for the decision, and takes it out.
    #[inline(always)]
    pub(crate) fn permit(&mut self) -> impl Future<Output = Result<Permit, Rejected>> {
        poll_fn(|cx| self.poll_take(cx))
    }
}

#[doc(hidden)]
impl<'a> ScopedEntry<'a> {
    /// A plain call that ends before the handle does, and so need not count a reference to its pool.
    #[inline(always)]
    pub(crate) fn borrowing(engine: &'a Shared<Engine>, site: Site) -> Self {
        match engine.gate.enter(1) {
            Answer::Admitted => State::Passed(engine, 1).into(),
            Answer::Full => Entry::full(engine),
            Answer::AskScheduler => Entry::ask_plainly(engine.clone(), 1, Mode::Wait, site),
        }
    }

    /// Whether the call may run, if that is known without waiting.
    #[inline(always)]
    pub(crate) fn decision(&self) -> Option<bool> {
        match *self.0 {
            State::Passed(..) | State::Admitted(_) => Some(true),
            State::Full(_) | State::Rejected(_) | State::Yielded(_) => Some(false),
            State::Waiting(_) | State::Delayed(_) | State::Spent => None,
        }
    }

    /// The decision on a call that cannot wait.
    #[inline(always)]
    #[must_use]
    pub fn is_admitted(&self) -> bool {
        self.decision() == Some(true)
    }

    /// Waits for the decision: true if the call may run. The entry keeps the permit.
    #[inline(always)]
    pub fn admitted(&mut self) -> impl Future<Output = bool> {
        poll_fn(|cx| self.poll_admitted(cx))
    }

    /// After a rejection it may be pending once more, to let other tasks run.
    #[inline(always)]
    pub(crate) fn poll_admitted(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        match *self.0 {
            State::Passed(..) | State::Admitted(_) => Poll::Ready(true),
            State::Full(_) if spend_budget() => Poll::Ready(false),
            _ => self.poll_otherwise(cx),
        }
    }

    #[inline(never)]
    fn poll_otherwise(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        ready!(self.poll_wait(cx));
        match &mut *self.0 {
            State::Full(_) | State::Rejected(_) => {
                if spend_budget() {
                    return Poll::Ready(false);
                }
                *self = State::Yielded(self.take_rejected()).into();
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            State::Yielded(_) => Poll::Ready(false),
            State::Delayed(delayed) => {
                ready!(delayed.1.as_mut().poll(cx));
                *self = Entry::holding(self.take_otherwise().ok());
                Poll::Ready(true)
            }
            _ => Poll::Ready(true),
        }
    }

    #[inline(always)]
    fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let State::Waiting(wait) = &mut *self.0 {
            let end = ready!(wait.poll(cx));
            *self = Entry::after_waiting(wait.engine.clone(), end);
        }
        Poll::Ready(())
    }

    /// As [`Permit::report`], while the entry keeps the permit.
    #[inline(always)]
    pub fn report(&mut self, outcome: Outcome) {
        if let State::Admitted(permit) = &mut *self.0 {
            permit.report(outcome);
        }
    }

    #[inline(always)]
    fn spend(&mut self) -> State<'a> {
        mem::replace(&mut self.0, State::Spent)
    }

    #[inline(never)]
    fn take_otherwise(&mut self) -> Result<Permit, Rejected> {
        match self.spend() {
            State::Admitted(permit) => Ok(permit),
            State::Delayed(delayed) => Ok(delayed.0),
            State::Full(name) => Err(Rejected::new(Shared::Static(name), Reason::Full)),
            State::Rejected(rejected) | State::Yielded(rejected) => Err(rejected),
            _ => panic!("polled after completion"),
        }
    }

    /// Takes the rejection out, after `admitted` gave false.
    #[inline(always)]
    pub fn take_rejected(&mut self) -> Rejected {
        match *self.0 {
            State::Full(name) => Rejected::new(Shared::Static(name), Reason::Full),
            _ => self.take_other_rejection(),
        }
    }

    #[inline(never)]
    fn take_other_rejection(&mut self) -> Rejected {
        self.take_otherwise().expect_err("the call was rejected")
    }

    /// Gives up the permit or the place.
    #[inline(always)]
    pub(crate) fn release(&mut self) {
        match *self.0 {
            State::Passed(engine, weight) => {
                mem::forget(self.spend());
                engine.leave_gate(weight);
            }
            State::Full(_) | State::Spent => {}
            _ => self.release_otherwise(),
        }
    }

    #[inline(never)]
    fn release_otherwise(&mut self) {
        *self.0 = State::Spent;
    }
}

impl Drop for ScopedEntry<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.release();
    }
}

impl fmt::Debug for ScopedEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("admitted", &self.decision())
            .finish()
    }
}
