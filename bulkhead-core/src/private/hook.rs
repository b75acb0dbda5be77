//! The sandboxes behind `bulkhead-testing`.

use std::mem;
use std::sync::{Arc, Mutex};

use tokio::runtime::Id;

pub use super::limit::Target;
use crate::registry::{Registry, sandboxes};
pub use crate::settings::limits::LONGEST_TIMER;
use crate::util::shared::Shared;
use crate::util::sync::unpoisoned;
use crate::values::rejected::{Reason, Rejected};

pub fn rejected(pool: &str, reason: Reason) -> Rejected {
    Rejected::new(Shared::counted(pool.into()), reason)
}

/// A runtime's copy of the registry.
pub struct Sandbox {
    runtime: Id,
    registry: Arc<Mutex<Registry>>,
    heal: fn(&Target),
}

impl Sandbox {
    /// `None` if the runtime has one already. `heal` is called for each of its pools when it ends.
    pub fn open(runtime: Id, heal: fn(&Target)) -> Option<Self> {
        let registry = sandboxes::open(runtime)?;
        Some(Self {
            runtime,
            registry,
            heal,
        })
    }

    pub fn pool(&self, name: &str) -> Option<Target> {
        unpoisoned(self.registry.lock()).get(name).map(Target)
    }

    pub fn pools(&self) -> Vec<Target> {
        let engines = unpoisoned(self.registry.lock()).engines();
        engines.into_iter().map(Target).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        sandboxes::close(self.runtime);
        let private = mem::take(&mut unpoisoned(self.registry.lock()).faulted_private_pools);
        for pool in private.into_iter().map(Target).chain(self.pools()) {
            (self.heal)(&pool);
        }
    }
}

/// Makes the current sandbox, if there is one, heal this pool even if it is private.
pub fn heal_with_sandbox(pool: &Target) {
    if let (false, Some(sandbox)) = (pool.0.is_global, sandboxes::current()) {
        let mut registry = unpoisoned(sandbox.lock());
        registry.faulted_private_pools.push(pool.0.clone());
    }
}
