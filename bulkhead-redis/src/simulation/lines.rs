//! Waiters that are stopped now by their key and now by the pool, and so move between two lines.

use std::time::Duration;

use bulkhead_core::PoolBuilder;
use rand::RngExt;

use super::world::{Call, World};
use super::{in_virtual_time, ms};
use crate::protocol::replica::Settings;

const PLAN: usize = 1;

/// Each replica has one worker for each tenant that `tenants_of` gives it.
async fn busy_fleet(
    seed: u64,
    replicas: usize,
    limits: fn(PoolBuilder) -> PoolBuilder,
    tenants_of: fn(usize) -> Vec<usize>,
) -> World {
    let settings = Settings {
        is_shared: true,
        ..Settings::new(1000, ms(1000))
    };
    let mut world = World::new(seed, settings);
    world.limits = Box::new(limits);
    for _ in 0..replicas {
        world.spawn(20);
    }
    world.run_for(ms(2200)).await;
    for replica in 0..replicas {
        for tenant in tenants_of(replica) {
            let call = Call {
                tenant: Some((tenant, PLAN)),
                ..Call::looping(ms(world.rng.random_range(50..150)))
            };
            let delay = ms(world.rng.random_range(0..100));
            world.call_after(delay, replica, call);
        }
    }
    world
}

#[test]
fn a_waiter_that_changes_lines_keeps_its_turn() {
    for seed in 0..4 {
        in_virtual_time(async {
            let mut world = busy_fleet(seed, 8, |pool| pool.max(1), |it| vec![it % 2]).await;
            world.run_for(ms(5000)).await;
            let served = || world.processes.iter().map(|it| it.tally.admitted);
            let (least, most) = (served().min().unwrap(), served().max().unwrap());
            assert!(least + 1 >= most && least > 0, "{least} to {most}");
        });
    }
}

#[test]
fn waiters_do_not_call_on_each_other_while_a_recovery_stops_them_all() {
    in_virtual_time(async {
        let limits = |pool: PoolBuilder| pool.max(8).rate(20, Duration::from_secs(1));
        let mut world = busy_fleet(1, 12, limits, |_| vec![0, 1, 2]).await;
        world.run_for(ms(1000)).await;
        // The books cannot be whole without the report of a holder.
        let holder = world.starts.last().unwrap().process;
        world.processes[holder].is_dead = true;
        let books = world.processes[holder].keys.books[0].clone();
        world.server.evict(&books);
        world.run_for(ms(1000)).await;

        let (starts, requests) = (world.starts.len(), world.requests);
        world.run_for(ms(1000)).await;
        assert_eq!(world.starts.len(), starts);
        // Each survivor polls ten times.
        let requests = world.requests - requests;
        assert!(requests < 11 * 15, "{requests}");
    });
}
