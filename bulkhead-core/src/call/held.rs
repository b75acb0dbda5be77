//! A value that carries a permit.

use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;
use pin_project_lite::pin_project;

use super::permit::Permit;

impl Permit {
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

    /// The permit, to resize it or [`report`](Permit::report) through it.
    ///
    /// Write `Held::permit_mut(&mut held)`. It is not a method, so that it hides none of the value's.
    pub fn permit_mut(held: &mut Self) -> &mut Permit {
        &mut held.permit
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
