//! A pool with a replica's state machines attached, as its driver sees it.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::task::Waker;

use bulkhead_core::__private::limit::{Docket, Limiter, Load, Target, Unfit};
use bulkhead_core::Pool;
use tokio::time::Instant;

use crate::cap::Status;
use crate::error::{Error, Problem};
use crate::limiter::FleetLimiter;
use crate::protocol::message::{Answer, Question, Request};
use crate::protocol::replica::{Action, Event, Replica, Settings};
use crate::protocol::share::batch::Digest;
use crate::protocol::share::portion::MOST_CALLS;
use crate::protocol::share::{Share, Task};
use crate::timekeeper::Timekeeper;

/// What the driver is to do before it calls [`CappedPool::plan`] again.
pub(crate) struct Plan {
    pub(crate) question: Option<Question>,
    pub(crate) alarm: Instant,
}

/// Always the pool that was capped, where a `Pool` would stand for a sandbox's copy or not by thread.
#[derive(Clone)]
pub(crate) struct CappedPool(Target);

impl CappedPool {
    /// From now on the pool's calls need the fleet's permits. `driver` is woken when work is due
    /// before its alarm.
    pub(crate) fn attach(
        pool: &Pool,
        settings: Settings,
        has_real_server: bool,
        driver: Waker,
    ) -> Result<Self, Error> {
        let time = Timekeeper::new(pool.name(), has_real_server);
        let limiter = FleetLimiter::new(pool.name(), settings, time, driver);
        let (target, name) = (Target::of(pool), || pool.name().to_owned());
        target.attach(limiter).map_err(|unfit| match unfit {
            Unfit::Parent => Problem::Parent(name()),
            Unfit::Closed => Problem::Closed(name()),
            Unfit::Taken => Problem::AlreadyCapped(name()),
        })?;
        Ok(Self(target))
    }

    fn adjust<T>(&self, change: impl FnOnce(&mut FleetLimiter, &Load, Instant) -> T) -> Option<T> {
        (self.0).adjust(|limiter: &mut FleetLimiter, load, clock, _| {
            limiter.time.check_callers_clock();
            change(limiter, load, limiter.now(clock))
        })
    }

    pub(crate) fn name(&self) -> &str {
        self.0.name()
    }

    /// Refuses new calls for good. A call of [`plan`](Self::plan) must follow.
    pub(crate) fn close(&self) {
        self.0.close();
        self.tell(Event::Closed);
    }

    /// Waits for the last call of a pool that has been [closed](Self::close), and otherwise for ever.
    pub(crate) async fn drained(&self) {
        if self.inspect(|replica, _, _| replica.is_draining()) == Some(true) {
            self.0.drained().await;
        } else {
            pending::<()>().await;
        }
    }

    /// Whether nothing else can reach the pool, so that no call will come again.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.0.is_last_handle()
    }

    /// `None` once the replica has left.
    pub(crate) fn inspect<T>(&self, read: impl FnOnce(&Replica, &Load, Instant) -> T) -> Option<T> {
        self.adjust(|limiter, load, now| read(&limiter.replica, load, now))
    }

    /// All zero once the replica has left.
    pub(crate) fn status(&self) -> Status {
        let status = self.adjust(|limiter, load, now| {
            let share = limiter.figures(now);
            Status {
                connected: share.connected,
                problem: share.problem.as_deref().map(str::to_owned),
                recovering: share.recovering,
                limit: share.cap,
                usable: share.usable,
                held: share.held,
                in_use: load.in_use,
                held_by_all: limiter.replica.last_reply().fleet_held,
                held_by_silent: share.held_by_silent,
                replicas: share.replicas,
            }
        });
        status.unwrap_or_default()
    }

    pub(crate) fn show_problem(&self, problem: Option<Arc<str>>) {
        self.adjust(|limiter, _, _| limiter.problem = problem);
    }

    /// A call of [`plan`](Self::plan) must follow.
    pub(crate) fn tell(&self, event: Event) {
        self.adjust(|limiter, _, now| limiter.handle(event, now));
    }

    /// `None` unless the pool is shared, and the replica has not left.
    fn adjust_share<T>(
        &self,
        change: impl FnOnce(&mut Share, &Replica, Instant) -> T,
    ) -> Option<T> {
        self.adjust(|limiter, _, now| Some(change(limiter.share.as_mut()?, &limiter.replica, now)))?
    }

    /// A call of [`plan`](Self::plan) must follow.
    pub(crate) fn hear(&self, answer: &Answer) {
        match self
            .adjust(|limiter, _, now| limiter.hear(answer, now))
            .flatten()
        {
            Some(Task::Rule(rulings, findings)) => {
                let (fates, at) = self.0.rule(&rulings);
                self.adjust_share(|share, _, now| share.settle(&findings, &fates, at, now));
            }
            Some(Task::Recount { with_charges }) => {
                let accounts = self.0.accounts(with_charges);
                let keys = accounts.held.iter().map(|(text, _)| text.as_deref());
                let digests = keys.map(Digest::of).collect();
                self.adjust_share(|share, _, now| share.restore(accounts, digests, now));
            }
            None => {}
        }
    }

    /// Adds what a shared pool has to say. Its keys are hashed between two turns of the pool's lock.
    fn complete(&self, request: Request) -> Question {
        let portion = self.adjust_share(|share, _, _| share.begin_request());
        let batch = portion.and_then(|portion| {
            let docket = portion.map(|it| self.0.docket(MOST_CALLS, it.keys_of_calls()));
            let docket = docket.unwrap_or_default();
            let digests = digests_of(&docket);
            self.adjust_share(|share, replica, now| {
                share.write_request(docket, digests, replica, now).into()
            })
        });
        Question { request, batch }
    }

    /// Does all that is due. `None` once the replica has left.
    pub(crate) fn plan(&self) -> Option<Plan> {
        let mut question = None;
        loop {
            let next = self.adjust(|limiter, load, now| {
                let share = limiter.share.as_mut();
                let woken = share.map(|share| share.take_woken(&limiter.replica, now));
                match woken.filter(|keys| !keys.is_empty()) {
                    Some(keys) => Err(keys),
                    None => Ok(limiter.next(load, now)),
                }
            })?;
            match next {
                Err(keys) => self.0.unpark(&keys),
                Ok(Action::Send(request)) => question = Some(self.complete(request)),
                Ok(Action::EndHolds(began_by)) => self.0.end_holds(began_by),
                Ok(Action::RejectHeavier(weight, reason)) => self.0.reject_heavier(weight, reason),
                Ok(Action::Sleep(alarm)) => return Some(Plan { question, alarm }),
                Ok(Action::Stop) => return None,
            }
        }
    }
}

fn digests_of(docket: &Docket) -> Vec<Digest> {
    let (calls, mut known) = (docket.calls.iter(), HashMap::new());
    let digests = calls.map(|call| {
        let text = call.key_text.as_deref();
        *known.entry(call.key).or_insert_with(|| Digest::of(text))
    });
    digests.collect()
}
