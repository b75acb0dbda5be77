//! Seeded Poisson arrivals, in calm spells and bursts.

use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, Exp, LogNormal};

const MEAN_CALM_SECONDS: f64 = 18.0;
const MEAN_BURST_SECONDS: f64 = 2.0;
const MEAN_CALL_SECONDS: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub at: Duration,
    pub lasts: Duration,
}

/// Calm spells last 18 s on average, bursts 2 s and calls 100 ms. All are exponential by default.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    /// Calls a second.
    pub calm_rate: f64,
    pub burst_rate: f64,
    /// Calls are log-normal with σ = 1.5 instead: one in a hundred lasts over a second.
    pub long_tailed: bool,
}

impl Traffic {
    #[must_use]
    pub const fn steady(rate: f64) -> Self {
        Self {
            calm_rate: rate,
            burst_rate: rate,
            long_tailed: false,
        }
    }

    #[must_use]
    pub const fn with_bursts(mut self, rate: f64) -> Self {
        self.burst_rate = rate;
        self
    }

    /// The same seed gives the same arrivals.
    #[must_use]
    pub fn arrivals(self, seed: u64, length: Duration) -> Vec<Arrival> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let exponential = |mean: f64| Exp::new(1.0 / mean).unwrap();
        let long_tail = LogNormal::new(MEAN_CALL_SECONDS.ln() - 1.5 * 1.5 / 2.0, 1.5).unwrap();
        let spells = [
            (self.calm_rate, MEAN_CALM_SECONDS),
            (self.burst_rate, MEAN_BURST_SECONDS),
        ];

        let (mut arrivals, mut now) = (Vec::new(), 0.0);
        for (rate, mean_length) in spells.into_iter().cycle() {
            let spell_end = now + exponential(mean_length).sample(&mut rng);
            let spell_end = spell_end.min(length.as_secs_f64());
            loop {
                now += exponential(1.0 / rate).sample(&mut rng);
                if now >= spell_end {
                    break;
                }
                let lasts = if self.long_tailed {
                    long_tail.sample(&mut rng)
                } else {
                    exponential(MEAN_CALL_SECONDS).sample(&mut rng)
                };
                arrivals.push(Arrival {
                    at: Duration::from_secs_f64(now),
                    lasts: Duration::from_secs_f64(lasts),
                });
            }
            // Poisson arrivals have no memory, so the overshoot can be dropped.
            now = spell_end;
            if now >= length.as_secs_f64() {
                break;
            }
        }
        arrivals
    }
}
