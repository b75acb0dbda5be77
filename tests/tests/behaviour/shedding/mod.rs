//! Which calls an overloaded pool serves, and which it turns away.

mod deadlines;
mod fair_keys;
mod headroom;
mod key_max;
mod lifo;
mod priorities;
mod resizing;

use std::task::Poll;

use bulkhead_core::{Claim, Config, Permit, Pool, PoolBuilder, Reason, Ticket};

use crate::support::{poll, ready, reason};

fn at(pool: &Pool, priority: i8) -> Claim {
    pool.claim().priority(priority)
}

fn of(pool: &Pool, key: &str) -> Claim {
    pool.claim().key(key)
}

#[track_caller]
fn take(claim: Claim, weight: usize) -> Permit {
    claim.weight(weight).try_acquire().unwrap()
}

/// Takes permits one by one until the pool refuses, and says why it did.
fn flood(claim: &Claim) -> (Vec<Permit>, Reason) {
    let permits = (0..1000).map_while(|_| claim.clone().try_acquire().ok());
    (permits.collect(), reason(claim.clone().try_acquire()))
}

/// Queues a call that has to wait.
#[track_caller]
fn waiter(claim: Claim) -> Ticket {
    let mut ticket = claim.enqueue().unwrap();
    assert!(poll(&mut ticket).is_pending());
    ticket
}

/// Why a waiter lost its place.
#[track_caller]
fn fate(ticket: Ticket) -> Reason {
    reason(ready(ticket))
}

/// Releases `permit`, and then each waiter's as it comes. Gives their indices in the order served.
#[track_caller]
fn order(permit: Permit, tickets: impl IntoIterator<Item = Ticket>) -> Vec<usize> {
    let mut waiting: Vec<_> = tickets.into_iter().enumerate().collect();
    let mut served = Vec::new();
    drop(permit);
    while !waiting.is_empty() {
        let has_run = |(_, ticket): &mut (_, Ticket)| matches!(poll(ticket), Poll::Ready(Ok(_)));
        let next = waiting.iter_mut().position(has_run);
        served.push(waiting.remove(next.expect("a waiter is served")).0);
    }
    served
}

/// Needs a sandbox, as `member` and `apply` do.
fn parent(max: usize) -> Pool {
    Pool::builder("total").max(max).register().unwrap()
}

fn member(name: &str, reserved: usize, max: usize) -> PoolBuilder {
    Pool::builder(name)
        .parent("total")
        .reserved(reserved)
        .max(max)
}

#[track_caller]
fn apply(file: &str) {
    Config::from_toml(file).unwrap().apply().unwrap();
}
