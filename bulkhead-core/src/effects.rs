//! Foreign code that is chosen under a lock and must run after it.

use std::task::Waker;

use smallvec::SmallVec;

use crate::sync::contain;

/// Runs when dropped, so declare it before the lock's guard. Any of it may call the same pool.
#[derive(Default)]
pub(crate) struct Effects {
    wakers: SmallVec<[Waker; 2]>,
    /// Dropping a waker can drop a whole task.
    unwanted: Option<Waker>,
    others: Vec<Box<dyn FnOnce()>>,
}

impl Effects {
    pub(crate) fn wake(&mut self, waker: Option<Waker>) {
        if let Some(waker) = waker {
            self.wakers.push(waker);
        }
    }

    /// An operation concerns one waiter, so it calls this at most once.
    pub(crate) fn discard(&mut self, waker: Option<Waker>) {
        self.unwanted = waker;
    }

    pub(crate) fn later(&mut self, action: impl FnOnce() + 'static) {
        self.others.push(Box::new(action));
    }

    fn run(&mut self) {
        for waker in self.wakers.drain(..) {
            contain(|| waker.wake());
        }
        contain(|| self.unwanted = None);
        self.others.drain(..).for_each(contain);
    }
}

impl Drop for Effects {
    #[inline]
    fn drop(&mut self) {
        if !self.wakers.is_empty() || self.unwanted.is_some() || !self.others.is_empty() {
            self.run();
        }
    }
}
