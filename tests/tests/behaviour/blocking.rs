use std::cell::RefCell;
use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use bulkhead_core::{Pool, Reason, Rejected, bulkhead};
use bulkhead_testing::{Faults, Sandbox};
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::join_all;
use tokio::runtime::{Builder, Handle};
use tokio::time::{Instant, timeout};

use crate::support::*;

#[bulkhead(pool = pool, blocking)]
async fn wait_for(pool: Pool, go: mpsc::Receiver<()>) -> Result<(), Rejected> {
    let _ = go.recv();
    Ok(())
}

#[test]
fn each_admitted_call_has_a_thread_at_once_and_waiters_reuse_them() {
    let pool = sized(8).queue(8).build().unwrap();
    let all_running = Arc::new(Barrier::new(8));
    let call = |_| {
        let all_running = Arc::clone(&all_running);
        pool.run_blocking(move || (all_running.wait(), thread::current().id()).1)
    };
    let threads: HashSet<_> = block_on(join_all((0..16).map(call)))
        .into_iter()
        .flatten()
        .collect();
    assert_eq!((threads.len(), pool.stats().admitted), (8, 16));
}

#[tokio::test]
async fn back_to_back_calls_on_a_pool_of_one_use_one_thread_and_are_never_rejected() {
    let pool = sized(1).build().unwrap();
    let mut threads = HashSet::new();
    for _ in 0..2000 {
        threads.insert(pool.run_blocking(|| thread::current().id()).await.unwrap());
    }
    assert_eq!(threads.len(), 1);
}

#[test]
fn any_pool_name_is_safe_as_a_thread_name() {
    let long = "é".repeat(5000);
    for (name, expected) in [("disk", "disk"), ("a\0b\n", "a_b_"), (&long, &long)] {
        let pool = Pool::builder(name).max(1).build().unwrap();
        let thread = block_on(pool.run_blocking(thread::current)).unwrap();
        assert_eq!(thread.name(), Some(expected));
    }
}

#[test]
fn threads_exit_when_idle_or_when_their_pool_is_dropped() {
    thread_local!(static ALIVE: RefCell<Option<mpsc::Sender<()>>> = const { RefCell::new(None) });
    let start_thread = |pool: &Pool| {
        let (alive, exited) = mpsc::channel();
        block_on(pool.run_blocking(|| ALIVE.set(Some(alive)))).unwrap();
        move || exited.recv_timeout(Duration::from_secs(30))
    };
    let pool = sized(1).build().unwrap();
    assert_eq!(
        start_thread(&pool)(),
        Err(mpsc::RecvTimeoutError::Disconnected)
    );
    let exited = start_thread(&pool);
    drop(pool);
    assert_eq!(exited(), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[tokio::test]
async fn the_permit_stays_taken_until_abandoned_work_ends() {
    let pool = sized(1).build().unwrap();
    let (go, gone) = mpsc::channel();
    assert!(poll(&mut Box::pin(wait_for(pool.clone(), gone))).is_pending());
    assert_eq!(reason(pool.try_acquire()), Reason::Full);
    drop(go);
    pool.drained().await;
}

#[tokio::test]
async fn a_panic_reaches_the_caller_with_its_payload_and_costs_no_capacity() {
    let pool = sized(1).build().unwrap();
    let call = pool.run_blocking(|| std::panic::panic_any(7_u8));
    let payload = AssertUnwindSafe(call).catch_unwind().await.unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&7_u8));
    assert_eq!(pool.run_blocking(|| 1).await, Ok(1));
}

