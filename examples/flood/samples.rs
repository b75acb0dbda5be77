//! What became of each request.

use std::ops::Range;
use std::time::Duration;

use bulkhead_examples::{percent, percentile};

#[derive(Clone, Copy)]
pub struct Sample {
    pub dependency: usize,
    /// Since the start of the run.
    pub due: Duration,
    /// From when it was due, not when it was sent, so that a stalled sender hides nothing.
    pub latency: Duration,
    pub succeeded: bool,
}

/// The percentiles are over all requests, failed ones too.
pub struct Summary {
    pub success: f64,
    pub p50: Duration,
    pub p99: Duration,
}

pub fn summarise(samples: &[Sample], dependency: usize, due: &Range<Duration>) -> Summary {
    let chosen = || (samples.iter()).filter(|s| s.dependency == dependency && due.contains(&s.due));
    let [p50, p99] = [50, 99].map(|p| percentile(chosen().map(|s| s.latency), p));
    let success = percent(chosen().filter(|s| s.succeeded).count(), chosen().count());
    Summary { success, p50, p99 }
}

#[test]
fn a_summary_covers_one_dependency_in_one_period() {
    let ms = Duration::from_millis;
    let sample = |n: u32| Sample {
        dependency: n as usize % 2,
        due: ms(n.into()),
        latency: ms((n / 2 + 1).into()),
        succeeded: n % 8 != 0,
    };
    let samples: Vec<_> = (0..400).map(sample).collect();
    let Summary { success, p50, p99 } = summarise(&samples, 0, &(ms(0)..ms(200)));
    assert_eq!((success, p50, p99), (75.0, ms(50), ms(99)));
}
