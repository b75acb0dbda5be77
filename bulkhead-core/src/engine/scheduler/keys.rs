//! The keys that have holders or waiters.

use hashbrown::HashTable;

use crate::engine::key::{Key, Text, table_hash};
use crate::settings::limits::{Sum, clamped};
use crate::util::room::{KEPT_WHEN_IDLE, smaller_room};

/// Finds a key again without its text. Unlike a slab index, it lets the table shrink while some
/// keys are still busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyId(u64);

impl KeyId {
    /// The one key shared by calls that have none.
    pub(crate) const NONE: Self = Self(0);

    /// The lowest bits of an id tell apart the busy keys whose hashes share the rest, from 1.
    const ORDINAL_BITS: u32 = 4;

    fn first_for(hash: u64) -> Self {
        Self((hash >> Self::ORDINAL_BITS << Self::ORDINAL_BITS) + 1)
    }

    /// What stays the same when the key is forgotten and comes again.
    #[inline]
    #[must_use]
    pub fn fingerprint(self) -> u64 {
        self.0 >> Self::ORDINAL_BITS
    }

    #[inline]
    fn table_hash(self) -> u64 {
        table_hash(self.fingerprint())
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct KeyState {
    pub(super) held: Sum,
    /// Its running calls that hold nothing.
    pub(super) weightless: usize,
    /// Where its waiters are, if it has any.
    pub(super) key_queue: Option<u32>,
}

impl KeyState {
    pub(super) fn is_idle(&self) -> bool {
        self.held == 0 && self.weightless == 0 && self.key_queue.is_none()
    }
}

struct BusyKey {
    id: KeyId,
    state: KeyState,
    text: Text,
}

#[derive(Default)]
pub(super) struct Keys {
    keyless: KeyState,
    table: HashTable<BusyKey>,
    /// Where the last key was found. An operation asks for the same one several times.
    recent: usize,
}

impl Keys {
    /// Finds or adds a key. The caller must make it busy or call `forget_if_idle`.
    #[inline]
    pub(super) fn intern(&mut self, key: Option<&Key>) -> KeyId {
        key.map_or(KeyId::NONE, |key| self.find_or_add(key))
    }

    fn find_or_add(&mut self, key: &Key) -> KeyId {
        let mut id = KeyId::first_for(key.hash);
        let (hash, mut collides) = (id.table_hash(), false);
        let mut last_seen = id;
        let found = self.table.find_bucket_index(hash, |busy| {
            let has_hash = busy.id.table_hash() == hash;
            (collides, last_seen) = (collides || has_hash, busy.id);
            has_hash && *busy.text == *key.text
        });
        if let Some(bucket) = found {
            self.recent = bucket;
            return last_seen;
        }
        while collides && self.table.find(hash, |busy| busy.id == id).is_some() {
            id.0 = id.0.wrapping_add(1);
        }
        let (state, text) = (KeyState::default(), Text::from_slice(&key.text));
        let busy = BusyKey { id, state, text };
        let added = (self.table).insert_unique(hash, busy, |busy| busy.id.table_hash());
        self.recent = added.bucket_index();
        id
    }

    /// Makes `recent` this key's bucket.
    #[inline]
    fn seek(&mut self, id: KeyId) {
        if (self.table.get_bucket(self.recent)).is_none_or(|busy| busy.id != id) {
            let found = (self.table).find_bucket_index(id.table_hash(), |busy| busy.id == id);
            self.recent = found.unwrap_or(usize::MAX);
        }
    }

    #[inline]
    pub(super) fn state(&mut self, id: KeyId) -> &mut KeyState {
        if id == KeyId::NONE {
            return &mut self.keyless;
        }
        self.seek(id);
        let busy = self.table.get_bucket_mut(self.recent);
        &mut busy.expect("a key outlives its holders and waiters").state
    }

    #[inline]
    fn find(&self, id: KeyId) -> Option<&BusyKey> {
        let recent = self.table.get_bucket(self.recent).filter(|e| e.id == id);
        recent.or_else(|| self.table.find(id.table_hash(), |e| e.id == id))
    }

    /// That of an idle key, if the key has just been forgotten.
    #[inline]
    pub(super) fn peek(&self, id: KeyId) -> KeyState {
        if id == KeyId::NONE {
            return self.keyless;
        }
        self.find(id).map(|key| key.state).unwrap_or_default()
    }

    #[inline]
    pub(super) fn held(&self, id: KeyId) -> Sum {
        self.peek(id).held
    }

    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    pub(super) fn text(&self, id: KeyId) -> Option<Text> {
        self.text_of(id).map(Text::from_slice)
    }

    pub(super) fn text_of(&self, id: KeyId) -> Option<&[u8]> {
        self.find(id).map(|key| &*key.text)
    }

    /// The text of each key that holds permits, and their weight.
    pub(super) fn holders(&self) -> impl Iterator<Item = (Option<Text>, usize)> {
        let busy = self
            .table
            .iter()
            .map(|key| (Some(&key.text), key.state.held));
        let holders = (busy.chain([(None, self.keyless.held)])).filter(|key| key.1 > 0);
        holders.map(|(text, held)| (text.cloned(), clamped(held)))
    }

    /// Every key, none of which may be idle but the one of calls without a key.
    pub(super) fn audit(&self) -> impl Iterator<Item = (KeyId, &KeyState)> {
        let busy = self.table.iter().map(|key| (key.id, &key.state));
        let busy = busy.inspect(|(_, state)| assert!(!state.is_idle()));
        busy.chain([(KeyId::NONE, &self.keyless)])
    }

    #[inline]
    pub(super) fn forget_if_idle(&mut self, id: KeyId) {
        self.change(id, |_| ());
    }

    /// Changes a key, and forgets it if that leaves it idle.
    #[inline]
    pub(super) fn change<R>(&mut self, id: KeyId, change: impl FnOnce(&mut KeyState) -> R) -> R {
        if id == KeyId::NONE {
            return change(&mut self.keyless);
        }
        self.seek(id);
        let Ok(mut entry) = self.table.get_bucket_entry(self.recent) else {
            panic!("a key outlives its holders and waiters")
        };
        let state = &mut entry.get_mut().state;
        let result = change(state);
        if state.is_idle() {
            entry.remove();
            if self.table.num_buckets() > KEPT_WHEN_IDLE {
                self.shrink();
            }
        }
        result
    }

    fn shrink(&mut self) {
        if let Some(room) = smaller_room(self.table.len(), self.table.num_buckets()) {
            self.table.shrink_to(room, |busy| busy.id.table_hash());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hold(keys: &mut Keys, text: &str) -> KeyId {
        let text = text.as_bytes().into();
        let id = keys.intern(Some(&Key { text, hash: 0 }));
        keys.state(id).held += 1;
        id
    }

    #[test]
    fn keys_with_one_hash_stay_apart_as_they_come_and_go() {
        let mut keys = Keys::default();
        let [a, b, c] = ["a", "b", "c"].map(|text| hold(&mut keys, text));
        keys.state(a).held = 0;
        keys.forget_if_idle(a);

        assert_eq!(hold(&mut keys, "b"), b);
        let later = ["d", "e"].map(|text| hold(&mut keys, text));
        let held = [KeyId::NONE, b, c, later[0], later[1]].map(|id| keys.state(id).held);
        assert_eq!(held, [0, 2, 1, 1, 1]);
    }
}
