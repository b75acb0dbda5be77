//! The seam for whatever wants to hear of a pool's calls, and decides none of them.
//!
//! An observer does not shut the gate. While one listens to calls, the gate still admits and refuses
//! without the pool's lock, and the caller then tells the observer.

use std::any::Any;
use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use once_cell::sync::OnceCell;
use tokio::time::Instant;

use super::Engine;
use super::key::Key;
use super::meter::Surcharges;
use super::request::Request;
use crate::util::cancellation;
use crate::util::clock::Clock;
use crate::util::shared::{Name, Shared};
use crate::util::sync::ignore_panic;
use crate::values::outcome::Outcome;
use crate::values::rejected::{Reason, Refusal};

/// Each type of observer names its own. A pool has at most one of each.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "some belong to features")]
pub(crate) enum Kind {
    Adaptive,
    Tracking,
    Histograms,
    Sizing,
    /// Stays last, for `KINDS`.
    OverloadLog,
}

const KINDS: usize = Kind::OverloadLog as usize + 1;
const _: () = assert!(KINDS <= u8::BITS as usize, "widen the sets of bits below");

/// An observer's own word on one call. It comes back with every later event of that call, even if
/// the observer has stopped listening, until `left` or `released`.
pub(crate) type Note = u64;

/// `queued`, `granted`, `left` and `rejected` may run under the pool's lock. They must not take it, nor run code from
/// outside this crate. The others never run under it, and must not let a panic escape.
#[allow(unused_variables, reason = "the defaults ignore the event")]
pub(crate) trait Observer: Any + Send + Sync {
    fn kind() -> Kind
    where
        Self: Sized;

    /// A call took a place in the queue.
    fn queued(&self, request: &Request, clock: &Clock) -> Option<Note> {
        None
    }

    /// A waiter was handed this many permits, 0 if it was let through. It has yet to pick them up.
    fn granted(&self, note: Note, weight: usize, clock: &Clock) {}

    /// A waiter went without running, perhaps after `granted`. It has a reason if it was rejected
    /// while it waited.
    fn left(&self, note: Note, reason: Option<Reason>, clock: &Clock) {}

    /// A new call with this key was rejected. Only an observer that listens to waits hears of it.
    fn key_refused(&self, key: &Key, reason: Reason) {}

    /// Returns whether `report` should be called.
    fn rejected(&self, refusal: Refusal, clock: &Clock, all: &Observers) -> bool {
        false
    }

    /// A chance to run foreign code, soon after an observer of this pool asked for one.
    fn report(&self, all: &Observers) {}

    /// A new call was rejected or queued, or calls still wait. Only an observer that listens to
    /// calls hears of it.
    fn stopped(&self, stop: Stop, engine: &Shared<Engine>) {}

    /// A call has its permit in hand. The note replaces any from `queued`.
    fn admitted(&self, call: &Admitted<'_>, clock: &Clock, engine: &Engine) -> Option<Note> {
        None
    }

    /// The permit's weight changed.
    fn resized(&self, note: Note, from: usize, to: usize) {}

    /// The permit is about to go back.
    fn released(&self, note: Note, call: &Released, clock: &Clock, engine: &Engine) {}
}

#[derive(Clone, Copy)]
pub(crate) struct Admitted<'a> {
    /// `None` if the call waited.
    pub(crate) request: Option<&'a Request>,
    /// What it holds: 0 if it was let through.
    pub(crate) weight: usize,
    /// Zero also if nobody listened to waits when it queued.
    #[allow(dead_code, reason = "only some features' observers read it")]
    pub(crate) waited: Duration,
    pub(crate) note: Option<Note>,
    /// Whether it waited, and a higher limit on the pool's permits would have spared it that.
    pub(crate) for_want_of_room: bool,
}

/// What became of a call that could not start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    Rejected,
    /// A higher limit on the pool's permits would let it start.
    WaitsForRoom,
    WaitsForMore,
}

impl Stop {
    pub(crate) fn waiting(for_want_of_room: bool) -> Self {
        if for_want_of_room {
            Self::WaitsForRoom
        } else {
            Self::WaitsForMore
        }
    }
}

/// How a call came by its permit.
pub(crate) enum Arrival<'a> {
    AtOnce(&'a Request),
    AfterWaiting {
        trace: Option<Box<Trace>>,
        for_want_of_room: bool,
    },
}

