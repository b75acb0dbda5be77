use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::pin;

use bulkhead_core::{Claim, Config, ConfigError, Held, Job, Permit, Pool, PoolBuilder};
use bulkhead_core::{Reason, Rejected, Stats, Ticket, UNLIMITED};
use bulkhead_testing::rejected;
use futures::{Stream, StreamExt};

use crate::support::*;

#[test]
fn a_pool_admits_exactly_max_and_counts_every_call() {
    // Outside a sandbox a global pool has no reference count, and so a path of its own.
    let global = Pool::builder("exactly-max").max(3).register().unwrap();
    admits_exactly_three(&global);
    admits_exactly_three(&sized(3).build().unwrap());
}

fn admits_exactly_three(pool: &Pool) {
    for round in 1..=3 {
        assert_eq!(ready(pool.run(async { pool.stats().in_use })), Ok(1));
        let (permits, reason) = exhaust(pool);
        assert_eq!((permits.len(), reason), (3, Reason::Full));
        let stats = pool.clone().stats();
        assert_eq!((stats.max, stats.in_use, stats.peak), (3, 3, 3));
        assert_eq!((stats.admitted, stats.rejected), (4 * round, round));
        assert_eq!(stats.rejected_for(Reason::Full), round);
    }
    assert_eq!(load(pool), (0, 0));
}

#[test]
fn the_count_of_admissions_is_exact_over_a_long_run() {
    let pool = sized(2).build().unwrap();
    (0..20_000).for_each(|_| drop(pool.try_acquire().unwrap()));
    assert_eq!((pool.stats().admitted, pool.stats().peak), (20_000, 1));
}

#[test]
fn a_pool_works_on_any_executor() {
    let (pool, permit) = full(sized(1).queue(1));
    let call = pool.run(async { 7 });
    let (result, ()) =
        futures::executor::block_on(futures::future::join(call, async { drop(permit) }));
    assert_eq!(result, Ok(7));
}

#[test]
fn run_takes_its_permit_at_the_first_poll_and_drops_its_future_first() {
    let pool = sized(1).build().unwrap();
    let mut in_use_at_drop = None;
    let witness = OnDrop(|| in_use_at_drop = Some(pool.stats().in_use));
    let mut call = Box::pin(pool.run(async move {
        let _witness = witness;
        std::future::pending::<()>().await;
    }));
    assert_eq!(load(&pool), (0, 0));
    assert!(poll(&mut call).is_pending());
    assert_eq!(reason(ready(pool.claim().run(async {}))), Reason::Full);
    drop(call);
    assert_eq!((in_use_at_drop, load(&pool)), (Some(1), (0, 0)));
}

#[test]
fn a_pool_of_64_gib_counts_bytes() {
    let pool = sized(64 << 30).build().unwrap();
    for _ in 0..2 {
        let _most = pool.claim().weight((64 << 30) - 1).try_acquire().unwrap();
        assert_eq!(reason(pool.claim().weight(2).try_acquire()), Reason::Full);
        let _last = pool.claim().weight(0).try_acquire().unwrap();
        assert_eq!(pool.stats().in_use, 64 << 30);
        assert_eq!(
            reason(pool.claim().weight((64 << 30) + 1).try_acquire()),
            Reason::Oversized
        );
    }
}

#[test]
fn the_largest_sizes_and_weights_do_not_wrap() {
    const LARGEST: usize = (1 << 47) - 1;
    for max in [LARGEST, LARGEST + 1, UNLIMITED] {
        let pool = sized(max).build().unwrap();
        for _ in 0..2 {
            let all = pool.claim().weight(LARGEST).try_acquire().unwrap();
            for weight in [LARGEST + 1, 1 << 49, usize::MAX] {
                assert_eq!(
                    reason(pool.claim().weight(weight).try_acquire()),
                    Reason::Oversized
                );
            }
            assert_eq!(reason(pool.try_acquire()), Reason::Full);
            pool.set_max(1);
            assert_eq!(
                reason(pool.claim().weight(LARGEST).try_acquire()),
                Reason::Oversized
            );
            assert_eq!(reason(pool.try_acquire()), Reason::Full);
            pool.set_max(max);
            drop(all);
        }
        assert_eq!((pool.stats().max, load(&pool)), (max, (0, 0)));
    }
}

#[test]
fn a_shrink_revokes_nothing_and_admits_nothing_until_there_is_room() {
    let pool = sized(3).build().unwrap();
    let (mut permits, _) = exhaust(&pool);
    pool.set_max(2);
    assert_eq!((pool.stats().max, pool.stats().in_use), (2, 3));
    permits.pop();
    assert_eq!(reason(pool.try_acquire()), Reason::Full);
    permits.pop();
    assert_eq!(exhaust(&pool).0.len(), 1);
}

