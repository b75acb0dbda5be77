use std::time::Duration;

use bulkhead_core::{Reason, Rejected, UNLIMITED, bulkhead};
use bulkhead_testing::Sandbox;
use tokio::runtime::Builder;
use tokio::time::{Instant, advance, sleep};

use crate::support::*;

#[test]
fn an_idle_pool_accepts_exactly_max_plus_queue_and_serves_them_in_order() {
    let pool = sized(1).queue(3).build().unwrap();
    let mut tickets: Vec<_> = (0..4).map(|_| pool.enqueue().unwrap()).collect();
    assert_eq!(reason(pool.enqueue()), Reason::QueueFull);
    assert_eq!(reason(pool.try_acquire()), Reason::Full);
    while !tickets.is_empty() {
        let _permit = ready(tickets.remove(0)).unwrap();
        assert!(tickets.iter_mut().all(|ticket| poll(ticket).is_pending()));
        assert_eq!(load(&pool), (1, tickets.len()));
    }
}

#[test]
fn a_heavy_waiter_holds_up_lighter_ones_until_it_leaves() {
    let pool = sized(3).queue(5).build().unwrap();
    let _permit = pool.try_acquire().unwrap();
    let heavy = pool.claim().weight(3).enqueue().unwrap();
    let mut light = pool.enqueue().unwrap();
    assert!(poll(&mut light).is_pending());
    assert_eq!(reason(pool.try_acquire()), Reason::Full);
    drop(heavy);
    assert!(ready(light).is_ok());
}

