use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_core::sizing::{Advice, Recording};
use bulkhead_core::{Config, Pool, PoolBuilder};
use bulkhead_examples::{Arrival, Traffic};
use bulkhead_testing::Sandbox;

use crate::support::*;

/// How many of the calls `pool` rejects. It has no deadlines, so no clock is needed.
fn replay(pool: &Pool, arrivals: &[Arrival]) -> usize {
    let (mut running, mut rejected) = (BTreeMap::new(), 0);
    for (call, &Arrival { at, lasts }) in arrivals.iter().enumerate() {
        while running
            .first_key_value()
            .is_some_and(|(&(end, _), _)| end <= at)
        {
            running.pop_first();
        }
        match pool.try_acquire() {
            Ok(permit) => drop(running.insert((at + lasts, call), permit)),
            Err(_) => rejected += 1,
        }
    }
    rejected
}

fn assert_advice_fits_fresh_traffic(traffic: Traffic) {
    let [recorded, fresh] = [1, 2].map(|seed| traffic.arrivals(seed, Duration::from_secs(3600)));
    let observing = sized(1).enforce(false).build().unwrap();
    let recording = Recording::start([observing.clone()]);
    assert_eq!(replay(&observing, &recorded), 0);
    let Some(Advice::Max(advised)) = recording.report(0.001).unwrap().advice("test") else {
        panic!("there is no advice");
    };

    let meets_target = |max, arrivals: &[Arrival]| {
        replay(&sized(max).build().unwrap(), arrivals) * 1000 <= arrivals.len()
    };
    assert!(meets_target(advised, &recorded) && !meets_target(advised - 1, &recorded));
    let near: Vec<_> = (advised / 2..advised * 2).collect();
    let smallest = near[near.partition_point(|&max| !meets_target(max, &fresh))];
    println!(
        "advised {advised}; the smallest that meets the target on fresh traffic is {smallest}"
    );
    assert!(advised.abs_diff(smallest) <= (smallest / 10).max(1));
}

#[test]
fn advice_fits_steady_traffic() {
    assert_advice_fits_fresh_traffic(Traffic::steady(50.0));
}

#[test]
fn advice_fits_fivefold_bursts() {
    assert_advice_fits_fresh_traffic(Traffic::steady(50.0).with_bursts(250.0));
}

#[test]
fn advice_fits_long_tailed_durations() {
    assert_advice_fits_fresh_traffic(Traffic {
        long_tailed: true,
        ..Traffic::steady(50.0)
    });
}

fn bursts(pool: &Pool, at_once: usize, times: usize) {
    for _ in 0..times {
        let _permits: Vec<_> = (0..at_once).map(|_| pool.try_acquire()).collect();
    }
}

fn advice(builder: PoolBuilder, traffic: impl FnOnce(&Pool)) -> Advice {
    let pool = builder.build().unwrap();
    bursts(&pool, 9, 100);
    let recording = Recording::start([pool.clone()]);
    traffic(&pool);
    recording.report(0.25).unwrap().advice("test").unwrap()
}

#[test]
fn the_report_says_why_it_has_no_advice() {
    assert_eq!(
        advice(sized(9), |pool| bursts(pool, 1, 199)),
        Advice::TooLittleTraffic
    );
    assert_eq!(
        advice(sized(9), |pool| bursts(pool, 1, 200)),
        Advice::Max(1)
    );
    assert_eq!(
        advice(sized(2), |pool| bursts(pool, 4, 50)),
        Advice::HiddenByLimit
    );
    assert_eq!(advice(sized(3), |pool| bursts(pool, 4, 50)), Advice::Max(3));
    assert_eq!(
        advice(sized(9).queue(1), |pool| bursts(pool, 4, 50)),
        Advice::Unsuitable
    );
    assert_eq!(
        advice(sized(9).max_per_key(5), |pool| bursts(pool, 4, 50)),
        Advice::Unsuitable
    );
    let heavy = |pool: &Pool| drop(pool.claim().weight(2).try_acquire());
    assert_eq!(advice(sized(9), heavy), Advice::Unsuitable);
    assert_eq!(
        advice(sized(1 << 20), |pool| bursts(pool, 100_000, 1)),
        Advice::Unsuitable
    );
    assert_eq!(
        advice(sized(1 << 20), |pool| bursts(pool, 80_000, 1)),
        Advice::Max(60_000)
    );
    let closed = |pool: &Pool| {
        bursts(pool, 4, 50);
        pool.close();
        bursts(pool, 4, 50);
    };
    assert_eq!(advice(sized(9), closed), Advice::Max(3));
}

#[test]
fn recordings_may_overlap_and_a_target_must_be_a_share() {
    let pool = sized(9).build().unwrap();
    let first = Recording::start([pool.clone()]);
    bursts(&pool, 8, 1000);
    let second = Recording::start([pool.clone()]);
    drop(first);
    bursts(&pool, 2, 1000);
    assert_eq!(
        second.report(0.1).unwrap().advice("test"),
        Some(Advice::Max(2))
    );
    for target in [0.0, 1.0, -0.1, f64::NAN] {
        assert_says(&second.report(target).unwrap_err(), &["such as 0.001"]);
    }
}

#[tokio::test]
async fn the_table_has_each_parents_total_and_config_reads_the_settings() {
    let _sandbox = Sandbox::new();
    let db = Pool::builder("db").max(50).register().unwrap();
    let [orders, exports] = [("orders", 2), ("v2.exports", 9)].map(|(name, n)| {
        Pool::builder(name)
            .parent("db")
            .reserved(n)
            .max(20)
            .register()
            .unwrap()
    });
    let everything = Recording::start([db.clone(), orders.clone(), exports.clone()]);
    let partial = Recording::start([db.clone(), orders.clone()]);
    bursts(&orders, 5, 1000);
    assert_eq!(
        everything.report(0.01).unwrap().advice("db"),
        Some(Advice::MembersUnknown)
    );
    bursts(&exports, 3, 2000);
    assert_eq!(
        partial.report(0.01).unwrap().advice("db"),
        Some(Advice::MembersUnknown)
    );

    let report = everything.report(0.01).unwrap();
    let table = [
        "pool                       calls    max now  to reject at most 0.01 of calls",
        "db (total)                 11000         50  max = 8",
        "orders (in db)              5000         20  max = 5",
        "v2.exports (in db)          6000         20  max = 3",
    ];
    assert_eq!(report.to_string().lines().collect::<Vec<_>>(), table);
    Config::from_toml(&report.to_toml())
        .unwrap()
        .apply()
        .unwrap();
    assert_eq!(
        [db, orders, exports].map(|pool| pool.stats().max),
        [8, 5, 3]
    );
}

#[test]
fn a_report_says_when_an_adaptive_limit_hid_the_demand() {
    let pool = sized(500).adaptive(true).build().unwrap();
    let recording = Recording::start([pool.clone()]);
    let (permits, _) = exhaust(&pool);
    assert!(permits.len() < 500);

    let report = recording.report(0.001).unwrap();
    assert_eq!(report.advice("test"), Some(Advice::HiddenByAdaptiveLimit));
    assert_says(&report, &["an adaptive limit hid the demand"]);
}
