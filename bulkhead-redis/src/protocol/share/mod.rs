//! What a replica does besides holding its lease, if it shares its pool: it tells Redis what its keys
//! hold and have been charged, and asks about each call.
//!
//! One request is under way at a time, so the calls that come meanwhile share the next.

pub(crate) mod batch;
mod digests;
mod outbox;
mod parked;
pub(crate) mod portion;

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use bulkhead_core::__private::limit::{
    Accounts, Candidate, Change, Docket, Fate, Key, KeyId, Load, Rulebook, Ruling, Rulings,
};
use bulkhead_core::{Reason, UNLIMITED};
use tokio::time::Instant;

use self::batch::{Arguments, Batch, Denial, Digest, Findings, Heading, Seat, is_clamped};
use self::digests::Digests;
use self::outbox::{Entry, Outbox};
use self::parked::Parked;
use self::portion::Portion;
use crate::protocol::lease::LEASE;
use crate::protocol::replica::{Errands, Replica};

/// A grant must be used within three round trips, and these bounds. Its charge counts that much longer.
const LEAST_VALIDITY: Duration = Duration::from_millis(20);
const MOST_VALIDITY: Duration = Duration::from_secs(2);
/// How long to leave Redis alone if it could not use the books, or lost them twice in a row.
const REST: Duration = Duration::from_millis(20);
/// Between the requests that let Redis clear away many keys.
const TIDY_INTERVAL: Duration = Duration::from_millis(5);
/// While Redis is lost, a longer outbox is given up for a full report.
const LONGEST_OUTBOX: usize = 50_000;
/// How long it may take to ask about all the calls that queued while Redis could not judge them.
const JUDGED_ANEW_FOR: Duration = Duration::from_secs(3);
/// Redis is told of no longer pause.
const LONGEST_PAUSE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// The request under way.
struct Flight {
    sent_at: Instant,
    valid_for: Duration,
    keys: Vec<(Digest, Option<usize>)>,
    entries: Vec<Entry>,
    calls: Vec<(Digest, Candidate)>,
    is_recounting: bool,
    /// Whether the windows have changed since, so that the new ones lack its charges.
    is_outdated: bool,
}

/// What the pool must do about an answer.
pub(crate) enum Task {
    /// Then [`Share::settle`] must follow.
    Rule(Rulings, Findings),
    /// Give [`Share::restore`] its accounts.
    Recount { with_charges: bool },
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(crate) struct Share {
    rules: Rulebook,
    /// The last `Cap::set_limit`.
    limit: usize,
    seat: Seat,
    resumes: u64,
    outbox: Outbox,
    parked: Parked,
    digests: Digests,
    portion: Portion,
    flight: Option<Flight>,
    /// Whether the outbox has been given up.
    owes_all: bool,
    is_recounting: bool,
    was_just_seated: bool,
    is_recalling: bool,
    /// Whether to ask although the outbox is empty.
    has_news: bool,
    /// Whether a call may have queued without Redis's true answer.
    has_unjudged: bool,
    judges_anew_until: Option<Instant>,
    poll_at: Option<Instant>,
    rests_until: Option<Instant>,
    last_round_trip: Duration,
}

impl Share {
    pub(crate) fn new() -> Self {
        Self {
            rules: Rulebook::default(),
            limit: UNLIMITED,
            seat: Seat::default(),
            resumes: 0,
            outbox: Outbox::default(),
            parked: Parked::default(),
            digests: Digests::default(),
            portion: Portion::WHOLE,
            flight: None,
            owes_all: false,
            is_recounting: false,
            was_just_seated: false,
            is_recalling: false,
            has_news: false,
            has_unjudged: false,
            judges_anew_until: None,
            poll_at: None,
            rests_until: None,
            last_round_trip: Duration::ZERO,
        }
    }

    pub(crate) fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// This replica's figure for the fleet's total.
    pub(crate) fn total(&self) -> usize {
        self.limit.min(self.rules.max)
    }

    pub(crate) fn pool_max(&self) -> usize {
        self.rules.max
    }

    pub(crate) fn missed(&mut self, key: Option<&[u8]>) {
        self.parked.wake(Digest::of(key));
        self.has_news = true;
    }

    /// A call may take a place in the queue although Redis has not answered it.
    pub(crate) fn note_unjudged(&mut self) {
        self.has_unjudged = true;
    }

    /// Redis says that this key's waiters may now start.
    pub(crate) fn hinted(&mut self, key: Digest) {
        self.parked.wake(key);
        // If there are none any more, that passes the turn on.
        self.outbox.mention(key, None);
    }

