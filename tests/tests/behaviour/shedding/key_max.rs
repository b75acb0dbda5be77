use bulkhead_core::{Reason, UNLIMITED};

use super::*;
use crate::support::*;

#[test]
fn each_call_is_judged_by_its_own_limit_against_all_that_its_key_holds() {
    let pool = sized(9).max_per_key(2).build().unwrap();
    let plan = |limit| of(&pool, "a").key_max(limit);
    let floods = [plan(1), of(&pool, "a"), plan(5), plan(3), plan(UNLIMITED)].map(|c| flood(&c));
    assert_eq!(
        floods.each_ref().map(|flood| flood.0.len()),
        [1, 1, 3, 0, 4]
    );
    drop(floods);
    assert_eq!(flood(&of(&pool, "a")).0.len(), 2);
}

#[test]
fn it_counts_calls_without_a_key_that_passed_the_gate() {
    let pool = sized(9).build().unwrap();
    drop(exhaust(&pool));
    let _plain = take(pool.claim(), 2);
    let (permits, reason) = flood(&pool.claim().key_max(3));
    assert_eq!((permits.len(), reason), (1, Reason::KeyFull));
}

#[test]
fn a_larger_limit_does_not_overtake_its_keys_waiters() {
    let pool = sized(9).queue(9).build().unwrap();
    let running = take(of(&pool, "a"), 1);
    let small = waiter(of(&pool, "a").key_max(1));
    assert_eq!(
        reason(of(&pool, "a").key_max(9).try_acquire()),
        Reason::KeyFull
    );
    let large = waiter(of(&pool, "a").key_max(9));
    drop(small);
    assert!(ready(large).is_ok());
    drop(running);
}

#[test]
fn it_is_the_default_for_queue_per_key() {
    for (builder, places) in [(sized(1).max_per_key(1), 3), (sized(1).queue_per_key(5), 5)] {
        let (pool, _permit) = full(builder.queue(9));
        let claim = of(&pool, "a").key_max(3);
        let _waiters: Vec<_> = (0..places).map(|_| waiter(claim.clone())).collect();
        assert_eq!(reason(claim.enqueue()), Reason::KeyFull);
    }
}

#[test]
fn zero_is_key_full_at_once_and_a_weight_above_any_other_limit_is_oversized() {
    let pool = sized(9)
        .queue(9)
        .queue_per_key(9)
        .max_per_key(1)
        .build()
        .unwrap();
    let call = |limit, weight| of(&pool, "a").key_max(limit).weight(weight).enqueue();
    assert_eq!(
        [1, 99].map(|weight| reason(call(0, weight))),
        [Reason::KeyFull; 2]
    );
    assert_eq!(reason(call(2, 3)), Reason::Oversized);
    assert_eq!(reason(call(UNLIMITED, 10)), Reason::Oversized);
    assert!(ready(call(3, 3).unwrap()).is_ok());
}
