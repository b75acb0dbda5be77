//! Keyed calls, beside the usual map of semaphores.

use std::hint::black_box;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bulkhead_benches::{Driver, compare, on_threads, time};
use bulkhead_core::{Permit, Pool, Rejected, UNLIMITED, bulkhead};
use dashmap::DashMap;
use tokio::sync::Semaphore;

const PER_KEY: usize = 5;

type Semaphores = LazyLock<DashMap<String, Arc<Semaphore>>>;

static REMOVING: Semaphores = LazyLock::new(DashMap::new);
static KEEPING: Semaphores = LazyLock::new(DashMap::new);

#[bulkhead(pool = "tenants", max = 100, max_per_key = PER_KEY, key = tenant)]
async fn ours(tenant: &str) -> Result<usize, Rejected> {
    Ok(black_box(tenant.len()))
}

/// Looks before it allocates a key. Unlike ours, the map has no limit across keys.
fn call_through(map: &Semaphores, tenant: &str) -> Result<usize, ()> {
    let found = map.get(tenant).map(|semaphore| Arc::clone(&semaphore));
    let semaphore = found.unwrap_or_else(|| {
        let entry = map.entry(tenant.to_owned());
        Arc::clone(&entry.or_insert_with(|| Arc::new(Semaphore::new(PER_KEY))))
    });
    let _permit = semaphore.try_acquire_owned().map_err(drop)?;
    Ok(black_box(tenant.len()))
}

async fn removing(tenant: &str) -> Result<usize, ()> {
    let result = call_through(&REMOVING, tenant);
    REMOVING.remove_if(tenant, |_, semaphore| Arc::strong_count(semaphore) == 1);
    result
}

async fn keeping(tenant: &str) -> Result<usize, ()> {
    call_through(&KEEPING, tenant)
}

/// Each thread goes round 64 tenants of its own.
fn rotate<E>(
    threads: usize,
    calls: u32,
    call: impl AsyncFn(&str) -> Result<usize, E> + Sync,
) -> Duration {
    on_threads(threads, |thread| {
        let tenants: Vec<_> = (0..64).map(|n| format!("tenant-{thread}-{n}")).collect();
        let mut tenants = tenants.iter().cycle();
        Driver::AwaitedInALoop.drive(calls, true, async || call(tenants.next().unwrap()).await);
    })
}

/// A pool in which `keys` keys each hold a permit.
fn busy(keys: usize) -> (Pool, Vec<Permit>) {
    let pool = Pool::builder("busy")
        .max(keys + 1)
        .max_per_key(PER_KEY)
        .queue(UNLIMITED);
    let pool = pool.build().unwrap();
    let hold = |key| pool.claim().key(key).try_acquire().unwrap();
    let permits = (0..keys).map(hold).collect();
    (pool, permits)
}

fn call_among(keys: usize, calls: u32) -> Duration {
    let (pool, _permits) = busy(keys);
    time(|| {
        for call in 0..calls as usize {
            drop(pool.claim().key(call * 7919 % keys).try_acquire().unwrap());
        }
    })
}

fn grant_among(keys: usize, calls: u32) -> Duration {
    let (pool, _permits) = busy(keys);
    let last = pool.try_acquire().unwrap();
    let wait = |key| pool.claim().key(key).enqueue().unwrap();
    let mut tickets: Vec<_> = (0..keys).map(wait).collect();
    let front: Vec<_> = tickets.drain(..calls as usize).collect();
    drop(last);
    time(|| drop(front))
}

fn main() {
    for threads in [1, 2] {
        compare(
            &format!("keyed call, {threads} thread(s)"),
            100_000,
            &[
                ("#[bulkhead]", &|calls| rotate(threads, calls, ours)),
                ("DashMap that removes idle keys", &|calls| {
                    rotate(threads, calls, removing)
                }),
                ("DashMap that never removes", &|calls| {
                    rotate(threads, calls, keeping)
                }),
            ],
        );
    }
    for (step, among) in [
        ("call", call_among as fn(_, _) -> _),
        ("grant", grant_among),
    ] {
        compare(
            &format!("many keys: {step}"),
            5000,
            &[
                ("100,000 busy keys", &|calls| among(100_000, calls)),
                ("10,000 busy keys", &|calls| among(10_000, calls)),
            ],
        );
    }
}
