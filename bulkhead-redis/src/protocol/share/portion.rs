//! How much goes into one request, which bounds the time for which its script blocks Redis.
//!
//! A key costs the script more for each replica that holds it or waits for it. Each answer says how
//! crowded the request's keys were, and the next request has fewer if need be. The script sends back a
//! request that is far too crowded.

/// The entries keep up with the calls, each of which may correct its cost.
pub(crate) const MOST_CALLS: usize = 128;
pub(super) const MOST_ENTRIES: usize = 160;

const LEAST_KEYS: usize = 2;
const MOST_KEYS: usize = 32;
/// The script has the same figure, and says what it counts.
const MOST_CROWD: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Portion(usize);

impl Portion {
    pub(super) const WHOLE: Self = Self(MOST_KEYS);
    pub(super) const LEAST: Self = Self(LEAST_KEYS);

    pub(crate) fn keys_of_calls(self) -> usize {
        self.0
    }

    /// How many counts always fit. They keep up with the calls that a request can start.
    pub(super) fn counts(self) -> usize {
        self.0 + self.0.div_ceil(8)
    }

    pub(super) fn keys_with_counts(self) -> usize {
        self.0 + self.counts()
    }

    /// Some are left for the entries, however many counts there are.
    pub(super) fn all_keys(self) -> usize {
        self.keys_with_counts() + (self.0 * 3).div_ceil(8)
    }

    /// It shrinks at once, and grows only after a request that had a use for it.
    pub(super) fn after(self, keys: usize, crowd: usize) -> Self {
        let most = if keys < self.0 { self.0 } else { self.0 * 2 };
        // A request has about two and a half times as many keys as its calls may.
        let fitting = (keys * MOST_CROWD * 2 / 5).checked_div(crowd);
        Self((fitting.unwrap_or(most).min(most)).clamp(LEAST_KEYS, MOST_KEYS))
    }
}
