use bulkhead_core::{Pool, PoolBuilder, Reason, UNLIMITED};
use bulkhead_testing::Sandbox;

use crate::support::*;

fn member(name: &str, reserved: usize, max: usize) -> PoolBuilder {
    Pool::builder(name)
        .parent("total")
        .reserved(reserved)
        .max(max)
}

fn total(max: usize) -> Pool {
    Pool::builder("total").max(max).register().unwrap()
}

#[tokio::test]
async fn a_member_borrows_what_nobody_reserved_and_no_more() {
    let _sandbox = Sandbox::new();
    let parent = total(10);
    let [a, b] = [member("a", 2, 9), member("b", 3, 4)].map(|m| m.register().unwrap());

    let (greedy, why) = exhaust(&a);
    assert_eq!((greedy.len(), why), (7, Reason::ParentFull));
    let (reserve, why) = exhaust(&b);
    assert_eq!((reserve.len(), why), (3, Reason::ParentFull));
    let stats = parent.stats();
    assert_eq!((stats.max, stats.in_use, stats.peak), (10, 10, 10));
    assert_eq!(
        (stats.admitted, stats.rejected_for(Reason::ParentFull)),
        (10, 2)
    );

    drop((greedy, reserve));
    let (own_max, why) = exhaust(&b);
    assert_eq!((own_max.len(), why), (4, Reason::Full));
    assert_eq!(reason(parent.try_acquire()), Reason::Unconfigured);
}

#[tokio::test]
async fn waiting_members_take_turns_at_a_lent_permit_even_if_one_cycles_its_reserve() {
    let _sandbox = Sandbox::new();
    let parent = total(2);
    let [a, b] = [member("a", 1, 2), member("b", 0, 2)].map(|m| m.queue(9).register().unwrap());
    let (reserve, lent) = (a.try_acquire().unwrap(), b.try_acquire().unwrap());
    let [a1, a2, a3] = [(); 3].map(|()| a.enqueue().unwrap());
    let b1 = b.enqueue().unwrap();
    assert_eq!(parent.stats().queued, 4);

    drop(reserve);
    let _reserve = ready(a1).unwrap();
    drop(lent);
    drop(ready(a2).unwrap());
    drop(ready(b1).unwrap());
    drop(ready(a3).unwrap());
}

#[tokio::test]
async fn a_weight_that_siblings_could_starve_is_oversized() {
    let _sandbox = Sandbox::new();
    total(10);
    let [a, b] = [member("a", 3, 9), member("b", 0, 9)].map(|m| m.register().unwrap());
    assert!(a.claim().weight(3).try_acquire().is_ok() && b.try_acquire().is_ok());
    assert_eq!(reason(a.claim().weight(4).try_acquire()), Reason::Oversized);
    assert_eq!(reason(b.claim().weight(2).try_acquire()), Reason::Oversized);
}

#[tokio::test]
async fn overbooking_is_refused_with_every_share_and_changes_nothing() {
    let _sandbox = Sandbox::new();
    let parent = total(5);
    let (a, line) = (member("a", 3, 5).register().unwrap(), line!());
    let error = member("b", 4, 5).register().unwrap_err();
    let share = format!("\"a\" has `reserved = 3` at {}:{line}", file!());
    assert_says(
        &error,
        &[
            "reserve 7 of `max = 5`",
            &share,
            "\"b\" has `reserved = 4`",
            "raise",
        ],
    );
    assert!(bulkhead_core::pool("b").is_none());

    assert!(Pool::builder("total").max(2).register().is_err());
    assert!(member("c", UNLIMITED, UNLIMITED).register().is_err());
    assert_eq!((parent.stats().max, exhaust(&a).0.len()), (5, 5));
    member("b", 2, 5).register().unwrap();
    assert_eq!(exhaust(&a).0.len(), 3);
}

#[tokio::test]
async fn the_total_stays_hard_when_set_max_overbooks_it() {
    let _sandbox = Sandbox::new();
    let parent = total(4);
    let [a, b] = ["a", "b"].map(|name| member(name, 2, 4).register().unwrap());
    parent.set_max(3);
    let held = [exhaust(&a).0, exhaust(&b).0];
    assert_eq!(held.each_ref().map(Vec::len), [2, 1]);
    assert_says(
        &bulkhead_core::check().unwrap_err(),
        &["reserve 4 of `max = 3`"],
    );
    // The old problem does not stand in the way of another setting.
    Pool::builder("a").queue(1).register().unwrap();
}

#[tokio::test]
async fn members_are_unconfigured_until_their_parent_is_sized() {
    let _sandbox = Sandbox::new();
    let a = member("a", 1, 2).register().unwrap();
    a.close();
    let b = member("b", 1, 2).register().unwrap();
    assert_eq!(
        [&a, &b].map(|pool| reason(pool.try_acquire())),
        [Reason::Unconfigured; 2]
    );
    assert_says(
        &bulkhead_core::check().unwrap_err(),
        &["pool \"total\": it is named at "],
    );

    bulkhead_core::pool("total").unwrap().set_max(3);
    assert_eq!((exhaust(&a).1, exhaust(&b).0.len()), (Reason::Closed, 2));
}

