//! When a replica asks Redis, and for how much.

use std::mem;
use std::time::Duration;

use bulkhead_core::__private::limit::Load;
use tokio::time::Instant;

use super::{Action, Life, Line, Replica};
use crate::protocol::message::Request;

const RENEWAL: Duration = Duration::from_millis(500);
/// How often a short replica asks, in case a hint was lost.
const POLL: Duration = Duration::from_millis(100);

impl Replica {
    /// The weight wanted on top of what is in use, and the part that is of use only whole.
    #[inline]
    fn wants(&self, load: &Load, now: Instant) -> (usize, usize) {
        let (prefetched, weight) = match self.prefetch {
            Some(prefetch) if now < prefetch.until => {
                let fair = self.reply.share.max(prefetch.weight);
                let level = if self.reply.others_short {
                    prefetch.level.min(fair)
                } else {
                    prefetch.level
                };
                (level.saturating_sub(load.in_use), prefetch.weight)
            }
            _ => (0, 0),
        };
        if load.wanted > 0 {
            (load.wanted, load.next_weight)
        } else {
            (prefetched, weight.min(prefetched))
        }
    }

    #[inline]
    fn spare(&self) -> usize {
        if self.life == Life::Open {
            self.reply.spare
        } else {
            0
        }
    }

    /// When the next request is due, on a free line.
    #[inline]
    fn ask_at(&self, load: &Load, now: Instant) -> Instant {
        let (wanted, next_weight) = self.wants(load, now);
        let allowance = self.lease.allowance(now);
        let idle = allowance.saturating_sub(load.in_use);
        let (is_short, was_short) = (wanted > idle, self.lacks_next());
        let idle_is_amiss = if is_short {
            // Too few for the next call, so of no use here.
            let has_leftover = (1..next_weight).contains(&idle);
            // The last request may have recalled nothing, since no call waited.
            let needs_recall = self.request.keeps_spare && load.wanted > 0;
            next_weight != self.request.next_weight || has_leftover || needs_recall
        } else {
            !(self.spare() / 2..=self.spare() * 2).contains(&(idle - wanted))
        };
        let counted = self.reply.allowance.max(self.request.used);
        let own = if self.must_ask
            || is_short != was_short
            || idle_is_amiss
            || allowance.max(load.in_use) != counted
        {
            now
        } else if let Some(since) = self.joining_since {
            // The others usually echo within a few round trips, but a dead one takes its lease.
            self.asked_at + ((self.asked_at - since) / 2).clamp(Duration::from_millis(1), POLL)
        } else if !self.reply.quiet_for.is_zero() {
            self.asked_at
                + self
                    .reply
                    .quiet_for
                    .min(if is_short { POLL } else { RENEWAL })
        } else if is_short {
            self.asked_at + POLL
        } else {
            self.asked_at + RENEWAL
        };
        self.errands.due.map_or(own, |due| due.min(own))
    }

    /// When [`next`](Self::next) will have something to do, if nothing changes.
    #[inline]
    pub(crate) fn due(&self, load: &Load, now: Instant) -> Instant {
        let mut due = match self.line {
            Line::Free => self.ask_at(load, now),
            Line::Down | Line::Awaiting(_) => now + RENEWAL,
        };
        if let Some(prefetch) = self.prefetch {
            due = due.min(prefetch.until);
        }
        if let Some(began) = load.oldest_hold {
            due = due.min(began + self.answer_within(now));
        }
        if now < self.waking_until {
            due = due.min(self.waking_until);
        }
        if now < self.lease.ends() {
            due.min(self.lease.ends())
        } else {
            due
        }
    }

    pub(crate) fn next(&mut self, load: &Load, now: Instant) -> Action {
        self.note_running(now);
        let is_unreachable = self.is_unreachable(now);
        self.uses_fallback |= self.has_lapsed(now);
        self.prefetch = self.prefetch.filter(|prefetch| now < prefetch.until);

        let fallback = if is_unreachable {
            self.settings.when_unreachable
        } else {
            usize::MAX
        };
        let heaviest = self.cap().min(fallback);
        if heaviest < mem::replace(&mut self.heaviest_waiter, heaviest)
            && let Some(reason) = self.screen(heaviest + 1, now)
        {
            return Action::RejectHeavier(heaviest, reason);
        }

        let is_lost = self.is_lost(now);
        let is_refused = mem::take(&mut self.refuse_held) && !self.is_starving(now);
        let wait = self.answer_within(now);
        match load.oldest_hold {
            Some(began) if is_refused || is_lost => return Action::EndHolds(now.max(began)),
            Some(began) if began + wait <= now => return Action::EndHolds(now - wait),
            _ => {}
        }

        match (self.life, self.line) {
            (Life::Left, _) => Action::Stop,
            // A record that cannot be cleared expires.
            (Life::Drained, Line::Down) if is_lost => Action::Stop,
            (_, Line::Free) if self.ask_at(load, now) <= now => self.ask(load, now),
            _ => Action::Sleep(self.due(load, now)),
        }
    }

    /// Lowers the allowance and reads the load in one step, since both are under the pool's lock.
    fn ask(&mut self, load: &Load, now: Instant) -> Action {
        let stays = self.life < Life::Drained || self.errands.has_backlog;
        let (wanted, next_weight) = if stays { self.wants(load, now) } else { (0, 0) };
        let useful = (load.in_use.saturating_add(wanted)).saturating_add(self.spare());
        let is_useless = |allowance| allowance < load.in_use.saturating_add(next_weight);
        (self.lease).lower(|allowance| {
            if is_useless(allowance) {
                load.in_use
            } else {
                useful
            }
        });
        self.request = Request {
            limit: self.settings.limit,
            used: load.in_use,
            wanted,
            next_weight,
            is_starving: self.is_starving(now),
            keeps_spare: self.keeps_spare && load.wanted == 0,
            open: self.life == Life::Open,
            stays,
            ..self.lease.request(now)
        };
        // A failover outlasts every lease, and a shared pool must not then stay shut.
        self.request.vouches |= self.settings.is_shared;
        (self.line, self.asked_at, self.must_ask) = (Line::Awaiting(None), now, false);
        Action::Send(self.request)
    }
}