    pub(crate) fn wake_all(&mut self) {
        self.parked.wake_all();
    }

    /// The keys that the pool is to give their turns back.
    pub(crate) fn take_woken(&mut self, replica: &Replica, now: Instant) -> Vec<KeyId> {
        if replica.is_lost(now) {
            // They may run under `when_unreachable`.
            self.parked.wake_all();
        }
        let woken = self.parked.take_woken(now).into_iter();
        let mention = |(key, id)| {
            self.outbox.mention(key, None);
            id
        };
        woken.map(mention).collect()
    }

    /// `pause` is how long the key is paused for, if it is.
    fn digest(&mut self, key: Key<'_>, pause: Duration, now: Instant) -> Digest {
        let digest = Digest::of(key.text);
        let lengths = self.rules.key_windows.iter().map(|window| window.length);
        let lasts = lengths.fold(pause, Duration::max);
        if !lasts.is_zero() {
            // The pool and Redis each count a charge for a little longer than its window.
            let until = now + lasts + lasts / 50 + LEAST_VALIDITY * 5;
            (self.digests).keep(key.id.fingerprint(), digest, until, now);
        }
        digest
    }

    pub(crate) fn note(&mut self, change: Change<'_>, is_lost: bool, now: Instant) {
        let mut digest = |key| self.digest(key, Duration::ZERO, now);
        match change {
            Change::Took { key, held } => {
                let key = digest(key);
                self.outbox.set_count(key, held);
            }
            Change::GaveBack { key, held } => {
                let key = Digest::of(key.text);
                self.outbox.set_count(key, held);
                self.parked.wake(key);
            }
            Change::Charged { key, calls, cost } => {
                let key = digest(key);
                let counts = (now, self.longest_window().unwrap_or_default());
                self.outbox.push(Entry::Charge {
                    key,
                    calls,
                    cost,
                    counts,
                });
            }
            Change::Refunded {
                key,
                calls,
                cost,
                charged_at,
            } => self.refund(Digest::of(key.text), calls, cost, charged_at),
            Change::Paused { key, duration } => {
                let duration = duration.min(LONGEST_PAUSE);
                let (key, until) = (
                    key.map(|key| self.digest(key, duration, now)),
                    now + duration,
                );
                self.outbox.push(Entry::Pause { key, until });
            }
            Change::Resumed => {
                let until = now + LEASE;
                self.outbox.push(Entry::Resume { until });
                self.parked.wake_all();
            }
            Change::Configured { rules, at } => self.configure(rules, at),
        }
        if is_lost && self.outbox.len() > LONGEST_OUTBOX {
            self.outbox.clear();
            (self.flight, self.seat.slot, self.owes_all) = (None, 0, true);
        }
    }

    fn refund(&mut self, key: Digest, calls: usize, cost: usize, charged_at: Instant) {
        self.parked.wake(key);
        self.outbox.push(Entry::Refund {
            key,
            calls,
            cost,
            charged_at,
        });
    }

    fn configure(&mut self, rules: Rulebook, at: Instant) {
        let shape = |rules: &Rulebook| {
            [&rules.windows, &rules.key_windows].map(|windows| {
                let windows = windows.iter();
                windows.map(|w| (w.is_rate, w.length)).collect::<Vec<_>>()
            })
        };
        if shape(&rules) != shape(&self.rules) {
            self.outbox.refund_only_after(at);
            if let Some(flight) = &mut self.flight {
                flight.is_outdated = true;
            }
        }
        if rules != self.rules {
            (self.rules, self.has_news) = (rules, true);
            self.parked.wake_all();
        }
    }

    pub(crate) fn errands(&self, load: &Load, now: Instant) -> Errands {
        Errands {
            due: self.due(load, now),
            has_backlog: !self.outbox.fits_one_batch(self.portion),
            is_recalling: self.is_recalling,
        }
    }

    fn due(&self, load: &Load, now: Instant) -> Option<Instant> {
        let has_work = self.outbox.len() > 0 || self.parked.has_woken() || load.is_next_unasked;
        let due = if self.has_news || has_work {
            now
        } else {
            self.poll_at
                .into_iter()
                .chain(self.parked.next_due())
                .min()?
        };
        Some(self.rests_until.map_or(due, |rested| rested.max(due)))
    }

    /// Begins a request. Gives `None` if it may not ask about calls, because Redis does not yet know
    /// all that they would be judged against.
    pub(crate) fn begin_request(&mut self) -> Option<Portion> {
        if let Some(mut lost) = self.flight.take() {
            // Redis may have entered them.
            (lost.entries).retain(|entry| !matches!(entry, Entry::Refund { .. }));
            self.outbox.put_back(&lost.keys, &lost.entries);
        }
        (self.has_news, self.poll_at) = (false, None);
        (self.seat.slot != 0 && !self.is_recounting).then_some(self.portion)
    }