#[tokio::test]
async fn impossible_families_are_refused_with_the_fix() {
    let _sandbox = Sandbox::new();
    total(9);
    member("a", 1, 2).register().unwrap();
    let cases = [
        (sized(1).parent("total"), "needs `reserved`"),
        (member("b", 3, 2), "lower `reserved` or raise `max`"),
        (sized(1).parent("test").reserved(1), "its own parent"),
        (sized(1).parent("").reserved(1), "name is empty"),
        (sized(1).parent("a").reserved(1), "a parent has no parent"),
        (
            Pool::builder("total").parent("above").reserved(1),
            "a parent has no parent",
        ),
        (member("b", 1, 1).enforce(false), "remove `enforce`"),
        (Pool::builder("total").enforce(false), "remove `enforce`"),
    ];
    let before = bulkhead_core::pools().len();
    for (builder, fix) in cases {
        assert_says(&builder.register().unwrap_err(), &[fix]);
    }
    assert_eq!(bulkhead_core::pools().len(), before);
}

#[tokio::test]
async fn a_parent_can_change_only_until_the_first_call() {
    let _sandbox = Sandbox::new();
    let parent = total(2);
    let stays = member("stays", 0, 2).register().unwrap();
    let moves = member("moves", 2, 2).register().unwrap();
    assert_eq!(reason(stays.try_acquire()), Reason::ParentFull);

    let other = Pool::builder("other").max(2).register().unwrap();
    Pool::builder("moves").parent("other").register().unwrap();
    let _permits = (moves.try_acquire().unwrap(), exhaust(&stays).0);
    assert_eq!((other.stats().in_use, parent.stats().in_use), (1, 2));

    let error = Pool::builder("moves")
        .parent("third")
        .max(9)
        .register()
        .unwrap_err();
    assert_says(&error, &["already taken calls", "before its first call"]);
    assert_eq!(
        (moves.stats().max, bulkhead_core::pool("third").is_none()),
        (2, true)
    );

    drop(sized(1).register().unwrap().try_acquire());
    assert!(sized(1).parent("total").reserved(0).register().is_err());
}

#[tokio::test]
async fn a_pool_with_a_waiter_keeps_its_parent() {
    let _sandbox = Sandbox::new();
    total(1);
    member("owner", 1, 1).register().unwrap();
    let _ticket = member("a", 0, 1)
        .queue(1)
        .register()
        .unwrap()
        .enqueue()
        .unwrap();
    assert!(Pool::builder("a").parent("other").register().is_err());
}

#[tokio::test]
async fn a_busy_pool_that_becomes_a_parent_counts_its_old_permits_and_refuses_its_waiters() {
    let _sandbox = Sandbox::new();
    let parent = Pool::builder("total").max(1).queue(1).register().unwrap();
    drop(parent.try_acquire());
    let (old, waiter) = (parent.try_acquire().unwrap(), parent.enqueue().unwrap());
    let ticket = member("a", 1, 1)
        .queue(1)
        .register()
        .unwrap()
        .enqueue()
        .unwrap();
    assert_eq!(
        (reason(ready(waiter)), load(&parent)),
        (Reason::Unconfigured, (1, 1))
    );
    drop(old);
    assert!(ready(ticket).is_ok());
}

#[tokio::test]
async fn closing_a_parent_closes_and_drains_its_members() {
    let _sandbox = Sandbox::new();
    let parent = total(2);
    let [a, b] = ["a", "b"].map(|name| member(name, 1, 1).register().unwrap());
    let permit = a.try_acquire().unwrap();
    parent.close();
    assert_eq!(reason(b.try_acquire()), Reason::Closed);

    ready(b.drained());
    let mut drains = [Box::pin(parent.drained()), Box::pin(a.drained())];
    assert!(drains.iter_mut().all(|drained| poll(drained).is_pending()));
    drop(permit);
    drains.into_iter().for_each(ready);
}

#[tokio::test]
async fn a_parents_counters_do_not_fall_when_a_member_leaves() {
    let _sandbox = Sandbox::new();
    let parent = total(1);
    member("owner", 1, 1).register().unwrap();
    let moves = member("moves", 0, 1).register().unwrap();
    assert_eq!(reason(moves.try_acquire()), Reason::ParentFull);
    let recording = bulkhead_core::sizing::Recording::start(bulkhead_core::pools());

    Pool::builder("moves").parent("other").register().unwrap();
    let counts = [&parent, &moves].map(|pool| pool.stats().rejected_for(Reason::ParentFull));
    assert_eq!(counts, [1, 1]);
    assert!(recording.report(0.1).is_ok());
}

#[tokio::test]
async fn rejecting_waiters_covers_a_parents_members_and_no_sibling_of_a_member() {
    let _sandbox = Sandbox::new();
    let parent = total(1);
    let [a, b] = ["a", "b"].map(|name| member(name, 0, 1).queue(2).register().unwrap());
    let permit = a.try_acquire().unwrap();
    let [a1, b1, b2] = [&a, &b, &b].map(|pool| pool.enqueue().unwrap());
    a.reject_waiters();
    assert_eq!((reason(ready(a1)), load(&parent)), (Reason::Closed, (1, 2)));

    drop(permit);
    parent.reject_waiters();
    assert_eq!(reason(ready(b2)), Reason::Closed);
    assert!(ready(b1).is_ok() && a.try_acquire().is_ok());
}

#[tokio::test]
async fn a_parents_peak_counts_a_permit_of_its_own_that_grows() {
    let _sandbox = Sandbox::new();
    let parent = total(4);
    let mut own = parent.try_acquire().unwrap();
    let _held = member("a", 1, 1).register().unwrap().try_acquire().unwrap();
    own.set_weight(3);
    assert_eq!((parent.stats().in_use, parent.stats().peak), (4, 4));
}
