//! What is simulated: a dependency, its callers, and how both change.

use rand::{Rng, RngExt};
use rand_distr::{Exp1, StandardNormal};

/// The mean duration of a call to an idle, healthy dependency, in seconds.
pub const CALL: f64 = 0.0245;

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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Well,
    /// This share of calls gets a 429 whatever the load.
    Flaky(f64),
    /// Every call fails at once, and is not classified.
    FailsFast,
    Hangs,
}

#[derive(Clone, Copy, Debug)]
pub struct Phase {
    pub seconds: f64,
    pub workers: u32,
    /// The mean duration of a call, unloaded.
    pub call: f64,
    pub health: Health,
}

impl Phase {
    #[must_use]
    pub fn new(seconds: f64, workers: u32) -> Self {
        Self {
            seconds,
            workers,
            call: CALL,
            health: Health::Well,
        }
    }

    /// Calls a second.
    pub(crate) fn capacity(&self) -> f64 {
        f64::from(self.workers) / self.call
    }
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub story: &'static str,
    pub server: Server,
    pub durations: Durations,
    /// What is offered throughout, as a multiple of the first phase's capacity.
    pub load: f64,
    pub phases: Vec<Phase>,
    pub callers: Callers,
    /// Each has its own limiter, and starts 10 s after the one before.
    pub replicas: u32,
    /// Places in front of the limit.
    pub queue: usize,
    /// Of every call.
    pub weight: usize,
    /// Callers cancel after this many seconds, and the server then drops the work.
    pub timeout: f64,
    /// The limiter's clock shows this many seconds for each simulated one.
    pub time_scale: f64,
}

impl Scenario {
    /// Two minutes in which nothing changes.
    #[must_use]
    pub fn steady(server: Server, durations: Durations, workers: u32, load: f64) -> Self {
        Self {
            story: "steady",
            server,
            durations,
            load,
            phases: vec![Phase::new(120.0, workers)],
            callers: Callers::Independent,
            replicas: 1,
            queue: 0,
            weight: 1,
            timeout: 2.0,
            time_scale: 1.0,
        }
    }

    /// Capacity falls to a quarter for a minute, and returns.
    #[must_use]
    pub fn losing_capacity(self) -> Self {
        let workers = self.workers();
        let minutes = [workers, workers / 4, workers].map(|workers| Phase::new(60.0, workers));
        self.with("quarter", &minutes)
    }

    /// After a minute, calls take three times as long for good.
    #[must_use]
    pub fn slowing(self) -> Self {
        let before = Phase::new(60.0, self.workers());
        let call = 3.0 * CALL;
        self.with("triple", &[before, Phase { call, ..before }])
    }

    /// The dependency is unwell for a while, between two healthy minutes.
    #[must_use]
    pub fn ailing(self, health: Health, seconds: f64) -> Self {
        let well = Phase::new(60.0, self.workers());
        let unwell = Phase {
            seconds,
            health,
            ..well
        };
        self.with("ailing", &[well, unwell, well])
    }

    #[must_use]
    pub fn lasting(self, seconds: f64) -> Self {
        let phase = Phase::new(seconds, self.workers());
        self.with("lasting", &[phase])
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
        let (server, durations) = (self.server, self.durations);
        format!("{story}/{server:?}/{durations:?}/{workers} workers/{load}x")
    }

    fn with(self, story: &'static str, phases: &[Phase]) -> Self {
        Self {
            story,
            phases: phases.to_vec(),
            ..self
        }
    }
}
