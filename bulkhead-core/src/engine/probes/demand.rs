//! Records demand by giving each call the lowest free slot and counting the calls in each slot.
//!
//! A call's slot does not depend on any higher one. So the calls in slots `c` and up are exactly
//! those that a fail-fast pool with `max = c` would have rejected, for every `c` at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::util::sync::unpoisoned;

#[derive(Default)]
pub(crate) struct Demand {
    /// Relaxed throughout: it only spares an unrecorded pool the lock.
    recordings: AtomicUsize,
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Slots {
    free: BinaryHeap<Reverse<u16>>,
    counts: Counts,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Counts {
    pub(crate) by_slot: Vec<u64>,
    /// Calls that found all 65,536 slots taken.
    pub(crate) beyond_slots: u64,
    /// Calls that weighed more than 1.
    pub(crate) heavy: u64,
}

impl Demand {
    pub(crate) fn start(&self) {
        self.recordings.fetch_add(1, Relaxed);
    }

    pub(crate) fn stop(&self) {
        self.recordings.fetch_sub(1, Relaxed);
    }

    pub(crate) fn counts(&self) -> Counts {
        unpoisoned(self.slots.lock()).counts.clone()
    }

    #[inline]
    pub(super) fn arrive(&self, weight: usize) -> Option<u16> {
        if self.recordings.load(Relaxed) == 0 {
            return None;
        }
        let Slots { free, counts } = &mut *unpoisoned(self.slots.lock());
        counts.heavy += u64::from(weight > 1);
        if let Some(Reverse(slot)) = free.pop() {
            counts.by_slot[usize::from(slot)] += 1;
            return Some(slot);
        }
        let slot = u16::try_from(counts.by_slot.len()).ok();
        match slot {
            Some(_) => counts.by_slot.push(1),
            None => counts.beyond_slots += 1,
        }
        slot
    }

    pub(super) fn depart(&self, slot: u16) {
        unpoisoned(self.slots.lock()).free.push(Reverse(slot));
    }
}
