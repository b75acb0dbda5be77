//! Foreign code that is chosen under a lock and must run after it.

use std::task::Waker;

use crate::sync::contain;

/// Runs when dropped, so declare it before the lock's guard. Any of it may call the same pool.
#[derive(Default)]
pub(crate) struct Effects {
    /// Most operations wake at most one waiter, and so allocate nothing.
    first: Option<Waker>,
    /// Dropping a waker can drop a whole task.
    unwanted: Option<Waker>,
    others: Vec<Action>,
}

enum Action {
    Wake(Waker),
    Call(Box<dyn FnOnce()>),
}

impl Action {
    fn run(self) {
        match self {
            Self::Wake(waker) => waker.wake(),
            Self::Call(action) => action(),
        }
    }
}

impl Effects {
    #[inline]
    pub(crate) fn wake(&mut self, waker: Option<Waker>) {
        if self.first.is_none() {
            self.first = waker;
        } else {
            self.others.extend(waker.map(Action::Wake));
        }
    }

    /// An operation concerns one waiter, so it calls this at most once.
    pub(crate) fn discard(&mut self, waker: Option<Waker>) {
        self.unwanted = waker;
    }

    pub(crate) fn later(&mut self, action: impl FnOnce() + 'static) {
        self.others.push(Action::Call(Box::new(action)));
    }

    fn run(&mut self) {
        if let Some(waker) = self.first.take() {
            contain(|| waker.wake());
        }
        contain(|| self.unwanted = None);
        if !self.others.is_empty() {
            self.others
                .drain(..)
                .for_each(|action| contain(|| action.run()));
        }
    }
}

impl Drop for Effects {
    #[inline]
    fn drop(&mut self) {
        if self.first.is_some() || self.unwanted.is_some() || !self.others.is_empty() {
            self.run();
        }
    }
}
