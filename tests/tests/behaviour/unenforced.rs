use bulkhead_core::{Pool, Reason};
use bulkhead_testing::Sandbox;

use crate::support::*;

#[test]
fn a_call_that_does_not_fit_runs_at_once_without_a_permit() {
    let pool = sized(2)
        .max_per_key(1)
        .queue(5)
        .enforce(false)
        .build()
        .unwrap();
    let claims = [("a", 1), ("a", 1), ("b", 1), ("c", 1), ("d", 9)];
    let running = claims.map(|(key, n)| ready(pool.claim().key(key).weight(n).acquire()).unwrap());
    let stats = pool.stats();
    assert_eq!((stats.in_use, stats.queued, stats.admitted), (2, 0, 2));
    assert_eq!((stats.would_reject, stats.rejected), (3, 0));
    drop(running);
    assert_eq!(load(&pool), (0, 0));
}

#[test]
fn a_full_fail_fast_pool_keeps_letting_calls_through_and_drains_only_after_them() {
    let (pool, permit) = full(sized(1).enforce(false));
    let extra = [pool.try_acquire().unwrap(), pool.try_acquire().unwrap()];
    drop(permit);
    let mut drained = Box::pin(pool.drained());
    assert!(poll(&mut drained).is_pending());
    drop(extra);
    ready(drained);
}

#[test]
fn blocking_calls_and_closed_pools_stay_enforced() {
    let (pool, _permit) = full(sized(1).enforce(false));
    assert_eq!(reason(ready(pool.run_blocking(|| ()))), Reason::Full);
    pool.close();
    assert_eq!(reason(pool.try_acquire()), Reason::Closed);
}

#[tokio::test]
async fn switching_enforcement_off_frees_waiters_but_not_blocking_ones_or_a_closed_pools() {
    let _sandbox = Sandbox::new();
    for is_closed in [false, true] {
        let builder = Pool::builder(is_closed.to_string());
        let pool = builder.clone().max(1).queue(2).register().unwrap();
        let _permit = pool.try_acquire().unwrap();
        let (mut ticket, mut blocking) =
            (pool.enqueue().unwrap(), Box::pin(pool.run_blocking(|| ())));
        assert!(poll(&mut blocking).is_pending());
        if is_closed {
            pool.close();
        }
        builder.enforce(false).register().unwrap();
        assert_eq!(poll(&mut ticket).is_pending(), is_closed);
        assert_eq!(load(&pool), (1, 1 + usize::from(is_closed)));
        assert_eq!(pool.stats().would_reject, u64::from(!is_closed));
    }
}
