//! How close replicas that share a pool come to one pool that is fed the same arrivals. Calls take
//! 100 ms, and a round trip 1 ms.

#![expect(clippy::cast_precision_loss, reason = "the counts are small")]

use std::time::Duration;

use bulkhead_core::{Outcome, Pool, PoolBuilder};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep, sleep_until};

use super::world::{Call, ROUND_TRIP, World};
use super::{in_virtual_time, ms};
use crate::protocol::replica::Settings;
use crate::testing::Server;

const CALL: Duration = ms(100);
const SECOND: Duration = ms(1000);

type Limits = fn(PoolBuilder) -> PoolBuilder;

/// With no replicas, it is one pool that is not shared.
async fn pools(replicas: usize, limits: Limits) -> Vec<Pool> {
    let build = |_| limits(Pool::builder("vendor")).build().unwrap();
    let (server, pools) = (Server::new(), (0..replicas.max(1)).map(build));
    let pools: Vec<_> = pools.collect();
    let share = |pool| {
        server
            .fleet("shop")
            .share(pool)
            .longest_call(SECOND)
            .start()
    };
    for cap in pools.iter().take(replicas).map(share).collect::<Vec<_>>() {
        cap.unwrap().ready().await;
    }
    sleep(CALL).await;
    pools
}

#[derive(Clone, Copy)]
struct Arrival {
    at: Duration,
    replica: usize,
    call: Call,
}

/// Poisson arrivals, of which `draw` makes each one's replica and call.
fn arrivals(
    per_second: u32,
    seconds: u32,
    draw: impl Fn(&mut SmallRng) -> (usize, Call),
) -> Vec<Arrival> {
    let (mut rng, mut at) = (SmallRng::seed_from_u64(1), Duration::ZERO);
    let arrive = |_| {
        at += (SECOND / per_second).mul_f64(-(1.0 - rng.random::<f64>()).ln());
        let (replica, call) = draw(&mut rng);
        Arrival { at, replica, call }
    };
    (0..per_second * seconds).map(arrive).collect()
}

/// Gives when each call started, unless it was refused.
async fn feed(pools: &[Pool], arrivals: &[Arrival]) -> Vec<Option<Duration>> {
    let start = Instant::now();
    let spawn = |&Arrival { at, replica, call }: &Arrival| {
        let claim = pools[replica % pools.len()].claim();
        let mut claim = claim.cost(call.cost).priority(call.priority);
        if let Some((tenant, plan)) = call.tenant {
            claim = claim.key(tenant).key_max(plan);
        }
        tokio::spawn(async move {
            sleep_until(start + at).await;
            let _permit = claim.acquire().await.ok()?;
            let started = start.elapsed();
            sleep(call.takes).await;
            Some(started)
        })
    };
    let mut starts = Vec::new();
    for call in arrivals.iter().map(spawn).collect::<Vec<_>>() {
        starts.push(call.await.unwrap());
    }
    starts
}

fn run(replicas: usize, limits: Limits, arrivals: &[Arrival]) -> Vec<Option<Duration>> {
    in_virtual_time(async { feed(&pools(replicas, limits).await, arrivals).await })
}

/// The percentage of the `chosen` calls that were served.
fn served(arrivals: &[Arrival], starts: &[Option<Duration>], chosen: fn(&Call) -> bool) -> f64 {
    let calls = || arrivals.iter().zip(starts).filter(|it| chosen(&it.0.call));
    100.0 * calls().filter(|it| it.1.is_some()).count() as f64 / calls().count() as f64
}

/// The most that the calls which start within any such span add up to.
fn peak(
    arrivals: &[Arrival],
    starts: &[Option<Duration>],
    span: Duration,
    amount: impl Fn(&Call) -> usize,
) -> usize {
    let calls = arrivals.iter().zip(starts);
    let mut calls: Vec<_> =
        (calls.filter_map(|(it, at)| Some(((*at)?, amount(&it.call))))).collect();
    calls.sort_unstable();
    let from = |first: usize| {
        let within = (calls[first..].iter()).take_while(|it| it.0 < calls[first].0 + span);
        within.map(|it| it.1).sum()
    };
    (0..calls.len()).map(from).max().unwrap()
}

