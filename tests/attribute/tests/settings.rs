//! The settings that an attribute gives reach its pool, and snapshots name its line.

#![deny(warnings)]

use std::future::pending;
use std::hint::black_box;
use std::time::Duration;

use async_trait::async_trait;
use bulkhead_core::{Outcome, Pool, Reason, Rejected, bulkhead};
use futures::FutureExt;
use tokio::time::Instant;

fn pool(name: &str) -> Pool {
    bulkhead_core::pool(name).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_capital_m_means_minutes() {
    #[bulkhead(pool = "minutes", max = 1, queue = 1, max_wait = "5M 250MS")]
    async fn call() -> Result<(), Rejected> {
        Ok(())
    }

    let (_held, start) = (pool("minutes").try_acquire().unwrap(), Instant::now());
    assert_eq!(call().await.unwrap_err().reason(), Reason::TimedOut);
    assert_eq!(start.elapsed(), Duration::from_millis(300_250));
}

#[tokio::test(start_paused = true)]
async fn lifo_after_serves_the_newest_once_the_oldest_has_waited() {
    #[bulkhead(pool = "lifo", max = 1, queue = 2, lifo_after = "100ms")]
    async fn call() -> Result<(), Rejected> {
        Ok(())
    }

    for (waited, newest_is_first) in [(99, false), (100, true)] {
        let held = pool("lifo").try_acquire().unwrap();
        let (mut oldest, mut newest) = (call().boxed(), call().boxed());
        assert!((&mut oldest).now_or_never().is_none());
        assert!((&mut newest).now_or_never().is_none());
        tokio::time::advance(Duration::from_millis(waited)).await;
        drop(held);
        assert_eq!(newest.now_or_never().is_some(), newest_is_first);
    }
}

#[test]
fn headroom_percent_sets_what_a_low_priority_leaves_free() {
    #[bulkhead(pool = "headroom", max = 10, headroom_percent = 70, priority = -1, sync)]
    fn depth() -> Result<usize, Rejected> {
        Ok(depth().map_or(1, |below| below + 1))
    }

    assert_eq!(depth(), Ok(3));
}

#[test]
fn one_attribute_with_fair_keys_is_enough() {
    #[bulkhead(pool = "fair", max = 8, key = tenant, sync)]
    fn refusal(tenant: &str) -> Result<(Reason, usize), Rejected> {
        refusal(tenant).or_else(|rejected| Ok((rejected.reason(), other()?)))
    }

    #[bulkhead(pool = "fair", fair_keys, key = "other", sync)]
    fn other() -> Result<usize, Rejected> {
        Ok(pool("fair").stats().in_use)
    }

    assert_eq!(refusal("greedy"), Ok((Reason::KeyFull, 7)));
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_falls_as_far_as_min() {
    #[bulkhead(pool = "floor", max = 16, adaptive, min = 3, classify = |_| Outcome::Overloaded)]
    async fn call() -> Result<(), Rejected> {
        Ok(())
    }

    for _ in 0..200 {
        call().await.unwrap();
    }
    assert_eq!(pool("floor").stats().limit, 3);
}

#[tokio::test]
async fn stack_size_gives_the_pools_threads_a_larger_stack() {
    #[bulkhead(pool = "deep", max = 1, stack_size = 32 << 20, blocking)]
    #[expect(clippy::large_stack_arrays, reason = "it must not fit the usual 2 MiB")]
    async fn call() -> Result<usize, Rejected> {
        Ok(black_box(&[black_box(0_u8); 4 << 20]).len())
    }

    assert_eq!(call().await, Ok(4 << 20));
}

#[tokio::test]
async fn track_shows_the_first_line_of_each_attribute() {
    const NAMED: u32 = line!() + 1;
    #[bulkhead(pool = "tracked", max = 9, track)]
    async fn named() -> Result<(), Rejected> {
        pending().await
    }

    const EXPRESSION: u32 = line!() + 1;
    #[bulkhead(
        key = "acme", priority = 1, detach,
        pool = pool("tracked"),
    )]
    async fn expression() -> Result<(), Rejected> {
        pending().await
    }

    #[async_trait]
    trait Boxed {
        async fn boxed(&self) -> Result<(), Rejected>;
    }

    const BOXED: u32 = line!() + 3;
    #[async_trait]
    impl Boxed for Pool {
        #[bulkhead(pool = self)]
        async fn boxed(&self) -> Result<(), Rejected> {
            pending().await
        }
    }

    let tracked = pool("tracked");
    let mut calls = [
        named().boxed(),
        expression().boxed(),
        Boxed::boxed(&tracked),
    ];
    for call in &mut calls {
        assert!(call.now_or_never().is_none());
    }
    let holders = tracked.snapshot().holders.into_iter();
    let sites: Vec<_> = holders.map(|holder| holder.site).collect();
    assert_eq!(
        sites,
        [NAMED, EXPRESSION, BOXED].map(|line| format!("{}:{line}", file!()))
    );
}
