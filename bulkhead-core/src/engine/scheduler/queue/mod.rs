//! One pool's waiters, and what decides each key's turn: its permits, allowances and pause.
//!
//! Each waiter is on two lists, both oldest first: its *level* has all waiters of its priority, and
//! its *sub-queue* those of its priority and key. A *key queue* is one key's sub-queues, highest
//! first. Only the top one can be served, so a key takes its turns in that one's level; see `order`.

mod audit;
mod displace;
mod metered;
mod order;
mod parking;
mod waiter;

use std::collections::BTreeSet;
use std::task::Waker;

use slab::Slab;
use smallvec::SmallVec;
use tokio::time::Instant;

use self::displace::Occupancy;
use self::metered::Recheck;
pub(super) use self::order::Share;
use self::order::{Policy, Turn, Turns};
pub(crate) use self::waiter::Waiter;
pub(super) use self::waiter::{Extras, Verdict};
use super::keys::{KeyId, KeyState, Keys};
use crate::engine::effects::Effects;
use crate::engine::meter::Meter;
use crate::settings::limits::Sum;
use crate::util::chain::{Chain, Links, MOST_LINKED};
use crate::util::clock::Clock;
use crate::util::room::shrink_if_empty;

#[derive(Default)]
pub(super) struct Queue {
    pub(super) keys: Keys,
    /// Those that have a verdict too, until it is collected.
    pub(super) waiters: Slab<Waiter>,
    key_queues: Slab<KeyQueue>,
    /// Highest first, and none empty.
    levels: Vec<Level>,
    /// Only those that were out of order; see `list_deadline`.
    deadlines: BTreeSet<(Instant, usize)>,
    holds: BTreeSet<(Instant, usize)>,
    /// Empty without `fair_keys`.
    occupancies: BTreeSet<Occupancy>,
    /// Made for the first allowance or pause, and then kept.
    pub(super) meter: Option<Box<Meter>>,
    rechecks: BTreeSet<Recheck>,
    policy: Policy,
    turns_given: u64,
    key_queues_made: u64,
    len: usize,
    weight: Sum,
    weight_on_hold: Sum,
    /// The keys whose permits weigh more than 0.
    holding_keys: usize,
}

struct Level {
    priority: i8,
    waiters: Chain,
    turns: Turns,
}

struct KeyQueue {
    key: KeyId,
    /// Highest first, and none empty.
    sub_queues: SmallVec<[SubQueue; 1]>,
    /// Its waiters that are not on hold.
    places: usize,
    /// Rises with the order in which the keys began to wait.
    number: u64,
    occupancy: Option<Occupancy>,
    recheck: Option<Recheck>,
    is_parked: bool,
    turn: Option<Turn>,
    in_rotation: Links,
}

#[derive(Clone, Copy)]
struct SubQueue {
    priority: i8,
    waiters: Chain,
}

impl KeyQueue {
    fn add_sub_queue(&mut self, index: usize, priority: i8) -> usize {
        let waiters = Chain::default();
        self.sub_queues
            .insert(index, SubQueue { priority, waiters });
        index
    }
}

/// Where `priority` is, or belongs, among things that are sorted highest first.
#[inline]
fn locate<T>(sorted: &[T], of: impl Fn(&T) -> i8, priority: i8) -> Result<usize, usize> {
    // There is seldom more than one, and never more than 256.
    if sorted.first().is_some_and(|first| of(first) == priority) {
        return Ok(0);
    }
    match sorted.iter().position(|item| of(item) <= priority) {
        Some(index) if of(&sorted[index]) == priority => Ok(index),
        index => Err(index.unwrap_or(sorted.len())),
    }
}

