use bulkhead_core::Reason;
use bulkhead_testing::Sandbox;

use super::*;
use crate::support::*;

#[test]
fn waiters_go_by_priority_then_by_turn_then_by_age() {
    let (pool, permit) = full(sized(1).queue(9));
    let calls = [
        (i8::MIN, "a"),
        (0, "a"),
        (0, "a"),
        (0, "b"),
        (1, "c"),
        (i8::MAX, "c"),
    ];
    let tickets = calls.map(|(priority, key)| waiter(at(&pool, priority).key(key)));
    assert_eq!(order(permit, tickets), [5, 4, 1, 3, 2, 0]);
}

#[test]
fn a_new_call_waits_only_behind_its_own_priority_or_higher() {
    let pool = sized(8).queue(1).build().unwrap();
    let _running = take(pool.claim(), 1);
    let _heavy = waiter(at(&pool, 1).weight(8));
    assert_eq!(reason(at(&pool, 0).try_acquire()), Reason::Full);
    assert_eq!(reason(at(&pool, 1).try_acquire()), Reason::Full);
    assert!(at(&pool, 2).try_acquire().is_ok());
}

#[test]
fn a_waiter_at_its_keys_limit_holds_up_only_that_key_at_its_priority_and_below() {
    let pool = sized(9).queue(9).max_per_key(2).build().unwrap();
    let _running = take(of(&pool, "a"), 1);
    let _stopped = waiter(at(&pool, 1).key("a").weight(2));
    assert_eq!(reason(at(&pool, 0).key("a").try_acquire()), Reason::KeyFull);
    assert_eq!(reason(at(&pool, 1).key("a").try_acquire()), Reason::KeyFull);
    assert!(at(&pool, 2).key("a").try_acquire().is_ok());
    assert!(at(&pool, -1).key("b").try_acquire().is_ok());
}

#[tokio::test]
async fn keys_that_a_raised_limit_frees_together_go_by_age() {
    let _sandbox = Sandbox::new();
    let pool = sized(3)
        .queue(9)
        .max_per_key(1)
        .queue_per_key(9)
        .register()
        .unwrap();
    let _running = ["a", "b"].map(|key| take(of(&pool, key), 1));
    let permit = take(pool.claim(), 1);
    let [cancelled, b, a] = ["a", "b", "a"].map(|key| waiter(of(&pool, key)));
    drop(cancelled);
    apply("pools.test.max_per_key = 2");
    assert_eq!(order(permit, [b, a]), [0, 1]);
}

#[test]
fn a_full_queue_sheds_the_newest_waiter_of_its_lowest_priority() {
    let (pool, permit) = full(sized(1).queue(3));
    let [oldest, newest, middling] = [0, 0, 1].map(|priority| waiter(at(&pool, priority)));
    assert_eq!(reason(at(&pool, 0).enqueue()), Reason::QueueFull);

    let urgent = waiter(at(&pool, 2));
    let stats = pool.stats();
    assert_eq!((stats.queued, stats.rejected_for(Reason::Shed)), (3, 1));
    assert_eq!(fate(newest), Reason::Shed);
    assert_eq!(order(permit, [oldest, middling, urgent]), [2, 1, 0]);
}

#[test]
fn a_call_that_will_not_wait_displaces_nobody() {
    let (pool, _permit) = full(sized(1).queue(1));
    let mut low = waiter(pool.claim());
    assert_eq!(reason(at(&pool, 1).try_acquire()), Reason::Full);
    assert_eq!(reason(at(&pool, 1).weight(2).enqueue()), Reason::Oversized);
    assert_eq!(reason(at(&pool, 1).key_max(0).enqueue()), Reason::KeyFull);
    let late = at(&pool, 1).deadline(std::time::Instant::now());
    assert_eq!(reason(late.enqueue()), Reason::TimedOut);
    assert!(poll(&mut low).is_pending());
}

