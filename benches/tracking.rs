//! What `track` adds to a call, and what a snapshot costs as the pool grows.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::hint::black_box;
use std::time::Duration;

use bulkhead_benches::{compare, on_threads, time};
use bulkhead_core::{Pool, Ticket, UNLIMITED};

/// Few enough that most rounds are not interrupted.
const CALLS: u32 = 2000;

fn pool(max: usize, is_tracked: bool) -> Pool {
    let builder = Pool::builder("tracking").max(max).queue(UNLIMITED);
    builder.track(is_tracked).build().unwrap()
}

fn on_and_off(title: &str, max: usize, run: impl Fn(&Pool, u32) -> Duration) {
    let (on, off) = (pool(max, true), pool(max, false));
    compare(
        title,
        CALLS,
        &[
            ("tracked", &|calls| run(&on, calls)),
            ("not tracked", &|calls| run(&off, calls)),
        ],
    );
}

/// Each call ends the oldest of `at_once`.
fn rolling<T>(calls: u32, at_once: u32, start: impl Fn(u32) -> T) -> Duration {
    let mut running: VecDeque<_> = (0..at_once).map(&start).collect();
    time(|| {
        for call in at_once..at_once + calls {
            running.pop_front();
            running.push_back(start(call));
        }
    })
}

fn main() {
    for at_once in [1, 100, 10_000] {
        on_and_off(
            &format!("plain calls, {at_once} at once"),
            UNLIMITED,
            |pool, calls| rolling(calls, at_once, |_| pool.try_acquire().unwrap()),
        );
        on_and_off(
            &format!("a new key each, {at_once} at once"),
            UNLIMITED,
            |pool, calls| {
                rolling(calls, at_once, |n| {
                    pool.claim().key(n).try_acquire().unwrap()
                })
            },
        );
    }
    on_and_off("30 keys, 100 calls at once", UNLIMITED, |pool, calls| {
        rolling(calls, 100, |n| {
            pool.claim().key(n % 30).try_acquire().unwrap()
        })
    });
    on_and_off("calls that wait", 1, |pool, calls| {
        rolling(calls, 10, |_| pool.enqueue().unwrap())
    });
    on_and_off("plain calls on two threads", UNLIMITED, |pool, calls| {
        // Longer, so that the threads overlap.
        let each = |_| (0..calls * 25).for_each(|_| drop(pool.try_acquire()));
        on_threads(2, each) / 50
    });

    // All of a snapshot's time, of which the part under a lock is less.
    let crowded = |calls: usize| -> (Pool, Vec<Ticket>) {
        let pool = pool(calls, true);
        let enqueue = |key| pool.claim().key(key).enqueue().unwrap();
        let tickets = (0..2 * calls).map(enqueue).collect();
        (pool, tickets)
    };
    let large = LazyCell::new(|| crowded(100_000));
    let small = LazyCell::new(|| crowded(1000));
    let snapshots = |pool: &Pool, n| time(|| (0..n).for_each(|_| drop(black_box(pool.snapshot()))));
    compare(
        "a snapshot, with a key for each call",
        10,
        &[
            ("100,000 holders and as many waiters", &|n| {
                snapshots(&large.0, n)
            }),
            ("1,000 holders and as many waiters", &|n| {
                snapshots(&small.0, n)
            }),
        ],
    );
}
