//! Takes a reading of every pool at fixed times, so that what the page says does not depend on when
//! it was last opened.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use tokio::runtime::{self, Handle};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::history::{self, Counts, History, PERIOD, RECENT, Span};
use crate::engine::Engine;
use crate::pool::Pool;
use crate::registry;
use crate::util::shared::Shared;
use crate::util::sync::unpoisoned;
use crate::util::timer::poll_timer;
use crate::util::warnings::log_general_warning;
use crate::values::stats::Stats;

/// Tells a pool from every other that is watched.
pub(super) type Address = usize;

pub(super) fn address(engine: &Engine) -> Address {
    std::ptr::from_ref(engine).addr()
}

/// Shared by a page's clones. Its task ends when the last of them is dropped.
#[derive(Clone)]
pub(super) struct Watcher(Arc<Mutex<Readings>>);

#[derive(Default)]
pub(super) struct Readings {
    /// Of the recent readings, oldest first.
    times: VecDeque<Instant>,
    pools: HashMap<Address, Watched>,
    /// How many pools have been added for all clones to show.
    added: u64,
    task: Option<AbortHandle>,
    /// Tokio panics at each attempt to use timers that are disabled, so a runtime is tried only once.
    without_timers: HashSet<runtime::Id>,
}

struct Watched {
    engine: WeakEngine,
    /// Its place among the pools that were added for all clones to show, if it is one.
    added: Option<u64>,
    history: History,
}

/// Keeps an engine's address from being used again, but does not keep the pool alive.
enum WeakEngine {
    Static(&'static Engine),
    Counted(Weak<Engine>),
}

impl Default for Watcher {
    fn default() -> Self {
        let watcher = Self(Arc::default());
        watcher.catch_up();
        watcher
    }
}

impl Watcher {
    pub(super) fn readings(&self) -> MutexGuard<'_, Readings> {
        unpoisoned(self.0.lock())
    }

    /// Takes a reading if one is due. Starts the task on the caller's runtime if there is no task, or
    /// if it has missed a reading: the page may have been made on a runtime that is no longer driven.
    pub(super) fn catch_up(&self) {
        let mut readings = self.readings();
        let is_late = (readings.times.back()).is_some_and(|latest| latest.elapsed() > 2 * PERIOD);
        readings.take_if_due();
        let has_task = !is_late && (readings.task.as_ref()).is_some_and(|task| !task.is_finished());
        if has_task {
            return;
        }
        let may_have_timers = |runtime: &Handle| !readings.without_timers.contains(&runtime.id());
        if let Some(runtime) = Handle::try_current().ok().filter(may_have_timers) {
            let task = runtime.spawn(watch(Arc::downgrade(&self.0)));
            if let Some(old) = readings.task.replace(task.abort_handle()) {
                old.abort();
            }
        }
    }
}

async fn watch(readings: Weak<Mutex<Readings>>) {
    let mut timer = None;
    while let Some(due) = change(&readings, Readings::take_if_due) {
        if poll_fn(|cx| poll_timer(&mut timer, due, cx)).await.is_err() {
            return do_without_timers(&readings);
        }
    }
}

fn do_without_timers(readings: &Weak<Mutex<Readings>>) {
    let is_first = change(readings, |readings| {
        let runtimes = &mut readings.without_timers;
        runtimes.insert(Handle::current().id()) && runtimes.len() == 1
    });
    if is_first == Some(true) {
        log_general_warning(
            "the status page's runtime has no timers, so the page takes readings only when it is \
             opened; call `enable_time` or `enable_all` on the runtime's builder",
        );
    }
}

fn change<R>(
    readings: &Weak<Mutex<Readings>>,
    change: impl FnOnce(&mut Readings) -> R,
) -> Option<R> {
    let readings = readings.upgrade()?;
    let mut readings = unpoisoned(readings.lock());
    Some(change(&mut readings))
}

impl Readings {
    /// Returns when the next is due.
    fn take_if_due(&mut self) -> Instant {
        let (now, previous) = (Instant::now(), self.times.back().copied());
        if let Some(previous) = previous.filter(|&previous| now - previous < PERIOD) {
            return previous + PERIOD;
        }
        for engine in registry::with(|registry, _| registry.engines()) {
            self.watch(&engine, || match previous {
                // It did not exist then.
                Some(previous) => History::starting(previous, Counts::default()),
                None => History::starting(now, history::counts(&engine.stats())),
            });
        }
        self.pools.retain(|_, pool| {
            let engine = pool.engine.upgrade();
            (engine.inspect(|engine| pool.history.record(now, &engine.stats()))).is_some()
        });
        self.times.retain(|&time| now - time <= RECENT);
        self.times.push_back(now);
        now + PERIOD
    }

    fn watch(&mut self, engine: &Shared<Engine>, past: impl FnOnce() -> History) -> &mut Watched {
        (self.pools.entry(address(engine))).or_insert_with(|| Watched {
            engine: match engine {
                Shared::Static(engine) => WeakEngine::Static(engine),
                Shared::Counted(engine) => WeakEngine::Counted(Arc::downgrade(engine)),
            },
            added: None,
            history: past(),
        })
    }

    /// Takes readings of a private pool from now on, for as long as it lives.
    pub(super) fn watch_private(&mut self, engine: &Shared<Engine>, is_for_all_clones: bool) {
        self.added += u64::from(is_for_all_clones);
        let place = is_for_all_clones.then_some(self.added);
        let past = || History::starting(Instant::now(), history::counts(&engine.stats()));
        let pool = self.watch(engine, past);
        pool.added = pool.added.or(place);
    }

    /// The live pools that were added for all clones to show, in the order of their adding.
    pub(super) fn added_pools(&self) -> Vec<Pool> {
        let added = |pool: &Watched| Some((pool.added?, pool.engine.upgrade()?));
        let mut pools: Vec<_> = self.pools.values().filter_map(added).collect();
        pools.sort_unstable_by_key(|&(place, _)| place);
        (pools.into_iter().map(|(_, engine)| Pool::new(engine))).collect()
    }

    /// The time since which rejections count as recent.
    pub(super) fn since(&self, now: Instant) -> Instant {
        let recent = self.times.iter().find(|&&time| now - time <= RECENT);
        recent.copied().unwrap_or(now)
    }

    /// A pool's recent rejections, if they are known.
    pub(super) fn recent(&self, pool: Address, now: Instant, stats: &Stats) -> Option<Counts> {
        self.with_history(pool, now, |past| past.recent(self.since(now), now, stats))
    }

    pub(super) fn chart(&self, pool: Address, now: Instant, stats: &Stats) -> Vec<Span> {
        self.with_history(pool, now, |past| past.spans(now, stats))
    }

    fn with_history<R>(&self, pool: Address, now: Instant, read: impl FnOnce(&History) -> R) -> R {
        if let Some(pool) = self.pools.get(&pool) {
            return read(&pool.history);
        }
        // It has been registered since the latest reading.
        let latest = self.times.back().copied().unwrap_or(now);
        read(&History::starting(latest, Counts::default()))
    }
}

impl WeakEngine {
    fn upgrade(&self) -> Option<Shared<Engine>> {
        match self {
            Self::Static(engine) => Some(Shared::Static(engine)),
            Self::Counted(engine) => engine.upgrade().map(Shared::Counted),
        }
    }
}

impl Drop for Readings {
    fn drop(&mut self) {
        if let Some(task) = &self.task {
            task.abort();
        }
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}
