//! The one admission path. The attribute, the `Pool` methods and the tower layer all come here.
//!
//! What a global pool's gate decides costs a few nanoseconds, so those two cases are inlined into
//! the caller and own nothing that needs dropping. All others are kept out of line.

#![expect(
    clippy::inline_always,
    reason = "a call here costs as much as the admission"
)]

use std::fmt;
use std::future::poll_fn;
use std::mem::{self, ManuallyDrop};
use std::task::{Context, Poll, ready};

use crate::call::permit::Permit;
use crate::call::wait::Wait;
use crate::engine::Engine;
use crate::engine::gate::Answer;
use crate::engine::key::Key;
use crate::engine::probes::Trace;
use crate::engine::scheduler::{Admission, Call, Mode};
use crate::util::shared::Shared;
use crate::values::rejected::{Reason, Rejected};

/// One call's standing with a pool. It owns whatever the call holds: a permit or a place.
///
/// It drops its state by hand, because the compiler's code for that is too large to inline.
#[doc(hidden)]
pub struct Entry(ManuallyDrop<State>);

enum State {
    /// Admitted by a global pool's gate, with this weight.
    Passed(&'static Engine, usize),
    /// Refused by a global pool's gate, with the pool's name.
    Full(&'static String),
    Admitted(Permit),
    Rejected(Rejected),
    Waiting(Wait),
    /// Admitted, and held up by a fault before it may go on to the inner entry.
    #[cfg(feature = "_testing")]
    Delayed(crate::engine::scheduler::faults::Delay, Box<Entry>),
    /// The permit or the rejection was taken out.
    Spent,
}

impl From<State> for Entry {
    #[inline(always)]
    fn from(state: State) -> Self {
        Self(ManuallyDrop::new(state))
    }
}

#[doc(hidden)]
impl Entry {
    #[inline(always)]
    pub(crate) fn new(
        engine: Shared<Engine>,
        key: Option<&Key>,
        weight: usize,
        mode: Mode,
    ) -> Self {
        let weight = weight.max(1);
        if key.is_some() {
            return Self::ask_scheduler(engine, Call { key, weight, mode });
        }
        match (engine.gate.enter(weight), engine) {
            (Answer::Admitted, Shared::Static(engine)) => State::Passed(engine, weight).into(),
            (
                Answer::Full,
                Shared::Static(Engine {
                    name: Shared::Static(name),
                    ..
                }),
            ) => State::Full(name).into(),
            (Answer::Admitted, engine) => State::Admitted(Permit::from_gate(engine, weight)).into(),
            (Answer::Full, engine) => State::Rejected(engine.rejected(Reason::Full)).into(),
            (Answer::AskScheduler, engine) => Self::ask_without_key(engine, weight, mode),
        }
    }

    #[cold]
    fn ask_without_key(engine: Shared<Engine>, weight: usize, mode: Mode) -> Self {
        let key = None;
        Self::ask_scheduler(engine, Call { key, weight, mode })
    }

    #[inline(never)]
    fn ask_scheduler(engine: Shared<Engine>, call: Call<'_>) -> Self {
        let Call { weight, mode, .. } = call;
        match engine.locked(|scheduler, seat, effects| scheduler.admit(seat, call, effects)) {
            Ok(Admission::Running(grant)) => {
                let trace = engine.probes.started(Trace::default(), weight);
                Self::granted(Permit::from_scheduler(engine, grant, trace), mode)
            }
            Ok(Admission::Queued { id, deadline }) => {
                State::Waiting(Wait::new(engine, id, mode, deadline)).into()
            }
            Err(reason) => State::Rejected(engine.rejected(reason)).into(),
        }
    }

    #[inline]
    fn granted(permit: Permit, mode: Mode) -> Self {
        // `try_acquire` cannot be delayed, and work that owns its permit serves its own delay.
        if cfg!(feature = "_testing") && mode == Mode::Wait {
            let engine = permit.engine.clone();
            return Self::holding(Some(permit), &engine);
        }
        State::Admitted(permit).into()
    }

    /// An entry that keeps `permit`, and is ready after any injected delay.
    #[inline]
    pub(crate) fn holding(permit: Option<Permit>, engine: &Engine) -> Self {
        let entry = permit.map_or(State::Spent, State::Admitted).into();
        #[cfg(feature = "_testing")]
        if let Some(delayer) = engine.locked(|scheduler, seat, _| scheduler.delayer(seat)) {
            return State::Delayed(delayer(), Box::new(entry)).into();
        }
        let _ = engine;
        entry
    }

    /// Whether the call may run, if that is known without waiting.
    #[inline(always)]
    pub(crate) fn decision(&self) -> Option<bool> {
        match *self.0 {
            State::Passed(..) | State::Admitted(_) => Some(true),
            State::Full(_) | State::Rejected(_) => Some(false),
            _ => None,
        }
    }

    /// Waits for the decision: true if the call may run. The entry keeps the permit.
    #[inline(always)]
    pub fn admitted(&mut self) -> impl Future<Output = bool> {
        poll_fn(|cx| self.poll_admitted(cx))
    }

    #[inline(always)]
    pub(crate) fn poll_admitted(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        match *self.0 {
            State::Passed(..) => Poll::Ready(true),
            State::Full(_) => Poll::Ready(false),
            _ => self.poll_otherwise(cx),
        }
    }

    #[inline(never)]
    fn poll_otherwise(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        *self = match &mut *self.0 {
            State::Waiting(waiter) => match ready!(waiter.poll(cx)) {
                Ok(permit) => Self::granted(permit, waiter.mode),
                Err(rejected) => State::Rejected(rejected).into(),
            },
            #[cfg(feature = "_testing")]
            State::Delayed(delay, inner) => {
                ready!(delay.as_mut().poll(cx));
                inner.spend().into()
            }
            _ => return Poll::Ready(self.decision() != Some(false)),
        };
        self.poll_admitted(cx)
    }

    #[inline(always)]
    fn spend(&mut self) -> State {
        mem::replace(&mut self.0, State::Spent)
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
                Ok(Permit::from_gate(Shared::Static(engine), weight))
            }
            State::Full(_) => Err(self.take_rejected()),
            _ => self.take_otherwise(),
        }
    }

    #[inline(never)]
    fn take_otherwise(&mut self) -> Result<Permit, Rejected> {
        match self.spend() {
            State::Admitted(permit) => Ok(permit),
            State::Rejected(rejected) => Err(rejected),
            _ => panic!("polled after completion"),
        }
    }

    /// Takes the permit out, after `admitted` gave true.
    #[inline(always)]
    pub fn take_permit(&mut self) -> Permit {
        self.take().expect("the call was admitted")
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

    #[inline(always)]
    pub(crate) fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Result<Permit, Rejected>> {
        self.poll_admitted(cx).map(|_| self.take())
    }

    /// Waits for the decision, and takes it out.
    #[inline(always)]
    pub(crate) fn permit(&mut self) -> impl Future<Output = Result<Permit, Rejected>> {
        poll_fn(|cx| self.poll_take(cx))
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
        drop(self.spend());
    }
}

impl Drop for Entry {
    #[inline(always)]
    fn drop(&mut self) {
        self.release();
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("admitted", &self.decision())
            .finish()
    }
}
