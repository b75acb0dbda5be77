//! One pool's waiters, and what each key holds.
//!
//! Each waiter is on two lists, both oldest first. Its *level* has all waiters of its priority, and
//! its *lane* those of its priority and key. A key's lanes, highest first, are its *line*. Only the
//! top lane can be served, so a line takes its turns in that lane's level; see `order`.

mod audit;
mod order;
mod plain;
mod waiter;

use std::collections::BTreeSet;

use slab::Slab;
use smallvec::SmallVec;
use tokio::time::Instant;

pub(super) use self::order::Share;
use self::order::{Policy, Turn, Turns};
pub(super) use self::plain::PlainQueue;
pub(super) use self::waiter::{Extras, Verdict, Waiter};
use super::keys::{KeyId, KeyState, Keys};
use crate::engine::key::Key;
use crate::settings::limits::{Sum, fits_key};
use crate::util::chain::{Chain, Links, MOST_LINKED, shrink_if_empty};
use crate::util::clock::Clock;

#[derive(Default)]
pub(super) struct Queue {
    pub(super) keys: Keys,
    /// Those that have a verdict too, until it is collected.
    pub(super) waiters: Slab<Waiter>,
    lines: Slab<Line>,
    /// Highest first, and none empty.
    levels: Vec<Level>,
    /// Only those that were out of order; see `list_deadline`.
    deadlines: BTreeSet<(Instant, usize)>,
    holds: BTreeSet<(Instant, usize)>,
    policy: Policy,
    turns_given: u64,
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

struct Line {
    key: KeyId,
    /// Highest first, and none empty.
    lanes: SmallVec<[Lane; 1]>,
    /// Its waiters that are not on hold.
    places: usize,
    turn: Option<Turn>,
    in_rotation: Links,
}

#[derive(Clone, Copy)]
struct Lane {
    priority: i8,
    waiters: Chain,
}

impl Line {
    fn add_lane(&mut self, index: usize, priority: i8) -> usize {
        let waiters = Chain::default();
        self.lanes.insert(index, Lane { priority, waiters });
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
        self.line_of(key).map_or(0, |line| line.places)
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
    fn line_of(&self, key: KeyId) -> Option<&Line> {
        Some(&self.lines[self.keys.peek(key).line? as usize])
    }

    #[inline]
    fn level_index(&self, priority: i8) -> Result<usize, usize> {
        locate(&self.levels, |level| level.priority, priority)
    }

    /// Returns the waiter's id, and whether it is certain not to have changed who is next.
    #[inline]
    pub(super) fn push(&mut self, waiter: Waiter, clock: &Clock) -> (usize, bool) {
        let (key, priority) = (waiter.key, waiter.priority);
        let is_plain = waiter.extras.is_none() && self.policy.rotates();
        self.len += 1;
        self.weight += waiter.weight as Sum;
        let id = self.waiters.insert(waiter);

        let level = self.level_index(priority);
        let level = level.unwrap_or_else(|index| self.add_level(index, priority));
        (self.levels[level].waiters).push(&mut self.waiters, |w| &mut w.in_level, id);

        let state = *self.keys.state(key);
        let line_id = state
            .line
            .map_or_else(|| self.add_line(key), |id| id as usize);
        let line = &mut self.lines[line_id];
        line.places += 1;
        let found = locate(&line.lanes, |lane| lane.priority, priority);
        let index = found.unwrap_or_else(|index| line.add_lane(index, priority));
        (line.lanes[index].waiters).push(&mut self.waiters, |w| &mut w.in_lane, id);

        if !is_plain {
            self.list_extras(id, line_id, clock);
        }
        let is_at_the_back = found.is_ok() && self.policy.rotates();
        if !is_at_the_back {
            self.update_turn(line_id, state.held, false);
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
    fn add_line(&mut self, key: KeyId) -> usize {
        let id = self.lines.insert(Line {
            key,
            lanes: SmallVec::new(),
            places: 0,
            turn: None,
            in_rotation: Links::default(),
        });
        self.keys.state(key).line = Some(id as u32);
        id
    }

    #[inline(never)]
    fn list_extras(&mut self, id: usize, line: usize, clock: &Clock) {
        let waiter = &mut self.waiters[id];
        if self.policy.lifo_after.is_some() {
            waiter.extras().arrived = Some(clock.now());
        }
        if let Some(since) = waiter.held_since() {
            self.holds.insert((since, id));
            self.weight_on_hold += waiter.weight as Sum;
            self.lines[line].places -= 1;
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
    fn earliest_deadline(&self) -> Option<(Instant, usize)> {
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
        self.give_place(id);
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
        let (held, line_id) = (state.held, state.line.expect("it has a waiter") as usize);
        let line = &mut self.lines[line_id];
        line.places -= 1;
        let lanes = &mut *line.lanes;
        let index = locate(lanes, |lane| lane.priority, priority).expect("it has a waiter");
        let was_first = lanes[index].waiters.first() == Some(id);
        (lanes[index].waiters).unlink(&mut self.waiters, |w| &mut w.in_lane, id);
        // A turn may be in this waiter's level, so it moves before that level can go.
        if lanes[index].waiters.is_empty() {
            self.remove_lane(line_id, index, held, is_granted);
        } else if was_first || !self.policy.rotates() {
            self.update_turn(line_id, held, is_granted);
        }

        let level = self.level_index(priority).expect("it has a waiter");
        let waiters = &mut self.levels[level].waiters;
        waiters.unlink(&mut self.waiters, |w| &mut w.in_level, id);
        if waiters.is_empty() {
            self.levels.remove(level);
        }
    }

    #[inline(never)]
    fn remove_lane(&mut self, line_id: usize, index: usize, held: Sum, was_served: bool) {
        let line = &mut self.lines[line_id];
        if line.lanes.len() > 1 {
            line.lanes.remove(index);
            return self.update_turn(line_id, held, was_served);
        }
        let key = line.key;
        self.end_turn(line_id);
        self.lines.remove(line_id);
        shrink_if_empty(&mut self.lines);
        self.keys.change(key, |state| state.line = None);
    }

    /// Makes a call that was on hold an ordinary waiter.
    pub(super) fn give_place(&mut self, id: usize) {
        let waiter = &mut self.waiters[id];
        if let Some(since) = waiter.extras.as_mut().and_then(|e| e.held_since.take()) {
            self.holds.remove(&(since, id));
            self.weight_on_hold -= waiter.weight as Sum;
            let line = self.keys.state(waiter.key).line.expect("it has a waiter");
            self.lines[line as usize].places += 1;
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
            line: Some(line),
            ..
        } = *state
        {
            self.update_turn(line as usize, held, false);
        }
    }

    /// As `take`, in a queue without waiters, if the key stays within its limit and its share. The
    /// weight must be within `key_max`.
    #[inline(always)]
    pub(super) fn try_take(
        &mut self,
        key: Option<&Key>,
        weight: usize,
        key_max: usize,
        share: Share,
    ) -> Option<KeyId> {
        let (key, state) = self.keys.intern(key);
        if state.held == 0 {
            self.holding_keys += 1;
        } else if !fits_key(state.held, weight, key_max) || !share.allows(key, state.held, weight) {
            return None;
        }
        state.held += weight as Sum;
        Some(key)
    }

    /// Undoes `take`, and forgets a key that this leaves idle.
    #[inline(always)]
    pub(super) fn give_back(&mut self, key: KeyId, weight: usize) {
        let (held, line) = self.keys.change(key, |state| {
            state.held -= weight as Sum;
            (state.held, state.line)
        });
        self.holding_keys -= usize::from(held == 0);
        // In a rotation, holding less cannot cost a line its turn.
        if let Some(line) = line.filter(|&line| !self.keeps_rotating(line as usize)) {
            self.update_turn(line as usize, held, false);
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

    /// Every waiter still in the queue, by priority and then by age.
    pub(super) fn undecided(&self) -> Vec<usize> {
        let waiters = |level: &Level| level.waiters.iter(&self.waiters, |w| w.in_level);
        self.levels.iter().flat_map(waiters).collect()
    }
}
