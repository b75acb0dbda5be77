use std::fmt::Debug;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bulkhead_core::{Permit, Pool, PoolBuilder, Reason, Rejected};
use tokio::time::{Instant, timeout};

pub const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// The second is one turn of Tokio's timer wheel.
pub const OVER_A_YEAR: [Duration; 4] = [
    YEAR.saturating_add(ms(1)),
    ms((1 << 36) + 1),
    Duration::from_secs(u64::MAX >> 1),
    Duration::MAX,
];

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn sized(max: usize) -> PoolBuilder {
    Pool::builder("test").max(max)
}

/// A private pool and all of its permits.
pub fn full(builder: PoolBuilder) -> (Pool, Permit) {
    let pool = builder.build().unwrap();
    let permit = pool.claim().weight(pool.stats().max).try_acquire().unwrap();
    (pool, permit)
}

/// Takes permits one by one until the pool refuses, and says why it did.
pub fn exhaust(pool: &Pool) -> (Vec<Permit>, Reason) {
    let mut permits = Vec::new();
    loop {
        match pool.try_acquire() {
            Ok(permit) => permits.push(permit),
            Err(rejected) => return (permits, rejected.reason()),
        }
        assert!(permits.len() < 1000, "the pool has no limit");
    }
}

#[track_caller]
pub fn reason<T: Debug>(result: Result<T, Rejected>) -> Reason {
    result.unwrap_err().reason()
}

pub fn poll<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

#[track_caller]
pub fn ready<F: Future>(future: F) -> F::Output {
    match poll(&mut Box::pin(future)) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("it is still waiting"),
    }
}

/// Needs paused time. Also checks that the timers set meanwhile are punctual.
pub async fn assert_pending_for_years(future: &mut (impl Future + Unpin)) {
    let start = Instant::now();
    for years in 1..=40 {
        assert!(timeout(YEAR, &mut *future).await.is_err());
        assert_eq!(start.elapsed(), YEAR * years);
    }
}

/// In use, and queued.
pub fn load(pool: &Pool) -> (usize, usize) {
    let stats = pool.stats();
    (stats.in_use, stats.queued)
}

#[track_caller]
pub fn assert_says(text: &impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// Calls a function when it is dropped.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
