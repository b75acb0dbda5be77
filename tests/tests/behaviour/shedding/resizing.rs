use bulkhead_core::{Held, Reason, UNLIMITED};
use bulkhead_testing::Sandbox;

use super::*;
use crate::support::*;

/// The largest `max`.
const MOST: usize = usize::MAX >> usize::BITS.saturating_sub(47);

/// A pool that is past its peak, and so admits plain calls without its lock.
fn warm(builder: PoolBuilder) -> Pool {
    full(builder).0
}

#[test]
fn force_passes_every_limit_and_holds_others_back() {
    let (pool, permit) = full(sized(1).queue(1));
    let mut queued = waiter(pool.claim());
    pool.close();
    let claim = at(&pool, -1)
        .key("a")
        .key_max(0)
        .deadline(std::time::Instant::now());
    let forced = claim.weight(5).force();
    let stats = pool.stats();
    assert_eq!((forced.weight(), stats.in_use, stats.peak), (5, 6, 6));
    assert_eq!((stats.admitted, stats.rejected), (2, 0));

    drop(permit);
    assert!(poll(&mut queued).is_pending());
    assert_eq!(order(forced, [queued]), [0]);
}

#[tokio::test]
async fn a_forced_permit_counts_against_its_key_and_its_parent() {
    let _sandbox = Sandbox::new();
    let total = parent(4);
    let [a, b] = ["a", "b"].map(|name| member(name, 0, 9).max_per_key(2).register().unwrap());
    let mut forced = of(&a, "k").weight(2).force();
    assert_eq!(reason(of(&a, "k").try_acquire()), Reason::KeyFull);
    forced.set_weight(5);
    assert_eq!(
        (reason(b.try_acquire()), load(&total)),
        (Reason::ParentFull, (5, 0))
    );
}

#[tokio::test]
async fn force_holds_nothing_on_a_parent_or_an_unconfigured_pool() {
    let _sandbox = Sandbox::new();
    let total = parent(1);
    let pool = member("a", 0, 1).register().unwrap();
    for target in [total, Pool::builder("unsized").register().unwrap()] {
        let mut forced = target.claim().weight(5).force();
        forced.set_weight(3);
        assert_eq!((forced.try_grow(1), forced.weight()), (Ok(()), 0));
        assert_eq!(load(&target), (0, 0));
        assert!(pool.try_acquire().is_ok());
    }
}

#[test]
fn shrinking_serves_waiters_at_once_and_growing_rejects_none() {
    let pool = warm(sized(4).queue(2));
    let mut permit = take(pool.claim(), 4);
    let [light, mut heavy] = [1, 4].map(|weight| waiter(pool.claim().weight(weight)));
    permit.set_weight(3);
    assert_eq!(load(&pool), (4, 1));
    drop(light);
    permit.set_weight(100);
    assert!(poll(&mut heavy).is_pending());
    assert_eq!((load(&pool), pool.stats().admitted), ((100, 1), 2));
    assert_eq!(order(permit, [heavy]), [0]);
}

#[test]
fn a_permit_of_weight_zero_keeps_its_key_and_delays_drained() {
    let pool = sized(9).max_per_key(2).build().unwrap();
    let mut permit = take(of(&pool, "a"), 0);
    assert_eq!(permit.weight(), 1);
    let mut drained = Box::pin(pool.drained());
    assert!(poll(&mut drained).is_pending());
    permit.set_weight(0);
    drop(take(of(&pool, "a"), 2));
    assert!(poll(&mut drained).is_pending() && poll(&mut Box::pin(pool.drained())).is_pending());

    permit.try_grow(2).unwrap();
    assert_eq!(reason(of(&pool, "a").try_acquire()), Reason::KeyFull);
    permit.set_weight(0);
    drop(permit);
    ready(drained);
}

#[test]
fn try_grow_is_all_or_nothing_and_counts_no_call() {
    let pool = warm(sized(4));
    let mut permit = take(pool.claim(), 1);
    let refusals = [4, 5, usize::MAX].map(|more| reason(permit.try_grow(more)));
    assert_eq!(
        refusals,
        [Reason::Full, Reason::Oversized, Reason::Oversized]
    );
    assert_eq!((permit.try_grow(3), permit.try_grow(0)), (Ok(()), Ok(())));
    let stats = pool.stats();
    assert_eq!(
        (
            permit.weight(),
            stats.in_use,
            stats.admitted,
            stats.rejected
        ),
        (4, 4, 2, 0)
    );
    drop(permit);
    assert_eq!(exhaust(&pool).0.len(), 4);
}

