//! Many first-in, first-out lists in one slab, with removal from the middle in constant time.

use std::ops::{Index, IndexMut};

use slab::Slab;

/// An emptied collection keeps room for this many entries, so light use does not allocate.
pub(crate) const KEPT_WHEN_IDLE: usize = 64;

/// No slab can hold this index.
const END: usize = usize::MAX;

/// One list, whose nodes live in a [`Nodes`].
pub(crate) struct Chain {
    first: usize,
    last: usize,
    len: usize,
}

impl Default for Chain {
    fn default() -> Self {
        Self {
            first: END,
            last: END,
            len: 0,
        }
    }
}

impl Chain {
    pub(crate) fn first(&self) -> Option<usize> {
        (self.len > 0).then_some(self.first)
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }
}

struct Node<T> {
    value: T,
    previous: usize,
    next: usize,
}

pub(crate) struct Nodes<T>(Slab<Node<T>>);

impl<T> Default for Nodes<T> {
    fn default() -> Self {
        Self(Slab::new())
    }
}

impl<T> Nodes<T> {
    #[inline]
    pub(crate) fn push(&mut self, chain: &mut Chain, value: T) -> usize {
        let id = self.0.insert(Node {
            value,
            previous: chain.last,
            next: END,
        });
        match self.0.get_mut(chain.last) {
            Some(last) => last.next = id,
            None => chain.first = id,
        }
        chain.last = id;
        chain.len += 1;
        id
    }

    /// Takes a node off its list. It keeps its id until `remove`.
    #[inline]
    pub(crate) fn unlink(&mut self, chain: &mut Chain, id: usize) {
        let Node { previous, next, .. } = self.0[id];
        match self.0.get_mut(previous) {
            Some(node) => node.next = next,
            None => chain.first = next,
        }
        match self.0.get_mut(next) {
            Some(node) => node.previous = previous,
            None => chain.last = previous,
        }
        chain.len -= 1;
    }

    /// Frees an unlinked node.
    #[inline]
    pub(crate) fn remove(&mut self, id: usize) -> T {
        let node = self.0.remove(id);
        if self.0.is_empty() && self.0.capacity() > KEPT_WHEN_IDLE {
            self.0 = Slab::new();
        }
        node.value
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.0.iter().map(|(id, node)| (id, &node.value))
    }
}

impl<T> Index<usize> for Nodes<T> {
    type Output = T;

    fn index(&self, id: usize) -> &T {
        &self.0[id].value
    }
}

impl<T> IndexMut<usize> for Nodes<T> {
    fn index_mut(&mut self, id: usize) -> &mut T {
        &mut self.0[id].value
    }
}
