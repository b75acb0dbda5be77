//! Doubly linked lists over a slab, with removal from the middle in constant time.
//!
//! A value has one [`Links`] for each list that it can be in, and each operation is told which.

use std::iter;

use slab::Slab;

/// A slab whose values are linked must stay below this length.
pub(crate) const MOST_LINKED: usize = u32::MAX as usize;

/// An index in the slab, or none. 32 bits keep a waiter within one cache line.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Link(u32);

impl Link {
    const NONE: Self = Self(u32::MAX);

    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "below MOST_LINKED")]
    fn to(id: usize) -> Self {
        Self(id as u32)
    }

    #[inline]
    fn get(self) -> Option<usize> {
        (self != Self::NONE).then_some(self.0 as usize)
    }
}

impl Default for Link {
    fn default() -> Self {
        Self::NONE
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Links {
    previous: Link,
    next: Link,
}

impl Links {
    #[inline]
    pub(crate) fn previous(self) -> Option<usize> {
        self.previous.get()
    }

    #[inline]
    pub(crate) fn next(self) -> Option<usize> {
        self.next.get()
    }
}

/// The two ends of one list.
#[derive(Clone, Copy, Default)]
pub(crate) struct Chain {
    first: Link,
    last: Link,
}

impl Chain {
    #[inline]
    pub(crate) fn first(self) -> Option<usize> {
        self.first.get()
    }

    #[inline]
    pub(crate) fn last(self) -> Option<usize> {
        self.last.get()
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.first == Link::NONE
    }

    #[inline]
    pub(crate) fn push<T>(
        &mut self,
        slab: &mut Slab<T>,
        links: impl Fn(&mut T) -> &mut Links,
        id: usize,
    ) {
        *links(&mut slab[id]) = Links {
            previous: self.last,
            next: Link::NONE,
        };
        match self.last() {
            Some(last) => links(&mut slab[last]).next = Link::to(id),
            None => self.first = Link::to(id),
        }
        self.last = Link::to(id);
    }

    /// Takes a value off this list, which it must be on. It stays in the slab.
    #[inline]
    pub(crate) fn unlink<T>(
        &mut self,
        slab: &mut Slab<T>,
        links: impl Fn(&mut T) -> &mut Links,
        id: usize,
    ) {
        let Links { previous, next } = *links(&mut slab[id]);
        match previous.get() {
            Some(previous) => links(&mut slab[previous]).next = next,
            None => self.first = next,
        }
        match next.get() {
            Some(next) => links(&mut slab[next]).previous = previous,
            None => self.last = previous,
        }
    }

    /// From first to last. A debug build checks the backward links on the way.
    pub(crate) fn iter<T>(
        self,
        slab: &Slab<T>,
        links: impl Fn(&T) -> Links,
    ) -> impl Iterator<Item = usize> {
        iter::successors(self.first(), move |&id| {
            let next = links(&slab[id]).next.get();
            let back = next.map_or(self.last, |next| links(&slab[next]).previous);
            debug_assert_eq!(back.get(), Some(id), "a list's links disagree");
            next
        })
    }
}
