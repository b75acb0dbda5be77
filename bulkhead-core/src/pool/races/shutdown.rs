//! Closing and draining.

use super::*;

#[test]
fn nothing_runs_once_a_closed_pool_has_drained() {
    model(|| {
        let (pool, guarded) = (open(sized(1).queue(1)), Guarded::new());
        let call = guarded.visit_from_thread(&pool, wait);
        pool.close();
        block_on(pool.drained());
        // Tokio's channel orders the wake-up, but loom cannot see that; the lock stands in for it.
        assert_eq!(pool.stats().in_use, 0);
        let visits = guarded.0.get();
        call.join().unwrap();
        assert_eq!(guarded.0.get(), visits);
    });
}

#[test]
fn closing_keeps_a_waiter_and_drains_past_a_cancel_and_a_timeout() {
    model(|| {
        let pool = open(sized(1).queue(3));
        let permit = pool.try_acquire();
        let (mut timed, cancelled) = (bare_waiter(&pool), pool.enqueue().unwrap());
        let kept = pool.enqueue().unwrap();
        let waiters = spawn(&pool, move |pool| {
            time_out(&pool, &mut timed);
            drop(cancelled);
            drop(block_on(kept).unwrap());
        });
        let release = thread::spawn(move || drop(permit));
        pool.close();
        block_on(pool.drained());
        let stats = pool.stats();
        assert_eq!((stats.in_use, stats.queued), (0, 0));
        release.join().unwrap();
        waiters.join().unwrap();
    });
}

#[test]
fn a_resize_never_reopens_a_closed_pool() {
    model(|| {
        let pool = open(sized(1));
        let resize = spawn(&pool, |pool| pool.set_max(2));
        pool.close();
        assert_eq!(pool.try_acquire().unwrap_err().reason(), Reason::Closed);
        resize.join().unwrap();
        assert_eq!(pool.try_acquire().unwrap_err().reason(), Reason::Closed);
    });
}

#[test]
fn drained_sees_an_idle_moment_that_a_new_call_ends_in_the_same_turn_of_the_lock() {
    model_reaching(&[true, false], || {
        let pool = open(sized(1));
        let (permit, mut drained) = (pool.try_acquire(), Box::pin(pool.drained()));
        assert!(poll_once(&mut drained).is_pending());
        let release = thread::spawn(move || drop(permit));
        // If this is admitted, the pool was idle just before.
        let call = pool.try_acquire();
        release.join().unwrap();
        assert!(poll_once(&mut drained).is_ready());
        call.is_ok()
    });
}

#[test]
fn drained_waits_for_a_permit_that_shrinks_to_nothing() {
    model(|| {
        let pool = open(sized(1));
        let mut permit = pool.try_acquire().unwrap();
        let shrink = thread::spawn(move || {
            permit.set_weight(0);
            permit
        });
        let mut drained = Box::pin(pool.drained());
        assert!(poll_once(&mut drained).is_pending());
        let permit = shrink.join().unwrap();
        assert!(poll_once(&mut drained).is_pending());
        drop(permit);
        assert!(poll_once(&mut drained).is_ready());
    });
}

#[test]
fn rejecting_waiters_during_a_grant_admits_or_rejects_the_waiter() {
    model_reaching(&[None, Some(Reason::Closed)], || {
        let pool = open(sized(1).queue(1));
        let (permit, ticket) = (pool.try_acquire(), pool.enqueue().unwrap());
        let release = thread::spawn(move || drop(permit));
        let reject = spawn(&pool, |pool| pool.reject_waiters());
        let reason = block_on(ticket).err().map(|rejected| rejected.reason());
        release.join().unwrap();
        reject.join().unwrap();
        assert_eq!(pool.stats().rejected, u64::from(reason.is_some()));
        assert_whole(&pool);
        reason
    });
}
