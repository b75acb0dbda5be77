//! Heap bytes for waiters and keys, and what is left when they have gone.

use allocation_counter::measure;
use bulkhead_core::{Pool, Rejected, Ticket, UNLIMITED, bulkhead};

/// A power of two would hide the spare room of a growing table, and one more would double it.
const CALLS: u32 = 100_000;

fn report<T>(what: &str, start: impl Fn(u32) -> T) {
    let mut calls = Vec::with_capacity(CALLS as usize);
    let taken = measure(|| calls.extend((0..CALLS).map(start))).bytes_current;
    let left = taken + measure(|| calls.clear()).bytes_current;
    let (each, handle) = (taken / i64::from(CALLS), size_of::<T>());
    println!("{what:32} {each:>4} heap bytes each + {handle} in its handle; {left} left after all");
}

#[expect(clippy::unused_async, reason = "the same shape as the guarded one")]
async fn plain() -> Result<(), Rejected> {
    Ok(())
}

#[bulkhead(pool = "size", max = 1)]
async fn guarded() -> Result<(), Rejected> {
    Ok(())
}

fn main() {
    let queued = Pool::builder("queued").max(1).queue(UNLIMITED);
    let timed = queued
        .clone()
        .max_wait(std::time::Duration::from_secs(60))
        .build()
        .unwrap();
    let queued = queued.build().unwrap();
    let _full = [&queued, &timed].map(|pool| pool.try_acquire().unwrap());
    report("waiter", |_| queued.enqueue().unwrap());

    let runtime = bulkhead_benches::runtime();
    let _context = runtime.enter();
    report("polled waiter with a deadline", |_| -> Ticket {
        let mut ticket = timed.enqueue().unwrap();
        let mut cx = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(std::pin::Pin::new(&mut ticket).poll(&mut cx).is_pending());
        ticket
    });

    let keyed = Pool::builder("keyed")
        .max(UNLIMITED)
        .max_per_key(1)
        .build()
        .unwrap();
    report("busy key", |key| {
        keyed.claim().key(key).try_acquire().unwrap()
    });

    let growth = size_of_val(&guarded()) - size_of_val(&plain());
    println!("the attribute adds {growth} bytes to an empty future");
    let work = || std::future::ready([0_u8; 4095]);
    let growth = [
        size_of_val(&keyed.run(work())),
        size_of_val(&keyed.claim().run(work())),
    ];
    let [pool, claim] = growth.map(|size| size - size_of_val(&work()));
    println!("Pool::run adds {pool} bytes to a future of 4 KiB, and Claim::run {claim}");
}