fn plans(replicas: usize, seconds: u32) {
    const PLANS: [usize; 3] = [1, 4, 8];
    // Each tenant wants about as much as its plan.
    let arrivals = arrivals(130, seconds, |rng| {
        let tenant = [0, 1, 1, 1, 1]
            .get(rng.random_range(0..13))
            .map_or(2, |&it| it);
        let call = Call {
            tenant: Some((tenant, PLANS[tenant])),
            ..Call::once(CALL)
        };
        (rng.random_range(0..replicas), call)
    });
    let [one, fleet] = [0, replicas].map(|n| run(n, |pool| pool.max(20), &arrivals));
    let of = |tenant| move |call: &Call| usize::from(call.tenant.unwrap().0 == tenant);
    let peaks = [0, 1, 2].map(|tenant| peak(&arrivals, &fleet, CALL, of(tenant)));
    let [one, fleet] = [one, fleet].map(|starts| 100.0 - served(&arrivals, &starts, |_| true));
    println!("plans on {replicas}: peaks {peaks:?}, {fleet:.1}% rejected, one pool {one:.1}%");
    assert!(peaks == PLANS && fleet < one + 1.0);
}

fn flood(replicas: usize, seconds: u32) {
    // Interactive calls want a quarter of the pool, and the batch twice all of it.
    let arrivals = arrivals(270, seconds, |rng| {
        let is_batch = rng.random_ratio(8, 9);
        let call = Call {
            priority: -2 * i8::from(is_batch),
            ..Call::once(CALL)
        };
        (usize::from(is_batch) * rng.random_range(1..replicas), call)
    });
    let cases: [(_, Limits); 2] = [
        ("no queue", |pool| pool.max(12).headroom_percent(25)),
        ("a queue", |pool| pool.max(12).queue(8).max_wait(ms(50))),
    ];
    for (name, limits) in cases {
        let starts = [0, replicas].map(|n| run(n, limits, &arrivals));
        let [one, fleet] = starts.map(|it| served(&arrivals, &it, |call| call.priority == 0));
        println!("flood on {replicas}, {name}: {fleet:.1}% served, one pool {one:.1}%");
        assert!(fleet > one - 2.0);
    }
}

fn backlog(replicas: usize, seconds: u32) {
    let limits: Limits =
        |pool| (pool.max(1000).queue(10_000).rate(40, SECOND)).budget(8000, SECOND * 2);
    // A mean cost of 50 makes the rate the tighter one, and one of 200 the budget.
    for mean in [50, 200] {
        let mut arrivals = arrivals(40, seconds, |rng| {
            let call = Call {
                cost: rng.random_range(0..=mean * 2),
                ..Call::once(CALL)
            };
            (rng.random_range(0..replicas), call)
        });
        for arrival in &mut arrivals {
            arrival.at = Duration::ZERO;
        }
        let starts = run(replicas, limits, &arrivals);
        assert!(peak(&arrivals, &starts, SECOND, |_| 1) <= 40);
        assert!(peak(&arrivals, &starts, SECOND * 2, |call| call.cost) <= 8000);

        // The last window is left out, since the backlog ends in it.
        let end = starts.iter().max().unwrap().unwrap();
        let early = || (arrivals.iter().zip(&starts)).filter(|it| it.1.unwrap() + CALL * 5 < end);
        let cost: usize = early().map(|it| it.0.call.cost).sum();
        let per_second = (early().count() as f64 / 40.0).max(cost as f64 / 4000.0);
        let used = 100.0 * per_second / end.as_secs_f64();
        println!("backlog on {replicas}, mean cost {mean}: {used:.1}% used");
        assert!(used >= 90.0);
    }
}

