//! What a replica that shares its pool adds to each request, and what the script adds to its reply.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::time::Duration;

use bulkhead_core::__private::limit::{Candidate, Rulebook, Window};
use bulkhead_core::{Reason, UNLIMITED};

use crate::protocol::message::LARGEST_COUNT;

/// The largest cost, and count of an allowance, that is sent. Lua's doubles then hold any sum exactly.
const LARGEST_AMOUNT: u64 = 10_000_000_000_000;
/// The script has the same figure.
const NO_LIMIT: u64 = 9_000_000_000_000_000;

/// All that Redis learns of a key: the first half of its SHA-256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest(u128);

impl Digest {
    /// Calls without a key have 0.
    pub(crate) fn of(key: Option<&[u8]>) -> Self {
        let hash = key.map(|key| ring::digest::digest(&ring::digest::SHA256, key));
        let half = hash.and_then(|hash| hash.as_ref().first_chunk().copied());
        Self(half.map_or(0, u128::from_be_bytes))
    }

    pub(crate) fn parse(hex: &[u8]) -> Option<Self> {
        let hex = str::from_utf8(hex).ok()?;
        u128::from_str_radix(hex, 16).ok().map(Self)
    }
}

/// Which books a replica is in, and its number there. Both are 0 at first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Seat {
    pub(crate) stamp: u64,
    pub(crate) slot: u64,
}

pub(crate) struct Heading<'a> {
    pub(crate) seat: Seat,
    /// How many resumes it has heard of.
    pub(crate) resumes: u64,
    /// Whether some of what it held and was charged before it got its seat is still to come.
    pub(crate) is_recounting: bool,
    /// The most weight that it could start.
    pub(crate) room: usize,
    /// It starts no call that an allowance counts later than this after sending the request.
    pub(crate) valid_for: Duration,
    pub(crate) rules: &'a Rulebook,
}

/// The script's last arguments. In each, words are parted by spaces, and their parts by colons.
pub(crate) type Arguments = [String; 6];

#[derive(Default)]
pub(crate) struct Batch {
    /// Each with the permits that it holds on this replica, unless those are unchanged.
    keys: Vec<(Digest, Option<usize>)>,
    positions: HashMap<Digest, usize>,
    changes: String,
    calls: String,
}

fn amount(amount: usize) -> u64 {
    (amount as u64).min(LARGEST_AMOUNT)
}

/// Redis is charged only part of such a cost, and the rest may still need that after a refund.
pub(super) fn is_clamped(cost: usize) -> bool {
    cost as u64 > LARGEST_AMOUNT
}

/// Rounded up, so that nothing lapses early.
fn millis(time: Duration) -> u128 {
    time.as_nanos().div_ceil(1_000_000)
}

fn add_word(text: &mut String, word: fmt::Arguments<'_>) {
    // Writing to a string cannot fail.
    _ = write!(text, " {word}");
}

fn allowances(windows: &[Window]) -> String {
    let mut text = String::new();
    for window in windows {
        let kind = if window.is_rate { 'r' } else { 'b' };
        let (length, count) = (millis(window.length), amount(window.count));
        add_word(&mut text, format_args!("{kind}{length}:{count}"));
    }
    text
}

impl Batch {
    pub(crate) fn keys(&self) -> &[(Digest, Option<usize>)] {
        &self.keys
    }

    /// Names a key, and gives its position, from 1. A count replaces any that was given before.
    pub(crate) fn key(&mut self, key: Digest, held: Option<usize>) -> usize {
        let position = *self.positions.entry(key).or_insert_with(|| {
            self.keys.push((key, None));
            self.keys.len()
        });
        let count = &mut self.keys[position - 1].1;
        *count = held.or(*count);
        position
    }

    /// A key of `None` is the pool as a whole.
    fn change(&mut self, name: &str, key: Option<Digest>, numbers: fmt::Arguments<'_>) {
        let position = key.map_or(0, |key| self.key(key, None));
        add_word(
            &mut self.changes,
            format_args!("{name}:{position}:{numbers}"),
        );
    }

    pub(crate) fn charge(&mut self, key: Digest, calls: usize, cost: usize) {
        let cost = amount(cost);
        self.change("charge", Some(key), format_args!("{calls}:{cost}"));
    }

    /// `counts_from` is no later than that of the answer to the charge. It may be 0 if the charge is
    /// in this batch.
    pub(crate) fn refund(&mut self, key: Digest, calls: usize, cost: usize, counts_from: u64) {
        let cost = amount(cost);
        let numbers = format_args!("{calls}:{cost}:{counts_from}");
        self.change("refund", Some(key), numbers);
    }

    /// Here the window's `count` is what was charged.
    pub(crate) fn restore(&mut self, key: Option<Digest>, slice: Window, lapses_in: Duration) {
        let (is_rate, count) = (u8::from(slice.is_rate), amount(slice.count));
        let (length, lapses_in) = (millis(slice.length), millis(lapses_in));
        let numbers = format_args!("{is_rate}:{length}:{count}:{lapses_in}");
        self.change("restore", key, numbers);
    }

