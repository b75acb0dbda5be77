//! What is simulated: a dependency, its callers, and how both change.

use rand::{Rng, RngExt};
use rand_distr::{Exp1, StandardNormal};

/// The mean duration of a call to an idle, healthy dependency, in seconds.
pub const CALL: f64 = 0.0245;

/// More workers than any scenario can keep busy.
const PLENTY: u32 = 1_000_000;

/// What a dependency does with more calls than it has workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Queues,
    /// All its calls slow down alike.
    Shares,
    /// As `Shares`, and four times too many calls halve its output.
    Thrashes,
    /// It answers 429.
    Refuses,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Durations {
    /// Within 2%.
    Constant,
    Exponential,
    /// With σ = 1.
    LogNormal,
    /// Log-normal, but cut off at an eighth of the median and at 7.5 times it: with a mean of
    /// 11.7 s, calls take 1 to 60 s, and the median is 8.
    Clipped,
    /// The share `slow` of calls lasts `times` as long as the rest.
    Mixed {
        slow: f64,
        times: f64,
    },
}

impl Durations {
    /// A duration, as a multiple of the mean.
    pub(crate) fn draw(self, rng: &mut impl Rng) -> f64 {
        match self {
            Self::Constant => 0.98 + 0.04 * rng.random::<f64>(),
            Self::Exponential => rng.sample(Exp1),
            Self::LogNormal => (rng.sample::<f64, _>(StandardNormal) - 0.5).exp(),
            Self::Clipped => {
                let around_the_median = (0.9 * rng.sample::<f64, _>(StandardNormal)).exp();
                around_the_median.clamp(0.125, 7.5) * 8.0 / 11.7
            }
            Self::Mixed { slow, times } => {
                let length = if rng.random_bool(slow) { times } else { 1.0 };
                Self::Constant.draw(rng) * length / (1.0 - slow + slow * times)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callers {
    /// Poisson arrivals, which give up when rejected.
    Independent,
    /// Poisson arrivals, which try twice more after a rejection or a failure.
    Retrying,
    /// A fixed number, each of which calls again when it has its reply.
    Looping,
    /// This many at once, each minute, beside any Poisson arrivals.
    Bursts(u32),
}

/// What else the pool and its calls use, beside `adaptive`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    Plain,
    /// With `headroom_percent = 40`, which a lone key may not use.
    FairKeys,
    /// Every call's priority is below 0, with `headroom_percent = 40`.
    LowPriority,
    /// Calls weigh 1,000, 2,000 and 3,000 in turn.
    Weights,
    /// Of 64 places.
    Queue,
}

impl Setup {
    pub const ALL: [Self; 5] = [
        Self::Plain,
        Self::FairKeys,
        Self::LowPriority,
        Self::Weights,
        Self::Queue,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Well,
    /// This share of calls gets a 429 whatever the load.
    Flaky(f64),
    /// Every call of this many tenants gets a 429.
    Bars(u32),
    /// Every call fails at once, and not as a refusal.
    FailsFast,
    Hangs,
}

#[derive(Clone, Copy, Debug)]
pub struct Phase {
    pub seconds: f64,
    pub workers: u32,
    /// The mean duration of a call, unloaded.
    pub call: f64,
    pub durations: Durations,
    pub health: Health,
    /// Multiplies the scenario's Poisson arrivals.
    pub demand: f64,
    /// Calls that begin with the phase, try each second until they are admitted, and never end.
    /// Only the other calls are scored.
    pub streams: u32,
}

impl Phase {
    /// Calls a second.
    pub(crate) fn capacity(&self) -> f64 {
        f64::from(self.workers) / self.call
    }
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub story: &'static str,
    pub server: Server,
    /// What is offered, as a multiple of the first phase's capacity.
    pub load: f64,
    pub phases: Vec<Phase>,
    pub callers: Callers,
    /// Each has its own limiter, and starts 10 s after the one before.
    pub replicas: u32,
    /// Each call is for one of these, at random, and has it as its key if there are several.
    pub tenants: u32,
    pub setup: Setup,
    /// The pool's `min`, in permits.
    pub min: usize,
    /// Callers report a failure that is no refusal as `Ignore`. Otherwise they report nothing.
    pub ignores_failures: bool,
    /// Callers cancel this many seconds after they asked for a permit.
    pub timeout: f64,
    /// Otherwise the server drops the work of a caller that has left.
    pub finishes_abandoned_work: bool,
    /// Otherwise the first half of the first phase is not scored.
    pub scores_cold_start: bool,
    /// The limiter's clock shows this many seconds for each simulated one.
    pub time_scale: f64,
}

impl Scenario {
    /// Two minutes in which nothing changes.
    #[must_use]
    pub fn steady(server: Server, durations: Durations, workers: u32, load: f64) -> Self {
        let phase = Phase {
            seconds: 120.0,
            workers,
            call: CALL,
            durations,
            health: Health::Well,
            demand: 1.0,
            streams: 0,
        };
        Self {
            story: "steady",
            server,
            load,
            phases: vec![phase],
            callers: Callers::Independent,
            replicas: 1,
            tenants: 1,
            setup: Setup::Plain,
            min: 1,
            ignores_failures: false,
            timeout: 2.0,
            finishes_abandoned_work: false,
            scores_cold_start: false,
            time_scale: 1.0,
        }
    }

    /// Ten minutes from cold, of `rate` calls a second that take `call` seconds whatever the load.
    #[must_use]
    pub fn healthy(rate: f64, call: f64, durations: Durations) -> Self {
        let load = rate * call / f64::from(PLENTY);
        let mut scenario = Self::steady(Server::Queues, durations, PLENTY, load).lasting(600.0);
        scenario.phases[0].call = call;
        Self {
            story: "healthy",
            timeout: f64::INFINITY,
            scores_cold_start: true,
            ..scenario
        }
    }

    /// Adds a phase that differs from the first by `change`.
    #[must_use]
    pub fn then(mut self, seconds: f64, change: impl FnOnce(&mut Phase)) -> Self {
        let mut phase = self.phases[0];
        phase.seconds = seconds;
        change(&mut phase);
        self.phases.push(phase);
        self
    }

    /// The same, but for `change`.
    #[must_use]
    pub fn but(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Capacity falls to a quarter for a minute, and returns.
    #[must_use]
    pub fn losing_capacity(self) -> Self {
        let quarter = self.lasting(60.0).then(60.0, |phase| phase.workers /= 4);
        quarter.then(60.0, |_| {}).named("quarter")
    }

    /// After a minute, calls take three times as long for good.
    #[must_use]
    pub fn slowing(self) -> Self {
        let triple = self.lasting(60.0).then(60.0, |phase| phase.call *= 3.0);
        triple.named("triple")
    }

    /// The dependency is unwell for a while, between two healthy minutes.
    #[must_use]
    pub fn ailing(self, health: Health, seconds: f64) -> Self {
        let unwell = (self.lasting(60.0)).then(seconds, |phase| phase.health = health);
        unwell.then(60.0, |_| {}).named("ailing")
    }

    /// Sets the length of the first phase.
    #[must_use]
    pub fn lasting(mut self, seconds: f64) -> Self {
        self.phases[0].seconds = seconds;
        self.named("lasting")
    }

    #[must_use]
    pub fn replicated(self, replicas: u32) -> Self {
        Self {
            story: "replicas",
            replicas,
            ..self.lasting(180.0)
        }
    }

    #[must_use]
    pub fn workers(&self) -> u32 {
        self.phases[0].workers
    }

    #[must_use]
    pub fn name(&self) -> String {
        let (story, workers, load) = (self.story, self.workers(), self.load);
        let (server, durations) = (self.server, self.phases[0].durations);
        format!("{story}/{server:?}/{durations:?}/{workers} workers/{load}x")
    }

    fn named(self, story: &'static str) -> Self {
        Self { story, ..self }
    }
}