fn pause(replicas: usize) {
    let arrivals = arrivals(2000, 1, |rng| {
        (rng.random_range(1..replicas), Call::once(ms(1)))
    });
    let starts = in_virtual_time(async {
        let pools = pools(replicas, |pool| pool.max(1000)).await;
        let mut permit = pools[0].acquire().await.unwrap();
        let report = async {
            sleep(CALL).await;
            permit.report(Outcome::Pause(SECOND));
        };
        tokio::join!(feed(&pools, &arrivals[..400]), report).0
    });
    let late = starts.iter().max().unwrap().unwrap().saturating_sub(CALL);
    println!("pause on {replicas}: the last call started {late:?} after it");
    assert!(late < ms(10));
}

fn waits(replicas: usize) {
    for (per_second, round_trips) in [(1, 1), (2000, 2)] {
        let seconds = if per_second == 1 { 5 } else { 1 };
        let arrivals = arrivals(per_second, seconds, |rng| {
            (rng.random_range(0..replicas), Call::once(CALL))
        });
        let starts = run(replicas, |pool| pool.max(1000), &arrivals);
        // Tokio starts each call on a whole millisecond.
        let waits = (arrivals.iter().zip(starts))
            .map(|(it, at)| at.unwrap().saturating_sub(it.at).as_millis());
        let longest = waits.max().unwrap();
        println!("{per_second} calls a second on {replicas}: the longest wait was {longest} ms");
        assert!(longest <= (ROUND_TRIP * round_trips).as_millis());
    }
}

#[test]
fn three_replicas_behave_as_one_pool() {
    plans(3, 10);
    flood(3, 5);
    backlog(3, 10);
    pause(3);
    waits(3);
}

#[test]
#[ignore = "takes minutes; run it with --release"]
fn three_or_fifty_replicas_behave_as_one_pool_in_longer_runs() {
    for replicas in [3, 50] {
        plans(replicas, 60);
        flood(replicas, 30);
        backlog(replicas, 20);
        pause(replicas);
        waits(replicas);
    }
}

#[test]
fn a_thousand_callers_share_their_requests() {
    for replicas in [3, 50] {
        let (requests, calls) = in_virtual_time(async {
            let settings = Settings {
                is_shared: true,
                ..Settings::new(1000, SECOND)
            };
            let mut world = World::settled_with(settings, &vec![0; replicas]).await;
            for caller in 0..1000 {
                world.call_after(CALL * caller / 1000, 0, Call::looping(CALL));
            }
            world.run_for(SECOND).await;
            (world.requests, world.processes[0].tally.admitted)
        });
        println!("callers on {replicas}: {requests} requests for {calls} calls");
        assert!(calls > 9500 && requests * 5 <= calls);
    }
}

#[test]
fn every_tenant_is_served_soon_after_a_long_failover_to_a_stale_copy() {
    for replicas in [3, 50] {
        let last = in_virtual_time(async {
            let settings = Settings {
                is_shared: true,
                ..Settings::new(1000, SECOND * 60)
            };
            let mut world = World::settled_with(settings, &vec![0; replicas]).await;
            let of = |tenant, call| Call {
                tenant: Some((tenant, 1)),
                ..call
            };
            // The copy lacks this call, whose tenant must stay at its limit.
            let copy = world.server.save();
            world.call_after(ms(0), 0, of(replicas, Call::once(SECOND * 60)));
            world.run_for(CALL).await;
            world.lose_data(Some(copy));
            world.replace_server(SECOND * 30);
            world.run_for(SECOND * 30).await;

            world.workers_retry_after = CALL;
            for tenant in 0..=replicas {
                world.call_after(ms(0), tenant % 2 + 1, of(tenant, Call::looping(SECOND * 9)));
            }
            let end = world.now;
            world.run_for(SECOND * 3).await;
            assert_eq!(world.starts.len(), 1 + replicas);
            world.starts[replicas].at.saturating_sub(end)
        });
        println!("failover on {replicas}: the last tenant was served {last:?} after it");
    }
}
