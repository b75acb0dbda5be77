//! What a shared pool costs its callers and Redis. It starts `redis-server`.

#[path = "../bulkhead-redis/tests/fleet/redis_server.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod redis_server;

use std::thread;
use std::time::Duration;

use bulkhead_benches::{compare, is_selected, time};
use bulkhead_core::{Permit, Pool, PoolBuilder, UNLIMITED};
use bulkhead_redis::{Cap, Fleet};
use redis::{InfoDict, Script, Value};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::redis_server::Redis;

const MINUTE: Duration = Duration::from_secs(60);

/// A counting semaphore as it is usually written: a sorted set of leases, by when they end.
const TAKE_LEASE: &str = "
    local now = redis.call('TIME')[1]
    redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
    if redis.call('ZCARD', KEYS[1]) >= 1000 then return 0 end
    return redis.call('ZADD', KEYS[1], now + 60, ARGV[1])";

fn main() {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    for callers in [1, 64] {
        calls(&runtime, callers);
    }
    println!("\nThe script, as timed by Redis");
    for keys in [10_000, 100_000] {
        if is_selected("busy keys") {
            busy_keys(&runtime, keys);
        }
    }
    if is_selected("crowded keys") {
        crowded_keys(&runtime);
    }
}

fn share(runtime: &Runtime, redis: &Redis, pool: PoolBuilder) -> (Pool, Cap) {
    let (fleet, pool) = (
        Fleet::new(&redis.url(), "bench").unwrap(),
        pool.build().unwrap(),
    );
    let cap = fleet
        .share(&pool)
        .longest_call(MINUTE)
        .answer_within(MINUTE);
    let cap = cap.start().unwrap();
    runtime.block_on(cap.ready());
    (pool, cap)
}

/// Shares `calls` out among the callers, each of which makes one after another.
fn run<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
    runtime: &Runtime,
    (callers, calls): (u32, u32),
    call: impl Fn(u32) -> F + Clone + Send + 'static,
) -> Vec<Vec<T>> {
    let caller = |caller| {
        let call = call.clone();
        async move {
            let mut results = Vec::new();
            for turn in 0..calls / callers {
                results.push(call(turn * callers + caller).await);
            }
            results
        }
    };
    runtime.block_on(async {
        (0..callers)
            .map(caller)
            .collect::<JoinSet<_>>()
            .join_all()
            .await
    })
}

fn calls(runtime: &Runtime, callers: u32) {
    let redis = Redis::start("");
    let (total, _) = share(runtime, &redis, Pool::builder("total").max(1000));
    let limits = Pool::builder("all").max(1000).max_per_key(100);
    let limits = limits.rate(1 << 30, MINUTE).budget(1 << 30, MINUTE);
    let (all, _) = share(runtime, &redis, limits);
    let client = redis::Client::open(redis.url()).unwrap();
    let connection = runtime
        .block_on(client.get_multiplexed_async_connection())
        .unwrap();
    let script: &Script = Box::leak(Script::new(TAKE_LEASE).into());

    let shared = |pool: &Pool, tenants: u32, calls| {
        let pool = pool.clone();
        let call = move |number| {
            let permit = pool.claim().key(number % tenants).acquire();
            async move { drop(permit.await.unwrap()) }
        };
        time(|| drop(run(runtime, (callers, calls), call)))
    };
    let leased = |calls| {
        let connection = connection.clone();
        let call = move |number: u32| {
            let mut connection = connection.clone();
            async move {
                let mut take = script.key("leases");
                assert!(
                    take.arg(number)
                        .invoke_async::<bool>(&mut connection)
                        .await
                        .unwrap()
                );
                let mut give_back = redis::cmd("ZREM");
                give_back
                    .arg("leases")
                    .arg(number)
                    .exec_async(&mut connection)
                    .await
                    .unwrap();
            }
        };
        time(|| drop(run(runtime, (callers, calls), call)))
    };
    compare(
        &format!("Time for each call, with {callers} calling at once"),
        callers.max(4) * 32,
        &[
            ("shared: a total", &|calls| shared(&total, 1, calls)),
            ("shared: 64 tenants, a rate and a budget", &|calls| {
                shared(&all, 64, calls)
            }),
            ("a script that takes a lease, and ZREM", &leased),
        ],
    );
}