#[test]
fn a_key_that_has_used_its_places_displaces_only_its_own_waiters() {
    let (pool, _permit) = full(sized(1).queue(2).queue_per_key(1));
    let mut lowest = waiter(at(&pool, -9).key("a"));
    let own = waiter(of(&pool, "b"));
    assert_eq!(reason(of(&pool, "b").enqueue()), Reason::KeyFull);

    let _urgent = waiter(at(&pool, 1).key("b"));
    assert_eq!(fate(own), Reason::Shed);
    assert!(poll(&mut lowest).is_pending());
}

#[test]
fn a_heavy_waiter_that_is_shed_holds_up_light_calls_no_longer() {
    let pool = sized(3).queue(2).max_per_key(2).build().unwrap();
    let _running = take(of(&pool, "a"), 2);
    // The key's limit stops the older waiter, so the newer one is next until it is shed.
    let mut stopped = waiter(of(&pool, "a"));
    let heavy = waiter(of(&pool, "b").weight(2));
    assert_eq!(reason(of(&pool, "c").try_acquire()), Reason::Full);

    let _urgent = waiter(at(&pool, 1).key("a"));
    assert_eq!(fate(heavy), Reason::Shed);
    assert!(of(&pool, "c").try_acquire().is_ok());
    assert!(poll(&mut stopped).is_pending());
}

#[tokio::test]
async fn jobs_and_blocking_calls_are_ordered_and_shed_like_any_other() {
    let (pool, permit) = full(sized(1).queue(2));
    let (ran, log) = std::sync::mpsc::channel();
    let note = |name| {
        let ran = ran.clone();
        move || ran.send(name).unwrap()
    };
    let (job, shed) = (note("job"), note("shed job"));
    let job = pool.spawn(async move { job() }).unwrap();
    let shed = pool.spawn(async move { shed() }).unwrap();
    let mut urgent = Box::pin(at(&pool, 1).run_blocking(note("thread")));
    assert!(poll(&mut urgent).is_pending());
    assert_eq!(reason(shed.await), Reason::Shed);

    drop(permit);
    assert_eq!((urgent.await, job.await), (Ok(()), Ok(())));
    assert_eq!(log.try_iter().collect::<Vec<_>>(), ["thread", "job"]);
}

#[tokio::test]
async fn a_parent_lends_to_the_member_whose_next_waiter_has_the_highest_priority() {
    let _sandbox = Sandbox::new();
    parent(1);
    let [a, b] = ["a", "b"].map(|name| member(name, 0, 1).queue(9).register().unwrap());
    let permit = take(a.claim(), 1);
    let tickets = [at(&a, 0), at(&a, 2), at(&b, 1), at(&b, 3), at(&b, 4)].map(waiter);
    assert_eq!(order(permit, tickets), [4, 3, 1, 2, 0]);
}

#[tokio::test]
async fn a_reserve_holds_whatever_the_priority() {
    let _sandbox = Sandbox::new();
    parent(2);
    let [low, high] = ["low", "high"].map(|name| member(name, 1, 2).queue(1).register().unwrap());
    let (permit, _running) = (take(low.claim(), 1), take(high.claim(), 1));
    let mut borrower = waiter(at(&high, i8::MAX));
    drop(permit);
    assert!(poll(&mut borrower).is_pending());
    assert!(at(&low, i8::MIN).try_acquire().is_ok());
}

#[tokio::test]
async fn reject_waiters_ends_every_wait_in_a_family_and_nothing_else() {
    let _sandbox = Sandbox::new();
    let total = parent(1);
    let [a, b] = ["a", "b"].map(|name| member(name, 0, 1).queue(9).register().unwrap());
    let permit = take(a.claim(), 1);
    let [granted, in_a, mut in_b] = [at(&a, 1), of(&a, "k"), at(&b, -1)].map(waiter);
    drop(permit);

    a.reject_waiters();
    assert_eq!(fate(in_a), Reason::Closed);
    assert!(poll(&mut in_b).is_pending());
    total.reject_waiters();
    assert_eq!(fate(in_b), Reason::Closed);

    assert_eq!(total.stats().rejected_for(Reason::Closed), 2);
    assert_eq!(order(ready(granted).unwrap(), [waiter(b.claim())]), [0]);
}
