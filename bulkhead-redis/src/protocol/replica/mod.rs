//! A replica's state, and what follows from it.
//!
//! Events and the pool's load go in, and [`Replica::next`] says what to do. Nothing here can break
//! the cap: that is up to the [`Lease`].

mod asking;
mod calls;
mod hearing;

use std::mem;
use std::time::Duration;

use bulkhead_core::Reason;
use tokio::time::Instant;

use crate::protocol::lease::Lease;
use crate::protocol::message::{Hint, Reply, Request};
use crate::protocol::round_trip::RoundTrip;

/// How long Redis has to answer a replica that has just started, before it is unreachable.
const FIRST_ANSWER: Duration = Duration::from_secs(1);
/// How long one that wakes without a lease has to get another. It may have to connect again, and to
/// sit out a quiet second if the ledger has expired.
const WAKING: Duration = Duration::from_millis(1500);
/// The driver looks at least once a renewal, so after this long the process has been frozen.
const ASLEEP_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) limit: usize,
    pub(crate) longest_call: Duration,
    /// `None` to follow the round trip.
    pub(crate) answer_within: Option<Duration>,
    pub(crate) when_unreachable: usize,
    pub(crate) is_shared: bool,
}

impl Settings {
    pub(crate) fn new(limit: usize, longest_call: Duration) -> Self {
        Self {
            limit,
            longest_call,
            answer_within: None,
            when_unreachable: 0,
            is_shared: false,
        }
    }
}

/// What a shared pool needs of its replica, beside the lease.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Errands {
    /// When it next has something to say or ask.
    pub(crate) due: Option<Instant>,
    /// Whether one more request would leave something unsaid.
    pub(crate) has_backlog: bool,
    /// Whether calls are on hold for permits that replicas which cap the pool may hand back.
    pub(crate) is_recalling: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    Connected,
    Reply(Reply),
    Hint(Hint),
    /// No request gets through until the next `Connected`, and one under way is lost. `for_now` if
    /// that may follow at once.
    Failed {
        for_now: bool,
    },
    SetLimit(usize),
    /// The pool has closed, so no permit need be kept for new calls.
    Closed,
    /// Its last call has ended.
    Drained,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Send(Request),
    /// Ends the holds that began by then.
    EndHolds(Instant),
    /// Refuses the waiters above this weight.
    RejectHeavier(usize, Reason),
    /// Nothing is due before then, unless the load changes or an event comes.
    Sleep(Instant),
    Stop,
}

