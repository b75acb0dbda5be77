//! Fleets in virtual time: real pools, the real state machine and the real script, with seeded
//! traffic over a network that can fail.

mod books;
mod faults;
mod figures;
mod ledger;
mod lines;
mod recovery;
mod refunds;
mod scenes;
mod server;
mod shared_figures;
mod vendor;
mod world;

use std::time::Duration;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Runs a simulation on a clock that moves only when told to.
fn in_virtual_time<T>(simulation: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(tokio::task::unconstrained(simulation))
}
