//! Foreign code that is chosen under a lock and must run after it.

use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::task::Waker;

use super::observers::Observers;
use crate::util::clock::Clock;
use crate::util::sync::ignore_panic;

/// All that one operation under a pool's lock has of the outside world.
pub(crate) struct Step<'a> {
    pub(crate) clock: Clock,
    pub(crate) effects: &'a mut Effects,
}

/// Runs when dropped, so declare it before the lock's guard. Any of it may call the same pool.
#[doc(hidden)]
#[derive(Default)]
pub struct Effects(ManuallyDrop<List>);

/// It owns nothing while `first` is `None`, which spares most operations the code to drop it.
#[derive(Default)]
struct List {
    /// Most operations have one effect at most, and so allocate nothing.
    first: Option<Effect>,
    others: Vec<Effect>,
}

impl List {
    #[inline(never)]
    fn run(&mut self) {
        if let Some(first) = self.first.take() {
            first.run();
        }
        if !self.others.is_empty() {
            mem::take(&mut self.others)
                .into_iter()
                .for_each(Effect::run);
        }
    }
}

enum Effect {
    Wake(Waker),
    /// Dropping a waker can drop a whole task.
    Discard(Waker),
    Report(Arc<Observers>),
    Call(Box<dyn FnOnce()>),
}

impl Effect {
    fn run(self) {
        ignore_panic(|| match self {
            Self::Wake(waker) => waker.wake(),
            Self::Discard(waker) => drop(waker),
            Self::Report(observers) => observers.report(),
            Self::Call(action) => action(),
        });
    }
}

impl Effects {
    #[inline]
    fn add(&mut self, effect: Option<Effect>) {
        if self.0.first.is_none() {
            self.0.first = effect;
        } else {
            self.0.others.extend(effect);
        }
    }

    /// Wakes it once the lock is released.
    #[inline]
    pub fn wake(&mut self, waker: Option<Waker>) {
        self.add(waker.map(Effect::Wake));
    }

    pub(crate) fn discard(&mut self, waker: Option<Waker>) {
        self.add(waker.map(Effect::Discard));
    }

    pub(crate) fn report(&mut self, observers: &Arc<Observers>) {
        self.add(Some(Effect::Report(Arc::clone(observers))));
    }

    /// Runs it once the lock is released.
    pub fn later(&mut self, action: impl FnOnce() + 'static) {
        self.add(Some(Effect::Call(Box::new(action))));
    }
}

impl Drop for Effects {
    #[inline]
    fn drop(&mut self) {
        if self.0.first.is_some() {
            self.0.run();
        }
    }
}

impl fmt::Debug for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Effects").finish_non_exhaustive()
    }
}