pub(crate) struct Released {
    pub(crate) weight: usize,
    pub(crate) outcome: Outcome,
    /// Whether the permit is going back because its call was dropped unfinished.
    pub(crate) is_cancelled: bool,
    /// 0 if it has no key, or if nobody listened to waits when it queued.
    pub(crate) key_hash: u64,
    /// As in [`Admitted`].
    pub(crate) waited: Duration,
    admitted_at: Option<Instant>,
}

impl Released {
    /// How long the permit was held. Zero unless some observer read the clock in `admitted`.
    pub(crate) fn held(&self, clock: &Clock) -> Duration {
        since(self.admitted_at, clock)
    }
}

fn since(start: Option<Instant>, clock: &Clock) -> Duration {
    start.map_or(Duration::ZERO, |start| clock.now() - start)
}

fn key_hash(request: &Request) -> u64 {
    request.key.as_ref().map_or(0, |key| key.hash)
}

/// What an observer listens to. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interest {
    Nothing,
    /// Admissions stay as cheap as ever, but each rejection takes the pool's lock.
    Rejections,
    /// Admissions and releases too. None of these takes the lock for that reason alone.
    Calls,
    /// A waiter's time in the queue too, which costs it an allocation and a reading of the clock.
    Waits,
}

/// One pool's observers. Each stays for the pool's life, so reaching them takes no lock.
pub(crate) struct Observers {
    pub(crate) pool: Name,
    slots: [OnceCell<Slot>; KINDS],
    /// A bit for each slot. Relaxed throughout: the slots order their own contents, and a call that
    /// races with a change may be heard or not.
    of_rejections: AtomicU8,
    of_calls: AtomicU8,
    of_waits: AtomicU8,
}

/// One object, under both types.
type Slot = (Arc<dyn Observer>, Arc<dyn Any + Send + Sync>);

/// What the observers noted about one call. Most calls have none.
#[derive(Default)]
pub(crate) struct Trace {
    notes: [Note; KINDS],
    /// A bit for each slot that has a note.
    noted: u8,
    /// When the call began to wait, or to run.
    since: Option<Instant>,
    waited: Duration,
    key_hash: u64,
    pub(crate) outcome: Outcome,
    /// No observer's, but as rare. In the permit, it would enlarge every guarded future.
    pub(crate) surcharges: Option<Box<Surcharges>>,
}

impl Trace {
    fn note(&self, slot: usize) -> Option<Note> {
        (self.noted & 1 << slot != 0).then_some(self.notes[slot])
    }

    fn set(&mut self, slot: usize, note: Option<Note>) {
        self.notes[slot] = note.unwrap_or(0);
        self.noted = self.noted & !(1 << slot) | u8::from(note.is_some()) << slot;
    }
}

impl Observers {
    pub(super) fn new(pool: Name) -> Self {
        Self {
            pool,
            slots: Default::default(),
            of_rejections: AtomicU8::new(0),
            of_calls: AtomicU8::new(0),
            of_waits: AtomicU8::new(0),
        }
    }

    /// The pool's observer of this type, made now if there is none. A new one listens to nothing.
    pub(crate) fn attach<T: Observer>(&self, make: impl Fn() -> T) -> &T {
        let fill = || -> Slot {
            let observer = Arc::new(make());
            (observer.clone(), observer)
        };
        let slot = self.slots[T::kind() as usize].get_or_init(fill);
        slot.1.downcast_ref().expect("no two types share a kind")
    }

    pub(crate) fn get<T: Observer>(&self) -> Option<&T> {
        self.slots[T::kind() as usize].get()?.1.downcast_ref()
    }

    /// For an observer's own methods. From elsewhere, use [`Engine::listen`], which tells the gate.
    pub(crate) fn listen<T: Observer>(&self, interest: Interest) {
        let bit = 1 << T::kind() as u8;
        for (bits, least) in [
            (&self.of_rejections, Interest::Rejections),
            (&self.of_calls, Interest::Calls),
            (&self.of_waits, Interest::Waits),
        ] {
            if interest >= least {
                bits.fetch_or(bit, Relaxed);
            } else {
                bits.fetch_and(!bit, Relaxed);
            }
        }
    }

