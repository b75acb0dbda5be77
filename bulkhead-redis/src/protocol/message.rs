//! What a replica and the script say to each other. Only counts and durations cross the wire.

use std::time::Duration;

/// The script that keeps the ledger.
pub(crate) const SCRIPT: &str = include_str!("ledger.lua");

/// The largest count that is sent, so that Lua's doubles hold any fleet's totals exactly.
pub(crate) const LARGEST_COUNT: usize = 1_000_000_000;

/// A replica's absolute counts, so that a request that is lost costs nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Request {
    pub(crate) seq: u64,
    /// The last request that was answered.
    pub(crate) answered: u64,
    /// The epoch of that answer, or 0.
    pub(crate) epoch: u64,
    /// What the ledger before that epoch is sure to have counted for this replica.
    pub(crate) proof: usize,
    pub(crate) limit: usize,
    /// How long this replica's record must outlast its silence.
    pub(crate) keep: Duration,
    /// The longest such time in the fleet, which must survive the ledger's loss.
    pub(crate) fleet_keep: Duration,
    /// The allowance, which does not rise before the reply.
    pub(crate) owned: usize,
    pub(crate) used: usize,
    /// The weight wanted on top of `used`.
    pub(crate) wanted: usize,
    /// The part of `wanted` that is of use only whole.
    pub(crate) next_weight: usize,
    /// Whether it has been refused repeatedly, and asks for its fair share.
    pub(crate) is_starving: bool,
    /// Whether new calls may come, and so whether it has a use for spare permits.
    pub(crate) open: bool,
    /// False in its last request.
    pub(crate) stays: bool,
}

impl Request {
    /// The script's arguments, after the replica's id and the server's.
    pub(crate) fn arguments(&self) -> [u64; 14] {
        let count = |count: usize| count.min(LARGEST_COUNT) as u64;
        // The script's clock drops fractions of a millisecond, and so does `as_millis`.
        let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        [
            self.seq,
            self.answered,
            self.epoch,
            count(self.proof),
            count(self.limit),
            millis(self.keep) + 2,
            millis(self.fleet_keep),
            count(self.owned),
            count(self.used),
            count(self.wanted),
            count(self.next_weight),
            self.is_starving.into(),
            self.open.into(),
            self.stays.into(),
        ]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reply {
    /// Changes whenever the ledger starts afresh.
    pub(crate) epoch: u64,
    pub(crate) fleet_keep: Duration,
    /// Whether the ledger is past its quiet period and any recovery.
    pub(crate) settled: bool,
    /// The smallest limit of any live replica.
    pub(crate) cap: usize,
    /// How much of the cap circulates now.
    pub(crate) usable: usize,
    pub(crate) allowance: usize,
    /// How many idle permits the replica should aim to have.
    pub(crate) spare: usize,
    /// How many permits it may reuse while others are short.
    pub(crate) share: usize,
    pub(crate) others_short: bool,
    /// Whether others may have idle permits. If this replica is short, they have been recalled.
    pub(crate) others_idle: bool,
    pub(crate) replicas: usize,
    pub(crate) fleet_held: usize,
}

impl From<[u64; 12]> for Reply {
    fn from(numbers: [u64; 12]) -> Self {
        let count = |index: usize| usize::try_from(numbers[index]).unwrap_or(usize::MAX);
        Self {
            epoch: numbers[0],
            fleet_keep: Duration::from_millis(numbers[1]),
            settled: numbers[2] == 1,
            cap: count(3),
            usable: count(4),
            allowance: count(5),
            spare: count(6),
            share: count(7),
            others_short: numbers[8] == 1,
            others_idle: numbers[9] == 1,
            replicas: count(10),
            fleet_held: count(11),
        }
    }
}

/// A published message. Losing one costs only time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hint {
    /// To one short replica: the answer has changed.
    Ask,
    /// To all: hand back idle permits.
    RecallIdle,
    /// To all: hand back idle permits, and stop reusing those above a fair share.
    RecallShare,
}

impl Hint {
    pub(crate) fn parse(message: &[u8]) -> Option<Self> {
        match message {
            b"ask" => Some(Self::Ask),
            b"idle" => Some(Self::RecallIdle),
            b"share" => Some(Self::RecallShare),
            _ => None,
        }
    }
}
