//! Recounts what a queue has cached.

use super::{Level, Queue};
use crate::settings::limits::Sum;

impl Queue {
    /// Panics if a sum or a link is wrong. Returns what the keys hold, how many of their permits are
    /// weightless, and how many entries were looked at.
    pub(crate) fn audit(&self) -> (Sum, usize, usize) {
        let undecided = || self.waiters.iter().filter(|(_, w)| w.verdict.is_none());
        let on_hold = || undecided().filter_map(|(id, w)| Some((w.held_since()?, id)));
        let timed = || undecided().filter_map(|(id, w)| Some((w.deadline()?, id)));
        let weight = |id: usize| self.waiters[id].weight as Sum;
        assert_eq!(self.len, undecided().count());
        assert_eq!(self.weight, undecided().map(|(id, _)| weight(id)).sum());
        assert_eq!(
            self.weight_on_hold,
            on_hold().map(|(_, id)| weight(id)).sum()
        );
        assert_eq!(self.holds.len(), on_hold().count());
        let listed = timed().filter(|deadline| self.deadlines.contains(deadline));
        assert_eq!(self.deadlines.len(), listed.count());
        assert!(on_hold().all(|hold| self.holds.contains(&hold)));
        let earliest = self.earliest_deadline().map(|(due, _)| due);
        assert_eq!(earliest, timed().map(|(due, _)| due).min());

        assert!(self.levels.is_sorted_by(|a, b| a.priority > b.priority));
        let levels = self.levels.iter().map(|level| self.audit_level(level));
        let in_levels = levels.fold((0, 0), |sum, level| (sum.0 + level.0, sum.1 + level.1));
        let turns = self.lines.iter().filter(|(_, line)| line.turn.is_some());
        assert_eq!(in_levels, (self.len, turns.count()));

        let (mut held, mut weightless, mut holding, mut in_lines, mut keys) = (0, 0, 0, 0, 0);
        for (key, state) in self.keys.audit() {
            held += state.held;
            weightless += state.weightless;
            holding += usize::from(state.held > 0);
            keys += 1;
            if let Some(line) = state.line {
                assert_eq!(self.lines[line as usize].key, key);
                in_lines += self.audit_line(line as usize, state.held);
            }
        }
        assert_eq!((holding, in_lines), (self.holding_keys, self.len));
        (held, weightless, keys + self.waiters.capacity())
    }

    /// Returns its numbers of waiters and of turns.
    fn audit_level(&self, level: &Level) -> (usize, usize) {
        let waiters = level.waiters.iter(&self.waiters, |w| w.in_level);
        let waiters = waiters.inspect(|&id| assert_eq!(self.waiters[id].priority, level.priority));
        let rank_of = |line: usize| {
            let turn = self.lines[line].turn.expect("it is listed as having one");
            assert_eq!(turn.priority, level.priority);
            turn.rank
        };
        let rotation = || level.turns.rotation.iter(&self.lines, |l| l.in_rotation);
        assert!(rotation().map(rank_of).is_sorted());
        let ranked = level.turns.ranking.audit(|rank, ends, id| {
            let line = &self.lines[id];
            let held = self.keys.peek(line.key).held;
            assert!(rank == rank_of(id) && Some(ends) == self.ends(line.lanes[0], held));
        });
        assert!(!level.waiters.is_empty());
        (waiters.count(), rotation().count() + ranked)
    }

    /// Returns its number of waiters.
    fn audit_line(&self, id: usize, held: Sum) -> usize {
        let line = &self.lines[id];
        assert!(line.lanes.is_sorted_by(|a, b| a.priority > b.priority));
        let top = line.lanes[0];
        let deserved = self.ends(top, held).map(|_| top.priority);
        assert_eq!(line.turn.map(|turn| turn.priority), deserved);

        let (mut waiters, mut places) = (0, 0);
        for lane in &line.lanes {
            assert!(!lane.waiters.is_empty());
            for id in lane.waiters.iter(&self.waiters, |w| w.in_lane) {
                let waiter = &self.waiters[id];
                assert_eq!((waiter.key, waiter.priority), (line.key, lane.priority));
                waiters += 1;
                places += usize::from(waiter.held_since().is_none());
            }
        }
        assert_eq!(line.places, places);
        waiters
    }
}
