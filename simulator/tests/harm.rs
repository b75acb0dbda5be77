//! Cases in which an adaptive limit could easily do worse than a fixed one.

use bulkhead_simulator::Durations::{Constant, Exponential, LogNormal};
use bulkhead_simulator::Server::{Refuses, Shares, Thrashes};
use bulkhead_simulator::harm::{self, long_calls, short_calls};
use bulkhead_simulator::recovery::{impatient, outage};
use bulkhead_simulator::suites::FAST_AND_SLOW;
use bulkhead_simulator::{Callers, Health, Scenario, Score, Setup, run_adaptive, run_fixed};

const SEED: u64 = 7;

fn with_each_setup(scenario: &Scenario, check: impl Fn(Setup, &[Score])) {
    for setup in Setup::ALL {
        let scenario = scenario.clone().but(|scenario| scenario.setup = setup);
        check(setup, &run_adaptive(&scenario, SEED));
    }
}

#[track_caller]
fn assert_rejects_at_most(share: f64, scenario: &Scenario) {
    with_each_setup(scenario, |setup, scores| {
        let rejected = harm::rejected(scores);
        assert!(rejected <= share, "{setup:?}: {rejected:.3}");
    });
}

#[test]
fn work_is_back_after_a_hang_although_the_server_finishes_abandoned_calls() {
    let scenario = outage(impatient(1000.0).lasting(20.0), Health::Hangs, 10.0);
    let fixed = run_fixed(&scenario, SEED)[2].recovered_in;
    assert!(fixed.is_finite());
    with_each_setup(&scenario, |setup, scores| {
        let adaptive = scores[2].recovered_in;
        assert!(adaptive <= fixed + 10.0, "{setup:?}: {adaptive}, {fixed}");
    });
}

#[test]
fn a_probe_that_a_long_hang_interrupts_does_not_keep_the_limit_low() {
    let shorter = Scenario::healthy(20.0, 2.0, LogNormal);
    for (scenario, seed) in [
        (long_calls(8.0), 102),
        (long_calls(8.0), 103),
        (shorter, 402),
    ] {
        let scenario = scenario.but(|s| (s.timeout, s.setup) = (90.0, Setup::LowPriority));
        let scenario = outage(scenario, Health::Hangs, 300.0);
        let seconds = run_adaptive(&scenario, seed)[2].recovered_in;
        assert!(seconds < 60.0, "seed {seed}: {seconds}");
    }
}

#[test]
fn a_few_lucky_calls_after_a_hang_do_not_keep_the_limit_low() {
    let scenario = Scenario::steady(Thrashes, FAST_AND_SLOW, 64, 2.0).ailing(Health::Hangs, 30.0);
    let seconds = run_adaptive(&scenario, 8)[2].recovered_in;
    assert!(seconds < 10.0, "{seconds}");
}

#[test]
fn long_calls_are_served_again_soon_after_a_minute_of_429s() {
    for share in [1.0, 0.5] {
        let scenario = long_calls(8.0).then(60.0, |phase| phase.health = Health::Flaky(share));
        let scenario = scenario.then(60.0, |_| {}).then(120.0, |_| {});
        with_each_setup(&scenario, |setup, scores| {
            assert!(scores[3].rejected < 0.1, "{setup:?}: {:.2?}", scores[3]);
        });
    }
}

#[test]
fn long_calls_are_not_rejected_from_cold() {
    assert_rejects_at_most(0.02, &long_calls(8.0));
    assert_rejects_at_most(0.02, &Scenario::healthy(4.0, 60.0, Constant));
}

#[test]
fn a_busy_service_is_not_rejected_from_cold_although_its_first_answers_are_the_fast_ones() {
    let scenario = short_calls(5000.0, LogNormal).lasting(20.0);
    let scenario = scenario.but(|scenario| scenario.setup = Setup::Weights);
    for seed in [5, 16, 203] {
        let rejected = harm::rejected(&run_adaptive(&scenario, seed));
        assert!(rejected <= 0.05, "seed {seed}: {rejected:.3}");
    }
}

#[test]
fn a_dependency_that_turns_slow_and_keeps_up_is_not_searched_for_a_queue() {
    let scenario = short_calls(200.0, Exponential).lasting(30.0);
    let scenario = scenario.then(90.0, |phase| phase.call *= 3.0);
    with_each_setup(&scenario, |setup, scores| {
        assert!(scores[1].rejected < 0.001, "{setup:?}: {:.3?}", scores[1]);
    });
}

