use bulkhead_core::Reason;
use bulkhead_testing::Sandbox;
use tokio::time::advance;

use super::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_newest_goes_first_from_the_moment_that_the_oldest_has_waited_long_enough() {
    for (after, waited, expected) in [
        (100, 99, [0, 1, 2]),
        (100, 100, [2, 1, 0]),
        (0, 0, [2, 1, 0]),
    ] {
        let (pool, permit) = full(sized(1).queue(3).lifo_after(ms(after)));
        let oldest = waiter(pool.claim());
        advance(ms(waited)).await;
        let tickets = [oldest, waiter(pool.claim()), waiter(pool.claim())];
        assert_eq!(order(permit, tickets), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_oldest_goes_first_again_once_the_stale_waiters_have_left() {
    let (pool, permit) = full(sized(1).queue(3).lifo_after(ms(100)));
    let stale = waiter(pool.claim());
    advance(ms(100)).await;
    let fresh = [(); 2].map(|()| waiter(pool.claim()));
    drop(stale);
    assert_eq!(order(permit, fresh), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn each_priority_is_reversed_by_its_own_oldest_waiter() {
    let (pool, permit) = full(sized(1).queue(9).lifo_after(ms(100)));
    let stale = waiter(pool.claim());
    advance(ms(100)).await;
    let [a, b, c] = [0, 1, 1].map(|priority| waiter(at(&pool, priority)));
    assert_eq!(order(permit, [stale, a, b, c]), [2, 3, 1, 0]);
}

#[test]
fn keys_still_take_turns_each_sending_its_newest() {
    let (pool, permit) = full(sized(1).queue(9).lifo_after(ms(0)));
    let tickets = ["a", "a", "a", "b", "b"].map(|key| waiter(of(&pool, key)));
    assert_eq!(order(permit, tickets), [2, 4, 1, 3, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_new_call_that_fits_overtakes_its_own_priority_but_no_higher_one() {
    let pool = sized(8).queue(1).lifo_after(ms(100)).build().unwrap();
    let _running = take(pool.claim(), 1);
    let _heavy = waiter(at(&pool, 1).weight(8));
    assert_eq!(reason(at(&pool, 1).try_acquire()), Reason::Full);
    advance(ms(100)).await;
    assert!(at(&pool, 1).try_acquire().is_ok());
    assert_eq!(reason(at(&pool, 0).try_acquire()), Reason::Full);
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_sheds_its_oldest_for_a_newcomer_of_the_same_priority() {
    let (pool, permit) = full(sized(1).queue(2).lifo_after(ms(100)));
    let [oldest, newer] = [(); 2].map(|()| waiter(pool.claim()));
    assert_eq!(reason(pool.enqueue()), Reason::QueueFull);
    advance(ms(100)).await;
    assert_eq!(reason(at(&pool, -1).enqueue()), Reason::QueueFull);
    let newest = waiter(pool.claim());
    assert_eq!(fate(oldest), Reason::Shed);
    assert_eq!(order(permit, [newer, newest]), [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn the_victim_is_of_the_lowest_priority_however_stale_a_higher_one_is() {
    let (pool, _permit) = full(sized(1).queue(3).lifo_after(ms(100)));
    let _stale = waiter(at(&pool, 1));
    advance(ms(100)).await;
    let [_older, newest] = [(); 2].map(|()| waiter(pool.claim()));
    let _urgent = waiter(at(&pool, 1));
    assert_eq!(fate(newest), Reason::Shed);
}

#[tokio::test(start_paused = true)]
async fn a_member_borrows_at_the_priority_of_the_waiter_that_time_has_made_its_next() {
    let _sandbox = Sandbox::new();
    parent(2);
    let [a, b] = ["a", "b"].map(|name| member(name, 0, 9).queue(9).lifo_after(ms(100)));
    let [a, b] = [a, b].map(|builder| builder.register().unwrap());
    let (_running, permit) = (take(of(&a, "k"), 1), take(b.claim(), 1));
    let _stopped = waiter(at(&a, 2).key("k").key_max(1));
    let tickets = [at(&a, 2).key("k"), at(&b, 1), at(&a, 0)].map(waiter);
    advance(ms(100)).await;
    assert_eq!(order(permit, tickets), [0, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn it_can_be_switched_on_and_off_over_waiters() {
    let _sandbox = Sandbox::new();
    let pool = sized(1).queue(9).register().unwrap();
    let permit = take(pool.claim(), 1);
    let [a, b, c] = [(); 3].map(|()| waiter(pool.claim()));
    apply("pools.test.lifo_after = '100ms'");
    advance(ms(100)).await;
    drop(permit);
    let permit = ready(c).unwrap();
    apply("");
    assert_eq!(order(permit, [a, b]), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn the_longest_times_mean_never() {
    for after in OVER_A_YEAR {
        let (pool, permit) = full(sized(1).queue(2).lifo_after(after));
        assert_eq!(
            order(permit, [(); 2].map(|()| waiter(pool.claim()))),
            [0, 1]
        );
    }
}