#[test]
fn an_unpolled_ticket_keeps_the_permit_that_it_is_handed_until_it_is_dropped() {
    let (pool, permit) = full(sized(1).queue(2));
    let (unpolled, mut next) = (pool.enqueue().unwrap(), pool.enqueue().unwrap());
    drop(permit);
    assert!(poll(&mut next).is_pending());
    drop(unpolled);
    assert!(ready(next).is_ok());
    assert_eq!((pool.stats().admitted, pool.stats().rejected), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_times_out_at_max_wait_and_never_runs() {
    #[bulkhead(pool = "queue-deadline", max = 1, queue = 1, max_wait = "50ms")]
    async fn call(ran: &mut bool) -> Result<(), Rejected> {
        *ran = true;
        Ok(())
    }

    let _sandbox = Sandbox::new();
    let pool = bulkhead_core::pool("queue-deadline").unwrap();
    let (_permit, start, mut ran) = (pool.try_acquire(), Instant::now(), false);
    assert_eq!(reason(call(&mut ran).await), Reason::TimedOut);
    assert_eq!((start.elapsed(), ran, load(&pool)), (ms(50), false, (1, 0)));
    assert_eq!(pool.stats().rejected_for(Reason::TimedOut), 1);
}

#[tokio::test(start_paused = true)]
async fn the_deadline_applies_to_the_grant_and_not_to_the_poll() {
    let (pool, permit) = full(sized(1).queue(1).max_wait(ms(50)));
    let in_time = pool.enqueue().unwrap();
    drop(permit);
    advance(ms(100)).await;
    let permit = in_time.await.unwrap();

    let late = pool.enqueue().unwrap();
    advance(ms(100)).await;
    drop(permit);
    assert_eq!(load(&pool), (0, 0));
    assert_eq!(reason(late.await), Reason::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn an_unpolled_waiter_past_its_deadline_makes_way_for_a_new_call() {
    let (pool, _permit) = full(sized(1).queue(1).max_wait(ms(50)));
    let late = pool.enqueue().unwrap();
    advance(ms(50)).await;
    assert!(pool.enqueue().is_ok());
    assert_eq!(reason(late.await), Reason::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_of_a_year_is_kept() {
    let ((pool, _permit), start) = (full(sized(1).queue(1).max_wait(YEAR)), Instant::now());
    assert_eq!(reason(pool.acquire().await), Reason::TimedOut);
    assert_eq!(start.elapsed(), YEAR);
}

#[tokio::test(start_paused = true)]
async fn the_largest_queue_and_deadlines_just_wait_and_delay_no_other_timer() {
    for wait in OVER_A_YEAR {
        let (pool, permit) = full(sized(1).queue(UNLIMITED).max_wait(wait));
        let mut ticket = pool.enqueue().unwrap();
        assert_pending_for_years(&mut ticket).await;
        drop(permit);
        assert!(ticket.await.is_ok());
    }
}

#[test]
fn a_deadline_without_a_timer_rejects_instead_of_panicking() {
    let (pool, _permit) = full(sized(1).queue(1).max_wait(Duration::from_secs(100)));
    assert_eq!(reason(ready(pool.acquire())), Reason::Closed);

    let without_timers = Builder::new_current_thread().build().unwrap();
    assert_eq!(
        reason(without_timers.block_on(pool.acquire())),
        Reason::Closed
    );

    let short_lived = Builder::new_current_thread().enable_time().build().unwrap();
    let mut ticket = pool.enqueue().unwrap();
    short_lived.block_on(async { assert!(poll(&mut ticket).is_pending()) });
    drop(short_lived);
    assert_eq!(reason(ready(ticket)), Reason::Closed);
    assert_eq!(load(&pool), (1, 0));
}

#[test]
fn a_pool_outlives_the_runtime_that_first_used_it() {
    let pool = sized(1).queue(1).max_wait(ms(5)).build().unwrap();
    for _ in 0..2 {
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build();
        runtime.unwrap().block_on(async {
            pool.spawn(std::future::pending::<()>()).unwrap();
            assert_eq!(reason(pool.acquire().await), Reason::TimedOut);
            pool.spawn(async {}).unwrap();
        });
        assert_eq!(load(&pool), (0, 0));
    }
}

#[test]
fn a_resize_applies_at_once_to_a_saturated_pool_with_waiters() {
    let (pool, _permit) = full(sized(3).queue(4));
    let [a, b, heavy, mut c] = [1, 1, 3, 1].map(|n| pool.claim().weight(n).enqueue().unwrap());
    pool.set_max(5);
    let _granted = [ready(a).unwrap(), ready(b).unwrap()];
    pool.set_max(2);
    assert_eq!(reason(ready(heavy)), Reason::Oversized);
    assert!(poll(&mut c).is_pending());
    pool.set_max(0);
    assert_eq!((reason(ready(c)), load(&pool)), (Reason::Full, (5, 0)));
}

#[test]
fn closing_refuses_new_calls_and_drains_after_the_last_waiter() {
    let (pool, permit) = full(sized(1).queue(2));
    let ticket = pool.enqueue().unwrap();
    pool.close();
    pool.set_max(1);
    assert_eq!(reason(pool.enqueue()), Reason::Closed);
    assert_eq!(reason(pool.claim().weight(9).try_acquire()), Reason::Closed);

    let mut drained = Box::pin(pool.drained());
    assert!(poll(&mut drained).is_pending());
    drop(permit);
    let permit = ready(ticket).unwrap();
    assert!(poll(&mut drained).is_pending());
    drop(permit);
    ready(drained);
    assert_eq!(reason(pool.try_acquire()), Reason::Closed);
}

#[test]
fn an_open_pool_has_drained_if_it_was_idle_for_a_moment() {
    let pool = sized(1).build().unwrap();
    ready(pool.drained());
    drop(pool.try_acquire());
    let permit = pool.try_acquire().unwrap();
    let mut drained = Box::pin(pool.drained());
    assert!(poll(&mut drained).is_pending());
    drop(permit);
    let _busy_again = pool.try_acquire().unwrap();
    ready(drained);
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_takes_a_second_permit_or_waits_for_its_deadline() {
    let pool = sized(1).queue(1).max_wait(ms(10)).build().unwrap();
    let inner = pool.run(pool.run(sleep(ms(1)))).await.unwrap();
    assert_eq!(reason(inner), Reason::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn an_expired_waiter_whose_key_is_full_keeps_no_place_from_other_keys() {
    let pool = sized(2)
        .max_per_key(1)
        .queue(1)
        .max_wait(ms(50))
        .build()
        .unwrap();
    let enqueue = |key| pool.claim().key(key).enqueue();
    let (_a, late, _b) = (enqueue("a"), enqueue("a").unwrap(), enqueue("b"));
    assert_eq!(reason(enqueue("c")), Reason::QueueFull);
    advance(ms(50)).await;
    assert!(enqueue("c").is_ok());
    assert_eq!(reason(late.await), Reason::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_names_its_obstacle_and_equality_ignores_that() {
    let pool = sized(2)
        .max_per_key(1)
        .queue(2)
        .max_wait(ms(50))
        .build()
        .unwrap();
    let acquire = |key| pool.claim().key(key).acquire();
    let _held = (acquire("a").await, acquire("b").await);
    let [own, others] = [
        acquire("a").await.unwrap_err(),
        acquire("c").await.unwrap_err(),
    ];
    assert_eq!(
        (own.obstacle(), others.obstacle()),
        (Reason::KeyFull, Reason::Full)
    );
    assert_eq!((own.reason(), &own), (Reason::TimedOut, &others));
    assert_eq!(pool.try_acquire().unwrap_err().obstacle(), Reason::Full);
}

#[tokio::test(start_paused = true)]
async fn a_timeouts_message_names_what_the_call_waited_for() {
    let (pool, permit) = full(sized(1).queue(1).max_wait(ms(10)));
    let message = pool.acquire().await.unwrap_err().to_string();
    assert_says(&message, &["`max_wait`", ", because it is full"]);

    let waiter = pool.enqueue().unwrap();
    pool.pause(ms(1000));
    drop(permit);
    let message = waiter.await.unwrap_err().to_string();
    assert_says(&message, &["`max_wait`", ", because it is paused"]);

    pool.resume();
    let late = pool.claim().deadline(tokio::time::Instant::now());
    let message = late.try_acquire().unwrap_err().to_string();
    assert!(message.ends_with("by the call's deadline"), "{message}");
}
