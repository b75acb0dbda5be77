//! Keeping threads off each other's cache lines.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// Keeps a hot value from sharing a cache line, or the pair that x86 prefetches.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct OwnCacheLine<T>(pub(crate) T);

const STRIPES: usize = 8;

/// A count that threads add to without contending. Relaxed throughout: it is a statistic.
#[derive(Default)]
pub(crate) struct StripedCounter([OwnCacheLine<AtomicU64>; STRIPES]);

thread_local! {
    /// Out of range until the thread first counts something.
    static STRIPE: Cell<usize> = const { Cell::new(usize::MAX) };
}

impl StripedCounter {
    /// Out of line, to keep it from costing registers in callers that seldom count.
    #[inline(never)]
    pub(crate) fn add_one(&self) {
        let stripe = self.0.get(STRIPE.get());
        let stripe = stripe.unwrap_or_else(|| &self.0[choose_stripe()]);
        stripe.0.fetch_add(1, Relaxed);
    }

    pub(crate) fn sum(&self) -> u64 {
        self.0.iter().map(|stripe| stripe.0.load(Relaxed)).sum()
    }
}

#[cold]
fn choose_stripe() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    STRIPE.set(THREADS.fetch_add(1, Relaxed) % STRIPES);
    STRIPE.get()
}