#[test]
fn try_grow_is_judged_as_a_new_call_with_the_same_key_limit_and_priority() {
    let pool = warm(sized(8).queue(1));
    let [mut low, mut plain, mut high, mut keyed] = [
        at(&pool, -1),
        at(&pool, 0),
        at(&pool, 1),
        of(&pool, "a").key_max(2),
    ]
    .map(|c| take(c, 1));
    assert_eq!(reason(low.try_grow(3)), Reason::Shed);
    assert_eq!(reason(keyed.try_grow(2)), Reason::KeyFull);

    let _heavy = waiter(pool.claim().weight(8));
    assert_eq!(reason(plain.try_grow(1)), Reason::Full);
    assert_eq!(high.try_grow(1), Ok(()));
    pool.close();
    assert_eq!(reason(high.try_grow(1)), Reason::Closed);
}

#[test]
fn a_permit_that_waited_remembers_its_terms() {
    let (pool, permit) = full(sized(8).queue(2));
    let tickets = [at(&pool, -1), of(&pool, "a").key_max(1)].map(waiter);
    drop(permit);
    let [mut low, mut keyed] = tickets.map(|ticket| ready(ticket).unwrap());
    assert_eq!(reason(low.try_grow(5)), Reason::Shed);
    assert_eq!(reason(keyed.try_grow(1)), Reason::KeyFull);
}

#[tokio::test]
async fn a_member_grows_into_no_siblings_reserve() {
    let _sandbox = Sandbox::new();
    parent(5);
    let [a, _] = ["a", "b"].map(|name| member(name, 2, 5).register().unwrap());
    let mut permit = take(a.claim(), 1);
    assert_eq!(permit.try_grow(2), Ok(()));
    assert_eq!(reason(permit.try_grow(1)), Reason::ParentFull);
}

#[test]
fn an_unenforced_pool_refuses_no_growth_and_never_resizes_what_it_let_through() {
    let (pool, mut real) = full(sized(2).enforce(false));
    let mut let_through = take(pool.claim(), 1);
    assert_eq!((real.try_grow(1), real.weight()), (Ok(()), 2));
    real.set_weight(1);
    let_through.set_weight(5);
    assert_eq!((let_through.try_grow(1), let_through.weight()), (Ok(()), 0));
    assert_eq!((load(&pool), pool.stats().would_reject), ((1, 0), 1));
}

#[test]
fn the_largest_weights_are_clamped_and_leave_the_pool_full_and_then_whole() {
    for max in [2, UNLIMITED] {
        for weight in [MOST, MOST.saturating_add(1), usize::MAX - 1, usize::MAX] {
            let pool = sized(max).build().unwrap();
            drop(take(pool.claim(), 2));
            let [mut set, plain] = [(); 2].map(|()| take(pool.claim(), 1));
            set.set_weight(weight);
            let forced = pool.claim().weight(weight).force();
            assert_eq!((set.weight(), forced.weight()), (MOST, MOST));
            drop(plain);
            for permit in [set, forced] {
                assert_eq!(reason(pool.try_acquire()), Reason::Full);
                drop(permit);
            }
            assert_eq!(load(&pool), (0, 0));
            assert!(pool.claim().weight(max.min(MOST)).try_acquire().is_ok());
        }
    }
}

#[tokio::test]
async fn forced_weights_that_add_up_past_a_usize_wrap_no_count() {
    let _sandbox = Sandbox::new();
    parent(4);
    let [a, b] = ["a", "b"].map(|name| member(name, 1, 4).fair_keys(true).register().unwrap());
    let alone = warm(sized(4));
    for (claim, pool, why) in [
        (alone.claim(), &alone, Reason::Full),
        (of(&a, "k"), &b, Reason::ParentFull),
    ] {
        let force = |weight| claim.clone().weight(weight).force();
        // These add up to 2⁶⁴, which would wrap to 0.
        let mut forced: Vec<_> = (0..1 << 17).map(|_| force(usize::MAX)).collect();
        forced.push(force(1 << 17));
        assert_eq!(reason(claim.clone().try_acquire()), Reason::Full);
        assert_eq!(reason(pool.try_acquire()), why);
        forced.push(force(1));
        assert_eq!(alone.stats().in_use.max(a.stats().in_use), usize::MAX);
        drop(forced);
        assert_eq!(flood(&claim).0.len() + usize::from(why != Reason::Full), 4);
    }
}

#[test]
fn a_held_values_permit_can_be_resized_without_hiding_the_values_methods() {
    struct Buffer;
    impl Buffer {
        #[expect(clippy::unused_self, reason = "only its name matters")]
        fn permit_mut(&self) -> &'static str {
            "the value's"
        }
    }
    let pool = sized(9).build().unwrap();
    let mut held = take(pool.claim(), 1).hold(Buffer);
    Held::permit_mut(&mut held).set_weight(7);
    assert_eq!((held.permit_mut(), load(&pool)), ("the value's", (7, 0)));
    drop(held);
    assert_eq!(load(&pool), (0, 0));
}
