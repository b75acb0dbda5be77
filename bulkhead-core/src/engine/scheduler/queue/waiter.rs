//! One call in the queue, as the scheduler stores it.

use std::task::Waker;

use tokio::time::Instant;

use crate::engine::observers::Trace;
use crate::engine::request::{Mode, Request, Terms};
use crate::engine::scheduler::keys::KeyId;
use crate::util::chain::Links;
use crate::util::clock::Clock;
use crate::values::rejected::Refusal;

/// How a wait ended.
#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Granted,
    LetThrough,
    Refused(Refusal),
}

pub(crate) struct Waiter {
    pub(crate) key: KeyId,
    pub(crate) weight: usize,
    pub(crate) priority: i8,
    pub(crate) always_enforced: bool,
    pub(crate) waker: Option<Waker>,
    /// Once set, the waiter has left the queue, and is stored only until its caller collects this.
    pub(crate) verdict: Option<Verdict>,
    pub(super) in_lane: Links,
    pub(super) in_level: Links,
    pub(super) extras: Option<Box<Extras>>,
}

/// What a plain waiter does without.
#[derive(Default)]
pub(crate) struct Extras {
    pub(crate) key_max: Option<usize>,
    pub(crate) deadline: Option<Instant>,
    /// Known while the pool has `lifo_after`.
    pub(crate) arrived: Option<Instant>,
    /// Set while a limiter holds the call without a place in the queue.
    pub(crate) held_since: Option<Instant>,
    pub(crate) trace: Option<Box<Trace>>,
}

impl Waiter {
    pub(super) const PLAIN: Self = Self {
        key: KeyId::NONE,
        weight: 1,
        priority: 0,
        always_enforced: false,
        waker: None,
        verdict: None,
        in_lane: Links::NONE,
        in_level: Links::NONE,
        extras: None,
    };

    #[inline]
    pub(crate) fn new(
        key: KeyId,
        call: &Request<'_>,
        waker: Option<Waker>,
        extras: Option<Box<Extras>>,
    ) -> Self {
        Self {
            key,
            weight: call.terms.weight,
            priority: call.terms.priority(),
            always_enforced: call.mode == Mode::Blocking,
            waker,
            verdict: None,
            in_lane: Links::default(),
            in_level: Links::default(),
            extras,
        }
    }

    pub(crate) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline(always)]
    pub(crate) fn terms(&self) -> Terms {
        let key_max = self.extras.as_ref().and_then(|extras| extras.key_max);
        Terms::new(self.weight, self.priority, key_max)
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.extras.as_ref()?.deadline
    }

    #[inline]
    pub(crate) fn is_late(&self, clock: &Clock) -> bool {
        self.deadline().is_some_and(|due| due <= clock.now())
    }

    /// Whether nothing stands between it and a permit, and nobody is to hear that it got one.
    #[inline]
    pub(crate) fn needs_only_a_permit(&self) -> bool {
        self.extras.as_ref().is_none_or(|extras| {
            extras.key_max.is_none() && extras.trace.is_none() && !self.is_late(&Clock::default())
        })
    }

    pub(super) fn arrived(&self) -> Option<Instant> {
        self.extras.as_ref()?.arrived
    }

    #[inline]
    pub(crate) fn held_since(&self) -> Option<Instant> {
        self.extras.as_ref()?.held_since
    }

    #[inline]
    pub(crate) fn trace(&self) -> Option<&Trace> {
        self.extras.as_ref()?.trace.as_deref()
    }

    #[inline]
    pub(crate) fn take_trace(&mut self) -> Option<Box<Trace>> {
        self.extras.as_mut()?.trace.take()
    }
}
