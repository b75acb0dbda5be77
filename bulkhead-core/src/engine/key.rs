//! A call's key, printed and hashed before any lock is taken.

use std::fmt::{self, Write};
use std::hash::{BuildHasher, Hasher, RandomState};

use once_cell::sync::Lazy;
use smallvec::SmallVec;

/// Randomly keyed, because keys come from outside and could be chosen to collide.
static HASHER: Lazy<RandomState> = Lazy::new(RandomState::new);

/// Holds a UUID or an IPv6 address without allocating.
pub(crate) type Text = SmallVec<[u8; 40]>;

#[derive(Clone, Default)]
pub(crate) struct Key {
    pub(crate) text: Text,
    pub(crate) hash: u64,
}

impl Key {
    /// Fills an empty key where it stands: moving text that was just written stalls the processor.
    pub(crate) fn fill(&mut self, value: fmt::Arguments<'_>) {
        // A `Display` that fails is keyed by what it wrote; `to_string` would panic.
        let _ = self.write_fmt(value);
        let mut hasher = HASHER.build_hasher();
        hasher.write(&self.text);
        self.hash = hasher.finish();
    }
}

impl Write for Key {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.extend_from_slice(text.as_bytes());
        Ok(())
    }
}
