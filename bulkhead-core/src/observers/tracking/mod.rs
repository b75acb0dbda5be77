//! Records each holder and waiter of a pool that has `track`.

mod calls;
mod keys;
#[cfg(feature = "status")]
pub(crate) mod refusals;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::time::Instant;

pub(crate) use self::calls::Record;
use self::calls::{Calls, Stage};
pub(crate) use self::keys::Load;
use self::keys::{Keys, Share};
use crate::engine::Engine;
#[cfg(feature = "status")]
use crate::engine::key::Key;
use crate::engine::key::Text;
use crate::engine::observers::{Admitted, Interest, Kind, Note, Observer, Observers, Released};
use crate::engine::request::Request;
use crate::settings::limits::Sum;
use crate::util::clock::Clock;
use crate::util::sync::{Mutex, lock};
use crate::values::rejected::Reason;
use crate::values::stats::Stats;

/// The length of each of a snapshot's lists.
pub(crate) const MOST_ENTRIES: usize = 1000;

/// The calls that it has noted are followed to their end even after `track` is switched off, so
/// the book is right if it is switched on again.
#[derive(Default)]
pub(crate) struct Tracker {
    /// Relaxed: it only says whether to show the book, which has its own lock.
    is_on: AtomicBool,
    /// Taken under the pool's lock, so never the other way round.
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    calls: Calls,
    keys: Keys,
    /// Whether every call that began while tracking was off is known to have ended.
    is_complete: bool,
    #[cfg(feature = "status")]
    refusals: refusals::Refusals,
}

/// What some calls hold, and how many of them wait.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Occupancy {
    pub(crate) permits: Sum,
    pub(crate) waiters: usize,
}

impl Occupancy {
    pub(crate) fn of(pool: &Stats) -> Self {
        Self {
            permits: pool.in_use as Sum,
            waiters: pool.queued,
        }
    }
}

/// The oldest holders and waiters, each with its key, and the busiest keys with their hashes.
pub(crate) struct Excerpt {
    pub(crate) holders: Vec<(Record, Option<Text>)>,
    pub(crate) waiters: Vec<(Record, Option<Text>)>,
    pub(crate) keys: Vec<(Text, u64, Load)>,
}

pub(super) fn follow_settings(engine: &Engine, is_on: bool) {
    if is_on {
        engine.observers.attach(Tracker::default);
    }
    if let Some(tracker) = engine.observers.get::<Tracker>() {
        let was_on = tracker.is_on.swap(is_on, Relaxed);
        engine.listen::<Tracker>(if is_on {
            Interest::Waits
        } else {
            Interest::Nothing
        });
        if is_on && !was_on {
            lock(&tracker.book).is_complete = false;
            // Most pools are idle at this point, and so need never be counted again.
            engine.locked(|scheduler, id, _| tracker.unlisted(&scheduler.stats(id)));
        }
    }
}

impl Tracker {
    /// `None` unless the pool is tracked now.
    pub(crate) fn of(pool: &Observers) -> Option<&Self> {
        (pool.get::<Self>()).filter(|tracker| tracker.is_on.load(Relaxed))
    }

    #[cfg(any(feature = "metrics", feature = "status", feature = "tracing"))]
    pub(crate) fn oldest_holder(&self, key_bytes: usize) -> Option<(Record, Option<Text>)> {
        (lock(&self.book).oldest_first(Stage::Holding, key_bytes)).next()
    }

    /// The calls that began while tracking was off. The caller must have read `pool` under the
    /// pool's lock, and hold it still.
    ///
    /// A call is noted a moment after it is admitted, so while there are any, this may be a little high.
    pub(crate) fn unlisted(&self, pool: &Stats) -> Occupancy {
        let mut book = lock(&self.book);
        let (all, listed) = (Occupancy::of(pool), book.calls.total);
        book.is_complete |= all == listed;
        if book.is_complete {
            return Occupancy::default();
        }
        Occupancy {
            permits: all.permits.saturating_sub(listed.permits),
            waiters: all.waiters.saturating_sub(listed.waiters),
        }
    }

    #[cfg(feature = "status")]
    pub(crate) fn refused_of_late(&self, now: Instant) -> Vec<refusals::Refused> {
        lock(&self.book).refusals.of_late(now)
    }

