//! A cap's log: one line when something goes wrong, with the remedy, and one when it is over.
//!
//! Names and causes are written escaped, so that neither can forge a line.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::{info, warn};

use crate::protocol::message::Reply;
use crate::transport::{Failure, FailureKind};

/// Trouble that comes again within this time is the same trouble.
const SPELL: Duration = Duration::from_secs(60);
/// This many losses in one spell are logged as a kind of their own, and later ones not at all.
const REPEATED_LOSSES: u32 = 3;

#[derive(Default)]
pub(crate) struct Journal {
    /// While Redis is lost: whether that was logged.
    outage: Option<bool>,
    /// When Redis was last lost for being full.
    full_at: Option<Instant>,
    /// The epoch of the last answer, and the `run_id` of the server that gave it.
    ledger: (u64, Arc<str>),
    has_server_changed: bool,
    /// The epoch that is recovering.
    recovery: Option<u64>,
    /// When data was last lost, and how often in that spell.
    losses: Option<(Instant, u32)>,
    has_warned_of_silence: bool,
}

impl Journal {
    /// `problem` is why Redis is lost, if it is.
    pub(crate) fn note_link(&mut self, pool: &str, problem: Option<&Failure>, now: Instant) {
        let Some(Failure { kind, text: cause }) = problem else {
            if self.outage.take() == Some(true) {
                info!(target: "bulkhead", ?pool, "pool reached its fleet's Redis again");
            }
            return;
        };
        // A Redis at the edge of its memory comes and goes with each write.
        let is_repeat = *kind == FailureKind::OutOfMemory
            && self.full_at.replace(now).is_some_and(|at| now < at + SPELL);
        if self.outage != Some(true) {
            self.outage = Some(!is_repeat);
            if !is_repeat {
                warn!(target: "bulkhead", ?pool, ?cause, "pool lost its fleet's Redis");
            }
        }
    }

    pub(crate) fn note_reply(
        &mut self,
        pool: &str,
        reply: &Reply,
        server: &Arc<str>,
        now: Instant,
    ) {
        let (epoch, last_server) = mem::replace(&mut self.ledger, (reply.epoch, server.clone()));
        if epoch != reply.epoch {
            self.has_server_changed = last_server != *server;
        }
        if !reply.is_recovering {
            let is_logged = self
                .losses
                .is_some_and(|(_, count)| count < REPEATED_LOSSES);
            if reply.is_settled() && self.recovery.take().is_some() && is_logged {
                info!(target: "bulkhead", ?pool, cap = reply.cap, "pool's fleet has recovered, and can use all of its cap");
            }
        } else if self.recovery.replace(reply.epoch) != Some(reply.epoch) {
            self.note_loss(pool, reply.fleet_keep, now);
        }
        self.note_silence(pool, reply);
    }

    fn note_loss(&mut self, pool: &str, at_most: Duration, now: Instant) {
        let earlier = self.losses.filter(|&(at, _)| now < at + SPELL);
        let count = earlier.map_or(1, |(_, count)| count.saturating_add(1));
        self.losses = Some((now, count));
        let cause = if self.has_server_changed {
            "it restarted or failed over"
        } else {
            "the cap's key was evicted or deleted"
        };
        if count < REPEATED_LOSSES {
            warn!(
                target: "bulkhead", ?pool, cause, ?at_most,
                "pool's fleet lost its data in Redis, and holds permits back until every replica has \
                 reported; set `when_unreachable` to run more calls meanwhile"
            );
        } else if count == REPEATED_LOSSES {
            warn!(
                target: "bulkhead", ?pool, cause,
                "pool's fleet keeps losing its data in Redis, which is not logged again until it stops \
                 for a minute; against eviction, set `maxmemory-policy` to `noeviction` and leave \
                 memory free, or give the fleet a Redis of its own"
            );
        }
    }

    fn note_silence(&mut self, pool: &str, reply: &Reply) {
        let held = reply.silent_held;
        if held == 0 {
            self.has_warned_of_silence = false;
        } else if held * 2 >= reply.cap && !mem::replace(&mut self.has_warned_of_silence, true) {
            warn!(
                target: "bulkhead", ?pool, held, cap = reply.cap,
                "replicas that died or lost touch hold much of the pool's cap, until their \
                 `longest_call` is over; call `Cap::leave` before a replica exits"
            );
        }
    }
}
