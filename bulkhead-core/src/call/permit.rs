//! The right to run, and a value that carries it.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;
use pin_project_lite::pin_project;

use crate::engine::Engine;
use crate::engine::probes::Trace;
use crate::engine::scheduler::Grant;
use crate::util::shared::Shared;

/// A call's share of a pool. Dropping it, on any thread, gives the share back.
#[must_use = "a permit is released as soon as it is dropped"]
pub struct Permit {
    pub(crate) engine: Shared<Engine>,
    issuer: Issuer,
}

/// A permit goes back the way it came.
#[derive(Clone, Copy)]
enum Issuer {
    Gate { weight: usize },
    Scheduler(Grant, Trace),
}

impl Permit {
    #[inline]
    pub(crate) fn from_gate(engine: Shared<Engine>, weight: usize) -> Self {
        let issuer = Issuer::Gate { weight };
        Self { engine, issuer }
    }

    #[inline]
    pub(crate) fn from_scheduler(engine: Shared<Engine>, grant: Grant, trace: Trace) -> Self {
        let issuer = Issuer::Scheduler(grant, trace);
        Self { engine, issuer }
    }

    /// Ties the permit to a value, such as a buffer, a connection or a stream of rows.
    ///
    /// ```
    /// # use bulkhead_core::Pool;
    /// let memory = Pool::builder("uploads").max(1 << 20).build()?;
    /// let buffer = memory.claim().weight(4096).try_acquire()?.hold(vec![0_u8; 4096]);
    /// assert_eq!(memory.stats().in_use, buffer.len());
    ///
    /// drop(buffer);
    /// assert_eq!(memory.stats().in_use, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn hold<T>(self, value: T) -> Held<T> {
        Held {
            value,
            permit: self,
        }
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        match self.issuer {
            Issuer::Gate { weight } => self.engine.leave_gate(weight),
            Issuer::Scheduler(grant, trace) => release(&self.engine, grant, trace),
        }
    }
}

#[inline(never)]
fn release(engine: &Engine, grant: Grant, trace: Trace) {
    engine.probes.ended(trace);
    engine.locked(|scheduler, seat, effects| scheduler.release(seat, grant, effects));
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit")
            .field("pool", &*self.engine.name)
            .finish_non_exhaustive()
    }
}

pin_project! {
    /// A value and the permit that pays for it, from [`Permit::hold`].
    ///
    /// It derefs to the value, is a [`Stream`] if the value is, and releases the permit after
    /// dropping the value. A stream that has ended still holds its permit until it is dropped.
    #[derive(Debug)]
    #[must_use = "the permit is released as soon as this is dropped"]
    pub struct Held<T> {
        // Fields drop in this order.
        #[pin]
        value: T,
        permit: Permit,
    }
}

impl<T> Held<T> {
    /// Undoes [`Permit::hold`].
    pub fn into_parts(self) -> (T, Permit) {
        (self.value, self.permit)
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Held<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: Stream> Stream for Held<T> {
    type Item = T::Item;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T::Item>> {
        self.project().value.poll_next(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.value.size_hint()
    }
}
