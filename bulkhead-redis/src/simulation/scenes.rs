//! One fault at a time, where its timing matters.

use std::time::Duration;

use super::world::{Call, World};
use super::{in_virtual_time, ms};
use crate::protocol::replica::Event;

/// Makes calls at once, and gives how many of them are admitted within 50 ms.
async fn admitted(world: &mut World, process: usize, calls: usize, takes: Duration) -> usize {
    let before = world.processes[process].tally.admitted;
    (0..calls).for_each(|_| world.call_after(Duration::ZERO, process, Call::once(takes)));
    world.run_for(ms(50)).await;
    world.processes[process].tally.admitted - before
}

#[test]
fn a_killed_holders_permits_come_back_after_its_lease_and_longest_call() {
    in_virtual_time(async {
        let mut world = World::settled(10, &[0, 0]).await;
        assert_eq!(admitted(&mut world, 0, 10, ms(1000)).await, 10);
        world.processes[0].is_dead = true;
        world.run_for(ms(3800)).await;
        assert_eq!(admitted(&mut world, 1, 10, ms(10)).await, 0);
        world.run_for(ms(200)).await;
        assert_eq!(admitted(&mut world, 1, 10, ms(100)).await, 10);
    });
}

#[test]
fn a_healthy_call_far_beyond_longest_call_stays_counted() {
    in_virtual_time(async {
        let mut world = World::settled(1, &[0, 0]).await;
        assert_eq!(admitted(&mut world, 0, 1, ms(60_000)).await, 1);
        world.run_for(ms(59_000)).await;
        assert_eq!(admitted(&mut world, 1, 1, ms(10)).await, 0);
    });
}

#[test]
fn clocks_need_not_agree() {
    in_virtual_time(async {
        let mut world = World::settled(2, &[0, 0]).await;
        assert_eq!(admitted(&mut world, 0, 2, ms(1000)).await, 2);
        // Redis falls a day behind the replicas.
        world.server.clock -= ms(86_400_000);
        assert_eq!(admitted(&mut world, 1, 2, ms(100)).await, 0);
        world.run_for(ms(1000)).await;
        assert_eq!(admitted(&mut world, 1, 3, ms(100)).await, 2);
    });
}

#[test]
fn a_lost_wake_up_delays_a_waiter_by_one_poll() {
    in_virtual_time(async {
        let mut world = World::settled(1, &[0, 1]).await;
        world.loses_hints = true;
        assert_eq!(admitted(&mut world, 0, 1, ms(300)).await, 1);
        assert_eq!(admitted(&mut world, 1, 1, ms(10)).await, 0);
        world.run_for(ms(200 + 105)).await;
        assert_eq!(world.processes[1].tally.admitted, 1);
    });
}

#[test]
fn a_lost_message_is_sent_again_within_120_ms() {
    in_virtual_time(async {
        let mut world = World::settled(1, &[1, 0]).await;
        world.processes[0].cut_off_until = world.now + ms(1);
        assert_eq!(admitted(&mut world, 0, 1, ms(10)).await, 0);
        world.run_for(ms(70)).await;
        assert_eq!(world.processes[0].tally.admitted, 1);
    });
}

#[test]
fn a_process_that_wakes_after_its_lease_admits_nothing() {
    in_virtual_time(async {
        let mut world = World::settled(10, &[10, 0]).await;
        (0..20).for_each(|_| world.call_after(Duration::ZERO, 0, Call::looping(ms(100))));
        world.run_for(ms(50)).await;
        world.processes[0].paused_until = world.now + ms(5000);
        world.run_for(ms(4500)).await;
        assert_eq!(admitted(&mut world, 1, 10, ms(1000)).await, 10);
        world.run_for(ms(1000)).await;
        assert_eq!(world.peak, 10);
    });
}

#[test]
fn after_a_loss_only_what_survivors_held_circulates() {
    in_virtual_time(async {
        let mut world = World::settled(10, &[0, 0, 0]).await;
        assert_eq!(admitted(&mut world, 0, 6, ms(1000)).await, 6);
        assert_eq!(admitted(&mut world, 1, 4, ms(700)).await, 4);
        world.processes[0].is_dead = true;
        world.server.load(None);
        world.run_for(ms(1500)).await;
        assert_eq!(admitted(&mut world, 2, 10, ms(100)).await, 4);
        world.run_for(ms(3100)).await;
        assert_eq!(admitted(&mut world, 2, 10, ms(100)).await, 10);
    });
}

#[test]
fn a_long_outage_is_followed_only_by_the_quiet_second() {
    in_virtual_time(async {
        let mut world = World::settled(10, &[0, 0]).await;
        world.down_until = world.now + ms(10_000);
        world.run_for(ms(11_300)).await;
        assert_eq!(admitted(&mut world, 0, 10, ms(100)).await, 10);
    });
}

#[test]
fn the_smallest_limit_holds_until_its_replica_raises_it_or_dies() {
    in_virtual_time(async {
        let mut world = World::settled(10, &[0, 0]).await;
        for (limit, holds) in [(3, 3), (20, 10), (5, 5)] {
            world.drive(1, Some(Event::SetLimit(limit)));
            world.run_for(ms(600)).await;
            assert_eq!(admitted(&mut world, 0, 12, ms(100)).await, holds);
        }
        world.processes[1].is_dead = true;
        world.run_for(ms(4600)).await;
        assert_eq!(admitted(&mut world, 0, 12, ms(100)).await, 10);
    });
}

#[test]
fn replicas_that_fell_short_in_the_same_millisecond_do_not_wait_for_each_other() {
    in_virtual_time(async {
        let mut world = World::settled(1, &[0, 1, 1]).await;
        assert_eq!(admitted(&mut world, 0, 1, ms(100)).await, 1);
        for process in [1, 2] {
            world.call_after(Duration::ZERO, process, Call::once(ms(10)));
        }
        world.run_for(ms(100)).await;
        assert_eq!(
            [1, 2].map(|index| world.processes[index].tally.admitted),
            [1, 1]
        );
    });
}
