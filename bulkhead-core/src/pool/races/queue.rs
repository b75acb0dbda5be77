//! Waiters, as they are served, cancelled and timed out.

use super::*;

#[test]
fn a_release_at_the_gate_wakes_a_call_that_is_just_queueing() {
    model(|| {
        let (pool, guarded) = (open(sized(1).queue(1)), Guarded::new());
        let permit = pool.try_acquire();
        let waiter = guarded.visit_from_thread(&pool, wait);
        guarded.visit(permit);
        waiter.join().unwrap();
        assert_eq!(guarded.0.get(), 2);
        assert_whole(&pool);
    });
}

#[test]
fn a_release_at_a_shut_gate_may_be_handed_on_by_a_third_party() {
    model(|| {
        let (pool, guarded) = (open(sized(1).queue(1)), Guarded::new());
        let (permit, ticket) = (pool.try_acquire(), pool.enqueue().unwrap());
        let holder = guarded.clone();
        let release = thread::spawn(move || holder.visit(permit));
        assert_eq!(pool.stats().in_use, 1);
        guarded.visit(block_on(ticket));
        release.join().unwrap();
        assert_eq!(guarded.0.get(), 2);
    });
}

#[test]
fn three_calls_pass_one_permit_along() {
    model(|| {
        let (pool, guarded) = (open(sized(1).queue(2)), Guarded::new());
        let others = [(); 2].map(|()| guarded.visit_from_thread(&pool, wait));
        guarded.visit(wait(&pool));
        for other in others {
            other.join().unwrap();
        }
        assert_eq!(guarded.0.get(), 3);
        assert_whole(&pool);
    });
}

#[test]
fn two_releases_at_the_gate_add_up_for_a_heavy_waiter() {
    model(|| {
        let pool = open(sized(2).queue(1));
        let permits = [pool.try_acquire(), pool.try_acquire()];
        let releases = permits.map(|permit| thread::spawn(move || drop(permit)));
        drop(block_on(pool.claim().weight(2).acquire()).unwrap());
        for release in releases {
            release.join().unwrap();
        }
        assert_whole(&pool);
    });
}

#[test]
fn a_new_call_never_takes_a_waiters_permit() {
    model(|| {
        let pool = open(sized(1).queue(1));
        let (permit, ticket) = (pool.try_acquire(), pool.enqueue().unwrap());
        let release = thread::spawn(move || drop(permit));
        assert!(pool.try_acquire().is_err());
        drop(block_on(ticket).unwrap());
        release.join().unwrap();
        assert_whole(&pool);
    });
}

#[test]
fn a_waiter_cancelled_during_its_grant_passes_the_permit_on() {
    model(|| {
        let pool = open(sized(1).queue(2));
        let permit = pool.try_acquire();
        let [first, second] = [pool.enqueue().unwrap(), pool.enqueue().unwrap()];
        let release = thread::spawn(move || drop(permit));
        let cancel = thread::spawn(move || drop(first));
        drop(block_on(second).unwrap());
        release.join().unwrap();
        cancel.join().unwrap();
        assert_eq!(pool.stats().admitted, 3);
        assert_whole(&pool);
    });
}

#[test]
fn a_waiter_that_changes_its_waker_is_woken_through_the_new_one() {
    model(|| {
        let pool = open(sized(1).queue(1));
        let (permit, mut ticket) = (pool.try_acquire(), pool.enqueue().unwrap());
        assert!(poll_once(&mut ticket).is_pending());
        let release = thread::spawn(move || drop(permit));
        drop(block_on(ticket).unwrap());
        release.join().unwrap();
    });
}

#[test]
fn a_timeout_during_a_grant_either_runs_or_is_counted_and_the_next_waiter_runs() {
    model(|| {
        let pool = open(sized(1).queue(2));
        let permit = pool.try_acquire();
        let (mut first, second) = (bare_waiter(&pool), pool.enqueue().unwrap());
        let release = thread::spawn(move || drop(permit));
        let timeout = spawn(&pool, move |pool| time_out(&pool, &mut first).is_some());
        drop(block_on(second).unwrap());
        release.join().unwrap();

        let (timed_out, stats) = (u64::from(timeout.join().unwrap()), pool.stats());
        assert_eq!((stats.rejected, stats.admitted), (timed_out, 4 - timed_out));
        assert_whole(&pool);
    });
}

#[test]
fn two_calls_with_one_key_take_turns_as_the_key_comes_and_goes() {
    model(|| {
        let pool = sized(2).max_per_key(1).queue(1).build().unwrap();
        let guarded = Guarded::new();
        let keyed = |pool: &Pool| block_on(pool.claim().key("a").acquire());
        let other = guarded.visit_from_thread(&pool, keyed);
        guarded.visit(keyed(&pool));
        other.join().unwrap();
        assert_eq!(guarded.0.get(), 2);
    });
}

#[test]
fn a_release_at_the_gate_is_not_lost_while_others_pass_permits_down_the_queue() {
    model(|| {
        let pool = open(sized(2).queue(4));
        let from_gate = pool.try_acquire();
        let from_scheduler = pool.claim().key_max(2).try_acquire();
        let mut tickets: Vec<_> = (0..3).map(|_| pool.enqueue().unwrap()).collect();
        let release = thread::spawn(move || drop(from_gate));
        drop(from_scheduler);
        tickets.push(pool.enqueue().unwrap());
        release.join().unwrap();

        let granted = tickets.iter_mut().map(poll_once).collect::<Vec<_>>();
        let is_ready = granted.iter().map(Poll::is_ready);
        assert_eq!(is_ready.collect::<Vec<_>>(), [true, true, false, false]);
        drop((granted, tickets));
        assert_whole(&pool);
    });
}

#[test]
fn a_waiter_may_leave_a_queue_in_which_others_are_joining_and_passing_on() {
    model(|| {
        let (pool, guarded) = (sized(1).queue(4).build().unwrap(), Guarded::new());
        let permit = pool.try_acquire();
        let [first, second, third] = [(); 3].map(|()| pool.enqueue().unwrap());
        let cancel = thread::spawn(move || drop(second));
        let joiner = guarded.visit_from_thread(&pool, wait);
        guarded.visit(permit);
        guarded.visit(block_on(first));
        guarded.visit(block_on(third));
        cancel.join().unwrap();
        joiner.join().unwrap();
        assert_eq!((guarded.0.get(), pool.stats().admitted), (4, 4));
        assert_whole(&pool);
    });
}
