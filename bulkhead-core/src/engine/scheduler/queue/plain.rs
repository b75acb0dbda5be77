//! A queue that is only first come, first served, apart from the rest of the scheduler.
//!
//! It keeps no sums, and its own state is a few words. So it is quick, and on several threads few
//! cache lines move with the lock.

use std::mem;

use slab::Slab;
use tokio::time::Instant;

use super::{KeyId, Queue, Waiter};
use crate::settings::limits::Sum;
use crate::util::chain::{Chain, MOST_LINKED};

/// The waiters of a queue whose one lane is its one level too, so that both lists have the same
/// links. It is never empty. The first waiter's backward links are stale until it is taken back.
pub(crate) struct PlainQueue {
    pub(crate) waiters: Slab<Waiter>,
    order: Chain,
    len: usize,
}

impl Queue {
    /// Whether every waiter has weight 1, priority 0 and no key, and only age orders them and their
    /// deadlines.
    pub(crate) fn is_plain(&self) -> bool {
        matches!(&self.levels[..], [level] if level.priority == 0)
            && self.lines.len() == 1
            && self.keys.peek(KeyId::NONE).line.is_some()
            && self.weight == self.len as Sum
            && self.deadlines.is_empty()
            && self.holds.is_empty()
            && self.policy.is_only_by_age()
    }

    /// The queue must be plain. Until `take_back`, it has no waiters and its sums are stale.
    pub(crate) fn lend(&mut self) -> PlainQueue {
        PlainQueue {
            waiters: mem::take(&mut self.waiters),
            order: self.levels[0].waiters,
            len: self.len,
        }
    }

    pub(crate) fn take_back(&mut self, plain: PlainQueue) {
        let PlainQueue {
            waiters,
            order,
            len,
        } = plain;
        (self.waiters, self.len, self.weight) = (waiters, len, len as Sum);
        let first = &mut self.waiters[order.first().expect("it is never empty")];
        first.in_level.make_first();
        first.in_lane.make_first();
        self.levels[0].waiters = order;

        let keyless = self.keys.peek(KeyId::NONE);
        let line = keyless.line.expect("it is never empty") as usize;
        self.lines[line].lanes[0].waiters = order;
        self.lines[line].places = len;
        // The new first waiter may have a `key_max`.
        self.update_turn(line, keyless.held, false);
    }
}

impl PlainQueue {
    #[inline(always)]
    pub(crate) fn has_place(&self, places: usize) -> bool {
        self.len < places && self.waiters.len() < MOST_LINKED
    }

    /// The deadlines of the first waiter and of the last.
    #[inline(always)]
    pub(crate) fn deadlines(&self) -> [Option<Instant>; 2] {
        [self.order.first(), self.order.last()].map(|end| self.waiters[end?].deadline())
    }

    /// Adds a waiter of weight 1 and nothing else, for the caller to fill in.
    #[inline(always)]
    pub(crate) fn push(&mut self) -> (usize, &mut Waiter) {
        // Filled where it stands: moving what was just written stalls the processor.
        let id = self.waiters.insert(Waiter::PLAIN);
        let last = self.order.append(id);
        self.len += 1;
        let ahead = &mut self.waiters[last];
        ahead.in_level.set_next(id);
        ahead.in_lane.set_next(id);
        let waiter = &mut self.waiters[id];
        waiter.in_level.set_previous(last);
        waiter.in_lane.set_previous(last);
        (id, waiter)
    }

    /// Unlinks the first waiter if it is not the last, and `can_go`.
    #[inline(always)]
    pub(crate) fn pop(&mut self, can_go: impl FnOnce(&Waiter) -> bool) -> Option<&mut Waiter> {
        let first = &mut self.waiters[self.order.first()?];
        let second = first.in_level.next()?;
        if !can_go(first) {
            return None;
        }
        self.order.start_at(second);
        self.len -= 1;
        Some(first)
    }
}
