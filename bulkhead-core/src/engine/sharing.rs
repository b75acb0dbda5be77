//! What passes between a pool and a limiter that judges each of its calls, as a fleet does that
//! shares the pool.
//!
//! Such a limiter gives no room. It hears of each [`Change`], takes a [`Docket`] of the waiters that
//! only it stops, and comes back with [`Rulings`]. Those calls wait meanwhile, and hold nothing.

#![expect(
    missing_docs,
    reason = "hidden, and documented where a name does not say it all"
)]

use std::time::Duration;

use tokio::time::Instant;

use super::key::Text;
use super::scheduler::KeyId;
use crate::values::rejected::Reason;

/// One window of a rate or a budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Otherwise it counts costs.
    pub is_rate: bool,
    pub length: Duration,
    pub count: usize,
}

/// The pool's settings that hold beyond the process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rulebook {
    /// Unlimited until the pool has been sized.
    pub max: usize,
    pub windows: Vec<Window>,
    pub key_windows: Vec<Window>,
    pub headroom_percent: usize,
    pub fair_keys: bool,
    /// Whether a call that is denied may go on waiting.
    pub queues: bool,
}

#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "a key must not be printed")]
pub struct Key<'a> {
    pub id: KeyId,
    /// `None` for calls without a key.
    pub text: Option<&'a [u8]>,
}

#[expect(missing_debug_implementations, reason = "a key must not be printed")]
pub enum Change<'a> {
    /// With all that the key now holds.
    Took {
        key: Key<'a>,
        held: usize,
    },
    GaveBack {
        key: Key<'a>,
        held: usize,
    },
    /// Any charge but that of a call which a ruling started.
    Charged {
        key: Key<'a>,
        calls: usize,
        cost: usize,
    },
    Refunded {
        key: Key<'a>,
        calls: usize,
        cost: usize,
        charged_at: Instant,
    },
    /// One key, or the whole pool.
    Paused {
        key: Option<Key<'a>>,
        duration: Duration,
    },
    Resumed,
    /// Also when the limiter is attached.
    Configured {
        rules: Rulebook,
        at: Instant,
    },
}

/// The next waiters, in the order in which the pool would serve them.
#[derive(Default)]
#[expect(missing_debug_implementations, reason = "a key must not be printed")]
pub struct Docket {
    pub calls: Vec<Candidate>,
    /// The weight that the pool could start. The first call fits whatever this is.
    pub room: usize,
}

#[expect(missing_debug_implementations, reason = "a key must not be printed")]
pub struct Candidate {
    /// It means this waiter until the next docket is taken.
    pub waiter: usize,
    pub key: KeyId,
    /// The key's text, in the first of its calls only. Calls without a key have none.
    pub key_text: Option<Text>,
    pub key_held: usize,
    pub weight: usize,
    pub cost: usize,
    pub priority: i8,
    /// The call's own figures, or else the pool's.
    pub key_max: usize,
    pub key_rate: usize,
    pub key_budget: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Ruling {
    Granted,
    /// The call is treated as a new one that cannot start. If it waits, it holds up its key, or else
    /// all the calls behind it.
    Denied {
        reason: Reason,
        retry_after: Option<Duration>,
        by_key: bool,
    },
    /// The limiter will ask again in its own time. A call on hold stays so.
    Pending,
    /// It is to be asked about again.
    Unjudged,
}

#[derive(Debug)]
pub struct Rulings {
    /// For each waiter of the last docket.
    pub calls: Vec<(usize, Ruling)>,
    /// From then, by the limiter's clock, a grant starts no call.
    pub valid_until: Instant,
    /// Whether waiters may have queued without a ruling. A denied one is then refused if its wait is
    /// too short, as a new call would be.
    pub judges_anew: bool,
    /// These two came from outside, and are applied first, in this order.
    pub resumes: bool,
    pub pause: Option<Duration>,
}

/// What became of a call that was ruled on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Started,
    Waiting,
    /// Its key has no turn until the limiter gives that back.
    Parked,
    /// It has been refused, or its caller has left.
    Gone,
}

/// All that the pool holds and has been charged. Keys that may have no call are known by their
/// fingerprints, and `None` is the pool as a whole.
#[derive(Default)]
#[expect(missing_debug_implementations, reason = "a key must not be printed")]
pub struct Accounts {
    pub held: Vec<(Option<Text>, usize)>,
    /// `None` if the last two were not asked for.
    pub charges_as_of: Option<Instant>,
    /// Each with how long it still counts. Here a window's `count` is what was charged.
    pub slices: Vec<(Option<u64>, Window, Duration)>,
    pub pauses: Vec<(Option<u64>, Duration)>,
}
