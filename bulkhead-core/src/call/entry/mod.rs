//! The one admission path. The attribute, the `Pool` methods and the tower layer all come here.
//!
//! What the gate decides for a plain call costs a few nanoseconds, so those two cases are inlined
//! into the caller and own nothing that needs dropping. All others are kept out of line.

#![expect(
    clippy::inline_always,
    reason = "a call here costs as much as the admission"
)]

mod ask;
mod queued;

use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use tokio::task::coop;

use super::permit::Permit;
use super::wait::Wait;
use crate::engine::Engine;
use crate::engine::gate::Answer;
use crate::engine::limiter::Delay;
use crate::engine::request::{Mode, Site};
use crate::util::shared::Shared;
use crate::values::outcome::Outcome;
use crate::values::rejected::{Reason, Rejected};

/// An entry that may outlive the handle through which its pool was called.
#[doc(hidden)]
pub type Entry = ScopedEntry<'static>;

/// One call's standing with a pool. It owns whatever the call holds: a permit or a place.
///
/// It drops its state by hand, because the compiler's code for that is too large to inline.
#[doc(hidden)]
pub struct ScopedEntry<'a>(ManuallyDrop<State<'a>>);

/// A tag of its own is quicker to test than one that is folded into a field.
#[repr(usize)]
enum State<'a> {
    /// Admitted by the gate, with this weight.
    Passed(&'a Engine, usize),
    /// Refused by a global pool's gate, with the pool's name.
    Full(&'static String),
    /// The permit or the rejection was taken out.
    Spent,
    /// Likely to queue. It asks the scheduler when polled, and so can bring its waker along.
    Unasked(Shared<Engine>, usize, Site),
    Admitted(Permit),
    Rejected(Rejected),
    /// Rejected, and it has let other tasks run.
    Yielded(Rejected),
    Waiting(Wait),
    /// Admitted, and held up by a limiter before its body may start.
    Delayed(Box<(Option<Permit>, Delay)>),
}

impl<'a> From<State<'a>> for ScopedEntry<'a> {
    #[inline(always)]
    fn from(state: State<'a>) -> Self {
        Self(ManuallyDrop::new(state))
    }
}

/// Counts a rejection against the task's turn, so that a loop of them cannot keep a thread for
/// ever. Returns false if the turn is over.
#[inline(never)]
fn spend_budget() -> bool {
    // Tokio would put off waking the real waker until its scheduler runs. Inside another executor's
    // `block_on`, it never does.
    let unwoken = &mut Context::from_waker(Waker::noop());
    // Dropping the guard would give the budget back.
    coop::poll_proceed(unwoken).map(mem::forget).is_ready()
}

#[doc(hidden)]
impl Entry {
    /// For a call that has nothing but a weight.
    #[inline(always)]
    pub(crate) fn plain(engine: Shared<Engine>, weight: usize, mode: Mode, site: Site) -> Self {
        let engine = match engine {
            Shared::Static(engine) => engine,
            Shared::Counted(engine) => return Self::plain_and_counted(engine, weight, mode, site),
        };
        match (engine.gate.enter(weight), &engine.name) {
            (Answer::Admitted, _) => State::Passed(engine, weight).into(),
            (Answer::Full, Shared::Static(name)) => State::Full(name).into(),
            (Answer::Full, Shared::Counted(_)) => Self::full_and_counted(engine),
            (Answer::AskScheduler, _) => {
                Self::past_gate(Shared::Static(engine), weight, mode, site)
            }
        }
    }

    #[inline(always)]
    fn full(engine: &Engine) -> State<'static> {
        match &engine.name {
            Shared::Static(name) => State::Full(name),
            Shared::Counted(_) => State::Rejected(engine.rejected(Reason::Full)),
        }
    }

    /// An entry that holds nothing.
    #[inline(always)]
    pub(super) fn spent() -> Self {
        State::Spent.into()
    }

    /// Moves the entry. A plain move copies it in wider words than it was just written in, which
    /// stalls the processor for as long as the admission took.
    #[inline(always)]
    pub(crate) fn moved(&mut self) -> Self {
        match *self.0 {
            State::Passed(engine, weight) => {
                self.overwrite(State::Spent);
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
                self.overwrite(State::Spent);
                Ok(Permit::from_gate(Shared::Static(engine), weight, 0, None))
            }
            State::Full(_) => Err(self.take_rejected()),
            _ => self.take_otherwise(),
        }
    }

    /// Takes the permit out, after `admitted` gave true. Any delay stays behind.
    #[inline(always)]
    pub fn take_permit(&mut self) -> Permit {
        self.take().expect("the call was admitted")
    }

    #[inline(always)]
    pub(crate) fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Result<Permit, Rejected>> {
        self.poll_admitted(cx).map(|_| self.take())
    }

    /// Waits for the decision, and takes it out.
    #[inline(always)]
    pub(crate) async fn permit(&mut self) -> Result<Permit, Rejected> {
        self.admitted().await;
        self.take()
    }

    /// Waits for the decision, but not for a delay. Gives the pool if the call was admitted.
    #[inline(always)]
    pub(super) fn poll_undelayed(&mut self, cx: &mut Context<'_>) -> Poll<Option<Shared<Engine>>> {
        if let State::Passed(engine, _) = *self.0 {
            return Poll::Ready(Some(Shared::Static(engine)));
        }
        self.poll_undelayed_otherwise(cx)
    }

    #[inline(never)]
    fn poll_undelayed_otherwise(&mut self, cx: &mut Context<'_>) -> Poll<Option<Shared<Engine>>> {
        ready!(self.poll_decision(cx));
        match self.permit_mut() {
            Some(permit) => Poll::Ready(Some(permit.engine.clone())),
            None => self.poll_admitted(cx).map(|_| None),
        }
    }
}

