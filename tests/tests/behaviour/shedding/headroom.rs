use bulkhead_core::{Reason, UNLIMITED};
use bulkhead_testing::Sandbox;

use super::*;
use crate::support::*;

#[test]
fn a_call_below_zero_leaves_a_share_of_the_limit_free_rounded_down() {
    let cases = [
        (sized(8), 6),
        (sized(7), 6),
        (sized(100).headroom_percent(99), 1),
    ];
    for (builder, admitted) in cases {
        let pool = builder.build().unwrap();
        // At its peak a pool admits without the lock, and the headroom must still apply.
        drop(exhaust(&pool));
        let (low, reason) = flood(&at(&pool, -1));
        assert_eq!((low.len(), reason), (admitted, Reason::Shed));
        assert_eq!(exhaust(&pool).0.len(), pool.stats().max - admitted);
    }
}

#[test]
fn without_headroom_or_without_room_the_pool_is_merely_full() {
    for builder in [sized(3), sized(8).headroom_percent(0)] {
        let pool = builder.build().unwrap();
        let (low, reason) = flood(&at(&pool, -1));
        assert_eq!((low.len(), reason), (pool.stats().max, Reason::Full));
    }
    let (pool, _permit) = full(sized(8));
    assert_eq!(reason(at(&pool, -1).try_acquire()), Reason::Full);
}

#[test]
fn a_call_below_zero_waits_for_headroom_and_holds_up_no_higher_one() {
    let pool = sized(4).queue(1).build().unwrap();
    let running = take(pool.claim(), 3);
    let mut low = waiter(at(&pool, -1));
    drop(take(pool.claim(), 1));
    assert!(poll(&mut low).is_pending());
    assert_eq!(order(running, [low]), [0]);
}

#[test]
fn an_empty_pool_waives_its_headroom_and_nothing_else() {
    let pool = sized(8).queue(1).build().unwrap();
    assert_eq!(reason(at(&pool, -1).weight(9).enqueue()), Reason::Oversized);
    let running = take(pool.claim(), 1);
    assert_eq!(reason(at(&pool, -1).weight(7).try_acquire()), Reason::Shed);
    assert_eq!(order(running, [waiter(at(&pool, -1).weight(8))]), [0]);
}

#[tokio::test]
async fn a_borrower_leaves_its_parents_headroom_too_even_from_an_empty_member() {
    let _sandbox = Sandbox::new();
    parent(8);
    let [a, b] = ["a", "b"].map(|name| member(name, 0, 100).register().unwrap());
    let (low, why) = flood(&at(&a, -1));
    assert_eq!((low.len(), why), (6, Reason::Shed));
    assert_eq!(reason(at(&b, -1).try_acquire()), Reason::Shed);
    assert_eq!(exhaust(&b).0.len(), 2);
}

#[tokio::test]
async fn no_headroom_applies_within_a_reserve() {
    let _sandbox = Sandbox::new();
    parent(8);
    let [a, b] = ["a", "b"].map(|name| member(name, 4, 4).register().unwrap());
    let _sibling = take(b.claim(), 4);
    let (low, reason) = flood(&at(&a, i8::MIN));
    assert_eq!((low.len(), reason), (4, Reason::Full));
}

#[tokio::test]
async fn lowering_a_pools_or_a_parents_headroom_serves_waiters() {
    let _sandbox = Sandbox::new();
    parent(4);
    let pool = member("a", 0, 4).queue(1).register().unwrap();
    let _running = flood(&at(&pool, -1));
    let mut low = waiter(at(&pool, -1));
    for name in ["a", "total"] {
        apply(&format!("pools.{name}.headroom_percent = 0"));
        assert!(poll(&mut low).is_pending());
    }
    apply("pools.a.headroom_percent = 0\npools.total.headroom_percent = 0");
    assert!(ready(low).is_ok());
}

#[test]
fn the_headroom_follows_max_however_large() {
    let pool = sized(UNLIMITED).headroom_percent(50).build().unwrap();
    let _running = take(pool.claim(), 1);
    assert!(at(&pool, -1).weight(1 << 30).try_acquire().is_ok());
    pool.set_max(10);
    assert_eq!(flood(&at(&pool, -1)).0.len(), 4);
}

#[test]
fn an_unenforced_pool_only_counts_what_it_would_shed() {
    let pool = sized(4).enforce(false).build().unwrap();
    let permits = [(); 4].map(|()| take(at(&pool, -1), 1));
    assert_eq!(permits.each_ref().map(Permit::weight), [1, 1, 1, 0]);
    assert_eq!((pool.stats().would_reject, pool.stats().rejected), (1, 0));
}
