//! Foreign code that is chosen under a lock and must run after it.

use std::task::Waker;

use crate::util::sync::ignore_panic;

/// Runs when dropped, so declare it before the lock's guard. Any of it may call the same pool.
#[derive(Default)]
pub(crate) struct Effects {
    /// Most operations have one effect at most, and so allocate nothing.
    first: Option<Effect>,
    others: Vec<Effect>,
}

enum Effect {
    Wake(Waker),
    /// Dropping a waker can drop a whole task.
    Discard(Waker),
    #[cfg(feature = "tracing")]
    Log(crate::engine::log::Event),
    Call(Box<dyn FnOnce()>),
}

impl Effect {
    fn run(self) {
        ignore_panic(|| match self {
            Self::Wake(waker) => waker.wake(),
            Self::Discard(waker) => drop(waker),
            #[cfg(feature = "tracing")]
            Self::Log(event) => event.emit(),
            Self::Call(action) => action(),
        });
    }
}

impl Effects {
    #[inline]
    fn add(&mut self, effect: Option<Effect>) {
        if self.first.is_none() {
            self.first = effect;
        } else {
            self.others.extend(effect);
        }
    }

    #[inline]
    pub(crate) fn wake(&mut self, waker: Option<Waker>) {
        self.add(waker.map(Effect::Wake));
    }

    pub(crate) fn discard(&mut self, waker: Option<Waker>) {
        self.add(waker.map(Effect::Discard));
    }

    #[cfg(feature = "tracing")]
    pub(crate) fn log(&mut self, event: crate::engine::log::Event) {
        self.add(Some(Effect::Log(event)));
    }

    pub(crate) fn later(&mut self, action: impl FnOnce() + 'static) {
        self.add(Some(Effect::Call(Box::new(action))));
    }
}

impl Drop for Effects {
    #[inline]
    fn drop(&mut self) {
        if let Some(first) = self.first.take() {
            first.run();
            if !self.others.is_empty() {
                self.others.drain(..).for_each(Effect::run);
            }
        }
    }
}
