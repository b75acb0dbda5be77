//! The keys of tracked calls. While there are more than a snapshot lists, they are also kept in a
//! heap, so that the busiest are found without a search.
//!
//! A key is known here by its hash alone. That has 64 bits and a secret seed, and a collision would
//! only show two keys as one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter;

use hashbrown::HashTable;

use super::MOST_ENTRIES;
use crate::engine::key::{Key, Text};
use crate::settings::limits::Sum;
use crate::util::room::smaller_room;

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
    load: Load,
    /// Its index in the heap, if there is one.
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
    /// All of the keys or none. The one at `i` is at least as busy as those at `2i + 1` and `2i + 2`.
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
        let (hash, next_place) = (key.hash, self.heap.len());
        let entry = (self.table).entry(hash, |key| key.hash == hash, |key| key.hash);
        let new = || Named {
            hash,
            load: Load::default(),
            place: next_place,
            text: key.text.clone(),
        };
        let named = entry.or_insert_with(new).into_mut();
        named.load.add(share);
        let (place, load) = (named.place, named.load);
        if !self.heap.is_empty() {
            self.rerank(place, Ranked { load, hash });
        } else if self.table.len() > MOST_ENTRIES {
            self.start_ranking();
        }
    }

    /// Changes a call's share. `None` ends the call.
    #[inline]
    pub(super) fn change(&mut self, hash: u64, before: Share, after: Option<Share>) {
        let entry = self.table.find_entry(hash, |key| key.hash == hash);
        let mut entry = entry.ok().expect(IS_KNOWN);
        let named = entry.get_mut();
        named.load.subtract(before);
        if let Some(after) = after {
            named.load.add(after);
        }
        let (place, load) = (named.place, named.load);
        if load.calls > 0 {
            if !self.heap.is_empty() {
                self.rerank(place, Ranked { load, hash });
            }
            return;
        }
        entry.remove();
        if !self.heap.is_empty() {
            self.unrank(place);
        }
        if let Some(room) = smaller_room(self.table.len(), self.table.num_buckets()) {
            self.table.shrink_to(room, |key| key.hash);
            self.heap.shrink_to(room);
        }
    }

    #[cold]
    fn start_ranking(&mut self) {
        let keys = self
            .table
            .iter()
            .map(|&Named { load, hash, .. }| Ranked { load, hash });
        self.heap = keys.collect();
        self.heap.sort_unstable_by_key(|key| Reverse(key.load));
        (0..self.heap.len()).for_each(|place| self.record_place(place));
    }

    /// Puts a key at `place`, which may be just past the end, and moves it to where it belongs.
    fn rerank(&mut self, place: usize, key: Ranked) {
        match self.heap.get_mut(place) {
            Some(old) => *old = key,
            None => self.heap.push(key),
        }
        self.rise(place);
        self.sink(place);
    }

    fn unrank(&mut self, place: usize) {
        self.heap.swap_remove(place);
        // Well below where ranking starts, or a pool at that size would keep starting anew.
        if self.heap.len() < MOST_ENTRIES / 2 {
            self.heap = Vec::new();
        } else if let Some(&moved) = self.heap.get(place) {
            self.record_place(place);
            self.rerank(place, moved);
        }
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

    /// The hashes of as many of the busiest as a snapshot lists, in any order.
    pub(super) fn busiest(&self) -> Vec<(u64, Load)> {
        if self.heap.is_empty() {
            return (self.table.iter().map(|key| (key.hash, key.load))).collect();
        }
        // The next busiest is always a child of one that came before.
        let mut candidates = BinaryHeap::from([(self.heap[0].load, 0)]);
        let busiest_first = iter::from_fn(|| {
            let (load, place) = candidates.pop()?;
            candidates.extend(self.children(place).map(|at| (self.heap[at].load, at)));
            Some((self.heap[place].hash, load))
        });
        busiest_first.take(MOST_ENTRIES).collect()
    }
}
