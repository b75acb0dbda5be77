//! Permits that are forced or change their weight.

use super::*;

#[test]
fn resizing_a_permit_from_the_gate_loses_no_release() {
    for weight in [0, 1, 4, usize::MAX] {
        model(move || {
            let pool = open(sized(3));
            let mut permit = pool.claim().weight(2).try_acquire().unwrap();
            let other = pool.try_acquire().unwrap();
            let traffic = spawn(&pool, |pool| {
                drop(other);
                drop(pool.try_acquire());
            });
            permit.set_weight(weight);
            traffic.join().unwrap();
            assert_eq!(pool.stats().in_use, weight.min(MOST_PERMITS));
            drop(permit);
            assert_whole(&pool);
        });
    }
}

#[test]
fn a_shrink_and_a_release_add_up_for_a_call_that_is_just_queueing() {
    model(|| {
        let pool = open(sized(3).queue(1));
        let mut permit = pool.claim().weight(2).try_acquire().unwrap();
        let other = pool.try_acquire();
        let release = thread::spawn(move || drop(other));
        let heavy = spawn(&pool, |pool| {
            drop(block_on(pool.claim().weight(2).acquire()).unwrap());
        });
        permit.set_weight(1);
        heavy.join().unwrap();
        release.join().unwrap();
        drop(permit);
        assert_whole(&pool);
    });
}

#[test]
fn a_shrink_hands_on_what_its_holder_wrote() {
    model(|| {
        let (pool, guarded) = (open(sized(1)), Guarded::new());
        let mut permit = pool.try_acquire().unwrap();
        let other = guarded.visit_from_thread(&pool, Pool::try_acquire);
        guarded.0.set(1);
        permit.set_weight(0);
        other.join().unwrap();
        assert_whole(&pool);
    });
}

#[test]
fn the_last_permit_goes_to_try_grow_or_to_a_call_at_the_gate() {
    model_reaching(&[true, false], || {
        let pool = open(sized(2));
        let mut permit = pool.try_acquire().unwrap();
        let call = spawn(&pool, |pool| pool.try_acquire());
        let has_grown = permit.try_grow(1).is_ok();
        let call = call.join().unwrap();
        assert_eq!((call.is_err(), pool.stats().in_use), (has_grown, 2));
        drop((permit, call));
        assert_whole(&pool);
        has_grown
    });
}

#[test]
fn no_call_is_admitted_after_force_has_filled_the_pool() {
    model_reaching(&[1, 2], || {
        let pool = open(sized(1));
        let call = spawn(&pool, |pool| pool.try_acquire());
        let forced = pool.claim().force();
        let in_use = pool.stats().in_use;
        let call = call.join().unwrap();
        assert_eq!(in_use, 1 + usize::from(call.is_ok()));
        drop((forced, call));
        assert_whole(&pool);
        in_use
    });
}
