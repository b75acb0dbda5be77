//! The task that joins one cap's state machine to its connection, and the thread that it runs on.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::{io, mem, panic, thread};

use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::sleep_until;

use crate::capped_pool::CappedPool;
use crate::link::{self, Link};
use crate::protocol::replica::{Event, Replica};

/// Wakes the driver before its alarm.
#[derive(Default)]
pub(crate) struct Wakeup(Notify);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Wakeup {
    pub(crate) fn waker(self: &Arc<Self>) -> Waker {
        Arc::clone(self).into()
    }
}

/// What the driver tells a cap's handles. The channel closes when the replica has left.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Health {
    pub(crate) is_ready: bool,
    pub(crate) problem: Option<String>,
}

pub(crate) struct Driver {
    pub(crate) capped: CappedPool,
    pub(crate) link: Link,
    pub(crate) wakeup: Arc<Wakeup>,
    pub(crate) health: watch::Sender<Health>,
}

impl Driver {
    async fn run(mut self) {
        let (mut cause, mut is_abandoned) = (None, false);
        while let Some(plan) = self.capped.plan() {
            if let Some((request, patience)) = plan.request {
                self.link.send(&request, patience);
            }
            self.publish(cause.as_deref());
            if !is_abandoned && self.capped.is_abandoned() {
                is_abandoned = true;
                self.capped.close();
                continue;
            }
            let event = tokio::select! {
                event = self.link.event() => match event {
                    link::Event::Connected => Event::Connected,
                    link::Event::Hint(hint) => Event::Hint(hint),
                    link::Event::Reply(reply) => {
                        cause = None;
                        Event::Reply(reply)
                    }
                    link::Event::Failed { why, for_now } => {
                        cause = Some(why);
                        Event::Failed { for_now }
                    }
                },
                () = self.capped.drained() => Event::Drained,
                () = self.wakeup.0.notified() => continue,
                () = sleep_until(plan.alarm) => continue,
            };
            self.capped.tell(event);
        }
    }

    /// Logs one line when Redis is lost and one when it is back, whatever happens between.
    fn publish(&self, cause: Option<&str>) {
        let read = |replica: &Replica, _: &_, now| (replica.is_lost(now), replica.is_ready(now));
        let Some((is_lost, is_ready)) = self.capped.inspect(read) else {
            return;
        };
        let problem = is_lost.then(|| cause.unwrap_or("no answer before the lease ended"));
        let (pool, was_lost) = (self.capped.name(), self.health.borrow().problem.is_some());
        // Names and causes are escaped, so that neither can forge a line.
        let log = || match problem {
            Some(cause) if !was_lost => {
                tracing::warn!(target: "bulkhead", ?pool, ?cause, "pool lost its fleet's Redis");
            }
            None if was_lost => {
                tracing::info!(target: "bulkhead", ?pool, "pool reached its fleet's Redis again");
            }
            _ => {}
        };
        // A subscriber's panic must not end the renewals.
        _ = panic::catch_unwind(log);
        let now = Health {
            is_ready,
            problem: problem.map(str::to_owned),
        };
        (self.health).send_if_modified(|health| mem::replace(health, now) != *health);
    }
}

/// Runs a fleet's drivers on a runtime of their own, so that leases are renewed while the service's
/// runtime is saturated, blocked or absent. It ends with the last handle and the last driver.
#[derive(Clone)]
pub(crate) struct Thread(mpsc::UnboundedSender<Driver>);

impl Thread {
    pub(crate) fn start() -> io::Result<Self> {
        let (sender, mut arrivals) = mpsc::unbounded_channel::<Driver>();
        let (report, started) = std::sync::mpsc::sync_channel(1);
        let serve = async move {
            let mut drivers = JoinSet::new();
            loop {
                tokio::select! {
                    Some(driver) = arrivals.recv() => drop(drivers.spawn(driver.run())),
                    Some(_) = drivers.join_next() => {}
                    else => break,
                }
            }
        };
        // The runtime is built there, because dropping one on an async caller's thread would panic.
        let work = move || match tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
        {
            Ok(runtime) => {
                _ = report.send(Ok(()));
                runtime.block_on(serve);
            }
            Err(error) => _ = report.send(Err(error)),
        };
        thread::Builder::new()
            .name("bulkhead-redis".into())
            .spawn(work)?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self(sender))
    }

    pub(crate) fn run(&self, driver: Driver) {
        // The thread outlives this sender.
        _ = self.0.send(driver);
    }
}
