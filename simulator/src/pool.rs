//! A real adaptive pool, through its public methods.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use bulkhead_core::{Claim, Outcome, Permit, Pool, Rejected, UNLIMITED};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::clock::PausedClock;
use crate::limiter::{Admission, CEILING, End, Limiter};
use crate::run::run;
use crate::{Scenario, Score, Setup};

const PLACES: usize = 64;
const HEADROOM_PERCENT: usize = 40;
const WEIGHTS: [usize; 3] = [1000, 2000, 3000];

struct Adaptive<'a> {
    clock: &'a PausedClock,
    scenario: &'a Scenario,
    pool: Pool,
    arrivals: usize,
    /// Setting the clock is slow, and a rejection that closely follows another need not be timed.
    is_full_until: Duration,
    waiting: VecDeque<LocalBoxFuture<'static, Result<Permit, Rejected>>>,
    /// Runs the calls that are cancelled, since a bare permit cannot tell that it was.
    callers: Pool,
}

/// Must not be called inside a runtime.
#[must_use]
pub fn run_adaptive(scenario: &Scenario, seed: u64) -> Vec<Score> {
    PausedClock::with(|clock| {
        run(scenario, seed, || {
            let pool = Pool::builder("simulated").adaptive(true);
            let pool = pool.min(scenario.min).max(CEILING);
            let pool = match scenario.setup {
                Setup::Plain => pool,
                Setup::FairKeys => pool.headroom_percent(HEADROOM_PERCENT).fair_keys(true),
                Setup::LowPriority => pool.headroom_percent(HEADROOM_PERCENT),
                Setup::Weights => pool.max(CEILING * WEIGHTS[1]),
                Setup::Queue => pool.queue(PLACES),
            };
            Adaptive {
                clock,
                scenario,
                pool: pool.build().unwrap(),
                arrivals: 0,
                is_full_until: Duration::ZERO,
                waiting: VecDeque::new(),
                callers: Pool::builder("callers").max(UNLIMITED).build().unwrap(),
            }
        })
    })
}

impl Adaptive<'_> {
    fn claim(&mut self, tenant: u32) -> Claim {
        self.arrivals += 1;
        let mut claim = self.pool.claim();
        if self.scenario.tenants > 1 {
            claim = claim.key(tenant);
        }
        match self.scenario.setup {
            Setup::LowPriority => claim.priority(-1),
            Setup::Weights => claim.weight(WEIGHTS[self.arrivals % WEIGHTS.len()]),
            Setup::Plain | Setup::FairKeys | Setup::Queue => claim,
        }
    }
}

impl Limiter for Adaptive<'_> {
    type Permit = Permit;

    fn arrive(&mut self, now: Duration, tenant: u32) -> Admission<Permit> {
        if now >= self.is_full_until {
            self.clock.set(now);
        }
        let claim = self.claim(tenant);
        let answer = if self.scenario.setup == Setup::Queue && self.waiting.len() < PLACES {
            let mut call = async move { claim.acquire().await }.boxed_local();
            let Some(answer) = call.as_mut().now_or_never() else {
                self.waiting.push_back(call);
                return Admission::Queued;
            };
            answer
        } else {
            claim.try_acquire()
        };
        if answer.is_err() && now >= self.is_full_until {
            self.is_full_until = now + Duration::from_millis(1);
        }
        answer.map_or(Admission::Rejected, Admission::Admitted)
    }

    fn release(&mut self, now: Duration, mut permit: Permit, end: End) {
        self.clock.set(now);
        self.is_full_until = Duration::ZERO;
        match end {
            End::Failed if self.scenario.ignores_failures => permit.report(Outcome::Ignore),
            End::Served | End::Failed => {}
            End::Refused => permit.report(Outcome::Overloaded),
            End::Cancelled => {
                let call = self.callers.run(async move {
                    let _permit = permit;
                    pending::<()>().await;
                });
                assert!(call.now_or_never().is_none());
            }
        }
    }

    fn dequeue(&mut self) -> Option<(usize, Permit)> {
        // Keys take turns, so with several the next need not be the oldest.
        let candidates = if self.scenario.tenants > 1 { PLACES } else { 1 };
        let mut waiters = self.waiting.iter_mut().take(candidates).enumerate();
        let (place, answer) =
            waiters.find_map(|(place, call)| Some((place, call.now_or_never()?)))?;
        self.waiting.remove(place);
        Some((place, answer.expect("nothing rejects a waiter")))
    }

    fn abandon(&mut self, now: Duration) {
        self.clock.set(now);
        self.is_full_until = Duration::ZERO;
        self.waiting.pop_front();
    }
}
