//! A call's key, printed and hashed before any lock is taken.

use std::fmt::{self, Write};
use std::hash::{BuildHasher, Hasher, RandomState};
use std::ops::Deref;

use once_cell::sync::Lazy;

/// Randomly keyed, because keys come from outside and could be chosen to collide.
static HASHER: Lazy<RandomState> = Lazy::new(RandomState::new);

/// Room for a UUID or an IPv6 address.
const SHORT: usize = 40;

/// A short one is copied in a few fixed moves, where a `SmallVec` calls `memcpy` twice.
#[derive(Clone)]
pub(crate) enum Text {
    Short(usize, [u8; SHORT]),
    Long(Vec<u8>),
}

impl Text {
    pub(crate) const EMPTY: Self = Self::Short(0, [0; SHORT]);

    #[cold]
    fn push_long(&mut self, more: &[u8]) {
        match self {
            Self::Short(..) => *self = Self::Long([self, more].concat()),
            Self::Long(text) => text.extend_from_slice(more),
        }
    }
}

impl Deref for Text {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short(len, bytes) => &bytes[..*len],
            Self::Long(text) => text,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) text: Text,
    pub(crate) hash: u64,
}

impl Key {
    /// Inlined, so that the hash reaches its place in a register: moving what was just written
    /// stalls the processor.
    #[inline]
    pub(crate) fn new(value: fmt::Arguments<'_>) -> Self {
        let mut text = Text::EMPTY;
        let hash = print_and_hash(value, &mut text);
        Self { text, hash }
    }
}

fn print_and_hash(value: fmt::Arguments<'_>, text: &mut Text) -> u64 {
    // A `Display` that fails is keyed by what it wrote; `to_string` would panic.
    let _ = text.write_fmt(value);
    let mut hasher = HASHER.build_hasher();
    hasher.write(text);
    hasher.finish()
}

impl Write for Text {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        match self {
            Self::Short(len, bytes) if *len + more.len() <= SHORT => {
                bytes[*len..][..more.len()].copy_from_slice(more.as_bytes());
                *len += more.len();
            }
            _ => self.push_long(more.as_bytes()),
        }
        Ok(())
    }
}
