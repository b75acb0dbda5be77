//! The keys of tracked calls, kept in a heap so that the busiest are found without a search.
//!
//! A key is known here by its hash alone. That has 64 bits and a secret seed, and a collision would
//! only show two keys as one.

use std::collections::BinaryHeap;
use std::iter;

use hashbrown::HashTable;

use super::smaller_room;
use crate::engine::key::{Key, Text};
use crate::settings::limits::Sum;

/// What one call adds to its key.
#[derive(Clone, Copy)]
pub(super) enum Share {
    Place,
    Permits(usize),
}

/// A greater one is busier.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Load {
    pub(crate) in_use: Sum,
    pub(crate) queued: usize,
    /// Holders of weight 0 too, which still need the key's text.
    calls: usize,
}

impl Load {
    #[inline]
    fn add(&mut self, share: Share) {
        self.calls += 1;
        match share {
            Share::Place => self.queued += 1,
            Share::Permits(weight) => self.in_use += weight as Sum,
        }
    }

    #[inline]
    fn subtract(&mut self, share: Share) {
        self.calls -= 1;
        match share {
            Share::Place => self.queued -= 1,
            Share::Permits(weight) => self.in_use -= weight as Sum,
        }
    }
}

struct Named {
    hash: u64,
    /// Its index in the heap.
    place: usize,
    text: Text,
}

#[derive(Clone, Copy)]
struct Ranked {
    load: Load,
    hash: u64,
}

#[derive(Default)]
pub(super) struct Keys {
    table: HashTable<Named>,
    /// The key at `i` is at least as busy as those at `2i + 1` and `2i + 2`.
    heap: Vec<Ranked>,
}

const IS_KNOWN: &str = "a key outlives its calls";

impl Keys {
    pub(super) fn text(&self, hash: u64) -> &Text {
        let named = self.table.find(hash, |key| key.hash == hash);
        &named.expect(IS_KNOWN).text
    }

    /// Counts a new call.
    #[inline]
    pub(super) fn add(&mut self, key: &Key, share: Share) {
        let (hash, heap) = (key.hash, &mut self.heap);
        let entry = (self.table).entry(hash, |key| key.hash == hash, |key| key.hash);
        let named = entry.or_insert_with(|| {
            let (place, load) = (heap.len(), Load::default());
            heap.push(Ranked { load, hash });
            let text = Text::from_slice(&key.text);
            Named { hash, place, text }
        });
        let place = named.get().place;
        self.heap[place].load.add(share);
        self.rise(place);
    }

    /// Changes a call's share. `None` ends the call.
    #[inline]
    pub(super) fn change(&mut self, hash: u64, before: Share, after: Option<Share>) {
        let entry = self.table.find_entry(hash, |key| key.hash == hash);
        let entry = entry.ok().expect(IS_KNOWN);
        let place = entry.get().place;
        let load = &mut self.heap[place].load;
        load.subtract(before);
        if let Some(after) = after {
            load.add(after);
        }
        if load.calls == 0 {
            entry.remove();
            self.heap.swap_remove(place);
            if let Some(room) = smaller_room(self.heap.len(), self.heap.capacity()) {
                self.heap.shrink_to(room);
                self.table.shrink_to(room, |key| key.hash);
            }
            if place == self.heap.len() {
                return;
            }
            self.record_place(place);
        }
        self.rise(place);
        self.sink(place);
    }

    #[inline]
    fn rise(&mut self, mut place: usize) {
        while place > 0 && self.promote(place) {
            place = (place - 1) / 2;
        }
    }

    #[inline]
    fn sink(&mut self, mut place: usize) {
        while let Some(child) = self.children(place).max_by_key(|&at| self.heap[at].load) {
            if !self.promote(child) {
                return;
            }
            place = child;
        }
    }

    /// Swaps a key with the one above it, if it is busier.
    #[inline]
    fn promote(&mut self, place: usize) -> bool {
        let above = (place - 1) / 2;
        let is_busier = self.heap[place].load > self.heap[above].load;
        if is_busier {
            self.heap.swap(place, above);
            self.record_place(place);
            self.record_place(above);
        }
        is_busier
    }

    #[inline]
    fn record_place(&mut self, place: usize) {
        let hash = self.heap[place].hash;
        let named = self.table.find_mut(hash, |key| key.hash == hash);
        named.expect(IS_KNOWN).place = place;
    }

    #[inline]
    fn children(&self, place: usize) -> std::ops::Range<usize> {
        2 * place + 1..self.heap.len().min(2 * place + 3)
    }

    /// The next busiest is always a child of one that came before, so each step looks at two keys.
    pub(super) fn busiest_first(&self) -> impl Iterator<Item = (Text, Load)> {
        let mut candidates: BinaryHeap<_> = self.heap.iter().take(1).map(|k| (k.load, 0)).collect();
        iter::from_fn(move || {
            let (load, place) = candidates.pop()?;
            candidates.extend(self.children(place).map(|at| (self.heap[at].load, at)));
            Some((self.text(self.heap[place].hash).clone(), load))
        })
    }
}
