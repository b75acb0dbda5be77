//! A pool's own threads. Admission bounds their number; this only starts and reuses them.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, ThreadId};
use std::time::Duration;

use crate::util::sync::{ignore_panic, unpoisoned};

const IDLE_LIFETIME: Duration = Duration::from_secs(5);

/// The most recently used is last and is reused first, so that spare threads can time out.
type Idle = Mutex<Vec<Worker>>;

#[derive(Default)]
pub(crate) struct Threads(Arc<Idle>);

/// The sole right to give one thread its next task. Dropping it ends the thread.
pub(crate) struct Worker {
    id: ThreadId,
    tasks: Sender<Task>,
}

type Task = Box<dyn FnOnce() + Send>;

impl Threads {
    pub(crate) fn idle_or_new(&self, pool: &str) -> io::Result<Worker> {
        if let Some(worker) = unpoisoned(self.0.lock()).pop() {
            return Ok(worker);
        }
        let (tasks, inbox) = channel();
        let idle = Arc::downgrade(&self.0);
        // A NUL in the name would panic, and other control characters would garble logs.
        let thread = thread::Builder::new()
            .name(pool.replace(char::is_control, "_"))
            .spawn(move || serve(&inbox, &idle))?;
        let id = thread.thread().id();
        Ok(Worker { id, tasks })
    }

    /// Offers a worker for the next call. Its thread may still be finishing the last.
    pub(crate) fn put_back(&self, worker: Worker) {
        unpoisoned(self.0.lock()).push(worker);
    }
}

impl Worker {
    /// Runs `task` on this worker's thread, and passes it the worker to put back.
    pub(crate) fn run(self, task: impl FnOnce(Self) + Send + 'static) {
        let tasks = self.tasks.clone();
        // This cannot fail: a thread listens for as long as its `Worker` exists.
        let _ = tasks.send(Box::new(move || task(self)));
    }
}

fn serve(inbox: &Receiver<Task>, idle: &Weak<Idle>) {
    let me = thread::current().id();
    // Retiring drops this thread's `Worker`, which closes the inbox. If a caller has just taken the
    // thread, there is nothing to drop, and the task is on its way.
    let retire = |_| {
        if let Some(idle) = idle.upgrade() {
            unpoisoned(idle.lock()).retain(|worker| worker.id != me);
        }
        inbox.recv()
    };
    while let Ok(task) = inbox.recv_timeout(IDLE_LIFETIME).or_else(retire) {
        ignore_panic(task);
    }
}
