//! A quick part of the grid, and of what lies beyond it, on a real pool.

use bulkhead_simulator::Durations::{Constant, Exponential};
use bulkhead_simulator::Server::{Queues, Refuses, Shares, Thrashes};
use bulkhead_simulator::suites::{self, FAST_AND_SLOW};
use bulkhead_simulator::{
    Callers, Health, Scenario, Score, Setup, Summary, run_adaptive, run_fixed,
};

const SEED: u64 = 7;

fn last_phase(scenario: &Scenario) -> Score {
    run_adaptive(scenario, SEED).pop().unwrap()
}

#[track_caller]
fn assert_good(scenario: &Scenario) {
    for score in run_adaptive(scenario, SEED) {
        assert!(score.is_good(), "{}: {score:.2?}", scenario.name());
    }
}

fn overloaded() -> Scenario {
    Scenario::steady(Thrashes, Exponential, 12, 2.0)
}

#[test]
fn overload_is_handled_well_on_each_kind_of_server() {
    for server in [Queues, Shares, Thrashes, Refuses] {
        assert_good(&Scenario::steady(server, FAST_AND_SLOW, 12, 2.0));
    }
}

#[test]
fn the_limit_follows_capacity_down_and_up() {
    let scenario = Scenario::steady(Shares, Exponential, 24, 1.5).losing_capacity();
    for score in run_adaptive(&scenario, SEED) {
        assert!(score.is_good() && score.adapted_in < 10.0, "{score:.2?}");
    }
}

#[test]
fn a_dependency_that_is_only_slower_keeps_its_limit() {
    for seed in 1..=5 {
        let slower = |server| {
            let scenario = Scenario::steady(server, Exponential, 12, 2.0).slowing();
            run_adaptive(&scenario, seed)[1]
        };
        for score in [Queues, Shares].map(slower) {
            assert!(score.is_good(), "seed {seed}: {score:.2?}");
        }
        // This server loses output on both sides of the best limit, so the search itself costs more.
        let score = slower(Thrashes);
        assert!(score.useful >= 0.75, "seed {seed}: {score:.2?}");
    }
}

#[test]
fn work_that_callers_have_abandoned_is_not_taken_for_the_usual_latency() {
    let scenario = Scenario::steady(Thrashes, FAST_AND_SLOW, 6, 3.0);
    let scenario = scenario.but(|scenario| scenario.finishes_abandoned_work = true);
    for seed in 1..=10 {
        let score = run_adaptive(&scenario, seed)[0];
        assert!(score.useful >= 0.75, "seed {seed}: {score:.2?}");
    }
}

#[test]
fn calls_that_end_in_waves_do_not_collapse_the_limit() {
    assert_good(&Scenario::steady(Queues, Constant, 256, 5.0).lasting(6.0));
}

#[test]
fn healthy_traffic_is_not_rejected_even_if_some_is_always_refused() {
    for health in [Health::Well, Health::Flaky(0.1)] {
        let mut scenario = Scenario::steady(Queues, FAST_AND_SLOW, 12, 0.6);
        scenario.phases[0].health = health;
        let score = last_phase(&scenario);
        assert!(score.rejected < 0.002, "{health:?}: {score:.4?}");
    }
}

#[test]
fn few_calls_are_sent_only_to_be_refused() {
    let score = last_phase(&Scenario::steady(Refuses, Exponential, 8, 3.0));
    assert!(score.is_good() && score.refused < 0.05, "{score:.2?}");
}

#[test]
fn work_resumes_after_unclassified_failures_and_after_a_hang() {
    for (health, lasts, within) in [(Health::FailsFast, 10.0, 10.0), (Health::Hangs, 30.0, 20.0)] {
        let score = last_phase(&overloaded().ailing(health, lasts));
        assert!(score.recovered_in <= within, "{health:?}: {score:.2?}");
    }
}

#[test]
fn it_holds_for_other_callers_weights_and_time_scales() {
    let changes: [fn(&mut Scenario); 6] = [
        |scenario| (scenario.callers, scenario.load) = (Callers::Looping, 5.0),
        |scenario| scenario.callers = Callers::Retrying,
        |scenario| scenario.setup = Setup::Queue,
        |scenario| scenario.setup = Setup::Weights,
        |scenario| scenario.time_scale = 0.04,
        |scenario| scenario.time_scale = 400.0,
    ];
    for change in changes {
        let mut scenario = overloaded().lasting(60.0);
        change(&mut scenario);
        assert_good(&scenario);
    }
}

#[test]
fn replicas_do_not_build_on_each_others_queues() {
    assert_good(&Scenario::steady(Queues, Exponential, 32, 1.5).replicated(3));
}

#[test]
fn the_simulator_agrees_with_erlangs_loss_formula() {
    // Eight erlangs offered to four workers lose 57.5% of their calls.
    let score = run_fixed(
        &Scenario::steady(Refuses, Exponential, 4, 2.0).lasting(600.0),
        SEED,
    )[0];
    assert!((score.rejected - 0.575).abs() < 0.01, "{score:.3?}");
    assert!((score.useful - 0.85).abs() < 0.01, "{score:.3?}");
    assert!((score.latency - 1.0).abs() < 0.02, "{score:.3?}");
}

#[test]
fn the_grid_has_208_phases_of_overload() {
    let mut summary = Summary::default();
    let phases = suites::grid().into_iter().map(|mut scenario| {
        for phase in &mut scenario.phases {
            phase.seconds = 0.01;
        }
        summary.add(&scenario, &run_fixed(&scenario, SEED)).len()
    });
    assert_eq!(phases.sum::<usize>(), 208);
}