    /// `digests` are those of the docket's calls.
    pub(crate) fn write_request(
        &mut self,
        docket: Docket,
        digests: Vec<Digest>,
        replica: &Replica,
        now: Instant,
    ) -> Arguments {
        let calls: Vec<_> = digests.into_iter().zip(docket.calls).collect();
        let mut batch = Batch::default();
        for (key, call) in &calls {
            batch.call(*key, call);
        }
        // Redis deletes a lapsed key when it is named, which a request with little else to say does.
        let half = self.portion.keys_with_counts() / 2;
        if self.outbox.len() < half {
            for key in self.digests.take_lapsed(half, now) {
                self.outbox.mention(key, None);
            }
            self.has_news |= self.digests.may_have_lapsed(now);
        }
        let entries = self.outbox.fill(&mut batch, self.portion, now);
        let keys = batch.keys().to_vec();
        // To name a key gives up its place in line, unless its calls take another.
        for &(key, _) in &keys {
            self.parked.wake(key);
        }
        (self.parked).expect_answer(calls.iter().map(|call| call.0));

        let round_trip = replica.usual_round_trip().max(self.last_round_trip);
        let flight = self.flight.insert(Flight {
            sent_at: now,
            valid_for: (round_trip * 3).clamp(LEAST_VALIDITY, MOST_VALIDITY),
            keys,
            entries,
            calls,
            is_recounting: self.is_recounting && self.outbox.len() > 0,
            is_outdated: false,
        });
        batch.arguments(&Heading {
            seat: self.seat,
            resumes: self.resumes,
            is_recounting: flight.is_recounting,
            room: docket.room,
            valid_for: flight.valid_for,
            rules: &self.rules,
        })
    }

    fn longest_window(&self) -> Option<Duration> {
        let windows = self.rules.windows.iter().chain(&self.rules.key_windows);
        windows.map(|window| window.length).max()
    }

    /// Takes its part of an answer, after `replica` has taken the rest.
    pub(crate) fn hear(
        &mut self,
        numbers: &[u64],
        replica: &Replica,
        now: Instant,
    ) -> Option<Task> {
        if self.flight.is_none() {
            // The outbox has been given up since the request was sent.
            self.has_news = true;
            return None;
        }
        let Some(findings) = Findings::parse(numbers) else {
            (self.has_news, self.rests_until) = (true, Some(now + REST));
            return None;
        };
        let is_new_seat = findings.seat != self.seat;
        if !is_new_seat && findings.counts_from == 0 {
            let refused = self.flight.take()?;
            self.outbox.put_back(&refused.keys, &refused.entries);
            (self.portion, self.has_news) = (Portion::LEAST, true);
            return None;
        }
        let is_again = mem::replace(&mut self.was_just_seated, is_new_seat) && is_new_seat;
        self.rests_until = is_again.then(|| now + REST * 5);
        // With a new slot in the same books, it has yet to act on any resume that it missed.
        if !is_new_seat || findings.seat.stamp != self.seat.stamp {
            self.resumes = findings.resumes;
        }
        self.is_recalling = findings
            .denials
            .iter()
            .flatten()
            .any(|denial| denial.lingers);
        if is_new_seat {
            return Some(self.take_seat(findings.seat));
        }
        let is_in_doubt = replica.is_held_back() && findings.denials.iter().any(Option::is_some);
        if mem::replace(&mut self.has_unjudged, is_in_doubt) {
            self.judges_anew_until = Some(now + JUDGED_ANEW_FOR);
        }
        let flight = self.flight.as_ref()?;
        self.last_round_trip = now - flight.sent_at;
        self.portion = self.portion.after(flight.keys.len(), findings.crowd);
        let mut valid_until = replica.grants_valid_until(now);
        if self.longest_window().is_some() {
            valid_until = valid_until.min(flight.sent_at + flight.valid_for);
        }
        let ruling = |denial: Option<&Option<Denial>>| match denial {
            None => Ruling::Unjudged,
            Some(None) => Ruling::Granted,
            Some(Some(denial)) if denial.lingers => Ruling::Pending,
            Some(Some(denial))
                if denial.reason == Reason::FleetRecovering && replica.expects_grant(now) =>
            {
                Ruling::Pending
            }
            Some(Some(denial)) => Ruling::Denied {
                reason: denial.reason,
                retry_after: denial.retry_after,
                by_key: denial.by_key,
            },
        };
        let calls = flight.calls.iter().enumerate();
        let calls = calls.map(|(at, (_, call))| (call.waiter, ruling(findings.denials.get(at))));
        let is_paused = !findings.paused_for.is_zero() && !self.outbox.has_resume();
        let rulings = Rulings {
            calls: calls.collect(),
            valid_until,
            judges_anew: Some(now) < self.judges_anew_until,
            resumes: findings.has_resumed,
            pause: is_paused.then_some(findings.paused_for),
        };
        Some(Task::Rule(rulings, findings))
    }

