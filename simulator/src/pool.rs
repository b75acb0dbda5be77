//! A real adaptive pool, through its public methods.

use std::collections::VecDeque;
use std::time::Duration;

use bulkhead_core::{Outcome, Permit, Pool, Rejected};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::clock::PausedClock;
use crate::limiter::{Admission, CEILING, End, Limiter};
use crate::run::run;
use crate::{Scenario, Score};

struct Adaptive<'a> {
    clock: &'a PausedClock,
    scenario: &'a Scenario,
    pool: Pool,
    /// The last event was a rejection, so the next arrival will be one, and need not be timed.
    is_full: bool,
    waiting: VecDeque<LocalBoxFuture<'static, Result<Permit, Rejected>>>,
}

/// Must not be called inside a runtime.
#[must_use]
pub fn run_adaptive(scenario: &Scenario, seed: u64) -> Vec<Score> {
    PausedClock::with(|clock| {
        run(scenario, seed, || {
            let pool = Pool::builder("simulated").adaptive(true);
            let pool = pool.max(CEILING * scenario.weight).queue(scenario.queue);
            Adaptive {
                clock,
                scenario,
                pool: pool.build().unwrap(),
                is_full: false,
                waiting: VecDeque::new(),
            }
        })
    })
}

impl Limiter for Adaptive<'_> {
    type Permit = Permit;

    fn arrive(&mut self, now: Duration) -> Admission<Permit> {
        if !self.is_full {
            self.clock.set(now);
        }
        let weight = self.scenario.weight;
        let answer = if self.waiting.len() < self.scenario.queue {
            let pool = self.pool.clone();
            let mut call = async move { pool.claim().weight(weight).acquire().await }.boxed_local();
            let Some(answer) = call.as_mut().now_or_never() else {
                self.waiting.push_back(call);
                return Admission::Queued;
            };
            answer
        } else {
            self.pool.claim().weight(weight).try_acquire()
        };
        self.is_full = answer.is_err();
        answer.map_or(Admission::Rejected, Admission::Admitted)
    }

    fn release(&mut self, now: Duration, mut permit: Permit, end: End) {
        self.clock.set(now);
        self.is_full = false;
        if end == End::Refused {
            permit.report(Outcome::Overloaded);
        }
    }

    fn dequeue(&mut self) -> Option<Permit> {
        let answer = self.waiting.front_mut()?.now_or_never()?;
        self.waiting.pop_front();
        Some(answer.expect("nothing rejects a waiter"))
    }
}
