//! A pool's own threads. Admission bounds their number; this only starts and reuses them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, ThreadId};
use std::time::Duration;

use crate::util::sync::{ignore_panic, unpoisoned};

const IDLE_LIFETIME: Duration = Duration::from_secs(5);

/// A thread also releases the permit, and so runs the scheduler, observers and wakers. In a debug
/// build that overflows the smallest `stack_size`.
const LEAST_STACK: usize = 128 << 10;

/// For all pools together. Near 16,000 threads, Linux by default runs out of memory mappings, and a
/// thread that is starting aborts the process instead of failing to start.
const MOST_THREADS: usize = 10_000;

/// A body that is handed its permit drops it a moment before its thread is free, and the next call
/// can come in between. That call waits, rather than start another thread. But a body may also drop
/// its permit and go on working, so once the waits add up to this, the pool's calls wait no more.
const MOST_WAITING: Duration = Duration::from_millis(100);

/// Taken off that sum for each call, because the system can delay any thread now and then.
const FORGIVEN: Duration = Duration::from_millis(2);

/// Relaxed throughout: it guards no data.
static THREADS: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub(crate) struct Threads(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The most recently used is last and is reused first, so that spare threads can time out.
    idle: Vec<Worker>,
    /// The threads that are running a body which was handed its permit.
    with_bound_permit: usize,
    /// The time that calls have waited for such threads, less what has been forgiven.
    waited: Duration,
}

/// The sole right to give one thread its next task. Dropping it ends the thread.
#[doc(hidden)]
#[derive(Debug)]
pub struct Worker {
    id: ThreadId,
    tasks: Sender<Task>,
}

type Task = Box<dyn FnOnce() + Send>;

/// One of the process's `MOST_THREADS`.
struct Allowance;

impl Allowance {
    fn take() -> Option<Self> {
        let one_more = |threads| (threads < MOST_THREADS).then_some(threads + 1);
        let taken = THREADS.fetch_update(Relaxed, Relaxed, one_more);
        taken.ok().map(|_| Self)
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Relaxed);
    }
}

impl Threads {
    /// An idle thread, or else how many threads may be worth waiting for. `waited` is the real time
    /// that this call has waited since it last asked.
    pub(crate) fn take_idle(&self, waited: Duration) -> Result<Worker, usize> {
        let mut state = unpoisoned(self.0.lock());
        state.waited += waited;
        if state.waited >= MOST_WAITING {
            return state.idle.pop().ok_or(0);
        }
        let worker = state.idle.pop().ok_or(state.with_bound_permit)?;
        state.waited = state.waited.saturating_sub(FORGIVEN);
        Ok(worker)
    }

    /// `None` if the process has its most threads, or the system refuses one.
    pub(crate) fn start(&self, pool: &str, stack_size: Option<usize>) -> Option<Worker> {
        let allowance = Allowance::take()?;
        let (tasks, inbox) = channel();
        let state = Arc::downgrade(&self.0);
        // A NUL in the name would panic, and other control characters would garble logs.
        let builder = thread::Builder::new().name(pool.replace(char::is_control, "_"));
        let stack_size = stack_size.map(|bytes| bytes.max(LEAST_STACK));
        let builder = (stack_size.into_iter()).fold(builder, thread::Builder::stack_size);
        let thread = builder.spawn(move || {
            let _allowance = allowance;
            serve(&inbox, &state);
        });
        let id = thread.ok()?.thread().id();
        Some(Worker { id, tasks })
    }

    /// Runs `task` on the worker's thread, and passes it the worker to put back.
    pub(crate) fn run(
        &self,
        worker: Worker,
        binds_permit: bool,
        task: impl FnOnce(Worker) + Send + 'static,
    ) {
        if binds_permit {
            unpoisoned(self.0.lock()).with_bound_permit += 1;
        }
        let tasks = worker.tasks.clone();
        // This cannot fail: a thread listens for as long as its `Worker` exists.
        let _ = tasks.send(Box::new(move || task(worker)));
    }

    /// Offers a worker for the next call. Its thread may still be finishing the last.
    pub(crate) fn put_back(&self, worker: Worker, bound_permit: bool) {
        let mut state = unpoisoned(self.0.lock());
        state.with_bound_permit -= usize::from(bound_permit);
        state.idle.push(worker);
    }
}

fn serve(inbox: &Receiver<Task>, state: &Weak<Mutex<State>>) {
    let me = thread::current().id();
    // Retiring drops this thread's `Worker`, which closes the inbox. If a caller has just taken the
    // thread, there is nothing to drop, and the task is on its way.
    let retire = |_| {
        if let Some(state) = state.upgrade() {
            let idle = &mut unpoisoned(state.lock()).idle;
            idle.retain(|worker| worker.id != me);
        }
        inbox.recv()
    };
    while let Ok(task) = inbox.recv_timeout(IDLE_LIFETIME).or_else(retire) {
        ignore_panic(task);
    }
}