#[derive(Clone, Copy, Debug)]
enum Line {
    Down,
    Free,
    /// With a recall that came meanwhile, and may concern what the reply brings.
    Awaiting(Option<Hint>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Life {
    Open,
    Closed,
    Drained,
    Left,
}

/// Permits wanted for a call that has come and gone.
#[derive(Clone, Copy, Debug)]
struct Prefetch {
    level: usize,
    weight: usize,
    until: Instant,
}

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(crate) struct Replica {
    settings: Settings,
    lease: Lease,
    line: Line,
    /// Reconnecting has failed too, and nothing has been answered since.
    lost: bool,
    life: Life,
    in_use: usize,
    request: Request,
    asked_at: Instant,
    reply: Reply,
    must_ask: bool,
    /// Whether the last answer came from a ledger that it had not met.
    met_new_ledger: bool,
    round_trip: RoundTrip,
    /// When the driver last looked.
    ran_at: Instant,
    /// Until then, a lease that has ended says only that the process was frozen.
    waking_until: Instant,
    /// Since when it has waited for the others to hear of it.
    joining_since: Option<Instant>,
    prefetch: Option<Prefetch>,
    /// Nothing shows that its calls can wait, or that the fleet needs its spare permit back.
    keeps_spare: bool,
    /// The weight that the fleet last had no room for, and until when to assume so.
    full: Option<(usize, Instant)>,
    /// Set by an answer of "full", until the held calls have been told.
    refuse_held: bool,
    refusals: u32,
    starving_until: Instant,
    /// The lease has ended or data was lost, and the fleet has not been back to normal since.
    uses_fallback: bool,
    /// The heaviest waiter that there can be.
    heaviest_waiter: usize,
    errands: Errands,
}

impl Replica {
    pub(crate) fn new(settings: Settings, now: Instant) -> Self {
        Self {
            settings,
            lease: Lease::new(settings.longest_call, now + FIRST_ANSWER),
            line: Line::Down,
            lost: false,
            life: Life::Open,
            in_use: 0,
            request: Request::default(),
            asked_at: now,
            reply: Reply {
                cap: settings.limit,
                ..Reply::default()
            },
            must_ask: true,
            met_new_ledger: false,
            round_trip: RoundTrip::default(),
            ran_at: now,
            waking_until: now,
            joining_since: None,
            prefetch: None,
            keeps_spare: !settings.is_shared,
            full: None,
            refuse_held: false,
            refusals: 0,
            starving_until: now,
            uses_fallback: false,
            heaviest_waiter: usize::MAX,
            errands: Errands::default(),
        }
    }

    pub(crate) fn set_errands(&mut self, errands: Errands) {
        self.errands = errands;
    }

    pub(crate) fn set_limit(&mut self, limit: usize) {
        self.must_ask |= mem::replace(&mut self.settings.limit, limit) != limit;
        if self.reply.epoch == 0 {
            self.reply.cap = limit;
        }
    }

    pub(crate) fn usual_round_trip(&self) -> Duration {
        self.round_trip.usual()
    }

    pub(crate) fn awaits(&self, seq: u64) -> bool {
        matches!(self.line, Line::Awaiting(_)) && seq == self.request.seq
    }

    /// Until when the calls that the last answer granted may start. That is `now` if the lease does
    /// not cover them.
    pub(crate) fn grants_valid_until(&self, now: Instant) -> Instant {
        let is_covered = self.lease.allowance(now) >= self.reply.allowance;
        if is_covered { self.lease.ends() } else { now }
    }

    /// Whether it is held back only for a moment, while it joins or comes back from a freeze.
    pub(crate) fn expects_grant(&self, now: Instant) -> bool {
        self.joining_since.is_some() || (self.is_waking(now) && self.is_held_back())
    }

    #[inline]
    pub(crate) fn cap(&self) -> usize {
        self.reply.cap.min(self.settings.limit)
    }

    pub(crate) fn last_reply(&self) -> &Reply {
        &self.reply
    }

    #[inline]
    fn has_lapsed(&self, now: Instant) -> bool {
        now >= self.lease.ends()
    }

    /// A call may run before the driver does, so the clock alone must tell.
    #[inline]
    fn is_waking(&self, now: Instant) -> bool {
        !self.lost && (now < self.waking_until || now > self.ran_at + ASLEEP_AFTER)
    }

    #[inline]
    fn is_unreachable(&self, now: Instant) -> bool {
        self.has_lapsed(now) && !self.is_waking(now)
    }

    fn note_running(&mut self, now: Instant) {
        if now > mem::replace(&mut self.ran_at, now) + ASLEEP_AFTER && self.has_lapsed(now) {
            self.waking_until = now + WAKING;
        }
    }

    /// Whether the fleet holds permits back from this replica, whatever the others use.
    pub(crate) fn is_held_back(&self) -> bool {
        self.reply.epoch != 0 && !(self.reply.is_settled() && self.lease.is_admitted())
    }

    /// Whether Redis answers. One reconnection does not count as an outage.
    pub(crate) fn is_connected(&self, now: Instant) -> bool {
        self.reply.epoch != 0 && !self.is_lost(now)
    }

    /// Whether the fleet can grant, or has nothing to grant because its cap is 0.
    pub(crate) fn is_ready(&self, now: Instant) -> bool {
        let can_grant = self.reply.usable > 0 || self.reply.is_settled();
        self.is_connected(now) && self.lease.is_admitted() && can_grant
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.life == Life::Closed
    }

    pub(crate) fn is_lost(&self, now: Instant) -> bool {
        self.lost || self.is_unreachable(now)
    }

    /// The fleet's permits that are here, in use or idle.
    pub(crate) fn held(&self, now: Instant) -> usize {
        self.lease.allowance(now)
    }

    /// The permits that the other live replicas have.
    pub(crate) fn held_by_others(&self) -> usize {
        let own = self
            .reply
            .allowance
            .max(self.request.owned)
            .max(self.request.used);
        (self.reply.fleet_held).saturating_sub(own.saturating_add(self.reply.silent_held))
    }

    /// A replica below its share that keeps being refused holds its calls for their whole wait, so
    /// that it is in line when a permit comes free. Reserving a permit instead would leave it idle.
    fn is_starving(&self, now: Instant) -> bool {
        now < self.starving_until && self.in_use < self.reply.share.max(1)
    }

    /// Whether the last reply left some of the request unmet, so that the replica is in line.
    #[inline]
    fn lacks_next(&self) -> bool {
        let wants = self.request.used.saturating_add(self.request.wanted);
        self.request.wanted > 0 && wants > self.reply.allowance
    }
}
