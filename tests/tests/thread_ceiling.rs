//! The ceiling on threads is the process's, so this test has a process to itself.

use std::sync::{Arc, RwLock};

use bulkhead_core::{Pool, Reason, UNLIMITED};
use futures::FutureExt;

#[tokio::test]
async fn hung_calls_on_unlimited_pools_are_full_at_ten_thousand_threads_in_all() {
    let unlimited = |name| {
        Pool::builder(name)
            .max(UNLIMITED)
            .stack_size(64 << 10)
            .build()
            .unwrap()
    };
    let pools = ["a", "b"].map(unlimited);
    let dependency = Arc::new(RwLock::new(()));
    let outage = dependency.write().unwrap();
    let call = |index: usize| {
        let dependency = Arc::clone(&dependency);
        let call = pools[index % 2].run_blocking(move || drop(dependency.read()));
        tokio::task::unconstrained(call).now_or_never()
    };
    let rejections: Vec<_> = (0..17_000).filter_map(call).collect();
    assert!(
        rejections
            .iter()
            .all(|call| call.as_ref().is_err_and(|r| r.reason() == Reason::Full))
    );
    let in_use = pools.each_ref().map(|pool| pool.stats().in_use);
    assert_eq!((in_use, rejections.len()), ([5000; 2], 7000));

    drop(outage);
    pools[0].drained().await;
    assert_eq!(pools[0].run_blocking(|| 1).await, Ok(1));
}
