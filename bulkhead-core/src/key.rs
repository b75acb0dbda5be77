//! A call's key, printed and hashed before any lock is taken.

use std::fmt::{self, Display, Write};
use std::hash::{BuildHasher, Hasher, RandomState};

use once_cell::sync::Lazy;
use smallvec::SmallVec;

/// Randomly keyed, because keys come from outside and could be chosen to collide.
static HASHER: Lazy<RandomState> = Lazy::new(RandomState::new);

/// Holds a UUID or an IPv6 address without allocating.
pub(crate) type Text = SmallVec<[u8; 40]>;

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) text: Text,
    pub(crate) hash: u64,
}

impl Key {
    #[inline]
    pub(crate) fn new(value: impl Display) -> Self {
        let mut key = Self {
            text: Text::new(),
            hash: 0,
        };
        // A `Display` that fails is keyed by what it wrote; `to_string` would panic.
        let _ = write!(key, "{value}");
        let mut hasher = HASHER.build_hasher();
        hasher.write(&key.text);
        key.hash = hasher.finish();
        key
    }
}

impl Write for Key {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.extend_from_slice(text.as_bytes());
        Ok(())
    }
}
