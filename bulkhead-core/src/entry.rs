//! The one admission path. The attribute, the `Pool` methods and the tower layer all come here.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use crate::engine::Engine;
use crate::gate::Answer;
use crate::key::Key;
use crate::permit::Permit;
use crate::probes::Trace;
use crate::rejected::{Reason, Rejected};
use crate::scheduler::{Admission, Call, Mode};
use crate::shared::Shared;
use crate::waiter::Waiter;

/// One call's standing with a pool. It owns whatever the call holds: a permit or a place.
#[doc(hidden)]
pub struct Entry(pub(crate) State);

pub(crate) enum State {
    Admitted(Permit),
    Rejected(Rejected),
    Waiting(Waiter),
    /// Admitted, and held up by a fault before it may go on to the inner entry.
    #[cfg(feature = "_testing")]
    Delayed(crate::scheduler::faults::Delay, Box<Entry>),
    /// The permit or the rejection was taken out.
    Spent,
}

#[doc(hidden)]
impl Entry {
    #[inline]
    pub(crate) fn new(engine: Shared<Engine>, key: Option<Key>, weight: usize, mode: Mode) -> Self {
        let weight = weight.max(1);
        if key.is_some() {
            return Self::ask_scheduler(engine, Call { key, weight, mode });
        }
        match engine.gate.enter(weight) {
            Answer::Admitted => Self(State::Admitted(Permit::from_gate(engine, weight))),
            Answer::Full => Self(State::Rejected(engine.rejected(Reason::Full))),
            Answer::AskScheduler => Self::ask_without_key(engine, weight, mode),
        }
    }

    #[cold]
    fn ask_without_key(engine: Shared<Engine>, weight: usize, mode: Mode) -> Self {
        let key = None;
        Self::ask_scheduler(engine, Call { key, weight, mode })
    }

    #[inline(never)]
    fn ask_scheduler(engine: Shared<Engine>, call: Call) -> Self {
        let Call { weight, mode, .. } = call;
        match engine.locked(|scheduler, seat, effects| scheduler.admit(seat, call, effects)) {
            Ok(Admission::Running(grant)) => {
                let trace = engine.probes.started(Trace::default(), weight);
                Self::granted(Permit::from_scheduler(engine, grant, trace), mode)
            }
            Ok(Admission::Queued { id, deadline }) => {
                Self(State::Waiting(Waiter::new(engine, id, mode, deadline)))
            }
            Err(reason) => Self(State::Rejected(engine.rejected(reason))),
        }
    }

    #[inline]
    fn granted(permit: Permit, mode: Mode) -> Self {
        // `try_acquire` cannot be delayed, and work that owns its permit serves its own delay.
        if cfg!(feature = "_testing") && mode == Mode::Wait {
            let engine = permit.engine.clone();
            return Self::holding(Some(permit), &engine);
        }
        Self(State::Admitted(permit))
    }

    /// An entry that keeps `permit`, and is ready after any injected delay.
    #[inline]
    pub(crate) fn holding(permit: Option<Permit>, engine: &Engine) -> Self {
        let entry = Self(permit.map_or(State::Spent, State::Admitted));
        #[cfg(feature = "_testing")]
        if let Some(delayer) = engine.locked(|scheduler, seat, _| scheduler.delayer(seat)) {
            return Self(State::Delayed(delayer(), Box::new(entry)));
        }
        let _ = engine;
        entry
    }

    /// Waits for the decision: true if the call may run. The entry keeps the permit.
    #[inline]
    pub fn admitted(&mut self) -> impl Future<Output = bool> {
        poll_fn(|cx| self.poll_admitted(cx))
    }

    #[inline]
    pub(crate) fn poll_admitted(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        match self.0 {
            State::Admitted(_) => Poll::Ready(true),
            State::Rejected(_) => Poll::Ready(false),
            _ => self.poll_undecided(cx),
        }
    }

    #[cold]
    fn poll_undecided(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        *self = match &mut self.0 {
            State::Waiting(waiter) => match ready!(waiter.poll(cx)) {
                Ok(permit) => Self::granted(permit, waiter.mode),
                Err(rejected) => Self(State::Rejected(rejected)),
            },
            #[cfg(feature = "_testing")]
            State::Delayed(delay, inner) => {
                ready!(delay.as_mut().poll(cx));
                mem::replace(inner, Self(State::Spent))
            }
            _ => return Poll::Ready(true),
        };
        self.poll_admitted(cx)
    }

    /// Takes the permit out, after `admitted` gave true.
    #[inline]
    pub fn take_permit(&mut self) -> Permit {
        match mem::replace(&mut self.0, State::Spent) {
            State::Admitted(permit) => permit,
            _ => panic!("polled after completion"),
        }
    }

    /// Takes the rejection out, after `admitted` gave false.
    #[inline]
    pub fn take_rejected(&mut self) -> Rejected {
        match mem::replace(&mut self.0, State::Spent) {
            State::Rejected(rejected) => rejected,
            _ => panic!("polled after completion"),
        }
    }

    /// Takes out the decision, which must have been made.
    #[inline]
    pub(crate) fn take(&mut self) -> Result<Permit, Rejected> {
        match self.0 {
            State::Rejected(_) => Err(self.take_rejected()),
            _ => Ok(self.take_permit()),
        }
    }

    #[inline]
    pub(crate) fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Result<Permit, Rejected>> {
        self.poll_admitted(cx).map(|_| self.take())
    }

    #[inline]
    pub(crate) fn into_permit(mut self) -> impl Future<Output = Result<Permit, Rejected>> {
        poll_fn(move |cx| self.poll_take(cx))
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            State::Admitted(permit) => permit.fmt(f),
            State::Rejected(rejected) => rejected.fmt(f),
            State::Spent => f.write_str("Spent"),
            State::Waiting(_) => f.write_str("Waiting"),
            #[cfg(feature = "_testing")]
            State::Delayed(..) => f.write_str("Delayed"),
        }
    }
}
