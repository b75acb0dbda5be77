//! The books as they are stored. `books-format-1.txt` is never edited: every release must read it.

use std::collections::BTreeMap;

use bulkhead_core::Outcome;

use super::world::{Call, World};
use super::{in_virtual_time, ms};
use crate::protocol::replica::Settings;

type Hashes = BTreeMap<String, BTreeMap<String, String>>;

const BOOKS: &str = "bulkhead:{shop:vendor}:books";

/// Each line is a key, a field and its value, with tabs between them.
fn sample() -> Hashes {
    let mut hashes = Hashes::new();
    for line in include_str!("books-format-1.txt").lines() {
        let [key, field, value] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        (hashes.entry(key.into()).or_default()).insert(field.into(), value.replace('"', ""));
    }
    hashes
}

fn world(seed: u64) -> World {
    let settings = Settings {
        is_shared: true,
        ..Settings::new(10, ms(60_000))
    };
    let mut world = World::new(seed, settings);
    world.limits = Box::new(|pool| {
        let pool = pool.max(10).rate(50, ms(60_000)).budget(1000, ms(60_000));
        pool.budget_per_key(500, ms(60_000))
    });
    world
}

fn call(tenant: usize, plan: usize, cost: usize) -> Call {
    Call {
        tenant: Some((tenant, plan)),
        cost,
        ..Call::once(ms(50_000))
    }
}

/// Tenant 1 holds two permits and has a waiter, 2 has spent its budget, 3 is paused, and a costly call
/// waits for the pool's budget.
async fn busy_world() -> World {
    let mut world = world(1);
    world.spawn(5);
    world.spawn(5);
    world.run_for(ms(2000)).await;
    let calls = [(0, 1, 2, 10), (1, 1, 2, 20), (0, 2, 9, 500), (1, 1, 2, 1)];
    for (replica, tenant, plan, cost) in calls {
        world.call_after(ms(0), replica, call(tenant, plan, cost));
        world.run_for(ms(1000)).await;
    }
    let mut forced = world.processes[0].pool.claim().key(3).cost(0).force();
    forced.report(Outcome::PauseKey(ms(30_000)));
    drop(forced);
    world.call_after(ms(0), 1, call(4, 1, 480));
    world.run_for(ms(50)).await;
    world
}

#[test]
fn the_books_are_written_as_in_the_sample() {
    let written = in_virtual_time(async {
        let world = busy_world().await;
        let keys = world.processes[0].keys.all().into_iter();
        let keys = keys.filter(|key| world.server.has(world.now, key));
        (keys.map(|key| (key.to_owned(), world.server.hash(key)))).collect::<Hashes>()
    });
    // Ids and times may differ, but not the words that hold them.
    let shapes = |hashes: Hashes| {
        let books = hashes.into_iter().filter(|(key, _)| key.starts_with(BOOKS));
        let fields =
            books.flat_map(|(key, hash)| hash.into_iter().map(move |it| (key.clone(), it)));
        let marks = |value: String| value.replace(|c: char| c.is_ascii_hexdigit(), "");
        (fields.map(|(key, (field, value))| (key, field, marks(value)))).collect::<Vec<_>>()
    };
    assert_eq!(shapes(written), shapes(sample()));
}

#[test]
fn a_new_replica_keeps_to_all_that_the_sample_has() {
    in_virtual_time(async {
        let mut world = world(2);
        world.run_for(ms(6050)).await;
        world.server.load_hashes(sample());
        world.spawn(0);
        // The sample's replicas are silent by then, and no longer keep it from joining.
        world.run_for(ms(4000)).await;
        let cases = [
            (call(1, 2, 1), false),
            (call(1, 3, 0), true),
            (call(2, 9, 1), false),
            (call(3, 9, 0), false),
            (call(5, 9, 471), false),
            (call(5, 9, 470), true),
        ];
        for (call, is_admitted) in cases {
            let before = world.starts.len();
            world.call_after(ms(0), 0, call);
            world.run_for(ms(10)).await;
            assert_eq!(world.starts.len() > before, is_admitted, "{call:?}");
        }
    });
}

#[test]
fn books_of_a_later_format_are_left_alone() {
    let mut later = sample();
    let heading = later.get_mut(BOOKS).unwrap().get_mut("books").unwrap();
    heading.replace_range(..1, "2");
    in_virtual_time(async {
        let mut world = world(2);
        world.run_for(ms(6050)).await;
        world.server.load_hashes(later.clone());
        world.spawn(0);
        world.run_for(ms(20)).await;
        assert!(!world.processes[0].capped.status().connected);
        assert_eq!(world.server.hash(BOOKS), later[BOOKS]);
    });
}

#[test]
fn keys_leave_within_seconds_of_their_last_charge_even_if_their_replica_has_died() {
    for has_died in [false, true] {
        in_virtual_time(async {
            let mut world = world(1);
            world.limits = Box::new(|pool| pool.rate_per_key(1, ms(1000)));
            world.spawn(0);
            world.spawn(0);
            world.run_for(ms(2000)).await;
            let stored = |world: &World| {
                let buckets = world.processes[0].keys.books[1..].iter();
                buckets
                    .map(|key| world.server.hash(key).len() - 1)
                    .sum::<usize>()
            };
            for tenant in 0..900 {
                let takes = ms(1);
                world.call_after(
                    ms(0),
                    0,
                    Call {
                        takes,
                        ..call(tenant, 1, 1)
                    },
                );
            }
            world.run_for(ms(100)).await;
            assert_eq!(stored(&world), 900);
            world.processes[0].is_dead = has_died;
            world.run_for(ms(2000)).await;
            assert_eq!(stored(&world), 0);
        });
    }
}

#[test]
fn crowded_keys_are_asked_about_a_few_at_a_time_and_nothing_is_lost_or_entered_twice() {
    const KEYS: usize = 50;
    in_virtual_time(async {
        let mut world = world(1);
        world.settings.limit = 1000;
        world.limits = Box::new(|pool| pool.budget(100, ms(60_000)));
        for _ in 0..12 {
            world.spawn(KEYS);
        }
        let newcomer = world.spawn(0);
        world.run_for(ms(2000)).await;
        for replica in 0..newcomer {
            for tenant in 0..KEYS {
                world.call_after(ms(0), replica, call(tenant, 1, 0));
            }
            world.run_for(ms(20)).await;
        }
        let mut forced = world.processes[newcomer].pool.claim().cost(70).force();
        world.run_for(ms(20)).await;

        let (requests, starts) = (world.processes[newcomer].heard_at.len(), world.starts.len());
        world.stalled_until = world.now + ms(5);
        for tenant in 0..KEYS {
            world.call_after(ms(0), newcomer, call(tenant, 20, 1));
        }
        world.run_for(ms(2)).await;
        forced.set_cost(30);
        world.run_for(ms(50)).await;
        assert_eq!(world.starts.len(), starts + KEYS);
        assert!(world.processes[newcomer].heard_at.len() > requests + 5);
        for (cost, started) in [(21, KEYS), (20, KEYS + 1)] {
            world.call_after(ms(0), newcomer, call(KEYS, 1, cost));
            world.run_for(ms(5)).await;
            assert_eq!(world.starts.len(), starts + started);
        }
    });
}