    /// Its time under the lock is bounded by what it gives, however many calls and keys there are.
    /// Of each key, it copies at most `key_bytes`.
    pub(crate) fn excerpt(&self, key_bytes: usize) -> Excerpt {
        let book = lock(&self.book);
        let oldest = |stage| {
            book.oldest_first(stage, key_bytes)
                .take(MOST_ENTRIES)
                .collect()
        };
        let with_text = |(hash, load)| (prefix(book.keys.text(hash), key_bytes), hash, load);
        Excerpt {
            holders: oldest(Stage::Holding),
            waiters: oldest(Stage::Waiting),
            keys: book.keys.busiest().into_iter().map(with_text).collect(),
        }
    }

    #[inline]
    fn begin(&self, request: &Request, stage: Stage, weight: usize, since: Instant) -> Note {
        let call = Record {
            key: request.key.as_ref().map(|key| key.hash),
            site: request.site,
            since,
            weight,
            priority: request.terms.priority,
            stage,
        };
        let mut book = lock(&self.book);
        if let Some(key) = &request.key {
            book.keys.add(key, share(&call));
        }
        book.calls.add(call)
    }
}

impl Book {
    fn oldest_first(
        &self,
        stage: Stage,
        key_bytes: usize,
    ) -> impl Iterator<Item = (Record, Option<Text>)> {
        let text = move |hash| prefix(self.keys.text(hash), key_bytes);
        (self.calls.oldest_first(stage)).map(move |call| (call, call.key.map(text)))
    }

    /// Ends a call that has been taken out of `calls`.
    #[inline]
    fn leave_key(&mut self, call: &Record) {
        if let Some(key) = call.key {
            self.keys.change(key, share(call), None);
        }
    }

    fn set_weight(&mut self, before: &Record, weight: usize) {
        if let Some(key) = before.key {
            (self.keys).change(key, share(before), Some(Share::Permits(weight)));
        }
    }
}

/// At most `bytes` of a key, which may end inside a character.
fn prefix(key: &[u8], bytes: usize) -> Text {
    Text::from_slice(&key[..key.len().min(bytes)])
}

fn share(call: &Record) -> Share {
    match call.stage {
        Stage::Waiting => Share::Place,
        Stage::Holding => Share::Permits(call.weight),
    }
}

impl Observer for Tracker {
    fn kind() -> Kind {
        Kind::Tracking
    }

    fn queued(&self, request: &Request, clock: &Clock) -> Option<Note> {
        Some(self.begin(request, Stage::Waiting, request.weight(), clock.now()))
    }

    /// It holds the permits from now, even if nobody ever polls it.
    fn granted(&self, note: Note, weight: usize, clock: &Clock) {
        let since = clock.now();
        let mut book = lock(&self.book);
        let waiter = book.calls.remove(note);
        book.set_weight(&waiter, weight);
        let holder = Record {
            stage: Stage::Holding,
            since,
            weight,
            ..waiter
        };
        book.calls.put(note, holder);
    }

    #[allow(unused_variables, reason = "only the status page shows refused keys")]
    fn left(&self, note: Note, reason: Option<Reason>, clock: &Clock) {
        let book = &mut *lock(&self.book);
        let call = book.calls.remove(note);
        #[cfg(feature = "status")]
        if let (Some(hash), Some(reason)) = (call.key, reason) {
            (book.refusals).count(hash, book.keys.text(hash), reason, clock.now());
        }
        book.leave_key(&call);
    }

    #[cfg(feature = "status")]
    fn key_refused(&self, key: &Key, reason: Reason) {
        let now = Instant::now();
        (lock(&self.book).refusals).count(key.hash, &key.text, reason, now);
    }

    /// A call that queued before tracking began has neither a note nor a request.
    fn admitted(&self, call: &Admitted<'_>, clock: &Clock, _: &Engine) -> Option<Note> {
        let begin = || Some(self.begin(call.request?, Stage::Holding, call.weight, clock.now()));
        call.note.or_else(begin)
    }

    fn resized(&self, note: Note, _: usize, weight: usize) {
        let mut book = lock(&self.book);
        let before = book.calls.set_weight(note, weight);
        book.set_weight(&before, weight);
    }

    fn released(&self, note: Note, _: &Released, _: &Clock, _: &Engine) {
        let mut book = lock(&self.book);
        let call = book.calls.remove(note);
        book.leave_key(&call);
    }
}
