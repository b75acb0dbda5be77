use bulkhead_core::{Reason, Rejected};
use bulkhead_testing::Sandbox;
use tokio::time::{Instant, advance, sleep};

use super::*;
use crate::support::*;

fn within(claim: Claim, millis: u64) -> Claim {
    claim.deadline(Instant::now() + ms(millis))
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_the_earlier_of_its_deadline_and_max_wait() {
    let (pool, _permit) = full(sized(1).queue(1).max_wait(ms(100)));
    for (deadline, waited) in [(30, 30), (300, 100)] {
        let start = Instant::now();
        let why = reason(within(pool.claim(), deadline).acquire().await);
        assert_eq!((why, start.elapsed()), (Reason::TimedOut, ms(waited)));
    }
    assert_eq!(pool.stats().rejected_for(Reason::TimedOut), 2);
}

#[tokio::test(start_paused = true)]
async fn a_passed_deadline_of_any_type_is_timed_out_even_if_there_is_room() {
    for builder in [sized(1), sized(1).queue(1), sized(1).enforce(false)] {
        let (pool, now) = (builder.build().unwrap(), Instant::now());
        assert!(pool.claim().deadline(None::<Instant>).try_acquire().is_ok());
        assert!(within(pool.claim(), 1).try_acquire().is_ok());
        let late = [
            pool.claim().deadline(now),
            pool.claim().deadline(Some(now)),
            pool.claim().deadline(now.into_std()),
            pool.claim().deadline(Some(now.into_std())),
        ];
        for claim in late {
            assert_eq!(reason(claim.clone().try_acquire()), Reason::TimedOut);
            assert_eq!(reason(claim.clone().spawn(async {})), Reason::TimedOut);
            assert_eq!(reason(claim.run_blocking(|| ()).await), Reason::TimedOut);
        }
        assert_eq!(pool.stats().rejected_for(Reason::TimedOut), 12);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_never_interrupts_a_body() {
    let pool = sized(1).build().unwrap();
    assert_eq!(within(pool.claim(), 1).run(sleep(ms(100))).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn an_expired_waiter_that_nobody_polls_keeps_neither_a_place_nor_a_permit() {
    let (pool, permit) = full(sized(1).queue(3).queue_per_key(2));
    let patient = waiter(at(&pool, 1));
    let [first, second] = [10, 20].map(|due| within(at(&pool, 1).key("a"), due).enqueue().unwrap());
    advance(ms(10)).await;
    let newcomer = waiter(of(&pool, "a"));
    advance(ms(10)).await;
    assert_eq!(order(permit, [patient, newcomer]), [0, 1]);
    assert_eq!([first, second].map(fate), [Reason::TimedOut; 2]);
}

#[tokio::test(start_paused = true)]
async fn an_expired_heavy_waiter_holds_up_no_new_call() {
    let pool = sized(2).queue(1).build().unwrap();
    let mut running = take(pool.claim(), 1);
    let _heavy = within(pool.claim().weight(2), 10).enqueue().unwrap();
    assert!(running.try_grow(1).is_err());
    advance(ms(10)).await;
    assert!(pool.try_acquire().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_deadline_years_away_delays_no_other_timer() {
    let (pool, _permit) = full(sized(1).queue(1));
    let mut ticket = waiter(pool.claim().deadline(Instant::now() + YEAR * 100));
    assert_pending_for_years(&mut ticket).await;
}

#[tokio::test(start_paused = true)]
async fn a_timeout_names_its_obstacle_and_equality_ignores_it() {
    async fn timeout(claim: Claim) -> Rejected {
        within(claim, 10).acquire().await.unwrap_err()
    }
    let _sandbox = Sandbox::new();
    parent(5);
    let pool = member("a", 0, 4).queue(1).register().unwrap();
    let sibling = member("b", 0, 4).register().unwrap();

    let passed = within(pool.claim(), 0).try_acquire().unwrap_err();
    let _running = [(); 3].map(|()| take(of(&pool, "k"), 1));
    let key_full = timeout(of(&pool, "k").key_max(3)).await;
    let shed = timeout(at(&pool, -1)).await;
    let _borrowed = exhaust(&sibling);
    let parent_full = timeout(pool.claim()).await;
    pool.set_max(3);
    let full = timeout(pool.claim()).await;

    let all = [passed, key_full, shed, parent_full, full];
    assert_eq!(
        all.each_ref().map(Rejected::obstacle),
        [
            Reason::TimedOut,
            Reason::KeyFull,
            Reason::Shed,
            Reason::ParentFull,
            Reason::Full
        ]
    );
    assert!(all.iter().all(|rejected| *rejected == all[0]));
    assert_eq!(pool.try_acquire().unwrap_err().obstacle(), Reason::Full);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_granted_in_time_but_polled_too_late_passes_its_permit_on() {
    let (pool, permit) = full(sized(1).queue(2));
    let (late, next) = (within(pool.claim(), 50).enqueue(), pool.enqueue());
    drop(permit);
    advance(ms(50)).await;
    assert_eq!(reason(late.unwrap().await), Reason::TimedOut);
    assert!(ready(next.unwrap()).is_ok());
    assert_eq!((pool.stats().admitted, pool.stats().rejected), (2, 1));
}
