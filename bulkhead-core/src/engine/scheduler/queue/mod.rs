//! One pool's waiters, and what each key holds.
//!
//! Each waiter is on two lists, both oldest first. Its *level* has all waiters of its priority, and
//! its *lane* those of its priority and key. A key's lanes, highest first, are its *line*. Only the
//! top lane can be served, so a line takes its turns in that lane's level; see `order`.

mod audit;
mod order;
mod waiter;

use std::collections::BTreeSet;

use slab::Slab;
use smallvec::SmallVec;
use tokio::time::Instant;

pub(super) use self::order::Share;
use self::order::{Policy, Turn, Turns};
pub(super) use self::waiter::{Verdict, Waiter};
use super::keys::{KeyId, Keys};
use crate::settings::limits::Sum;
use crate::util::chain::{Chain, Links, remove_and_shrink};
use crate::util::clock::Clock;

#[derive(Default)]
pub(super) struct Queue {
    pub(super) keys: Keys,
    /// Those that have a verdict too, until it is collected.
    pub(super) waiters: Slab<Waiter>,
    lines: Slab<Line>,
    /// Highest first, and none empty.
    levels: Vec<Level>,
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

/// Where `priority` is, or belongs, among things that are sorted highest first.
#[inline]
fn locate<T>(sorted: &[T], of: impl Fn(&T) -> i8, priority: i8) -> Result<usize, usize> {
    // There is seldom more than one, and never more than 256.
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

    #[inline]
    pub(super) fn push(&mut self, mut waiter: Waiter, clock: &Clock) -> usize {
        if self.policy.lifo_after.is_some() {
            waiter.extras().arrived = Some(clock.now());
        }
        let (key, priority, weight) = (waiter.key, waiter.priority, waiter.weight as Sum);
        let (deadline, held_since) = (waiter.deadline(), waiter.held_since());
        let id = self.waiters.insert(waiter);
        self.len += 1;
        self.weight += weight;
        if let Some(due) = deadline {
            self.deadlines.insert((due, id));
        }
        if let Some(since) = held_since {
            self.holds.insert((since, id));
            self.weight_on_hold += weight;
        }

        let level = self.level_index(priority).unwrap_or_else(|index| {
            let level = Level {
                priority,
                waiters: Chain::default(),
                turns: Turns::default(),
            };
            self.levels.insert(index, level);
            index
        });
        (self.levels[level].waiters).push(&mut self.waiters, |w| &mut w.in_level, id);

        let state = self.keys.state(key);
        #[expect(clippy::cast_possible_truncation, reason = "fewer than the waiters")]
        let line_id = *state.line.get_or_insert_with(|| {
            self.lines.insert(Line {
                key,
                lanes: SmallVec::new(),
                places: 0,
                turn: None,
                in_rotation: Links::default(),
            }) as u32
        }) as usize;
        let held = state.held;
        let line = &mut self.lines[line_id];
        line.places += usize::from(held_since.is_none());
        let index = locate(&line.lanes, |lane| lane.priority, priority).unwrap_or_else(|index| {
            let waiters = Chain::default();
            line.lanes.insert(index, Lane { priority, waiters });
            index
        });
        (line.lanes[index].waiters).push(&mut self.waiters, |w| &mut w.in_lane, id);
        self.update_turn(line_id, held, false);
        id
    }

    /// Takes a waiter off its lists, and leaves it in `waiters`. If it is granted, its key holds its
    /// weight and goes to the back; otherwise the key keeps its turn.
    #[inline]
    pub(super) fn unlink(&mut self, id: usize, is_granted: bool) {
        let waiter = &self.waiters[id];
        let (key, priority, weight) = (waiter.key, waiter.priority, waiter.weight as Sum);
        if let Some(due) = waiter.deadline() {
            self.deadlines.remove(&(due, id));
        }
        if waiter.held_since().is_some() {
            self.give_place(id);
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
        let index = locate(&line.lanes, |lane| lane.priority, priority).expect("it has a waiter");
        (line.lanes[index].waiters).unlink(&mut self.waiters, |w| &mut w.in_lane, id);
        if line.lanes[index].waiters.is_empty() {
            line.lanes.remove(index);
        }
        let line_is_empty = line.lanes.is_empty();
        // The turn may be in this waiter's level, so it moves before that level can go.
        self.update_turn(line_id, held, is_granted);
        if line_is_empty {
            remove_and_shrink(&mut self.lines, line_id);
            self.keys.state(key).line = None;
            self.keys.forget_if_idle(key);
        }

        let level = self.level_index(priority).expect("it has a waiter");
        (self.levels[level].waiters).unlink(&mut self.waiters, |w| &mut w.in_level, id);
        if self.levels[level].waiters.is_empty() {
            self.levels.remove(level);
        }
    }

    /// Makes a call that was on hold an ordinary waiter.
    pub(super) fn give_place(&mut self, id: usize) {
        let waiter = &mut self.waiters[id];
        if let Some(since) = waiter.extras().held_since.take() {
            self.holds.remove(&(since, id));
            self.weight_on_hold -= waiter.weight as Sum;
            let line = self.keys.state(waiter.key).line.expect("it has a waiter");
            self.lines[line as usize].places += 1;
        }
    }

    /// Records that a key's permits, which weighed `before` in all, now weigh `after`. Only the
    /// difference matters. A key that this leaves idle is forgotten.
    #[inline]
    pub(super) fn change_held(&mut self, key: KeyId, before: usize, after: usize) {
        let state = self.keys.state(key);
        let held = state.held + after as Sum - before as Sum;
        self.holding_keys = self.holding_keys + usize::from(held > 0) - usize::from(state.held > 0);
        state.held = held;
        let line = state.line;
        match line {
            // In a rotation, holding less cannot cost a line its turn.
            Some(line) if after < before && self.keeps_rotating(line as usize) => {}
            Some(line) => self.update_turn(line as usize, held, false),
            None if held == 0 => self.keys.forget_if_idle(key),
            None => {}
        }
    }

    /// The waiter whose deadline is earliest, if that has passed.
    #[inline]
    pub(super) fn overdue(&self, clock: &Clock) -> Option<usize> {
        let &(due, id) = self.deadlines.first()?;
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