fn busy_keys(runtime: &Runtime, keys: u32) {
    let redis = Redis::start("");
    let limits = Pool::builder("tenants").max(UNLIMITED).max_per_key(2);
    let (pool, cap) = share(runtime, &redis, limits.rate_per_key(9, MINUTE / 6));
    let take = move |number: u32| {
        let permit = pool.claim().key(number).acquire();
        async move { permit.await.unwrap() }
    };
    let held: Vec<Vec<Permit>> = run(runtime, (100, keys), take.clone());
    let wait_until = |is_over: &dyn Fn() -> bool| {
        while !is_over() {
            thread::sleep(Duration::from_millis(10));
        }
    };

    measure(&redis, keys, "calls", || {
        run(runtime, (64, 64 * 300), move |number| {
            let permit = take(number * 7919 % keys);
            async move { drop(permit.await) }
        });
    });
    measure(&redis, keys, "a recovery", || {
        redis.run("DEL bulkhead:{bench:tenants}");
        wait_until(&|| cap.status().recovering);
        wait_until(&|| !cap.status().recovering);
    });
    measure(&redis, keys, "release and sweep", || {
        drop(held);
        let stored = || {
            redis
                .try_run::<u32>("HLEN bulkhead:{bench:tenants}:books:31")
                .unwrap()
        };
        wait_until(&|| stored() == 1);
    });
}

/// Each of 50 replicas holds a permit of every key, and then waits for another.
fn crowded_keys(runtime: &Runtime) {
    const KEYS: u32 = 200;
    const REPLICAS: usize = 50;
    let redis = Redis::start("");
    let limits = || Pool::builder("tenants").max(UNLIMITED).queue(1000);
    let start = |_| share(runtime, &redis, limits().max_per_key(REPLICAS));
    let replicas: Vec<_> = (0..REPLICAS).map(start).collect();
    let take_all = |(pool, _): &(Pool, Cap)| {
        let calls = (0..KEYS).map(|key| pool.claim().key(key).acquire());
        runtime.block_on(async { calls.collect::<JoinSet<_>>() })
    };
    let mut held = Vec::new();
    measure(&redis, KEYS, "50 hold each", || {
        for replica in &replicas {
            held.extend(runtime.block_on(take_all(replica).join_all()));
        }
    });
    assert!(held.iter().all(Result::is_ok));
    measure(&redis, KEYS, "50 wait for each", || {
        let _waiters: Vec<_> = replicas.iter().map(take_all).collect();
        runtime.block_on(async { tokio::time::sleep(Duration::from_secs(5)).await });
    });
}

fn measure(redis: &Redis, keys: u32, what: &str, work: impl FnOnce()) {
    redis.run("CONFIG SET slowlog-log-slower-than 500 slowlog-max-len 100000");
    redis.run("CONFIG RESETSTAT");
    redis.run("SLOWLOG RESET");
    let took = time(work);
    let info: InfoDict = redis.try_run("INFO everything").unwrap();
    let percentiles: String = info.get("latency_percentiles_usec_evalsha").unwrap();
    let slow: Vec<Vec<Value>> = redis.try_run("SLOWLOG GET -1").unwrap();
    let micros = |entry: &Vec<Value>| redis::from_redis_value_ref::<u64>(&entry[2]).unwrap();
    let longest = slow.iter().map(micros).max().unwrap_or(0);
    println!("  {keys:>6} keys, {what:18} {took:>6.1?}   µs: {percentiles},max={longest}");
}