#[tokio::test]
async fn an_unwanted_result_that_panics_when_dropped_costs_no_capacity() {
    let pool = sized(1).build().unwrap();
    let (go, gone) = mpsc::channel::<()>();
    let call = pool.run_blocking(move || (gone.recv(), OnDrop(|| panic!("in drop"))));
    assert!(poll(&mut Box::pin(call)).is_pending());
    drop(go);
    pool.drained().await;
    assert_eq!(pool.run_blocking(|| 1).await, Ok(1));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_body_can_use_the_callers_runtime_and_a_blocking_http_client() {
    let url = bulkhead_examples::serve(axum::Router::new().fallback(async || "hello")).await;
    let call = move || {
        let client = reqwest::blocking::Client::builder()
            .no_proxy()
            .build()
            .unwrap();
        let text = client.get(url).send().unwrap().text().unwrap();
        Handle::current()
            .block_on(tokio::spawn(async { text }))
            .unwrap()
    };
    assert_eq!(
        sized(1).build().unwrap().run_blocking(call).await.unwrap(),
        "hello"
    );
}

#[test]
fn a_shutdown_mid_call_waits_for_nothing_and_the_permit_comes_back() {
    let pool = sized(1).build().unwrap();
    let (go, gone) = mpsc::channel();
    let runtime = Builder::new_current_thread().build().unwrap();
    let mut call = Box::pin(wait_for(pool.clone(), gone));
    let _sandbox = runtime.block_on(async {
        let sandbox = Sandbox::new();
        assert!(poll(&mut call).is_pending());
        sandbox
    });
    drop((runtime, go));
    assert_eq!((block_on(call), load(&pool)), (Ok(()), (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_paused_clock_waits_for_a_body_but_not_for_an_injected_delay() {
    let _sandbox = Sandbox::new();
    let (pool, start) = (
        sized(1).queue(1).max_wait(ms(500)).build().unwrap(),
        Instant::now(),
    );
    let busy_for_a_while = || (0..200_000).map(std::hint::black_box).max();
    assert!(
        timeout(ms(1), pool.run_blocking(busy_for_a_while))
            .await
            .is_ok()
    );
    assert_eq!(start.elapsed(), ms(0));

    Faults::on(&pool).slow(ms(1000));
    let slowed = timeout(ms(1001), pool.run_blocking(busy_for_a_while));
    let (slowed, queued) = tokio::join!(slowed, pool.run_blocking(|| ()));
    assert!(slowed.unwrap().is_ok());
    assert_eq!(
        (reason(queued), start.elapsed()),
        (Reason::TimedOut, ms(1000))
    );

    assert!(timeout(ms(10), pool.run_blocking(|| ())).await.is_err());
    pool.drained().await;
    assert_eq!(start.elapsed(), ms(2000));
}

#[tokio::test]
async fn keys_parents_fallbacks_and_closing_all_apply() {
    #[bulkhead(
        pool = "blocking-member", parent = "blocking-total", reserved = 1, max = 3, max_per_key = 1,
        key = tenant, blocking, fallback = |rejected| Err((tenant, rejected.reason())),
    )]
    async fn call(tenant: String, go: mpsc::Receiver<()>) -> Result<String, (String, Reason)> {
        let _ = go.recv();
        Ok(tenant)
    }

    let sandbox = Sandbox::new();
    let parent = Pool::builder("blocking-total").max(2).register().unwrap();
    let start = |tenant: &str| {
        let (go, gone) = mpsc::channel();
        (go, tokio::spawn(call(tenant.into(), gone)))
    };
    let running = [start("a"), start("b")];
    sandbox
        .pool("blocking-total")
        .until(|stats| stats.in_use == 2)
        .await;
    assert_eq!(
        start("a").1.await.unwrap(),
        Err(("a".into(), Reason::KeyFull))
    );
    assert_eq!(
        start("c").1.await.unwrap(),
        Err(("c".into(), Reason::ParentFull))
    );
    parent.close();
    assert_eq!(
        start("c").1.await.unwrap(),
        Err(("c".into(), Reason::Closed))
    );
    drop(running);
    parent.drained().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_of_one_has_one_thread_even_if_its_body_is_handed_the_permit() {
    #[bulkhead(pool = pool, blocking, permit = slot)]
    async fn keeps_it(pool: Pool) -> Result<thread::ThreadId, Rejected> {
        let _slot = slot;
        Ok(thread::current().id())
    }

    let pool = sized(1).queue(500).build().unwrap();
    let calls = join_all((0..500).map(|_| tokio::spawn(keeps_it(pool.clone())))).await;
    let threads: HashSet<_> = calls
        .into_iter()
        .map(|call| call.unwrap().unwrap())
        .collect();
    assert_eq!(threads.len(), 1);
}

#[tokio::test]
async fn a_body_that_drops_its_permit_and_goes_on_does_not_hold_up_the_next_call() {
    #[bulkhead(pool = pool, blocking, permit = slot)]
    async fn drops_it(pool: Pool, go: mpsc::Receiver<()>) -> Result<(), Rejected> {
        drop(slot);
        let _ = go.recv();
        Ok(())
    }

    let pool = sized(1).queue(1).build().unwrap();
    let (go, gone) = mpsc::channel();
    let second = pool.run_blocking(move || drop(go));
    assert_eq!(
        tokio::join!(drops_it(pool.clone(), gone), second),
        (Ok(()), Ok(()))
    );
}

#[test]
fn stack_size_lets_a_body_go_deeper_than_the_default() {
    fn descend(frames: usize) -> usize {
        let frame = std::hint::black_box([1_u8; 16 << 10]);
        if frames == 0 {
            0
        } else {
            descend(frames - 1) + usize::from(frame[frames])
        }
    }

    let pool = sized(1).stack_size(64 << 20).build().unwrap();
    assert_eq!(block_on(pool.run_blocking(|| descend(512))), Ok(512));
}

#[tokio::test]
async fn the_smallest_stack_has_room_to_hand_a_permit_on() {
    let _sandbox = bulkhead_testing::Sandbox::new();
    Pool::builder("total").max(1).register().unwrap();
    let member = sized(1)
        .parent("total")
        .reserved(0)
        .queue(9)
        .fair_keys(true);
    let pool = member.track(true).stack_size(16 << 10).register().unwrap();
    let calls = (0..9).map(|key| pool.claim().key(key).run_blocking(move || key));
    let results = futures::future::try_join_all(calls).await;
    assert_eq!(results, Ok((0..9).collect()));
}