#[test]
fn a_max_of_zero_is_full_and_queues_nothing() {
    let pool = sized(0).queue(5).build().unwrap();
    assert_eq!(reason(pool.enqueue()), Reason::Full);
    assert_eq!(reason(pool.claim().weight(9).enqueue()), Reason::Full);
}

#[test]
fn a_held_value_is_usable_and_is_dropped_before_its_permit() {
    let pool = sized(1).build().unwrap();
    let mut held = pool.try_acquire().unwrap().hold(vec![1]);
    held.push(2);
    let (value, permit) = held.into_parts();
    assert_eq!((value, load(&pool)), (vec![1, 2], (1, 0)));

    let mut in_use_at_drop = 0;
    drop(permit.hold(OnDrop(|| in_use_at_drop = pool.stats().in_use)));
    assert_eq!((in_use_at_drop, load(&pool)), (1, (0, 0)));
}

#[test]
fn a_held_stream_need_not_be_unpin() {
    let pool = sized(1).build().unwrap();
    let mut rows = pin!(
        pool.try_acquire()
            .unwrap()
            .hold(futures::stream::once(async { 1 }))
    );
    assert_eq!(rows.size_hint(), (1, Some(1)));
    assert_eq!([ready(rows.next()), ready(rows.next())], [Some(1), None]);
}

#[test]
fn a_rejection_names_its_pool_as_text_and_converts_to_an_io_error() {
    let full = rejected("a\n\"b\"", Reason::Full);
    assert_eq!(full.to_string(), r#"bulkhead pool "a\n\"b\"" is full"#);
    assert_eq!(full.pool(), "a\n\"b\"");
    assert_ne!(full, rejected("other", Reason::Full));
    assert_ne!(full, rejected(full.pool(), Reason::Closed));

    let error = io::Error::from(full.clone());
    assert_eq!(error.kind(), io::ErrorKind::ResourceBusy);
    assert_eq!(error.downcast::<Rejected>().unwrap(), full);
    assert_eq!(
        io::Error::from(rejected("a", Reason::TimedOut)).kind(),
        io::ErrorKind::TimedOut
    );
}

#[test]
fn the_builder_names_each_mistake_and_its_fix() {
    let here = &format!("{}:", file!());
    let cases: [(PoolBuilder, &[&str]); 7] = [
        (Pool::builder("a"), &["no `max`", "add `.max(n)`"]),
        (Pool::builder("").max(1), &["name is empty"]),
        (
            sized(1).max_wait(ms(5)),
            &["`max_wait = \"5ms\"`", "set `queue` above 0"],
        ),
        (sized(1).queue(0).max_wait(ms(5)), &["needs a queue"]),
        (sized(1).max_per_key(0), &["would reject every call"]),
        (sized(1).reserved(1), &["needs a `parent`"]),
        (sized(1).parent("db").reserved(1), &["use `register()`"]),
    ];
    for (builder, parts) in cases {
        let error = builder.build().unwrap_err();
        assert_says(&error, parts);
        assert_says(&format!("{error:?}"), &[here]);
    }
}

#[test]
fn public_types_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync + std::fmt::Debug + Unpin + 'static>() {}
    fn unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}
    shareable::<(Pool, PoolBuilder, Claim, Permit, Held<u8>, Ticket, Job<u8>)>();
    shareable::<(Rejected, Reason, Stats, Config, ConfigError)>();
    shareable::<(
        bulkhead_core::sizing::Recording,
        bulkhead_core::sizing::Report,
    )>();
    unwind_safe::<(Pool, Permit, Rejected, Claim)>();
    assert!(size_of::<Rejected>() <= 3 * size_of::<usize>());
}

#[test]
fn run_stores_its_future_once() {
    let pool = sized(1).build().unwrap();
    let work = || std::future::ready([0_u8; 10_000]);
    let sizes = [
        size_of_val(&pool.run(work())),
        size_of_val(&pool.claim().run(work())),
    ];
    assert!(sizes.iter().all(|&size| size < 10_000 + 512), "{sizes:?}");
}

#[test]
fn run_releases_its_permit_when_it_ends_or_panics_even_if_the_call_is_kept() {
    let pool = sized(1).build().unwrap();
    for panics in [false, true] {
        let mut call = pin!(pool.run(async move { assert!(!panics) }));
        let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| poll(&mut call)));
        assert_eq!((ended.is_err(), load(&pool)), (panics, (0, 0)));
    }
}
