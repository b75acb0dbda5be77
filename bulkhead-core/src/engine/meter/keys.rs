//! The keys that have a charge or a pause.
//!
//! A key is known here by 60 bits of a hash with a secret seed, so a long one takes no more memory
//! than a short one. A collision would only make two keys share an allowance for one window.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;

use hashbrown::HashTable;

use super::charges::Charges;
use super::{Moment, NOW};
use crate::engine::effects::Effects;
use crate::engine::key::table_hash;
use crate::util::room::{KEPT_WHEN_IDLE, smaller_room};

/// How many keys one call may look at, to clear away those that have lapsed. It adds one at most.
const SWEPT_BY_A_CALL: usize = 8;

#[derive(Default)]
pub(super) struct Record {
    key: u64,
    /// By [`Kind`](super::Kind).
    pub(super) charges: [Charges; 2],
    pub(super) paused_until: Moment,
}

#[derive(Default)]
pub(super) struct Records {
    table: HashTable<Record>,
    /// Each key once, with a moment at which it may have lapsed.
    to_sweep: BinaryHeap<Reverse<(Moment, u64)>>,
    /// By then all have lapsed.
    end: Moment,
}

impl Records {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    #[inline]
    pub(super) fn get(&self, key: u64) -> Option<&Record> {
        self.table.find(table_hash(key), |record| record.key == key)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, &Record)> {
        self.table.iter().map(|record| (record.key, record))
    }

    pub(super) fn get_mut(&mut self, key: u64) -> Option<&mut Record> {
        self.table
            .find_mut(table_hash(key), |record| record.key == key)
    }

    /// For a change that makes the key last `until` then, or longer.
    pub(super) fn keep(&mut self, key: u64, until: Moment) -> &mut Record {
        self.end = self.end.max(until);
        let entry = (self.table).entry(table_hash(key), |r| r.key == key, |r| table_hash(r.key));
        let new = || {
            self.to_sweep.push(Reverse((until, key)));
            Record {
                key,
                ..Record::default()
            }
        };
        entry.or_insert_with(new).into_mut()
    }

    /// The soonest that a key may lapse.
    pub(super) fn next_lapse(&self) -> Moment {
        self.to_sweep.peek().map_or(NOW, |first| first.0.0)
    }

    /// Forgets some of the keys that have lapsed. `end_of` says when one does.
    pub(super) fn sweep(
        &mut self,
        now: Moment,
        end_of: impl Fn(&Record) -> Moment,
        effects: &mut Effects,
    ) {
        if self.end <= now && self.table.capacity() > KEPT_WHEN_IDLE {
            let all = mem::take(self);
            return effects.later(move || drop(all));
        }
        for _ in 0..SWEPT_BY_A_CALL {
            let Some(&Reverse((_, key))) = self.to_sweep.peek().filter(|first| first.0.0 <= now)
            else {
                break;
            };
            self.to_sweep.pop();
            if let Ok(entry) = self
                .table
                .find_entry(table_hash(key), |record| record.key == key)
            {
                match end_of(entry.get()) {
                    end if end <= now => drop(entry.remove()),
                    end => self.to_sweep.push(Reverse((end, key))),
                }
            }
        }
        if let Some(room) = smaller_room(self.table.len(), self.table.num_buckets()) {
            self.table.shrink_to(room, |record| table_hash(record.key));
            self.to_sweep.shrink_to(room);
        }
    }

    /// Changes every key. `change` says when the key then lapses.
    pub(super) fn change_all(&mut self, now: Moment, change: impl Fn(&mut Record) -> Moment) {
        let mut ends = Vec::new();
        self.table.retain(|record| {
            let end = change(record);
            ends.extend((end > now).then_some(Reverse((end, record.key))));
            end > now
        });
        self.end = ends.iter().map(|end| end.0.0).max().unwrap_or(NOW);
        self.to_sweep = ends.into();
    }
}
