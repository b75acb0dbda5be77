//! The mechanisms behind `bulkhead-testing`.

use std::mem;
use std::sync::{Arc, Mutex};

use tokio::runtime::Id;
use tokio::sync::mpsc::UnboundedSender;

use crate::engine::Engine;
use crate::engine::effects::Effects;
use crate::engine::scheduler::faults::{Delayer, Injected};
use crate::pool::Pool;
use crate::registry::{Registry, sandboxes};
pub use crate::settings::limits::LONGEST_TIMER;
use crate::util::shared::Shared;
use crate::util::sync::unpoisoned;
use crate::values::rejected::{Reason, Rejected};
use crate::values::stats::Stats;

pub fn rejected(pool: &str, reason: Reason) -> Rejected {
    Rejected::new(Shared::counted(pool.into()), reason)
}

/// A runtime's copy of the registry. Dropping it ends every fault in it.
pub struct Sandbox {
    runtime: Id,
    registry: Arc<Mutex<Registry>>,
}

impl Sandbox {
    /// `None` if the runtime has one already.
    pub fn open(runtime: Id) -> Option<Self> {
        let registry = sandboxes::open(runtime)?;
        Some(Self { runtime, registry })
    }

    pub fn pools(&self) -> Vec<Target> {
        let engines = unpoisoned(self.registry.lock()).engines();
        engines.into_iter().map(Target).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        sandboxes::close(self.runtime);
        let faulted_private_pools =
            mem::take(&mut unpoisoned(self.registry.lock()).faulted_private_pools);
        for pool in faulted_private_pools
            .into_iter()
            .map(Target)
            .chain(self.pools())
        {
            pool.heal();
        }
    }
}

/// One pool, whichever runtime it is used from.
#[derive(Clone)]
pub struct Target(Shared<Engine>);

impl Target {
    pub fn of(pool: &Pool) -> Self {
        let engine = pool.engine();
        if let (false, Some(sandbox)) = (engine.is_global, sandboxes::current()) {
            unpoisoned(sandbox.lock())
                .faulted_private_pools
                .push(engine.clone());
        }
        Self(engine)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    fn inject(&self, change: impl FnOnce(&mut Injected, &mut Effects)) {
        (self.0).locked(|scheduler, seat, effects| scheduler.inject(seat, change, effects));
    }

    /// `until_healed` is dropped by the next `heal`.
    pub fn delay(&self, delayer: Delayer, until_healed: Box<dyn Send>) {
        self.inject(|faults, _| {
            faults.delayer = Some(delayer);
            faults.until_healed.push(until_healed);
        });
    }

    pub fn saturate(&self) {
        self.inject(|faults, _| faults.saturated = true);
    }

    pub fn reject_next(&self, calls: usize, reason: Reason) {
        if calls > 0 {
            self.inject(|faults, _| faults.rejections.push_back((calls, reason)));
        }
    }

    pub fn heal(&self) {
        self.inject(|faults, effects| {
            let mut ended = mem::take(faults);
            faults.observers = mem::take(&mut ended.observers);
            effects.later(move || drop(ended));
        });
    }

    /// Sends the pool's stats now and after every operation, until the receiver is dropped.
    pub fn observe(&self, observer: UnboundedSender<Stats>) {
        self.inject(|faults, _| faults.observers.push(observer));
    }
}