    pub(crate) fn pause(&mut self, key: Option<Digest>, duration: Duration) {
        self.change("pause", key, format_args!("{}", millis(duration)));
    }

    pub(crate) fn resume(&mut self) {
        self.change("resume", None, format_args!(""));
    }

    pub(crate) fn call(&mut self, key: Digest, call: &Candidate) {
        let limit = |count| match count {
            UNLIMITED => NO_LIMIT,
            count => amount(count),
        };
        let (position, cost) = (self.key(key, Some(call.key_held)), amount(call.cost));
        let (weight, priority) = (
            call.weight.min(LARGEST_COUNT),
            i16::from(call.priority) + 128,
        );
        let [max, rate, budget] = [call.key_max, call.key_rate, call.key_budget].map(limit);
        let word = format_args!("{position}:{weight}:{cost}:{priority}:{max}:{rate}:{budget}");
        add_word(&mut self.calls, word);
    }

    pub(crate) fn arguments(self, heading: &Heading<'_>) -> Arguments {
        let (Seat { stamp, slot }, rules) = (heading.seat, heading.rules);
        let [is_recounting, fair_keys, queues] =
            [heading.is_recounting, rules.fair_keys, rules.queues].map(u8::from);
        let (resumes, headroom) = (heading.resumes, rules.headroom_percent);
        let (room, valid_for) = (heading.room.min(LARGEST_COUNT), millis(heading.valid_for));
        let mut keys = String::new();
        for (Digest(hash), held) in self.keys {
            match held.map(|held| held.min(LARGEST_COUNT)) {
                Some(held) => add_word(&mut keys, format_args!("{hash:032x}:{held}")),
                None => add_word(&mut keys, format_args!("{hash:032x}:")),
            }
        }
        [
            format!(
                "{stamp} {slot} {resumes} {is_recounting} {headroom} {fair_keys} {queues} {room} {valid_for}"
            ),
            allowances(&rules.windows),
            allowances(&rules.key_windows),
            keys,
            self.changes,
            self.calls,
        ]
    }
}

/// The answer to a batch. If its seat is not the one that was sent, nothing was entered.
pub(crate) struct Findings {
    pub(crate) seat: Seat,
    /// From when the batch's charges count, on the server's clock. 0 if nothing was entered, which
    /// with the same seat means that its keys were too crowded.
    pub(crate) counts_from: u64,
    pub(crate) resumes: u64,
    /// Whether another replica has resumed the pool.
    pub(crate) has_resumed: bool,
    pub(crate) paused_for: Duration,
    /// Whether Redis has more keys to clear away, which it does only when asked something.
    pub(crate) is_untidy: bool,
    /// How many replicas the batch's keys had, as holders or in their lines, weighted by their cost.
    pub(crate) crowd: usize,
    /// For the first calls, in order. `None` is a grant.
    pub(crate) denials: Vec<Option<Denial>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Denial {
    pub(crate) reason: Reason,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) by_key: bool,
    /// Whether replicas that cap the pool are being asked for permits, which is worth a short wait.
    pub(crate) lingers: bool,
    /// When to ask again, if no hint comes.
    pub(crate) ask_in: Duration,
}

impl Denial {
    /// `None` for a grant, which is a code of 0 alone.
    fn read(code: u64, rest: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let reason = match code {
            0 => return None,
            1 => Reason::KeyFull,
            2 => Reason::Full,
            3 => Reason::FleetFull,
            5 => Reason::Shed,
            6 => Reason::Paused,
            7 => Reason::KeyRateLimited,
            8 => Reason::RateLimited,
            _ => Reason::FleetRecovering,
        };
        let [cause, retry_after, ask_in] = [(); 3].map(|()| rest.next().unwrap_or_default());
        Some(Self {
            reason,
            retry_after: (code >= 6).then(|| Duration::from_millis(retry_after)),
            by_key: cause == 1,
            lingers: cause == 2,
            ask_in: Duration::from_millis(ask_in),
        })
    }
}

impl Findings {
    /// `None` if the script could not reach the books.
    pub(crate) fn parse(numbers: &[u64]) -> Option<Self> {
        let (
            &[
                stamp,
                slot,
                counts_from,
                resumes,
                has_resumed,
                paused_for,
                is_untidy,
                crowd,
            ],
            verdicts,
        ) = numbers.split_first_chunk()?;
        let (mut verdicts, mut denials) = (verdicts.iter().copied(), Vec::new());
        while let Some(code) = verdicts.next() {
            denials.push(Denial::read(code, &mut verdicts));
        }
        Some(Self {
            seat: Seat { stamp, slot },
            counts_from,
            resumes,
            has_resumed: has_resumed == 1,
            paused_for: Duration::from_millis(paused_for),
            is_untidy: is_untidy == 1,
            crowd: usize::try_from(crowd).unwrap_or(usize::MAX),
            denials,
        })
    }
}
