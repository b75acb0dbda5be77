use std::collections::BTreeMap;
use std::task::Poll;
use std::time::Duration;

use bulkhead_core::{Config, Permit, Pool, PoolBuilder, Snapshot, Ticket, TrackedCall, UNLIMITED};
use bulkhead_testing::Sandbox;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::advance;

use crate::support::*;

fn tracked(builder: PoolBuilder) -> Pool {
    builder.track(true).build().unwrap()
}

/// Each call's key, weight and age in milliseconds.
fn brief(calls: &[TrackedCall]) -> Vec<(&str, usize, u128)> {
    let calls = calls.iter();
    calls
        .map(|c| (c.key.as_deref().unwrap_or("-"), c.weight, c.age.as_millis()))
        .collect()
}

fn keys(snapshot: &Snapshot) -> Vec<(&str, usize, usize)> {
    let keys = snapshot.keys.iter();
    keys.map(|k| (k.key.as_str(), k.in_use, k.queued)).collect()
}

fn lists_nothing(pool: &Pool) -> bool {
    let snapshot = pool.snapshot();
    snapshot.holders.is_empty() && snapshot.waiters.is_empty() && snapshot.keys.is_empty()
}

#[tokio::test(start_paused = true)]
async fn calls_are_listed_oldest_first_and_keys_busiest_first() {
    let pool = tracked(sized(6).queue(9));
    let mut tickets = Vec::new();
    for (key, weight, priority) in [
        ("a", 1, 0),
        ("b", 3, 0),
        ("a", 1, 0),
        ("c", 2, 0),
        ("a", 2, 5),
    ] {
        let claim = pool.claim().key(key).weight(weight).priority(priority);
        tickets.push(claim.enqueue().unwrap());
        advance(ms(10)).await;
    }
    let keyless = pool.claim().force();

    let snapshot = pool.snapshot();
    assert_eq!(snapshot.stats, pool.stats());
    let holders = [("a", 1, 50), ("b", 3, 40), ("a", 1, 30), ("-", 1, 0)];
    assert_eq!(brief(&snapshot.holders), holders);
    assert_eq!(brief(&snapshot.waiters), [("c", 2, 20), ("a", 2, 10)]);
    assert_eq!(snapshot.waiters[1].priority, 5);
    assert_eq!(keys(&snapshot), [("b", 3, 0), ("a", 2, 1), ("c", 0, 1)]);

    drop((tickets, keyless));
    assert!(lists_nothing(&pool));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_nobody_polls_is_a_holder_from_when_it_is_handed_its_permit() {
    let (pool, permit) = full(sized(1).queue(1).track(true));
    let ticket = pool.claim().key("idle").enqueue().unwrap();
    advance(ms(100)).await;
    drop(permit);
    advance(ms(7)).await;
    assert_eq!(brief(&pool.snapshot().holders), [("idle", 1, 7)]);
    assert_eq!(pool.snapshot().waiters, []);

    let _permit = ticket.await.unwrap();
    assert_eq!(brief(&pool.snapshot().holders), [("idle", 1, 7)]);
}

#[tokio::test(start_paused = true)]
async fn waiters_that_are_shed_timed_out_or_rejected_leave_the_list() {
    let (pool, _permit) = full(sized(1).queue(2).max_wait(ms(5)).track(true));
    let enqueue = |key, priority| pool.claim().key(key).priority(priority).enqueue().unwrap();
    let (late, _shed) = (enqueue("late", 1), enqueue("shed", 0));
    advance(ms(3)).await;
    let _closed = enqueue("closed", 1);
    assert!(late.await.is_err());
    assert_eq!(brief(&pool.snapshot().waiters), [("closed", 1, 2)]);
    pool.reject_waiters();
    assert_eq!(
        (pool.snapshot().waiters, pool.snapshot().keys),
        (vec![], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_holder_shows_what_it_holds_now() {
    let pool = tracked(sized(4).enforce(false));
    let mut permit = pool.claim().key("a").weight(3).try_acquire().unwrap();
    let _let_through = pool.claim().key("b").weight(3).try_acquire().unwrap();
    permit.try_grow(1).unwrap();
    assert_eq!(brief(&pool.snapshot().holders), [("a", 4, 0), ("b", 0, 0)]);
    permit.set_weight(0);
    assert_eq!(keys(&pool.snapshot()), [("a", 0, 0), ("b", 0, 0)]);
}

#[tokio::test(start_paused = true)]
async fn the_settings_switch_tracking_on_and_off_while_calls_run() {
    let _sandbox = Sandbox::new();
    let pool = Pool::builder("live").max(2).queue(9).register().unwrap();
    let track = |is_on: bool| {
        let config = Config::from_toml(&format!("[pools.live]\ntrack = {is_on}"));
        config.unwrap().apply().unwrap();
    };
    let enqueue = |key| pool.claim().key(key).enqueue().unwrap();
    let (first, second, early) = (enqueue("first"), enqueue("second"), enqueue("early"));
    track(true);
    assert!(lists_nothing(&pool));

    let (seen, gone) = (enqueue("seen"), enqueue("gone"));
    drop((first, second));
    let _permits = (early.await.unwrap(), seen.await.unwrap());
    let snapshot = pool.snapshot();
    assert_eq!(snapshot.stats.in_use, 2);
    assert_eq!(keys(&snapshot), [("seen", 1, 0), ("gone", 0, 1)]);
    let setting = snapshot
        .settings
        .iter()
        .find(|s| s.name == "track")
        .unwrap();
    assert_eq!(
        (&*setting.value, &*setting.source),
        ("true", "the settings file")
    );

    track(false);
    assert!(lists_nothing(&pool));
    drop(gone);
    let _unseen = enqueue("unseen");
    track(true);
    assert_eq!(keys(&pool.snapshot()), [("seen", 1, 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_plain_call_is_tracked_on_a_pool_that_was_already_busy() {
    let _sandbox = Sandbox::new();
    let pool = Pool::builder("warm").max(1).register().unwrap();
    drop(pool.try_acquire());
    Pool::builder("warm").track(true).register().unwrap();
    for _ in 0..3 {
        let _permit = pool.try_acquire().unwrap();
        assert_eq!(brief(&pool.snapshot().holders), [("-", 1, 0)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_parent_covers_its_members() {
    let _sandbox = Sandbox::new();
    let parent = Pool::builder("db").max(9).track(true).register().unwrap();
    let member = |name| {
        Pool::builder(name)
            .max(9)
            .parent("db")
            .reserved(0)
            .register()
            .unwrap()
    };
    let (reads, writes) = (member("reads"), member("writes"));
    let mut permits = Vec::new();
    for (pool, key) in [(&writes, "b"), (&reads, "a"), (&writes, "c"), (&reads, "c")] {
        permits.push(pool.claim().key(key).try_acquire().unwrap());
        advance(ms(1)).await;
    }
    let snapshot = parent.snapshot();
    let pools: Vec<_> = snapshot.holders.iter().map(|call| &call.pool).collect();
    assert_eq!(pools, ["writes", "reads", "writes", "reads"]);
    assert_eq!(keys(&snapshot), [("c", 2, 0), ("a", 1, 0), ("b", 1, 0)]);
    assert_eq!(brief(&reads.snapshot().holders), [("a", 1, 3), ("c", 1, 1)]);
}

#[tokio::test(start_paused = true)]
async fn only_the_thousand_oldest_and_busiest_are_listed() {
    let pool = tracked(sized(1).queue(UNLIMITED));
    let force = |n: usize| pool.claim().key(n).weight(n).force();
    let _permits: Vec<_> = (1..=2500).map(force).collect();
    let enqueue = |n| pool.claim().key(n).enqueue().unwrap();
    let _tickets: Vec<_> = (5000..7500).map(enqueue).collect();

    let snapshot = pool.snapshot();
    assert!(snapshot.holders.iter().map(|call| call.weight).eq(1..=1000));
    let waiting = snapshot.waiters.iter().map(|call| call.key.clone());
    assert!(waiting.eq((5000..6000).map(|n| Some(n.to_string()))));
    assert!(
        snapshot
            .keys
            .iter()
            .map(|key| key.in_use)
            .eq((1501..=2500).rev())
    );
}

#[test]
fn a_private_pool_shows_who_sized_it() {
    let max = |pool: &Pool| {
        let max = pool.snapshot().settings.remove(0);
        format!("{} = {}, {}", max.name, max.value, max.source)
    };
    let (pool, line) = (sized(3).build().unwrap(), line!());
    assert_eq!(max(&pool), format!("max = 3, {}:{line}", file!()));
    let ((), line) = (pool.set_max(5), line!());
    let resized = format!("max = 5, set_max at {}:{line}", file!());
    assert_eq!(max(&pool), resized);
}

#[test]
fn a_snapshot_does_not_print_keys() {
    let pool = tracked(sized(1).queue(1));
    let _calls = [(); 2].map(|()| pool.claim().key("secret").enqueue().unwrap());
    let printed = format!("{:?}", pool.snapshot());
    assert_says(
        &printed,
        &["holders: [Tracked", "waiters: [Tracked", "keys: [Tracked"],
    );
    assert!(!printed.contains("secret"), "{printed}");
}

/// Keys are ranked only while there are too many to list, so their number rises and falls past that.
#[test]
fn the_busiest_keys_stay_right_as_calls_come_change_and_go() {
    let (pool, mut random) = (tracked(sized(UNLIMITED)), StdRng::seed_from_u64(15));
    let mut permits = Vec::<(u32, Permit)>::new();
    for step in 1..=24_000 {
        let (any, weight) = (
            random.random_range(0..=permits.len()),
            random.random_range(0..50),
        );
        let endings = if step % 12_000 < 7000 { 1 } else { 9 };
        match random.random_range(0..10) {
            roll if roll < endings && any < permits.len() => drop(permits.swap_remove(any)),
            7..10 if any < permits.len() => permits[any].1.set_weight(weight),
            _ => {
                let key = random.random_range(0..5000);
                permits.push((key, pool.claim().key(key).weight(weight).force()));
            }
        }
        if step % 1000 == 0 {
            let mut held = BTreeMap::<_, usize>::new();
            for (key, permit) in &permits {
                *held.entry(key.to_string()).or_default() += permit.weight();
            }
            let listed = pool.snapshot().keys;
            assert!(listed.iter().all(|key| held[&key.key] == key.in_use));
            let mut loads: Vec<_> = held.into_values().collect();
            loads.sort_unstable();
            let busiest = loads.into_iter().rev().take(1000);
            assert!(
                listed.iter().map(|key| key.in_use).eq(busiest),
                "step {step}"
            );
        }
    }
}

#[test]
fn nothing_is_left_after_threads_race_with_snapshots() {
    let pool = tracked(sized(2).queue(2).lifo_after(Duration::ZERO));
    let call = |n: u8| -> Option<Ticket> {
        let mut ticket = pool.claim().key(n % 5).enqueue().ok()?;
        match poll(&mut ticket) {
            Poll::Ready(_) => None,
            Poll::Pending => Some(ticket),
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..=u8::MAX).cycle().take(3000).for_each(|n| drop(call(n))));
        }
        for _ in 0..300 {
            let snapshot = pool.snapshot();
            let by_key: usize = snapshot.keys.iter().map(|key| key.in_use).sum();
            assert!(by_key == snapshot.holders.len() && by_key <= 2);
        }
    });
    assert!(lists_nothing(&pool));
}

#[test]
fn a_burst_gives_its_memory_back_even_while_one_call_hangs() {
    let pool = tracked(sized(10_000).queue(UNLIMITED));
    let mut hung = None;
    let left = allocation_counter::measure(|| {
        let enqueue = |key| pool.claim().key(key).enqueue().unwrap();
        let mut tickets: Vec<_> = (0..20_000).map(enqueue).collect();
        hung = Some(tickets.swap_remove(9999));
    });
    assert_eq!(keys(&pool.snapshot()), [("9999", 1, 0)]);
    assert!(left.bytes_current < 50_000, "{left:?}");
}
