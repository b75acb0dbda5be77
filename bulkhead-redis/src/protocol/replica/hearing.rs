//! What a replica makes of answers, hints and the link's troubles.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::{Event, Life, Line, Replica};
use crate::protocol::message::{Hint, Reply};

/// How long an answer of "full" stands for new calls.
const FULL_FOR: Duration = Duration::from_millis(5);
/// After this many refusals in a row, a replica counts as starving for `STARVING_FOR`.
const REFUSALS_TO_STARVE: u32 = 2;
const STARVING_FOR: Duration = Duration::from_secs(1);

impl Replica {
    pub(crate) fn handle(&mut self, event: Event, now: Instant) {
        self.note_running(now);
        match event {
            Event::Connected => (self.line, self.must_ask) = (Line::Free, true),
            Event::Reply(reply) => self.answered(reply, now),
            Event::Hint(hint) => self.hinted(hint),
            Event::Failed { for_now } => {
                self.line = Line::Down;
                if !for_now {
                    self.lost = true;
                    // It has no permits in hand to live on for the rest of its lease.
                    self.uses_fallback |= self.settings.is_shared;
                    self.lease.give_up_if_unanswered(now);
                }
            }
            Event::SetLimit(limit) => self.set_limit(limit),
            Event::Closed => self.life = self.life.max(Life::Closed),
            Event::Drained => (self.life, self.must_ask) = (Life::Drained, true),
        }
    }

    fn hinted(&mut self, hint: Hint) {
        if hint == Hint::Ask {
            self.must_ask = true;
        } else if let Line::Awaiting(recall) = &mut self.line {
            *recall = (*recall).max(Some(hint));
        } else {
            let may_hoard = self.reply.allowance > 0 && !self.reply.others_short;
            self.must_ask |= self.reply.spare > 0 || (hint == Hint::RecallShare && may_hoard);
            (self.reply.spare, self.keeps_spare) = (0, false);
        }
    }

    fn answered(&mut self, reply: Reply, now: Instant) {
        let (Line::Awaiting(recall), true) = (self.line, reply.seq == self.request.seq) else {
            return;
        };
        self.lease.renew(&self.request, self.asked_at, &reply, now);
        (self.line, self.reply, self.lost) = (Line::Free, reply, false);
        self.round_trip.record(now - self.asked_at);
        self.uses_fallback = (self.uses_fallback || reply.is_recovering) && self.is_held_back();
        let is_joining = !self.lease.is_admitted() && reply.quiet_for.is_zero();
        self.joining_since = is_joining.then(|| self.joining_since.unwrap_or(now));
        // A newcomer is waiting for the echo.
        self.must_ask |= reply.roster.is_some() && reply.roster != self.request.roster;
        self.full = None;
        let is_new = self.request.epoch != reply.epoch && self.request.has_past();
        if !mem::replace(&mut self.met_new_ledger, is_new) && is_new {
            // It needs this replica's proof and report, even if that is leaving. One that is evicted
            // after every request must not be chased.
            self.must_ask = true;
        } else if !self.request.stays {
            self.life = Life::Left;
        } else if self.lacks_next() && !reply.others_idle && !self.expects_grant(now) {
            self.full = Some((self.request.next_weight, now + FULL_FOR));
            self.refusals = self.refusals.saturating_add(1);
            let starves = self.refusals >= REFUSALS_TO_STARVE || self.is_starving(now);
            if starves && reply.usable > 0 {
                self.starving_until = now + STARVING_FOR;
            }
            self.refuse_held = true;
        }
        if let Some(recall) = recall {
            self.hinted(recall);
        }
    }
}