impl Queue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The places that are taken. A call on hold takes none.
    #[inline]
    pub(super) fn places(&self) -> usize {
        self.len - self.holds.len()
    }

    #[inline]
    pub(super) fn places_of(&self, key: KeyId) -> usize {
        self.key_queue_of(key)
            .map_or(0, |key_queue| key_queue.places)
    }

    #[inline]
    pub(super) fn can_store_another(&self) -> bool {
        self.waiters.len() < MOST_LINKED
    }

    pub(super) fn weight(&self) -> Sum {
        self.weight
    }

    pub(super) fn weight_on_hold(&self) -> Sum {
        self.weight_on_hold
    }

    pub(super) fn holding_keys(&self) -> usize {
        self.holding_keys
    }

    #[inline]
    fn key_queue_of(&self, key: KeyId) -> Option<&KeyQueue> {
        Some(&self.key_queues[self.keys.peek(key).key_queue? as usize])
    }

    #[inline]
    fn level_index(&self, priority: i8) -> Result<usize, usize> {
        locate(&self.levels, |level| level.priority, priority)
    }

    /// Returns the waiter's id, and whether it is certain not to have changed who is next.
    #[inline]
    pub(super) fn push(&mut self, waiter: Waiter, clock: &Clock) -> (usize, bool) {
        let (key, priority) = (waiter.key, waiter.priority);
        let has_extras = waiter.extras.is_some() || self.policy.lifo_after.is_some();
        self.len += 1;
        self.weight += waiter.weight as Sum;
        let id = self.waiters.insert(waiter);

        let level = self.level_index(priority);
        let level = level.unwrap_or_else(|index| self.add_level(index, priority));
        (self.levels[level].waiters).push(&mut self.waiters, |w| &mut w.in_level, id);

        let state = *self.keys.state(key);
        let key_queue_id = state
            .key_queue
            .map_or_else(|| self.add_key_queue(key), |id| id as usize);
        let key_queue = &mut self.key_queues[key_queue_id];
        key_queue.places += 1;
        let found = locate(
            &key_queue.sub_queues,
            |sub_queue| sub_queue.priority,
            priority,
        );
        let index = found.unwrap_or_else(|index| key_queue.add_sub_queue(index, priority));
        (key_queue.sub_queues[index].waiters).push(&mut self.waiters, |w| &mut w.in_sub_queue, id);

        if has_extras {
            self.list_extras(id, key_queue_id, clock);
        }
        self.update_occupancy(key_queue_id);
        let is_at_the_back = found.is_ok() && self.policy.rotates();
        if !is_at_the_back {
            self.update_turn(key_queue_id, state.held, false);
        }
        (id, is_at_the_back)
    }

    #[inline(never)]
    fn add_level(&mut self, index: usize, priority: i8) -> usize {
        let level = Level {
            priority,
            waiters: Chain::default(),
            turns: Turns::default(),
        };
        self.levels.insert(index, level);
        index
    }

    #[inline(never)]
    #[expect(clippy::cast_possible_truncation, reason = "fewer than the waiters")]
    fn add_key_queue(&mut self, key: KeyId) -> usize {
        self.key_queues_made += 1;
        let id = self.key_queues.insert(KeyQueue {
            key,
            sub_queues: SmallVec::new(),
            places: 0,
            number: self.key_queues_made,
            occupancy: None,
            recheck: None,
            is_parked: false,
            turn: None,
            in_rotation: Links::default(),
        });
        self.keys.state(key).key_queue = Some(id as u32);
        id
    }

    #[inline(never)]
    fn list_extras(&mut self, id: usize, key_queue: usize, clock: &Clock) {
        let waiter = &mut self.waiters[id];
        if self.policy.lifo_after.is_some() {
            waiter.extras().arrived = Some(clock.now());
        }
        if let Some(since) = waiter.held_since() {
            self.holds.insert((since, id));
            self.weight_on_hold += waiter.weight as Sum;
            self.key_queues[key_queue].places -= 1;
        }
        self.list_deadline(id, self.waiters[id].in_level.previous());
    }

    /// A waiter that is due no earlier than the one `ahead` of it in its level need not be listed:
    /// when it is late, so is that one. Under one `max_wait` alone, none is listed.
    fn list_deadline(&mut self, id: usize, ahead: Option<usize>) {
        let Some(due) = self.waiters[id].deadline() else {
            return;
        };
        if ahead.is_some_and(|ahead| self.waiters[ahead].deadline().is_none_or(|at| at > due)) {
            self.deadlines.insert((due, id));
        }
    }

    /// The deadline that comes first, and whose it is.
    #[inline]
    pub(super) fn earliest_deadline(&self) -> Option<(Instant, usize)> {
        let mut earliest = self.deadlines.first().copied();
        for first in self.levels.iter().filter_map(|level| level.waiters.first()) {
            if let Some(due) = self.waiters[first].deadline() {
                earliest = Some(earliest.map_or((due, first), |other| other.min((due, first))));
            }
        }
        earliest
    }

    #[inline(never)]
    fn unlist_extras(&mut self, id: usize) {
        let (due, links) = (self.waiters[id].deadline(), self.waiters[id].in_level);
        let was_listed = due.is_some_and(|due| self.deadlines.remove(&(due, id)));
        if let (true, Some(behind)) = (was_listed, links.next()) {
            self.list_deadline(behind, links.previous());
        }
        self.end_hold(id);
    }

    /// Takes a waiter off its lists, and leaves it in `waiters`. If it is granted, its key holds its
    /// weight and goes to the back; otherwise the key keeps its turn.
    #[inline]
    pub(super) fn unlink(&mut self, id: usize, is_granted: bool) {
        let waiter = &self.waiters[id];
        let (key, priority, weight) = (waiter.key, waiter.priority, waiter.weight as Sum);
        if waiter.extras.is_some() {
            self.unlist_extras(id);
        }
        self.len -= 1;
        self.weight -= weight;

        let state = self.keys.state(key);
        if is_granted {
            self.holding_keys += usize::from(state.held == 0);
            state.held += weight;
        }
        let (held, key_queue_id) = (
            state.held,
            state.key_queue.expect("it has a waiter") as usize,
        );
        let key_queue = &mut self.key_queues[key_queue_id];
        key_queue.places -= 1;
        let sub_queues = &mut *key_queue.sub_queues;
        let index =
            locate(sub_queues, |sub_queue| sub_queue.priority, priority).expect("it has a waiter");
        let was_first = sub_queues[index].waiters.first() == Some(id);
        (sub_queues[index].waiters).unlink(&mut self.waiters, |w| &mut w.in_sub_queue, id);
        // A turn may be in this waiter's level, so it moves before that level can go.
        if sub_queues[index].waiters.is_empty() {
            self.remove_sub_queue(key_queue_id, index, held, is_granted);
        } else if was_first || !self.policy.rotates() {
            self.update_turn(key_queue_id, held, is_granted);
            self.update_occupancy(key_queue_id);
        }

        let level = self.level_index(priority).expect("it has a waiter");
        let waiters = &mut self.levels[level].waiters;
        waiters.unlink(&mut self.waiters, |w| &mut w.in_level, id);
        if waiters.is_empty() {
            self.levels.remove(level);
        }
    }

    /// Grants a waiter without a key the permits of a call without one.
    #[inline]
    pub(super) fn pass_on(&mut self, id: usize) {
        let state = self.keys.state(KeyId::NONE);
        state.held -= self.waiters[id].weight as Sum;
        self.holding_keys -= usize::from(state.held == 0);
        self.unlink(id, true);
    }

    #[inline(never)]
    fn remove_sub_queue(&mut self, key_queue_id: usize, index: usize, held: Sum, was_served: bool) {
        let key_queue = &mut self.key_queues[key_queue_id];
        if key_queue.sub_queues.len() > 1 {
            key_queue.sub_queues.remove(index);
            self.update_occupancy(key_queue_id);
            return self.update_turn(key_queue_id, held, was_served);
        }
        let key = key_queue.key;
        self.end_turn(key_queue_id);
        if self.policy.fair_keys || self.meter.is_some() {
            self.list_occupancy(key_queue_id, None);
            self.list_recheck(key_queue_id, None);
        }
        self.key_queues.remove(key_queue_id);
        shrink_if_empty(&mut self.key_queues);
        self.keys.change(key, |state| state.key_queue = None);
    }

    /// Makes a call that was on hold an ordinary waiter. If that brings its deadline forward, this
    /// gives its waker, because it must then set its timer anew.
    #[must_use]
    pub(super) fn give_place(&mut self, id: usize) -> Option<Waker> {
        self.end_hold(id);
        let waiter = &mut self.waiters[id];
        let (old, due) = (waiter.deadline(), waiter.deadline_after_hold()?);
        if old.is_some_and(|old| old <= due) {
            return None;
        }
        waiter.extras().deadline = Some(due);
        if let Some(old) = old {
            self.deadlines.remove(&(old, id));
        }
        self.deadlines.insert((due, id));
        waiter.waker.take()
    }

    fn end_hold(&mut self, id: usize) {
        let waiter = &mut self.waiters[id];
        if let Some(since) = waiter.extras.as_mut().and_then(|e| e.held_since.take()) {
            self.holds.remove(&(since, id));
            self.weight_on_hold -= waiter.weight as Sum;
            let key_queue = self
                .keys
                .state(waiter.key)
                .key_queue
                .expect("it has a waiter");
            self.key_queues[key_queue as usize].places += 1;
            self.update_occupancy(key_queue as usize);
        }
    }

    /// Counts `weight`, which is above 0, against a key.
    #[inline]
    pub(super) fn take(&mut self, key: KeyId, weight: usize) {
        let state = self.keys.state(key);
        self.holding_keys += usize::from(state.held == 0);
        state.held += weight as Sum;
        if let KeyState {
            held,
            key_queue: Some(key_queue),
            ..
        } = *state
        {
            self.update_turn(key_queue as usize, held, false);
        }
    }

    /// Undoes `take`, and forgets a key that this leaves idle.
    #[inline]
    pub(super) fn give_back(&mut self, key: KeyId, weight: usize) {
        let (held, key_queue) = self.keys.change(key, |state| {
            state.held -= weight as Sum;
            (state.held, state.key_queue)
        });
        self.holding_keys -= usize::from(held == 0);
        // In a rotation, holding less cannot cost a key its turn.
        if let Some(key_queue) =
            key_queue.filter(|&key_queue| !self.keeps_rotating(key_queue as usize))
        {
            self.update_turn(key_queue as usize, held, false);
        }
    }

    #[inline]
    pub(super) fn depends_on_time(&self) -> bool {
        self.earliest_deadline().is_some() || self.policy.lifo_after.is_some()
    }

    /// The waiter whose deadline is earliest, if that has passed.
    #[inline]
    pub(super) fn overdue(&self, clock: &Clock) -> Option<usize> {
        let (due, id) = self.earliest_deadline()?;
        (due <= clock.now()).then_some(id)
    }

    pub(super) fn oldest_hold(&self) -> Option<(Instant, usize)> {
        self.holds.first().copied()
    }

    /// Has these waiters polled again.
    pub(super) fn wake(&mut self, which: impl Fn(&Waiter) -> bool, effects: &mut Effects) {
        for (_, waiter) in self.waiters.iter_mut().filter(|(_, waiter)| which(waiter)) {
            effects.wake(waiter.waker.take());
        }
    }

    /// Every waiter still in the queue, by priority and then by age.
    pub(super) fn undecided(&self) -> Vec<usize> {
        let waiters = |level: &Level| level.waiters.iter(&self.waiters, |w| w.in_level);
        self.levels.iter().flat_map(waiters).collect()
    }
}