#[doc(hidden)]
impl<'a> ScopedEntry<'a> {
    /// Makes a plain call from a spent entry. It ends before the handle does, and so need not count
    /// a reference to its pool. The entry must be polled at once.
    #[inline(always)]
    pub(crate) fn borrow_from(&mut self, engine: &'a Shared<Engine>, site: Site) {
        let pool: &'a Engine = engine;
        match pool.gate.enter(1) {
            Answer::Admitted => self.overwrite(State::Passed(pool, 1)),
            Answer::Full => self.overwrite(Entry::full(pool)),
            Answer::AskScheduler => self.go_past_gate(engine.clone(), site),
        }
    }

    /// Whether the call may run, if that is known without waiting.
    #[inline(always)]
    pub(crate) fn decision(&self) -> Option<bool> {
        match *self.0 {
            State::Passed(..) | State::Admitted(_) => Some(true),
            State::Full(_) | State::Rejected(_) | State::Yielded(_) => Some(false),
            State::Unasked(..) | State::Waiting(_) | State::Delayed(_) | State::Spent => None,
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
        Decision(self)
    }

    /// After a rejection it may be pending once more, to let other tasks run.
    #[inline(always)]
    pub(crate) fn poll_admitted(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        if let State::Passed(..) | State::Admitted(_) = *self.0 {
            Poll::Ready(true)
        } else if matches!(*self.0, State::Full(_)) && spend_budget() {
            Poll::Ready(false)
        } else {
            self.poll_otherwise(cx)
        }
    }

    #[inline(never)]
    fn poll_otherwise(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        ready!(self.poll_decision(cx));
        match *self.0 {
            State::Admitted(_) => Poll::Ready(true),
            _ => self.poll_yield_or_delay(cx),
        }
    }

    #[inline(never)]
    fn poll_yield_or_delay(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        match &mut *self.0 {
            State::Full(_) | State::Rejected(_) => {
                if spend_budget() {
                    return Poll::Ready(false);
                }
                *self.0 = State::Yielded(self.take_rejected());
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            State::Yielded(_) => Poll::Ready(false),
            State::Delayed(delayed) => {
                ready!(delayed.1.as_mut().poll(cx));
                *self.0 = delayed.0.take().map_or(State::Spent, State::Admitted);
                Poll::Ready(true)
            }
            _ => Poll::Ready(true),
        }
    }

    pub(super) fn is_delayed(&self) -> bool {
        matches!(*self.0, State::Delayed(_))
    }

    #[inline(always)]
    fn permit_mut(&mut self) -> Option<&mut Permit> {
        match &mut *self.0 {
            State::Admitted(permit) => Some(permit),
            State::Delayed(delayed) => delayed.0.as_mut(),
            _ => None,
        }
    }

    /// As [`Permit::report`], while the entry keeps the permit.
    #[inline(always)]
    pub fn report(&mut self, outcome: Outcome) {
        if let State::Admitted(permit) = &mut *self.0 {
            permit.report(outcome);
        }
    }

    /// Only for a state that owns nothing, or whose permits the caller takes over.
    #[inline(always)]
    fn overwrite(&mut self, state: State<'a>) {
        self.0 = ManuallyDrop::new(state);
    }

    #[inline(always)]
    fn spend(&mut self) -> State<'a> {
        mem::replace(&mut self.0, State::Spent)
    }

    #[inline(never)]
    fn take_otherwise(&mut self) -> Result<Permit, Rejected> {
        if let State::Delayed(delayed) = &mut *self.0 {
            return Ok(delayed.0.take().expect("a permit is taken once"));
        }
        match self.spend() {
            State::Admitted(permit) => Ok(permit),
            State::Rejected(rejected) | State::Yielded(rejected) => Err(rejected),
            _ => panic!("polled after completion"),
        }
    }

    /// Takes the rejection out, after `admitted` gave false.
    #[inline(always)]
    pub fn take_rejected(&mut self) -> Rejected {
        // The arms give parts, which stay in registers. Whole rejections would be merged through
        // memory, and stall whoever reads the result.
        let (pool, refusal) = match *self.0 {
            State::Full(name) => (Shared::Static(name), Reason::Full.into()),
            _ => self.take_other_rejection().into_parts(),
        };
        Rejected::new(pool, refusal)
    }

    #[cold]
    fn take_other_rejection(&mut self) -> Rejected {
        self.take_otherwise().expect_err("the call was rejected")
    }

    /// Gives up the permit or the place.
    #[inline(always)]
    pub(crate) fn release(&mut self) {
        if let State::Passed(engine, weight) = *self.0 {
            self.overwrite(State::Spent);
            engine.leave_gate(weight);
        } else if !matches!(*self.0, State::Full(_) | State::Spent) {
            self.release_otherwise();
        }
    }

    #[inline(never)]
    fn release_otherwise(&mut self) {
        if let State::Admitted(permit) = &*self.0 {
            if let Some((engine, key, terms)) = permit.bare() {
                self.overwrite(State::Spent);
                return engine.release(key, terms);
            }
        }
        *self.0 = State::Spent;
    }
}

/// Unlike a `poll_fn`, its `poll` can be told to inline.
struct Decision<'e, 'a>(&'e mut ScopedEntry<'a>);

impl Future for Decision<'_, '_> {
    type Output = bool;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<bool> {
        self.get_mut().0.poll_admitted(cx)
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
