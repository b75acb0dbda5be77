//! Prints the figures of `docs/adaptive.md`. Run it with `--release`.

use std::process::ExitCode;

use bulkhead_simulator::peers::{self, Contender};
use bulkhead_simulator::{Scenario, Summary, run_adaptive, run_fixed, suites};

const USAGE: &str = "usage: grid [--misses] ROWS SEED...
  ROWS      `grid` (every limiter), `beyond` (ours, outside the grid), or a part of a row's title
  --misses  also list the phases of overload that were not good";

const OURS: Contender = ("`adaptive`", run_adaptive);
const FIXED: Contender = ("a fixed limit, told the capacity", run_fixed);

fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args().skip(1).collect();
    let lists_misses = arguments.iter().any(|argument| argument == "--misses");
    arguments.retain(|argument| argument != "--misses");
    let seeds: Result<Vec<u64>, _> = arguments.iter().skip(1).map(|seed| seed.parse()).collect();
    let wanted = arguments.first().map_or("", String::as_str);

    let contenders = [OURS, FIXED].into_iter().chain(peers::ALL);
    let grid = contenders.map(|contender| ("grid", contender, suites::grid()));
    let beyond = (suites::beyond_the_grid().into_iter())
        .map(|(title, scenarios)| ("beyond", (title, OURS.1), scenarios));
    let rows: Vec<_> = (grid.chain(beyond))
        .filter(|(table, (title, _), _)| *table == wanted || title.contains(wanted))
        .collect();

    let seeds = seeds.unwrap_or_default();
    if seeds.is_empty() || rows.is_empty() {
        eprintln!("{USAGE}");
        return ExitCode::FAILURE;
    }
    println!("| | {} |", Summary::HEADER);
    for (_, contender, scenarios) in rows {
        let summary = summarise(contender, &scenarios, &seeds, lists_misses);
        println!("| {} | {summary} |", contender.0);
    }
    ExitCode::SUCCESS
}

fn summarise(who: Contender, scenarios: &[Scenario], seeds: &[u64], lists_misses: bool) -> Summary {
    let mut summary = Summary::default();
    for scenario in scenarios {
        for &seed in seeds {
            for (phase, score) in summary.add(scenario, &who.1(scenario, seed)) {
                if lists_misses && !score.is_good() {
                    println!(
                        "{}, seed {seed}, phase {phase}: {score:.2?}",
                        scenario.name()
                    );
                }
            }
        }
    }
    summary
}
