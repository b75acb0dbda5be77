//! What has been published of private pools, which unlike global ones can be dropped and rebuilt.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::reading::{Gauges, Reading};
use crate::engine::Engine;
use crate::util::sync::unpoisoned;

/// An engine's address, which no other can have while its `Account` keeps the allocation.
type Address = usize;

pub(super) struct Ledger {
    accounts: BTreeMap<Address, Account>,
    /// A name outlives its pools, as its series do in the recorder.
    names: BTreeMap<String, NameUse>,
    /// Where the search for dropped pools goes on.
    unchecked: Address,
}

struct Account {
    engine: Weak<Engine>,
    name: String,
    gauges: Gauges,
    counts: Vec<u64>,
}

struct NameUse {
    /// The pool that was published last.
    latest: Address,
    /// Whether more than one pool has been published under it.
    reused: bool,
}

/// The recorder is written under this lock, so that two publishers cannot count one call twice.
pub(super) fn lock() -> MutexGuard<'static, Ledger> {
    static LEDGER: Mutex<Ledger> = Mutex::new(Ledger {
        accounts: BTreeMap::new(),
        names: BTreeMap::new(),
        unchecked: 0,
    });
    unpoisoned(LEDGER.lock())
}

impl Ledger {
    pub(super) fn publish(&mut self, engine: &Arc<Engine>, reading: Reading) {
        let latest = Arc::as_ptr(engine).addr();
        let is_new = !self.accounts.contains_key(&latest);
        let account = self.accounts.entry(latest).or_insert_with(|| Account {
            engine: Arc::downgrade(engine),
            name: String::clone(&engine.name),
            gauges: Gauges::default(),
            counts: Vec::new(),
        });
        let reused = (self.names.get(&account.name)).is_some_and(|name| name.reused || is_new);
        (self.names).insert(account.name.clone(), NameUse { latest, reused });

        reading.counters.advance(&mut account.counts, reused);
        account.gauges = reading.gauges;
        account.gauges.show();
    }

    /// Looks at the next `most` pools, and zeroes the gauges of those that have been dropped.
    pub(super) fn retire_dropped(&mut self, most: usize) {
        let ahead = self.accounts.range(self.unchecked..);
        let behind = self.accounts.range(..self.unchecked);
        let mut dropped = Vec::new();
        for (&address, account) in ahead.chain(behind).take(most) {
            self.unchecked = address + 1;
            if account.engine.strong_count() == 0 {
                dropped.push(address);
            }
        }
        for address in dropped {
            let Some(account) = self.accounts.remove(&address) else {
                continue;
            };
            account.gauges.zero();
            // The pool that replaced it may have been published while this one was draining.
            if let Some(successor) = self.accounts.get(&self.names[&account.name].latest) {
                successor.gauges.show();
            }
        }
    }
}
