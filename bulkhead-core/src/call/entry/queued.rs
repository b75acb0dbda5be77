//! Polling a call that is in the queue, or is about to join it.

use std::task::{Context, Poll, ready};

use super::ask::{ask_scheduler, delayed};
use super::{Entry, ScopedEntry, State};
use crate::call::permit::Permit;
use crate::call::wait::Wait;
use crate::engine::Engine;
use crate::engine::request::{Mode, Request};
use crate::engine::scheduler::Collected;
use crate::util::shared::Shared;
use crate::util::sync::ignore_panic;
use crate::values::rejected::{Reason, Refusal, Rejected};

impl Entry {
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
    /// Ready once the call is admitted or rejected, whatever delay or yield is still to come.
    #[inline(always)]
    pub(super) fn poll_decision(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match *self.0 {
            State::Unasked(..) => self.poll_unasked(cx),
            State::Waiting(_) => self.poll_waiting(cx),
            _ => Poll::Ready(()),
        }
    }

    #[inline(always)]
    fn poll_unasked(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let State::Unasked(ref engine, weight, site) = *self.0 else {
            unreachable!("its caller has looked");
        };
        let (engine, mut waker) = (engine.clone(), Some(cx.waker().clone()));
        // What is overwritten must own nothing.
        if let Shared::Counted(_) = engine {
            self.release_otherwise();
        }
        let call = &Request::plain(weight, Mode::Wait, site);
        ask_scheduler(&mut *self, engine, call, &mut waker);
        if waker.is_some() {
            ignore_panic(|| drop(waker));
        }
        match &*self.0 {
            // The scheduler has this very poll's waker, and wakes it for any verdict.
            State::Waiting(wait) if !wait.has_deadline() => Poll::Pending,
            _ => self.poll_wait(cx, Wait::poll_deadline),
        }
    }

    #[inline(always)]
    fn poll_waiting(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let State::Waiting(wait) = &mut *self.0 {
            if let Some(grant) = wait.pick_up() {
                let engine = wait.engine.clone();
                // What is overwritten must own nothing.
                if let Shared::Counted(_) = engine {
                    self.release_otherwise();
                }
                let trace = engine.admitted(None, grant.weight(), None);
                self.overwrite(State::Admitted(Permit::from_scheduler(
                    engine, grant, trace,
                )));
                return Poll::Ready(());
            }
        }
        self.poll_wait(cx, Wait::poll)
    }

    #[inline(never)]
    fn poll_wait(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Wait, &mut Context<'_>) -> Poll<Result<Collected, Refusal>>,
    ) -> Poll<()> {
        if let State::Waiting(wait) = &mut *self.0 {
            let end = ready!(poll(wait, cx));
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
                    return self
                        .overwrite(delayed(Permit::from_scheduler(engine, grant, trace), None));
                }
                self.overwrite(State::Admitted(Permit::from_scheduler(
                    engine, grant, trace,
                )));
            }
            Err(refusal) => self.overwrite(State::Rejected(engine.rejected(refusal))),
        }
    }
}
