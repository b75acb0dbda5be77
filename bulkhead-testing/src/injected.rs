//! The faults in force on one pool, as a limiter that its scheduler consults.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::num::NonZeroUsize;
use std::sync::Arc;

use bulkhead_core::__private::limit::{Clock, Delayer, Effects, Limiter, Request, Target};
use bulkhead_core::{Reason, Stats, UNLIMITED};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;

/// Which calls a fault hits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scope {
    pub(crate) key: Option<Arc<str>>,
    pub(crate) every: Option<NonZeroUsize>,
}

impl Scope {
    /// Whether `other` is this scope, or could have been narrowed from it.
    fn includes(&self, other: &Self) -> bool {
        let has_key = self.key.is_none() || self.key == other.key;
        has_key && other.period().get() % self.period() == 0
    }

    fn period(&self) -> NonZeroUsize {
        self.every.unwrap_or(NonZeroUsize::MIN)
    }
}

struct Fault<T> {
    scope: Scope,
    /// The calls of its key that it has let pass since it last hit one.
    passed: usize,
    effect: T,
}

impl<T> Fault<T> {
    fn new(scope: &Scope, effect: T) -> Self {
        Self {
            scope: scope.clone(),
            passed: 0,
            effect,
        }
    }

    /// Counts the call.
    fn hits(&mut self, key: Option<&[u8]>) -> bool {
        if (self.scope.key.as_ref()).is_some_and(|only| key != Some(only.as_bytes())) {
            return false;
        }
        self.passed = (self.passed + 1) % self.scope.period();
        self.passed == 0
    }
}

/// A run of rejections, or with no number a narrowed `saturate`.
struct Rejections {
    left: Option<usize>,
    reason: Reason,
}

struct Delay {
    delayer: Delayer,
    /// The delays that are under way end when this is dropped.
    _until_healed: watch::Sender<()>,
}

#[derive(Default)]
pub(crate) struct Injected {
    is_saturated: bool,
    /// Oldest first, and none used up.
    rejections: VecDeque<Fault<Rejections>>,
    /// Newest last.
    delays: Vec<Fault<Delay>>,
    watchers: Vec<UnboundedSender<Stats>>,
}

impl Injected {
    pub(crate) fn saturate(&mut self, scope: &Scope) {
        let is_same = |f: &Fault<Rejections>| f.scope == *scope && f.effect.left.is_none();
        if *scope == Scope::default() {
            self.is_saturated = true;
        } else if !self.rejections.iter().any(is_same) {
            self.reject(scope, None, Reason::Full);
        }
    }

    pub(crate) fn reject(&mut self, scope: &Scope, left: Option<usize>, reason: Reason) {
        if left != Some(0) {
            let fault = Fault::new(scope, Rejections { left, reason });
            self.rejections.push_back(fault);
        }
    }

    pub(crate) fn slow(&mut self, scope: &Scope, delayer: Delayer, healed: watch::Sender<()>) {
        let delay = Delay {
            delayer,
            _until_healed: healed,
        };
        self.delays.push(Fault::new(scope, delay));
    }

    /// Sends the pool's stats now and after every operation, until the receiver is dropped.
    pub(crate) fn watch(&mut self, watcher: UnboundedSender<Stats>) {
        self.watchers.push(watcher);
    }
}

/// Ends all of a pool's faults.
pub(crate) fn heal(pool: &Target) {
    heal_within(pool, &Scope::default());
}

pub(crate) fn heal_within(pool: &Target, scope: &Scope) {
    let ended = pool.adjust(|injected: &mut Injected, _, _, _| {
        injected.is_saturated &= *scope != Scope::default();
        injected
            .rejections
            .retain(|fault| !scope.includes(&fault.scope));
        let delays = mem::take(&mut injected.delays).into_iter();
        let ended: Vec<_>;
        (ended, injected.delays) = delays.partition(|fault| scope.includes(&fault.scope));
        ended
    });
    // This wakes the delayed calls, so it waits until the pool's lock is released.
    drop(ended);
}

impl Limiter for Injected {
    fn as_any(&mut self) -> &mut dyn Any {
        self
    }

    /// A call that one fault rejects is not counted by those injected later.
    fn screen(&mut self, call: &Request<'_>, _: bool, _: &Clock) -> Option<Reason> {
        let rejections = &mut self.rejections;
        let index = rejections
            .iter_mut()
            .position(|fault| fault.hits(call.key()))?;
        let Rejections { left, reason } = rejections[index].effect;
        match left {
            Some(1) => drop(rejections.remove(index)),
            _ => rejections[index].effect.left = left.map(|left| left - 1),
        }
        Some(reason)
    }

    fn room(&self, _: &Clock) -> usize {
        if self.is_saturated { 0 } else { UNLIMITED }
    }

    fn watches_stats(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// Sends every state, so that a watcher cannot miss a brief one.
    fn show_stats(&mut self, stats: Stats, effects: &mut Effects) {
        self.watchers.retain(|watcher| !watcher.is_closed());
        for watcher in &self.watchers {
            let watcher = watcher.clone();
            effects.later(move || _ = watcher.send(stats));
        }
    }

    fn delays(&self) -> bool {
        !self.delays.is_empty()
    }

    /// Of the delays that hit a call, the one injected last applies.
    fn delay(&mut self, key: Option<&[u8]>) -> Option<Delayer> {
        let delays = self.delays.iter_mut();
        let hits = delays.filter_map(|fault| fault.hits(key).then_some(&fault.effect.delayer));
        hits.last().cloned()
    }

    fn is_finished(&self) -> bool {
        let has_faults = self.is_saturated || !self.rejections.is_empty() || self.delays();
        !has_faults && self.watchers.is_empty()
    }
}
