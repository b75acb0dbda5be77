//! The one admission path: a call asks the gate if it suits that, and otherwise the scheduler.

use super::{Entry, Pass, ScopedEntry, State};
use crate::call::permit::Permit;
use crate::call::timer;
use crate::call::wait::Wait;
use crate::engine::Engine;
use crate::engine::gate::Answer;
use crate::engine::observers::{Arrival, Stop};
use crate::engine::request::Request;
use crate::engine::scheduler::{Admission, Collected, Grant};
use crate::util::shared::Shared;
use crate::values::context::CallContext;
use crate::values::rejected::Reason;

impl Entry {
    #[inline(always)]
    pub(crate) fn new(engine: Shared<Engine>, mut call: Request) -> Self {
        call.inherit_priority();
        match (ask_gate(&engine, &call), engine) {
            (Answer::Admitted, Shared::Static(engine)) => passed(engine, &call),
            (Answer::Admitted, engine) => {
                State::Admitted(Permit::new(engine, Grant::from_gate(&call.terms), None)).into()
            }
            (Answer::Full, engine) => full(&engine),
            (Answer::AskScheduler, engine) => ask(engine, &with_inherited_deadline(call)),
        }
    }
}

impl<'a> ScopedEntry<'a> {
    /// For a call that ends before the handle to its pool does.
    #[inline(always)]
    pub(crate) fn borrowing(engine: &'a Shared<Engine>, mut call: Request) -> Self {
        call.inherit_priority();
        match ask_gate(engine, &call) {
            Answer::Admitted => passed(engine, &call),
            Answer::Full => full(engine),
            Answer::AskScheduler => ask(engine.clone(), &with_inherited_deadline(call)),
        }
    }
}

#[inline(always)]
fn ask_gate(engine: &Engine, call: &Request) -> Answer {
    if call.suits_gate() {
        engine.gate.enter(call.weight(), call.terms.may_be_shed())
    } else {
        Answer::AskScheduler
    }
}

/// This is the only copy that needs an address, so a call that the gate decides never stores one.
#[inline(always)]
fn with_inherited_deadline(call: Request) -> Request {
    Request {
        inherited_deadline: CallContext::current().deadline(),
        ..call
    }
}

#[inline(always)]
fn passed<'a>(engine: &'a Engine, call: &Request) -> ScopedEntry<'a> {
    let pass = Pass {
        engine,
        weight: call.terms.weight,
        cost: call.terms.cost,
        priority: call.terms.priority,
    };
    State::Passed(pass).into()
}

#[inline(always)]
fn full(engine: &Engine) -> Entry {
    match engine.name {
        Shared::Static(name) => State::Full(name).into(),
        Shared::Counted(_) => State::Rejected(engine.rejected(Reason::Full)).into(),
    }
}

/// For a call that the gate did not decide, or that observers must hear of.
#[inline(never)]
fn ask(engine: Shared<Engine>, call: &Request) -> Entry {
    let is_observed = engine.observers.hear_calls() && call.suits_gate();
    let answer = is_observed.then(|| {
        engine
            .gate
            .enter_observed(call.weight(), call.terms.may_be_shed())
    });
    let admission = match answer {
        Some(Answer::Admitted) => Admission::Running(Grant::from_gate(&call.terms), false),
        Some(Answer::Full) => {
            engine.refused_by_gate();
            Admission::Refused(Reason::Full.into())
        }
        Some(Answer::AskScheduler) | None => {
            engine.locked(|scheduler, id, step| scheduler.admit(id, call, step))
        }
    };
    match admission {
        Admission::Running(grant, has_faults) => {
            let trace = engine.admitted(Arrival::AtOnce(call), grant.weight);
            if has_faults && call.can_wait() {
                return delayed(Permit::new(engine, grant, trace)).into();
            }
            State::Admitted(Permit::new(engine, grant, trace)).into()
        }
        Admission::Queued {
            waiter,
            needs_timer,
            for_want_of_room,
        } => {
            // For a ticket that nobody polls. If this fails, a poll tries again, and can say so.
            let _ = needs_timer.then(|| timer::start(&engine));
            (engine.observers).stopped(Stop::waiting(for_want_of_room), &engine);
            State::Waiting(Wait::new(engine, waiter)).into()
        }
        Admission::Refused(refusal) => {
            engine.observers.stopped(Stop::Rejected, &engine);
            engine.observers.key_refused(call, refusal.reason);
            State::Rejected(engine.rejected(refusal)).into()
        }
    }
}

impl ScopedEntry<'_> {
    #[inline(always)]
    pub(super) fn end_wait(&mut self, engine: Shared<Engine>, collected: &mut Collected) {
        match collected.verdict() {
            Ok((grant, arrival)) => {
                let trace = engine.admitted(arrival, grant.weight);
                if collected.has_faults {
                    *self.0 = delayed(Permit::new(engine, grant, trace));
                } else {
                    *self.0 = State::Admitted(Permit::new(engine, grant, trace));
                }
            }
            Err(refusal) => *self.0 = State::Rejected(engine.rejected(refusal)),
        }
    }
}

#[cold]
fn delayed(permit: Permit) -> State<'static> {
    match permit.delay() {
        Some(delay) => State::Delayed(Box::new((Some(permit), delay))),
        None => State::Admitted(permit),
    }
}
