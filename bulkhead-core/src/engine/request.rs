//! What a call asks of a pool.

use std::panic::Location;

use tokio::time::Instant;

use super::key::Key;
use crate::settings::limits::{MOST_PERMITS, UNLIMITED};

/// The line of the user's code that makes a call.
pub(crate) type Site = &'static Location<'static>;

/// The kind of entry point that a call came through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Now,
    Wait,
    /// As `Wait`, for a caller that polls at once, and so lets the pool put off asking until then.
    AtFirstPoll,
    /// Enforced even under `enforce = false`, because each such call costs a thread.
    Blocking,
}

/// What a call is judged by, and what its permit remembers in order to grow. It is two words, so
/// that it travels in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    /// At least 1 in a request. A permit can shrink to 0.
    pub(crate) weight: usize,
    /// The priority in the lowest byte, and above it `key_max` plus 1, or 0 without one.
    others: u64,
}

/// Stands for every `key_max` that no pool can reach.
const NO_KEY_LIMIT: u64 = u64::MAX >> 8;

impl Terms {
    /// Weight 1, and nothing else.
    pub(crate) const PLAIN: Self = Self {
        weight: 1,
        others: 0,
    };

    #[inline]
    pub(crate) fn new(weight: usize, priority: i8, key_max: Option<usize>) -> Self {
        let key_max = match key_max {
            None => 0,
            Some(most) if most >= MOST_PERMITS => NO_KEY_LIMIT,
            Some(most) => most as u64 + 1,
        };
        let others = key_max << 8 | u64::from(priority.to_le_bytes()[0]);
        Self { weight, others }
    }

    #[inline]
    pub(crate) fn priority(self) -> i8 {
        i8::from_le_bytes([self.others.to_le_bytes()[0]])
    }

    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "it was a `usize`")]
    pub(crate) fn key_max(self) -> Option<usize> {
        match self.others >> 8 {
            0 => None,
            NO_KEY_LIMIT => Some(UNLIMITED),
            above => Some((above - 1) as usize),
        }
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

    /// Whether it has weight 1, and nothing else.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.key.is_none() && self.terms == Terms::PLAIN && self.deadline.is_none()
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
