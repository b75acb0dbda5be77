//! A call's key, printed and hashed before any lock is taken.

use std::fmt::{self, Write};
use std::hash::{BuildHasher, Hasher, RandomState};

use once_cell::sync::Lazy;
use smallvec::SmallVec;

/// Randomly keyed, because keys come from outside and could be chosen to collide.
static HASHER: Lazy<RandomState> = Lazy::new(RandomState::new);

/// A UUID or an IPv6 address fits without allocating.
pub type Text = SmallVec<[u8; 40]>;

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) text: Text,
    pub(crate) hash: u64,
}

impl Key {
    pub(crate) fn new(value: fmt::Arguments<'_>) -> Self {
        let (text, hash) = (Text::new(), 0);
        let mut key = Self { text, hash };
        // A `Display` that fails is keyed by what it wrote; `to_string` would panic.
        let _ = key.write_fmt(value);
        let mut hasher = HASHER.build_hasher();
        hasher.write(&key.text);
        key.hash = hasher.finish();
        key
    }
}

impl Write for Key {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.text.extend_from_slice(more.as_bytes());
        Ok(())
    }
}

/// A table reads both ends of its hash, and a key's fingerprint has no high bits.
#[inline]
pub(crate) fn table_hash(fingerprint: u64) -> u64 {
    fingerprint ^ (fingerprint << 32)
}
