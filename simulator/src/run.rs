//! The event loop, which joins callers, limiters and the dependency.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

use crate::dependency::{CallId, Dependency, Earliest};
use crate::limiter::{Admission, End, Limiter};
use crate::scenario::{CALL, Callers, Phase, Scenario, Server};
use crate::score::{Score, Tally};

const SECONDS_BETWEEN_REPLICAS: f64 = 10.0;
const RETRIES: u8 = 2;
/// The mean pause before a caller tries again.
const BACKOFF: f64 = 4.0 * CALL;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Caller {
    replica: usize,
    retries: u8,
}

struct Call<P> {
    caller: Caller,
    began: f64,
    permit: P,
}

struct Replica<L> {
    limiter: L,
    queued: VecDeque<Caller>,
}

struct Run<'a, L: Limiter> {
    scenario: &'a Scenario,
    rng: Xoshiro256PlusPlus,
    now: f64,
    replicas: Vec<Replica<L>>,
    dependency: Dependency,
    /// From the oldest call in flight, which is `oldest`, to the newest; `None` has ended.
    calls: VecDeque<Option<Call<L::Permit>>>,
    oldest: CallId,
    in_flight: usize,
    next_arrival: f64,
    returning: Earliest<Caller>,
}

/// Plays `scenario` with a limiter for each replica, and scores each phase.
pub fn run<L: Limiter>(scenario: &Scenario, seed: u64, mut make: impl FnMut() -> L) -> Vec<Score> {
    // Scenarios that shared their random numbers would share their luck.
    let mix = |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(u64::from(byte));
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(scenario.name().bytes().fold(seed, mix));
    let replica = |_| Replica {
        limiter: make(),
        queued: VecDeque::new(),
    };
    let mut run = Run {
        scenario,
        dependency: Dependency::new(scenario, rng.random()),
        rng,
        now: 0.0,
        replicas: (0..scenario.replicas).map(replica).collect(),
        calls: VecDeque::new(),
        oldest: 0,
        in_flight: 0,
        next_arrival: 0.0,
        returning: Earliest::new(),
    };
    if scenario.callers == Callers::Looping {
        run.next_arrival = f64::INFINITY;
        for _ in 0..(scenario.load * f64::from(scenario.workers())) as usize {
            let caller = run.new_caller();
            run.come_back(caller, BACKOFF);
        }
    }
    let phases = scenario.phases.iter().enumerate();
    phases
        .map(|(index, &phase)| run.play(index, phase))
        .collect()
}

impl<L: Limiter> Run<'_, L> {
    fn play(&mut self, index: usize, phase: Phase) -> Score {
        self.dependency.enter(self.now, phase);
        self.reveal_best_limit(phase);
        let mut tally = Tally::new(self.scenario, index, self.now);
        let end = self.now + phase.seconds;
        loop {
            let reply = self.dependency.next_reply_at();
            let timeout = match self.calls.front() {
                Some(Some(call)) => call.began + self.scenario.timeout,
                _ => f64::INFINITY,
            };
            let retry = (self.returning.peek())
                .map_or(f64::INFINITY, |Reverse((due, _))| f64::from_bits(*due));
            self.now = end
                .min(reply)
                .min(timeout)
                .min(retry)
                .min(self.next_arrival);

            if end <= self.now {
                return tally.score();
            } else if reply <= self.now {
                let (call, end) = self.dependency.reply(self.now);
                self.finish(call, end, &mut tally);
            } else if timeout <= self.now {
                self.dependency.cancel(self.now, self.oldest);
                self.finish(self.oldest, End::Cancelled, &mut tally);
            } else if retry <= self.now {
                let Reverse((_, caller)) = self.returning.pop().expect("one is due");
                self.arrive(caller, &mut tally);
            } else {
                let rate = self.scenario.load * self.scenario.phases[0].capacity();
                self.next_arrival += self.rng.sample::<f64, _>(Exp1) / rate;
                let caller = self.new_caller();
                if self.now >= caller.replica as f64 * SECONDS_BETWEEN_REPLICAS {
                    self.arrive(caller, &mut tally);
                }
            }
        }
    }

    fn reveal_best_limit(&mut self, phase: Phase) {
        let workers = f64::from(phase.workers);
        // A few calls in hand keep the workers busy between arrivals, where they do no harm.
        let spare = match self.scenario.server {
            Server::Queues | Server::Shares => workers.sqrt(),
            Server::Thrashes | Server::Refuses => 0.0,
        };
        let best = ((workers + spare) / f64::from(self.scenario.replicas)).ceil();
        for replica in &mut self.replicas {
            replica.limiter.reveal(best as usize);
        }
    }

    fn clock(&self) -> Duration {
        Duration::from_nanos((self.now * self.scenario.time_scale * 1e9) as u64)
    }

    fn new_caller(&mut self) -> Caller {
        Caller {
            replica: self.rng.random_range(0..self.replicas.len()),
            retries: 0,
        }
    }

    fn arrive(&mut self, caller: Caller, tally: &mut Tally) {
        let clock = self.clock();
        let replica = &mut self.replicas[caller.replica];
        let admission = replica.limiter.arrive(clock);
        let is_rejected = matches!(admission, Admission::Rejected);
        tally.arrived(self.now, self.in_flight, is_rejected);
        match admission {
            Admission::Admitted(permit) => self.send(caller, permit),
            Admission::Queued => replica.queued.push_back(caller),
            Admission::Rejected => self.retry(caller),
        }
    }

    fn send(&mut self, caller: Caller, permit: L::Permit) {
        (self.dependency).accept(self.now, self.oldest + self.calls.len());
        self.in_flight += 1;
        self.calls.push_back(Some(Call {
            caller,
            began: self.now,
            permit,
        }));
    }

    fn finish(&mut self, id: CallId, end: End, tally: &mut Tally) {
        let call = self.calls[id - self.oldest].take().expect("calls end once");
        while let Some(None) = self.calls.front() {
            self.calls.pop_front();
            self.oldest += 1;
        }
        self.in_flight -= 1;
        let (clock, replica) = (self.clock(), call.caller.replica);
        tally.ended(self.now, replica, self.now - call.began, end);
        (self.replicas[replica].limiter).release(clock, call.permit, end);
        while let Some(permit) = self.replicas[replica].limiter.dequeue() {
            let caller = self.replicas[replica].queued.pop_front();
            self.send(caller.expect("it was queued"), permit);
        }
        if end != End::Served {
            self.retry(call.caller);
        } else if self.scenario.callers == Callers::Looping {
            self.come_back(call.caller, 0.0);
        }
    }

    fn retry(&mut self, mut caller: Caller) {
        match self.scenario.callers {
            Callers::Looping => self.come_back(caller, BACKOFF),
            Callers::Retrying if caller.retries < RETRIES => {
                caller.retries += 1;
                self.come_back(caller, BACKOFF);
            }
            Callers::Retrying | Callers::Independent => {}
        }
    }

    fn come_back(&mut self, caller: Caller, mean_pause: f64) {
        let due = self.now + mean_pause * self.rng.sample::<f64, _>(Exp1);
        self.returning.push(Reverse((due.to_bits(), caller)));
    }
}
