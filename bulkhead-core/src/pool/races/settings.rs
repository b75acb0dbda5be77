//! Settings that change during calls.

use std::time::Duration;

use super::*;

#[test]
fn a_timeout_and_a_cancel_during_a_shrink_reject_each_waiter_once_at_most() {
    model(|| {
        let pool = open(sized(1).queue(2));
        let permit = pool.try_acquire();
        let (mut first, second) = (bare_waiter(&pool), pool.enqueue().unwrap());
        let shrink = spawn(&pool, |pool| pool.set_max(0));
        let cancel = thread::spawn(move || drop(second));
        let reason = time_out(&pool, &mut first).unwrap();
        shrink.join().unwrap();
        cancel.join().unwrap();

        let stats = pool.stats();
        assert_eq!(
            stats.rejected_for(Reason::TimedOut),
            u64::from(reason == Reason::TimedOut)
        );
        assert!((1..=2).contains(&stats.rejected));
        drop(permit);
        pool.set_max(1);
        assert_whole(&pool);
    });
}

#[test]
fn no_call_is_admitted_after_a_shrink_has_returned() {
    model(|| {
        let pool = open(sized(2));
        let _permit = pool.try_acquire();
        let call = spawn(&pool, |pool| pool.try_acquire());
        pool.set_max(1);
        let in_use = pool.stats().in_use;
        let _result = call.join().unwrap();
        assert_eq!(pool.stats().in_use, in_use);
    });
}

#[test]
fn a_release_during_a_resize_is_counted_once() {
    model(|| {
        let pool = open(sized(2));
        let permit = pool.claim().weight(2).try_acquire();
        let gate_permit = spawn(&pool, |pool| {
            drop(permit);
            drop(pool.try_acquire().unwrap());
        });
        pool.set_max(1);
        pool.set_max(3);
        gate_permit.join().unwrap();
        assert_whole(&pool);
    });
}

#[test]
fn growing_wakes_a_call_that_is_just_queueing() {
    model(|| {
        let pool = open(sized(1).queue(1));
        let _permit = pool.try_acquire();
        let grow = spawn(&pool, |pool| pool.set_max(2));
        drop(wait(&pool).unwrap());
        grow.join().unwrap();
    });
}

#[test]
fn a_shrink_during_a_grant_admits_or_rejects_the_waiter() {
    model(|| {
        let pool = open(sized(2).queue(1));
        let permit = pool.try_acquire();
        let heavy = pool.claim().weight(2).enqueue().unwrap();
        let release = thread::spawn(move || drop(permit));
        let shrink = spawn(&pool, |pool| pool.set_max(1));
        if let Err(rejected) = block_on(heavy) {
            assert_eq!(rejected.reason(), Reason::Oversized);
        }
        release.join().unwrap();
        shrink.join().unwrap();
        assert_whole(&pool);
    });
}

#[test]
fn a_key_limit_that_is_set_live_counts_permits_from_the_gate() {
    model(|| {
        let pool = open(sized(2));
        let call = spawn(&pool, |pool| pool.try_acquire().unwrap());
        let limit = |_: &str, old| Limits {
            max_per_key: 1,
            ..old
        };
        pool.engine().configure(limit, &mut Effects::default());
        let permit = call.join().unwrap();
        assert_eq!(pool.try_acquire().unwrap_err().reason(), Reason::KeyFull);
        drop(permit);
        assert!(pool.try_acquire().is_ok());
    });
}

#[test]
fn a_change_of_order_during_a_grant_serves_each_waiter_once() {
    model(|| {
        let pool = open(sized(1).queue(2));
        let permit = pool.try_acquire();
        let [a, b] = ["a", "b"].map(|key| pool.claim().key(key).enqueue().unwrap());
        let calls = thread::spawn(move || {
            drop(permit);
            drop(block_on(a).unwrap());
        });
        let reorder = |old| Limits {
            fair_keys: true,
            lifo_after: Some(Duration::ZERO),
            ..old
        };
        (pool.engine()).configure_alone(reorder, &mut Effects::default());
        drop(block_on(b).unwrap());
        calls.join().unwrap();
        assert_eq!(pool.stats().admitted, 4);
        assert_whole(&pool);
    });
}
