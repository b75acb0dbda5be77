use std::sync::{Barrier, LazyLock};
use std::thread;

use bulkhead_core::{Config, Pool, Reason, Rejected, bulkhead};
use bulkhead_testing::{Faults, Sandbox};
use tokio::runtime::Builder;

use crate::support::*;

#[bulkhead(pool = "sandboxed", max = 2)]
async fn call() -> Result<(), Rejected> {
    Ok(())
}

fn in_sandbox<T>(test: impl AsyncFnOnce(Sandbox) -> T) -> T {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { test(Sandbox::new()).await })
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_workers_and_blocking_bodies_all_see_the_copy() {
    let sandbox = Sandbox::new();
    sandbox
        .pool("sandboxed")
        .reject_next_with(3, Reason::KeyFull);
    let from_a_thread = || ready(call());
    let results = [
        tokio::spawn(call()).await.unwrap(),
        tokio::task::spawn_blocking(from_a_thread).await.unwrap(),
        sized(1)
            .build()
            .unwrap()
            .run_blocking(from_a_thread)
            .await
            .unwrap(),
    ];
    assert_eq!(results.map(reason), [Reason::KeyFull; 3]);
}

#[test]
fn sandboxes_that_are_open_at_once_share_nothing() {
    let all_open = Barrier::new(4);
    thread::scope(|scope| {
        for max in 1..=4 {
            let all_open = &all_open;
            scope.spawn(move || {
                in_sandbox(async |_sandbox| {
                    let pool = Pool::builder("sandboxed").max(max).register().unwrap();
                    let (permits, _) = exhaust(&pool);
                    all_open.wait();
                    assert_eq!((permits.len(), pool.stats().admitted), (max, max as u64));
                });
            });
        }
    });
}

#[test]
fn changes_stay_inside_and_a_cached_handle_follows_each_sandbox() {
    static CACHED: LazyLock<Pool> = LazyLock::new(|| bulkhead_core::pool("sandboxed").unwrap());
    for _ in 0..2 {
        in_sandbox(async |sandbox| {
            assert_eq!((CACHED.stats().max, CACHED.stats().admitted), (2, 0));
            assert!(bulkhead_core::pool("made-inside").is_none());
            Pool::builder("made-inside").max(1).register().unwrap();
            Pool::builder("sandboxed").max(3).register().unwrap();
            Config::from_toml("pools.sandboxed.max = 4")
                .unwrap()
                .apply()
                .unwrap();
            CACHED.set_max(5);
            call().await.unwrap();
            CACHED.close();
            let stats = sandbox.pool("sandboxed").stats();
            assert_eq!(
                (stats.max, stats.admitted, reason(call().await)),
                (5, 1, Reason::Closed)
            );
        });
    }
    assert_eq!((CACHED.stats().max, CACHED.stats().admitted), (2, 0));
    assert!(bulkhead_core::pool("made-inside").is_none());
}

#[test]
fn a_static_that_registers_its_pool_works_in_every_later_sandbox() {
    static LAZY: LazyLock<Pool> = LazyLock::new(|| {
        Pool::builder("lazy-total").max(3).register().unwrap();
        Pool::builder("lazy")
            .parent("lazy-total")
            .reserved(1)
            .max(9)
            .register()
            .unwrap()
    });
    for _ in 0..3 {
        in_sandbox(async |_sandbox| {
            assert_eq!(exhaust(&LAZY).0.len(), 3);
            Faults::on(&LAZY).saturate();
            assert_eq!(LAZY.stats().admitted, 3);
            LAZY.close();
        });
    }
}

#[test]
fn a_sandbox_copies_pools_registered_outside_before_or_after_it_opened() {
    let before = Pool::builder("outside-before").max(1).register().unwrap();
    let _permit = before.try_acquire().unwrap();
    in_sandbox(async |_sandbox| {
        let after = thread::spawn(|| Pool::builder("outside-after").max(2).register().unwrap());
        let after = after.join().unwrap();
        assert_eq!([&before, &after].map(|pool| exhaust(pool).0.len()), [1, 2]);
    });
    assert_eq!(before.stats().admitted, 1);
    assert_eq!(
        bulkhead_core::pool("outside-after")
            .unwrap()
            .stats()
            .admitted,
        0
    );
}

#[tokio::test]
async fn the_end_of_a_sandbox_ends_its_faults_and_allows_another() {
    let sandbox = Sandbox::new();
    sandbox.pool("sandboxed").stall();
    let mut stalled = Box::pin(call());
    assert!(poll(&mut stalled).is_pending());
    drop(sandbox);
    assert_eq!(ready(stalled), Ok(()));
    assert_eq!(Sandbox::new().pool("sandboxed").stats().admitted, 0);
}

#[test]
#[should_panic(expected = "needs a Tokio runtime: mark the test `#[tokio::test]`")]
fn a_sandbox_without_a_runtime_gives_the_fix() {
    let _sandbox = Sandbox::new();
}

#[tokio::test]
#[should_panic(expected = "already has a `Sandbox`: share that one")]
async fn a_second_sandbox_gives_the_fix() {
    let _sandboxes = [Sandbox::new(), Sandbox::new()];
}

#[tokio::test]
#[should_panic(expected = "no global pool \"sandbxoed\": did you mean \"sandboxed\"?")]
async fn an_unknown_pool_suggests_the_nearest() {
    let _faults = Sandbox::new().pool("sandbxoed");
}

#[test]
fn a_handle_that_is_used_after_its_sandbox_brings_nothing_into_later_ones() {
    let escaped = in_sandbox(async |_sandbox| Pool::builder("escaped").max(1).register().unwrap());
    assert_eq!(exhaust(&escaped).0.len(), 1);
    in_sandbox(async |_sandbox| assert!(bulkhead_core::pool("escaped").is_none()));
}

#[test]
fn a_pool_that_is_sized_outside_after_a_sandbox_opened_is_sized_inside() {
    Pool::builder("sized-late").register().unwrap();
    in_sandbox(async |_sandbox| {
        let late = thread::spawn(|| Pool::builder("sized-late").max(2).register().unwrap());
        assert_eq!(exhaust(&late.join().unwrap()).0.len(), 2);
    });
}

#[test]
fn the_end_of_a_sandbox_heals_private_pools_too() {
    let private = sized(1).build().unwrap();
    in_sandbox(async |_sandbox| Faults::on(&private).saturate());
    assert!(private.try_acquire().is_ok());
}

#[tokio::test]
#[should_panic(expected = "sandbox has ended; keep it in a variable")]
async fn a_fault_for_a_sandbox_that_was_not_kept_gives_the_fix() {
    let faults = Sandbox::new().pool("sandboxed");
    faults.reject_next(1);
}

#[test]
fn a_handle_from_another_sandbox_overrides_no_attribute() {
    #[bulkhead(pool = "half-sized", queue = 1)]
    async fn call() -> Result<(), Rejected> {
        Ok(())
    }

    let builder = Pool::builder("half-sized").max(1).queue(0);
    let pool = in_sandbox(async |_sandbox| builder.register().unwrap());
    in_sandbox(async |_sandbox| {
        let _permit = pool.try_acquire().unwrap();
        assert!(poll(&mut Box::pin(call())).is_pending());
    });
}