    fn take_seat(&mut self, seat: Seat) -> Task {
        self.begin_request();
        let old = mem::replace(&mut self.seat, seat);
        let with_charges = mem::take(&mut self.owes_all) || old.stamp != seat.stamp;
        if with_charges {
            self.outbox.clear();
        }
        self.parked.wake_all();
        self.has_news = true;
        Task::Recount { with_charges }
    }

    /// `digests` are those of the keys that hold permits.
    pub(crate) fn restore(&mut self, accounts: Accounts, digests: Vec<Digest>, now: Instant) {
        for (key, (_, held)) in digests.into_iter().zip(accounts.held) {
            self.outbox.mention(key, Some(held));
        }
        if let Some(at) = accounts.charges_as_of {
            self.outbox.refund_only_after(at);
        }
        // A key that was charged before the pool was shared, and has not been seen since, is left out.
        let digests = &self.digests;
        let named = |key: Option<u64>| key.map_or(Some(None), |key| digests.get(key).map(Some));
        let slices = (accounts.slices.into_iter()).filter_map(|(key, slice, lapses_in)| {
            let (key, lapses_at) = (named(key)?, now + lapses_in);
            Some(Entry::Restore {
                key,
                slice,
                lapses_at,
            })
        });
        let pauses = accounts.pauses.into_iter().filter_map(|(key, left)| {
            let (key, until) = (named(key)?, now + left.min(LONGEST_PAUSE));
            Some(Entry::Pause { key, until })
        });
        pauses
            .chain(slices)
            .for_each(|entry| self.outbox.push(entry));
        self.is_recounting = self.outbox.len() > 0;
    }

    /// Takes what became of each call, when the pool's clock read `at`.
    pub(crate) fn settle(
        &mut self,
        findings: &Findings,
        fates: &[Fate],
        at: Instant,
        now: Instant,
    ) {
        let Some(flight) = self.flight.take() else {
            return;
        };
        let (longest, mut granted) = (self.longest_window(), BTreeMap::<_, usize>::new());
        let mut poll_in = findings.is_untidy.then_some(TIDY_INTERVAL);
        for (((key, call), denial), fate) in flight.calls.iter().zip(&findings.denials).zip(fates) {
            match (denial, fate) {
                (None, _) => *granted.entry(*key).or_default() += call.weight,
                (Some(denial), Fate::Parked) => {
                    self.parked.park(*key, call.key, now + denial.ask_in);
                }
                (Some(denial), Fate::Waiting) => {
                    poll_in = Some(poll_in.map_or(denial.ask_in, |other| other.min(denial.ask_in)));
                }
                (Some(_), _) => {}
            }
            if denial.is_none() && *fate != Fate::Started && longest.is_some() {
                self.refund(*key, 1, call.cost, at);
            }
        }
        for (key, sent) in &flight.keys {
            if let (Some(sent), Some(more)) = (sent, granted.get(key)) {
                self.outbox
                    .reconcile(*key, *sent, sent.saturating_add(*more));
            }
        }
        // A call that has gone must not keep the place in line that its denial gave it.
        let denied = flight.calls.iter().zip(&findings.denials).zip(fates);
        for (((key, _), denial), fate) in denied.filter(|_| self.rules.queues) {
            match denial.filter(|_| *fate == Fate::Gone) {
                Some(denial) if denial.by_key => self.outbox.mention(*key, None),
                Some(_) => self.has_news = true,
                None => {}
            }
        }
        if flight.is_outdated || flight.calls.iter().any(|(_, call)| is_clamped(call.cost)) {
            self.outbox.refund_only_after(at);
        } else if let Some(longest) = longest
            && !(granted.is_empty() && flight.entries.is_empty())
        {
            self.outbox.keep_receipt(at, findings.counts_from, longest);
        }
        if findings.has_resumed {
            self.parked.wake_all();
        }
        self.has_news |= mem::replace(&mut self.is_recounting, flight.is_recounting);
        self.poll_at = poll_in.map(|wait| now + wait);
    }
}
