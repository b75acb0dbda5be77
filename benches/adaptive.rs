//! What an adaptive limit adds to a call, beside other crates' adaptive limiters.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::time::Duration;

use bulkhead_benches::{compare, runtime, time};
use bulkhead_core::Pool;
use congestion_limiter::limiter::{DefaultLimiter, Limiter, Outcome};
use congestion_limiter::limits;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_resilience_adaptive::AdaptiveLimiterLayer;

/// Inside a runtime, because the peers may wait for a permit or spawn a task.
fn timed(calls: u32, mut call: impl AsyncFnMut()) -> Duration {
    let runtime = runtime();
    time(|| {
        runtime.block_on(async {
            for _ in 0..calls {
                call().await;
            }
        });
    })
}

fn through_pool(calls: u32, is_adaptive: bool) -> Duration {
    let pool = Pool::builder("bench").max(100).adaptive(is_adaptive);
    let pool = pool.build().unwrap();
    timed(calls, async || {
        assert!(pool.run(async { black_box(1) }).await.is_ok());
    })
}

fn through_service(calls: u32, mut service: impl Service<u32>) -> Duration {
    timed(calls, async || {
        let Ok(service) = service.ready().await else {
            panic!("the service failed")
        };
        assert!(service.call(black_box(1)).await.is_ok());
    })
}

fn main() {
    let echo = service_fn(|n: u32| ready(Ok::<_, Infallible>(n)));
    // Each peer has AIMD, its algorithm with the least arithmetic.
    compare(
        "an admitted call, adaptive",
        200_000,
        &[
            ("adaptive", &|calls| through_pool(calls, true)),
            ("a fixed max", &|calls| through_pool(calls, false)),
            ("congestion-limiter", &|calls| {
                let limiter = DefaultLimiter::new(limits::Aimd::new_with_initial_limit(100));
                timed(calls, async || {
                    let token = limiter.try_acquire().await.unwrap();
                    limiter.release(token, Some(Outcome::Success)).await;
                })
            }),
            ("tower-acc", &|calls| {
                let layer =
                    tower_acc::ConcurrencyLimitLayer::new(tower_acc::Aimd::builder().build());
                through_service(calls, layer.layer(echo))
            }),
            ("tower-resilience-adaptive", &|calls| {
                let aimd = tower_resilience_adaptive::Aimd::builder().build().unwrap();
                through_service(calls, AdaptiveLimiterLayer::new(aimd).layer(echo))
            }),
        ],
    );
}
