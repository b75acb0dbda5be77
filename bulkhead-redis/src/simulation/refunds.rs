//! A refund must never take away another call's charge that counts for longer than its own.

use std::time::Duration;

use super::world::{Call, ROUND_TRIP, World};
use super::{in_virtual_time, ms};
use crate::protocol::replica::Settings;

const WINDOW: Duration = ms(6400);

/// Two replicas with a budget of 100.
async fn pair() -> World {
    let settings = Settings {
        is_shared: true,
        ..Settings::new(10, ms(60_000))
    };
    let mut world = World::new(1, settings);
    world.limits = Box::new(|pool| pool.budget(100, WINDOW));
    world.spawn(0);
    world.spawn(0);
    world.run_for(ms(2200)).await;
    world
}

/// The first replica sends a charge of nothing, as soon as its line is free.
fn send_request(world: &mut World) {
    drop(world.processes[0].pool.claim().cost(0).force());
    world.drive(0, None);
}

async fn is_admitted(world: &mut World, replica: usize, cost: usize) -> bool {
    let (before, call) = (world.starts.len(), Call::once(ms(1)));
    world.call_after(ms(0), replica, Call { cost, ..call });
    world.run_for(ms(5)).await;
    world.starts.len() > before
}

#[test]
fn a_refund_spares_later_charges_after_a_slow_answer() {
    for is_surcharge in [false, true] {
        in_virtual_time(async {
            let mut world = pair().await;
            let pool = world.processes[0].pool.clone();
            let running = is_surcharge.then(|| pool.claim().cost(0).force());
            world.run_for(ms(5)).await;
            // After an answer that took 300 ms, the next request's charges count from 900 ms ahead.
            world.stalled_until = world.now + ms(300);
            send_request(&mut world);
            world.run_for(ms(100)).await;
            send_request(&mut world);
            world.run_for(ms(200) + ROUND_TRIP * 3 / 4).await;
            // That request is under way, so this charge goes with the one after it.
            let mut call = running.unwrap_or_else(|| pool.claim().cost(60).force());
            call.set_cost(60);
            world.run_for(ms(880)).await;

            assert!(is_admitted(&mut world, 1, 40).await);
            call.set_cost(0);
            world.run_for(WINDOW.saturating_sub(ms(400))).await;
            assert!(!is_admitted(&mut world, 0, 61).await);
            assert!(is_admitted(&mut world, 0, 60).await);
        });
    }
}

#[test]
fn a_refund_spares_later_charges_after_the_servers_clock_is_set_back() {
    // In the same request as its charge, or in a later one.
    for delay in [ms(0), ms(5)] {
        in_virtual_time(async {
            let mut world = pair().await;
            let pool = world.processes[0].pool.clone();
            assert!(is_admitted(&mut world, 1, 40).await);
            send_request(&mut world);
            world.run_for(ROUND_TRIP * 3 / 4).await;
            world.server.clock -= ms(900);
            let mut call = pool.claim().cost(60).force();
            world.run_for(delay).await;
            call.set_cost(0);
            world.run_for(ms(5)).await;
            assert!(!is_admitted(&mut world, 0, 61).await);
            assert!(is_admitted(&mut world, 0, 60).await);
        });
    }
}

#[test]
fn a_charge_that_lapsed_before_redis_heard_of_it_is_not_refunded() {
    in_virtual_time(async {
        let mut world = pair().await;
        assert!(is_admitted(&mut world, 0, 1).await);
        world.processes[0].cut_off_until = Duration::MAX;
        let mut call = world.processes[0].pool.claim().cost(60).force();
        world.run_for(WINDOW * 2).await;
        let heard = world.processes[0].heard_at.len();
        world.processes[0].cut_off_until = Duration::ZERO;
        while world.processes[0].heard_at.len() == heard {
            world.run_for(ms(1)).await;
        }
        assert!(is_admitted(&mut world, 1, 100).await);
        call.set_cost(0);
        world.run_for(ms(20)).await;
        assert!(!is_admitted(&mut world, 0, 1).await);
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_charge_that_was_too_large_to_send_is_not_refunded() {
    const LARGEST: usize = 10_usize.pow(13);
    in_virtual_time(async {
        let mut world = pair().await;
        let mut call = world.processes[0].pool.claim().cost(LARGEST * 2).force();
        world.run_for(ms(5)).await;
        call.set_cost(LARGEST);
        world.run_for(ms(5)).await;
        assert!(!is_admitted(&mut world, 1, 1).await);
    });
}
