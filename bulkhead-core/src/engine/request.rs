//! What a call asks of a pool.

use std::panic::Location;

use tokio::time::Instant;

use super::key::Key;

/// The line of the user's code that makes a call.
pub(crate) type Site = &'static Location<'static>;

/// The kind of entry point that a call came through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Now,
    Wait,
    /// Enforced even under `enforce = false`, because each such call costs a thread.
    Blocking,
}

/// What a call is judged by, and what its permit remembers in order to grow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    /// At least 1 in a request. A permit can shrink to 0.
    pub(crate) weight: usize,
    pub(crate) priority: i8,
    /// Two fields, because an `Option` would make every permit a word larger.
    key_max: usize,
    has_key_max: bool,
}

impl Terms {
    #[inline]
    pub(crate) fn new(weight: usize, priority: i8, key_max: Option<usize>) -> Self {
        Self {
            weight,
            priority,
            key_max: key_max.unwrap_or(0),
            has_key_max: key_max.is_some(),
        }
    }

    #[inline]
    pub(crate) fn key_max(self) -> Option<usize> {
        self.has_key_max.then_some(self.key_max)
    }

    #[inline]
    pub(crate) fn with_weight(self, weight: usize) -> Self {
        Self { weight, ..self }
    }
}

/// A new call.
#[doc(hidden)]
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "a key must not be printed")]
pub struct Request<'a> {
    pub(crate) key: Option<&'a Key>,
    pub(crate) terms: Terms,
    pub(crate) deadline: Option<Instant>,
    pub(crate) mode: Mode,
    pub(crate) site: Site,
}

impl Request<'_> {
    /// A call that has nothing but a weight.
    #[inline]
    pub(crate) fn plain(weight: usize, mode: Mode, site: Site) -> Self {
        Self {
            key: None,
            terms: Terms::new(weight, 0, None),
            deadline: None,
            mode,
            site,
        }
    }

    /// The key as it was printed.
    #[must_use]
    pub fn key(&self) -> Option<&[u8]> {
        self.key.map(|key| &*key.text)
    }

    /// At least 1.
    #[must_use]
    pub fn weight(&self) -> usize {
        self.terms.weight
    }

    /// False for `try_acquire` and `sync`.
    #[must_use]
    pub fn can_wait(&self) -> bool {
        self.mode != Mode::Now
    }
}