    #[inline]
    pub(crate) fn hear_calls(&self) -> bool {
        self.of_calls.load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn hear_waits(&self) -> bool {
        self.of_waits.load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn hear_rejections(&self) -> bool {
        self.of_rejections.load(Relaxed) != 0
    }

    #[inline]
    fn among(&self, mut bits: u8) -> impl Iterator<Item = (usize, &dyn Observer)> {
        let slots = iter::from_fn(move || {
            let slot = (bits != 0).then_some(bits.trailing_zeros() as usize)?;
            bits &= bits - 1;
            Some(slot)
        });
        slots.filter_map(|slot| Some((slot, &*self.slots[slot].get()?.0)))
    }

    #[inline]
    fn following<'a>(&'a self, trace: &'a Trace) -> impl Iterator<Item = (Note, &'a dyn Observer)> {
        (self.among(trace.noted)).map(|(slot, observer)| (trace.notes[slot], observer))
    }

    #[inline]
    pub(super) fn queued(&self, request: &Request, clock: &Clock) -> Option<Box<Trace>> {
        self.hear_waits().then(|| {
            let mut trace = Box::<Trace>::default();
            (trace.since, trace.key_hash) = (Some(clock.now()), key_hash(request));
            for (slot, observer) in self.among(self.of_waits.load(Relaxed)) {
                trace.set(slot, observer.queued(request, clock));
            }
            trace
        })
    }

    pub(super) fn granted(&self, trace: &Trace, weight: usize, clock: &Clock) {
        (self.following(trace)).for_each(|(note, observer)| observer.granted(note, weight, clock));
    }

    pub(super) fn left(&self, trace: &Trace, reason: Option<Reason>, clock: &Clock) {
        (self.following(trace)).for_each(|(note, observer)| observer.left(note, reason, clock));
    }

    #[inline]
    pub(crate) fn key_refused(&self, call: &Request, reason: Reason) {
        if let Some(key) = &call.key {
            let listeners = self.among(self.of_waits.load(Relaxed));
            listeners.for_each(|(_, observer)| observer.key_refused(key, reason));
        }
    }

    /// Returns whether to call `report`.
    #[inline]
    pub(crate) fn rejected(&self, refusal: Refusal, clock: &Clock) -> bool {
        let listeners = self.among(self.of_rejections.load(Relaxed));
        listeners.fold(false, |asked, (_, observer)| {
            observer.rejected(refusal, clock, self) | asked
        })
    }

    pub(crate) fn report(&self) {
        let listeners = self.among(self.of_rejections.load(Relaxed));
        listeners.for_each(|(_, observer)| ignore_panic(|| observer.report(self)));
    }

    #[inline]
    pub(crate) fn stopped(&self, stop: Stop, engine: &Shared<Engine>) {
        let listeners = self.among(self.of_calls.load(Relaxed));
        listeners.for_each(|(_, observer)| observer.stopped(stop, engine));
    }

    pub(super) fn admitted(
        &self,
        arrival: Arrival<'_>,
        weight: usize,
        engine: &Engine,
    ) -> Option<Box<Trace>> {
        let (request, mut trace, for_want_of_room) = match arrival {
            Arrival::AtOnce(request) => (Some(request), None, false),
            Arrival::AfterWaiting {
                trace,
                for_want_of_room,
            } => (None, trace, for_want_of_room),
        };
        let clock = Clock::default();
        let (since_queued, noted) = trace.as_ref().map_or((None, 0), |t| (t.since, t.noted));
        let waited = since(since_queued, &clock);
        for (slot, observer) in self.among(self.of_calls.load(Relaxed) | noted) {
            let call = Admitted {
                request,
                weight,
                waited,
                note: trace.as_ref().and_then(|trace| trace.note(slot)),
                for_want_of_room,
            };
            let note = observer.admitted(&call, &clock, engine);
            if note.is_some() || trace.is_some() {
                trace.get_or_insert_default().set(slot, note);
            }
        }
        let followed = trace.as_mut()?;
        followed.since = clock.was_read().then(|| clock.now());
        followed.waited = waited;
        followed.key_hash = request.map_or(followed.key_hash, key_hash);
        trace
    }

    pub(crate) fn resized(&self, trace: &Trace, from: usize, to: usize) {
        (self.following(trace)).for_each(|(note, observer)| observer.resized(note, from, to));
    }

    pub(crate) fn released(&self, trace: &Trace, weight: usize, engine: &Engine) {
        let clock = Clock::default();
        let call = Released {
            weight,
            outcome: trace.outcome,
            is_cancelled: cancellation::is_under_way(),
            key_hash: trace.key_hash,
            waited: trace.waited,
            admitted_at: trace.since,
        };
        for (note, observer) in self.following(trace) {
            observer.released(note, &call, &clock, engine);
        }
    }
}
