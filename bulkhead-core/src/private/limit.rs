//! The outside-limit seam, for `bulkhead-redis` and `bulkhead-testing`.

use std::sync::Arc;

use tokio::time::Instant;

use crate::engine::Engine;
pub use crate::engine::effects::Effects;
pub use crate::engine::limiter::{Delay, Delayer, FleetShare, Limiter, Load};
pub use crate::engine::request::Request;
use crate::pool::Pool;
pub use crate::util::clock::Clock;
use crate::util::shared::Shared;
use crate::values::rejected::Reason;
use crate::values::stats::Stats;

/// One pool, whichever runtime or sandbox it is used from afterwards.
#[derive(Clone)]
pub struct Target(pub(super) Shared<Engine>);

impl Target {
    pub fn of(pool: &Pool) -> Self {
        Self(pool.engine())
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    pub fn is_parent(&self) -> bool {
        self.0.locked(|scheduler, id, _| scheduler.is_parent(id))
    }

    /// Gives the limiter back if the pool has one of its type.
    pub fn attach<T: Limiter>(&self, limiter: T) -> Result<(), T> {
        self.0
            .locked(|scheduler, id, _| scheduler.attach(id, limiter))
    }

    /// Changes the pool's limiter of this type under the pool's lock, and then serves the waiters.
    /// `None` if it has none.
    pub fn adjust<T: Limiter, R>(
        &self,
        change: impl FnOnce(&mut T, &Load, &Clock, &mut Effects) -> R,
    ) -> Option<R> {
        self.0
            .locked(|scheduler, id, step| scheduler.adjust(id, change, step))
    }

    /// As `adjust`, after attaching a new limiter if there is none.
    pub fn attach_and_adjust<T: Limiter + Default>(&self, change: impl FnOnce(&mut T)) {
        // Counts the gate's refusals so far, which a limiter that watches the stats must see.
        self.stats();
        self.0.locked(|scheduler, id, step| {
            let _ = scheduler.attach(id, T::default());
            scheduler.adjust(id, |limiter, _, _, _| change(limiter), step);
        });
    }

    /// Each call that has been on hold since `began_by` takes a place in the queue if there is one.
    /// Otherwise it is rejected: with its limiter's reason, if the pool has no queue.
    pub fn end_holds(&self, began_by: Instant) {
        self.0
            .locked(|scheduler, id, step| scheduler.end_holds(id, began_by, step));
    }

    /// Rejects the waiters that are heavier than `weight`, calls on hold too.
    pub fn reject_heavier(&self, weight: usize, reason: Reason) {
        self.0
            .locked(|scheduler, id, step| scheduler.reject_heavier(id, weight, reason, step));
    }

    /// Whether every other handle, permit and waiter is gone. Never true of a global pool.
    pub fn is_last_handle(&self) -> bool {
        matches!(&self.0, Shared::Counted(engine) if Arc::strong_count(engine) == 1)
    }

    pub async fn drained(&self) {
        if let Some(mut drain) = self.0.locked(|scheduler, id, _| scheduler.watch_drain(id)) {
            let _ = drain.changed().await;
        }
    }

    pub fn close(&self) {
        self.0.locked(|scheduler, id, _| scheduler.close(id));
    }
}