#[test]
fn one_odd_reading_of_slow_calls_does_not_start_a_search_for_a_queue() {
    for (setup, seed) in [(Setup::Queue, 503), (Setup::LowPriority, 53)] {
        let scenario = harm::swinging(long_calls(4.0), 4.0, 300.0).but(|s| s.setup = setup);
        let rejected = harm::rejected(&run_adaptive(&scenario, seed));
        assert!(rejected < 0.02, "{setup:?}: {rejected}");
    }
}

#[test]
fn a_min_that_fits_the_slow_spells_spares_calls_when_latency_swings_tenfold() {
    let swinging = harm::swinging(short_calls(500.0, Exponential), 10.0, 20.0);
    for (setup, seed) in [(Setup::Plain, 709), (Setup::Queue, 719)] {
        // In a slow spell, 250 calls run on average.
        let scenario = swinging.clone().but(|s| (s.setup, s.min) = (setup, 300));
        let rejected = harm::rejected(&run_adaptive(&scenario, seed));
        assert!(rejected < 0.001, "{setup:?}: {rejected}");
    }
}

#[test]
fn a_small_dependency_recovers_from_quick_failures_and_sooner_if_they_are_ignored() {
    let failing = Scenario::steady(Refuses, FAST_AND_SLOW, 6, 2.0).ailing(Health::FailsFast, 10.0);
    for (ignores_failures, seconds) in [(false, 75.0), (true, 15.0)] {
        let scenario = failing.clone().but(|scenario| {
            scenario.ignores_failures = ignores_failures;
            scenario.phases[2].seconds = 90.0;
        });
        let recovered_in = |seed| run_adaptive(&scenario, seed)[2].recovered_in;
        // Of seeds 595 to 699, these recover slowest: four if unreported, and the last if ignored.
        let worst = [605, 620, 676, 696, 667]
            .map(recovered_in)
            .into_iter()
            .fold(0.0, f64::max);
        println!("ignored: {ignores_failures}; the slowest recovery took {worst} s");
        assert!(worst <= seconds);
    }
}

#[test]
fn a_lone_key_or_a_low_priority_raises_the_limit_as_other_calls_do() {
    assert_rejects_at_most(0.02, &short_calls(1000.0, Constant).lasting(30.0));
}

#[test]
fn a_mix_of_very_fast_and_very_slow_calls_is_not_rejected() {
    assert_rejects_at_most(0.02, &harm::fast_or_slow(60.0, 0.3, 2.0));
}

#[test]
fn timeouts_that_only_cut_off_the_slow_calls_are_no_outage() {
    let scenario = harm::fast_or_slow(60.0, 0.3, 2.0).lasting(120.0);
    assert_rejects_at_most(0.02, &scenario.but(|scenario| scenario.timeout = 1.0));
}

#[test]
fn short_calls_are_served_again_within_a_minute_of_streams_filling_the_pool() {
    for streams in [40, 200] {
        with_each_setup(&harm::with_streams(streams), |setup, scores| {
            assert!(scores[2].rejected < 0.01, "{setup:?}: {:.2?}", scores[2]);
        });
    }
}

#[test]
fn only_the_first_of_many_bursts_is_rejected() {
    assert_rejects_at_most(0.02, &harm::bursts(150, 0.0));
}

#[test]
fn latency_that_changes_whatever_the_load_costs_few_calls() {
    assert_rejects_at_most(0.04, &harm::cooling_cache(100.0, 0.2));
    let swinging = harm::swinging(short_calls(200.0, LogNormal), 4.0, 20.0);
    assert_rejects_at_most(0.04, &swinging);
}

#[test]
fn tenants_that_are_always_refused_do_not_shut_out_the_others() {
    assert_rejects_at_most(0.02, &harm::barring(1, 3).lasting(30.0));
    assert_rejects_at_most(0.05, &harm::barring(2, 5).lasting(30.0));
}

#[test]
fn refusals_that_fall_on_every_tenant_still_cut_the_limit() {
    for tenants in [2, 10, 60, 5000] {
        let scenario = Scenario::steady(Refuses, Exponential, 16, 3.0).lasting(20.0);
        let score = run_adaptive(&scenario.but(|scenario| scenario.tenants = tenants), SEED)[0];
        assert!(
            score.is_good() && score.refused < 0.1,
            "{tenants}: {score:.2?}"
        );
    }
}

#[test]
fn a_queue_that_never_reaches_the_limit_is_found_in_the_end() {
    let scenario = Scenario::steady(Shares, Exponential, 64, 0.9).lasting(10.0);
    let scenario = scenario.but(|scenario| scenario.callers = Callers::Looping);
    let quarter = |scenario: Scenario| scenario.then(40.0, |phase| phase.workers = 16);
    let scores = run_adaptive(&quarter(quarter(scenario)), SEED);
    assert!(scores[2].is_good(), "{scores:.2?}");
}
