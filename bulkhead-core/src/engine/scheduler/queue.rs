//! The order of one pool's waiters: first in, first out within a key, and keys take turns.
//!
//! A key has a turn only while its first waiter fits `max_per_key`. So the next waiter is found in
//! constant time, and a key at its limit holds up no other.

use std::task::Waker;

use tokio::time::Instant;

use super::keys::{KeyId, Keys};
use crate::settings::limits::fits;
use crate::util::chain::{Chain, Nodes};
use crate::values::rejected::Reason;

/// How a wait ended.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Granted,
    LetThrough,
    Refused(Reason),
}

pub(super) struct Waiter {
    pub(super) key: KeyId,
    pub(super) weight: usize,
    pub(super) always_enforced: bool,
    pub(super) deadline: Option<Instant>,
    pub(super) waker: Option<Waker>,
    /// Once set, the waiter has left the queue, and is stored only until its caller collects this.
    pub(super) outcome: Option<Outcome>,
}

#[derive(Default)]
pub(super) struct Queue {
    pub(super) keys: Keys,
    pub(super) waiters: Nodes<Waiter>,
    turns: Nodes<KeyId>,
    turn_order: Chain,
    len: usize,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether some waiter lacks only room in the pool or its parent.
    pub(super) fn has_next(&self) -> bool {
        self.turn_order.len() > 0
    }

    /// The waiter whose turn it is.
    #[inline]
    pub(super) fn next(&mut self) -> Option<usize> {
        let key = self.turns[self.turn_order.first()?];
        self.keys.state(key).waiters.first()
    }

    #[inline]
    pub(super) fn push(&mut self, waiter: Waiter, max_per_key: usize) -> usize {
        let key = waiter.key;
        let id = self.waiters.push(&mut self.keys.state(key).waiters, waiter);
        self.len += 1;
        self.review(key, max_per_key);
        id
    }

    /// Ends a wait. A key that is granted goes to the back; otherwise it keeps its turn.
    #[inline]
    pub(super) fn decide(&mut self, id: usize, outcome: Outcome, max_per_key: usize) {
        let waiter = &mut self.waiters[id];
        waiter.outcome = Some(outcome);
        let (key, weight) = (waiter.key, waiter.weight);
        let state = self.keys.state(key);
        self.waiters.unlink(&mut state.waiters, id);
        self.len -= 1;
        if let Outcome::Granted = outcome {
            state.held += weight;
            // Alone, it is at the back already.
            let turn = state.turn.take_if(|_| self.turn_order.len() > 1);
            self.end_turn(turn);
        }
        self.review(key, max_per_key);
    }

    #[inline]
    pub(super) fn release(&mut self, key: KeyId, weight: usize, max_per_key: usize) {
        let state = self.keys.state(key);
        state.held -= weight;
        if state.waiters.len() == 0 {
            self.keys.forget_if_idle(key);
        } else if state.turn.is_none() {
            self.review(key, max_per_key);
        }
    }

    /// Gives a key a turn, takes it away or forgets the key, as its state now demands.
    #[inline]
    pub(super) fn review(&mut self, key: KeyId, max_per_key: usize) {
        let state = self.keys.state(key);
        let first = state.waiters.first();
        if first.is_some_and(|id| fits(state.held, self.waiters[id].weight, max_per_key)) {
            (state.turn).get_or_insert_with(|| self.turns.push(&mut self.turn_order, key));
        } else {
            let turn = state.turn.take();
            self.end_turn(turn);
            self.keys.forget_if_idle(key);
        }
    }

    #[inline]
    fn end_turn(&mut self, turn: Option<usize>) {
        if let Some(turn) = turn {
            self.turns.unlink(&mut self.turn_order, turn);
            self.turns.remove(turn);
        }
    }

    /// Every waiter still in the queue, in no particular order.
    pub(super) fn undecided(&self) -> Vec<usize> {
        let waiting = self.waiters.iter().filter(|(_, w)| w.outcome.is_none());
        waiting.map(|(id, _)| id).collect()
    }
}
