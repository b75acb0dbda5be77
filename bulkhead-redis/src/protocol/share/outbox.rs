//! What has happened on this replica that Redis has yet to be told.
//!
//! A key's count is absolute, so it can be sent twice. After a lost answer, charges and pauses are
//! sent again and refunds are not, so Redis may count too much but never too little.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bulkhead_core::__private::limit::Window;
use tokio::time::Instant;

use super::batch::{Batch, Digest, is_clamped};
use super::portion::{MOST_ENTRIES, Portion};

/// At one answer a millisecond, a minute's worth.
const MOST_RECEIPTS: usize = 1 << 16;

/// A key of `None` is the pool as a whole.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    Charge {
        key: Digest,
        calls: usize,
        cost: usize,
        /// From when, and for how long at most.
        counts: (Instant, Duration),
    },
    Refund {
        key: Digest,
        calls: usize,
        cost: usize,
        charged_at: Instant,
    },
    Restore {
        key: Option<Digest>,
        slice: Window,
        lapses_at: Instant,
    },
    Pause {
        key: Option<Digest>,
        until: Instant,
    },
    /// One that came later than this could end pauses that began long after it.
    Resume {
        until: Instant,
    },
}

#[derive(Default)]
pub(super) struct Outbox {
    /// `None` for a key whose count is unchanged, and whose place in line is to be looked at.
    counts: BTreeMap<Digest, Option<usize>>,
    entries: VecDeque<Entry>,
    /// For answers that charged anything: when each came, and when Redis counts its charges from.
    /// Both rise, because a receipt replaces any earlier one that counts from no sooner.
    receipts: VecDeque<(Instant, u64)>,
    /// Redis may not have the charges made by then where a refund would look for them.
    refundable_after: Option<Instant>,
}

impl Outbox {
    pub(super) fn len(&self) -> usize {
        self.counts.len() + self.entries.len()
    }

    pub(super) fn fits_one_batch(&self, portion: Portion) -> bool {
        self.len() <= portion.counts()
    }

    pub(super) fn has_resume(&self) -> bool {
        (self.entries.iter()).any(|entry| matches!(entry, Entry::Resume { .. }))
    }

    pub(super) fn set_count(&mut self, key: Digest, held: usize) {
        self.counts.insert(key, Some(held));
    }

    /// For a count that is older than any which is here.
    pub(super) fn mention(&mut self, key: Digest, held: Option<usize>) {
        let count = self.counts.entry(key).or_default();
        *count = count.or(held);
    }

    /// Redis has granted this key enough to go from `sent` to `counted`.
    pub(super) fn reconcile(&mut self, key: Digest, sent: usize, counted: usize) {
        self.mention(key, Some(sent));
        if self.counts[&key] == Some(counted) {
            self.counts.remove(&key);
        }
    }

    pub(super) fn push(&mut self, entry: Entry) {
        self.entries.push_back(entry);
    }

    /// Takes back the contents of a batch, to be sent again.
    pub(super) fn put_back(&mut self, keys: &[(Digest, Option<usize>)], entries: &[Entry]) {
        for &(key, held) in keys {
            self.mention(key, held);
        }
        for &entry in entries.iter().rev() {
            self.entries.push_front(entry);
        }
    }

    /// For when the pool's own accounts are to be sent instead. Those do not show a resume.
    pub(super) fn clear(&mut self) {
        self.counts.clear();
        (self.entries).retain(|entry| matches!(entry, Entry::Resume { .. }));
        self.entries.shrink_to_fit();
    }

    pub(super) fn refund_only_after(&mut self, moment: Instant) {
        self.refundable_after = self.refundable_after.max(Some(moment));
    }

    /// No charge counts for longer than `longest`. `counts_from` falls after a slow answer, or if
    /// Redis's clock is set back.
    pub(super) fn keep_receipt(&mut self, at: Instant, counts_from: u64, longest: Duration) {
        let kept = (self.receipts).partition_point(|receipt| receipt.1 < counts_from);
        self.receipts.truncate(kept);
        self.receipts.push_back((at, counts_from));
        while let Some(&(oldest, _)) = self.receipts.front()
            && (oldest + longest < at || self.receipts.len() > MOST_RECEIPTS)
        {
            self.refund_only_after(oldest);
            self.receipts.pop_front();
        }
    }

    /// A charge may be in any answer since it was made, so this gives the soonest that one of them
    /// counts from. To take a refund from an earlier slice is safe, and from a later one is not.
    fn counts_from(&self, charged_at: Instant) -> Option<u64> {
        let receipt = (self.receipts).partition_point(|&(at, _)| at < charged_at);
        let is_known = self.refundable_after < Some(charged_at);
        is_known.then(|| self.receipts.get(receipt).map_or(0, |receipt| receipt.1))
    }

    /// Moves what fits into a batch that has its calls already, and gives the entries that it took.
    pub(super) fn fill(&mut self, batch: &mut Batch, portion: Portion, now: Instant) -> Vec<Entry> {
        for (key, _) in batch.keys().to_vec() {
            batch.key(key, self.counts.remove(&key).flatten());
        }
        while batch.keys().len() < portion.keys_with_counts()
            && let Some((key, held)) = self.counts.pop_first()
        {
            batch.key(key, held);
        }
        let mut taken = Vec::new();
        while taken.len() < MOST_ENTRIES
            && batch.keys().len() < portion.all_keys()
            && let Some(entry) = self.entries.pop_front()
        {
            self.write(entry, batch, now);
            taken.push(entry);
        }
        taken
    }

    fn write(&mut self, entry: Entry, batch: &mut Batch, now: Instant) {
        match entry {
            Entry::Charge {
                key,
                calls,
                cost,
                counts: (from, longest),
            } => {
                let has_lapsed = from + longest <= now;
                if has_lapsed || is_clamped(cost) {
                    self.refund_only_after(from);
                }
                if !has_lapsed {
                    batch.charge(key, calls, cost);
                }
            }
            Entry::Refund {
                key,
                calls,
                cost,
                charged_at,
            } => {
                if let Some(counts_from) = self.counts_from(charged_at) {
                    batch.refund(key, calls, cost, counts_from);
                }
            }
            Entry::Restore {
                key,
                slice,
                lapses_at,
            } if lapses_at > now => batch.restore(key, slice, lapses_at - now),
            Entry::Pause { key, until } if until > now => batch.pause(key, until - now),
            Entry::Resume { until } if until > now => batch.resume(),
            Entry::Restore { .. } | Entry::Pause { .. } | Entry::Resume { .. } => {}
        }
    }
}
