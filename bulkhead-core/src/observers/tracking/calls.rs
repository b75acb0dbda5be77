//! The tracked calls: holders and waiters, each in order of age.
//!
//! The lists are linked through a hash table. A slab would be a little faster, but could not shrink
//! while one call hangs, which is just when a pool is tracked. `hashlink` would add two crates to the
//! default build: itself and a hasher.

use std::iter;
use std::mem;

use hashbrown::HashTable;
use tokio::time::Instant;

use super::Occupancy;
use crate::engine::observers::Note;
use crate::engine::request::Site;
use crate::settings::limits::Sum;
use crate::util::room::smaller_room;

#[derive(Clone, Copy)]
pub(super) enum Stage {
    Waiting,
    Holding,
}

/// One call.
#[derive(Clone, Copy)]
pub(crate) struct Record {
    /// The hash of its key.
    pub(super) key: Option<u64>,
    pub(super) stage: Stage,
    pub(crate) site: Site,
    /// When this stage began.
    pub(crate) since: Instant,
    pub(crate) weight: usize,
    pub(crate) priority: i8,
}

impl Record {
    pub(crate) fn file_and_line(&self) -> String {
        format!("{}:{}", self.site.file(), self.site.line())
    }
}

/// Ends a list. Notes start at 1.
const NONE: Note = 0;

const IS_NOTED: &str = "a note lasts until its call ends";

struct Link {
    note: Note,
    older: Note,
    newer: Note,
    call: Record,
}

#[derive(Clone, Copy, Default)]
struct Ends {
    oldest: Note,
    newest: Note,
}

#[derive(Default)]
pub(super) struct Calls {
    table: HashTable<Link>,
    /// By stage.
    lists: [Ends; 2],
    last_note: Note,
    pub(super) total: Occupancy,
}

/// Notes are consecutive, and the table reads both ends of a hash.
#[inline]
fn hash(note: Note) -> u64 {
    note.wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl Calls {
    #[inline]
    fn link(&mut self, note: Note) -> &mut Link {
        (self.table.find_mut(hash(note), |link| link.note == note)).expect(IS_NOTED)
    }

    #[inline]
    pub(super) fn add(&mut self, call: Record) -> Note {
        self.last_note += 1;
        self.put(self.last_note, call);
        self.last_note
    }

    /// Makes the call the newest of its stage, under a note that is not in use.
    #[inline]
    pub(super) fn put(&mut self, note: Note, call: Record) {
        match call.stage {
            Stage::Waiting => self.total.waiters += 1,
            Stage::Holding => self.total.permits += call.weight as Sum,
        }
        let list = &mut self.lists[call.stage as usize];
        let older = mem::replace(&mut list.newest, note);
        match older {
            NONE => list.oldest = note,
            _ => self.link(older).newer = note,
        }
        let link = Link {
            note,
            older,
            newer: NONE,
            call,
        };
        (self.table).insert_unique(hash(note), link, |link| hash(link.note));
    }

    #[inline]
    pub(super) fn remove(&mut self, note: Note) -> Record {
        let entry = self.table.find_entry(hash(note), |link| link.note == note);
        let (link, _) = entry.ok().expect(IS_NOTED).remove();
        match link.call.stage {
            Stage::Waiting => self.total.waiters -= 1,
            Stage::Holding => self.total.permits -= link.call.weight as Sum,
        }
        let stage = link.call.stage as usize;
        match link.older {
            NONE => self.lists[stage].oldest = link.newer,
            older => self.link(older).newer = link.newer,
        }
        match link.newer {
            NONE => self.lists[stage].newest = link.older,
            newer => self.link(newer).older = link.older,
        }
        if let Some(room) = smaller_room(self.table.len(), self.table.num_buckets()) {
            self.table.shrink_to(room, |link| hash(link.note));
        }
        link.call
    }

    /// Returns the holder as it was.
    pub(super) fn set_weight(&mut self, note: Note, weight: usize) -> Record {
        let call = &mut self.link(note).call;
        let before = mem::replace(call, Record { weight, ..*call });
        self.total.permits = self.total.permits - before.weight as Sum + weight as Sum;
        before
    }

    pub(super) fn oldest_first(&self, stage: Stage) -> impl Iterator<Item = Record> {
        let find = |note| self.table.find(hash(note), |link| link.note == note);
        let oldest = find(self.lists[stage as usize].oldest);
        iter::successors(oldest, move |link| find(link.newer)).map(|link| link.call)
    }
}
