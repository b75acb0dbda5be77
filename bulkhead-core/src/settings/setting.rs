//! The names of the settings, and the values that they take.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use super::limits::UNLIMITED;

/// At 100, a call that must leave the headroom free could never run beside another.
pub(super) const MOST_HEADROOM: usize = 99;
pub(crate) const HEADROOM_ADVICE: &str = "write a whole number from 0 to 99";

/// A size outside these is far more likely to be in the wrong unit than to be meant.
pub(super) const SMALLEST_STACK: usize = 16 << 10;
pub(super) const LARGEST_STACK: usize = 1 << 30;
pub(crate) const STACK_ADVICE: &str =
    "write a number of bytes from 16 KiB to 1 GiB, such as 8388608 for 8 MiB";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[doc(hidden)]
pub enum Setting {
    Max,
    Queue,
    MaxWait,
    MaxPerKey,
    QueuePerKey,
    Parent,
    Reserved,
    Enforce,
    LifoAfter,
    HeadroomPercent,
    FairKeys,
    Adaptive,
    Min,
    Track,
    StackSize,
}

impl Setting {
    pub(crate) const ALL: [Self; 15] = [
        Self::Max,
        Self::Queue,
        Self::MaxWait,
        Self::MaxPerKey,
        Self::QueuePerKey,
        Self::Parent,
        Self::Reserved,
        Self::Enforce,
        Self::LifoAfter,
        Self::HeadroomPercent,
        Self::FairKeys,
        Self::Adaptive,
        Self::Min,
        Self::Track,
        Self::StackSize,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Max => "max",
            Self::Queue => "queue",
            Self::MaxWait => "max_wait",
            Self::MaxPerKey => "max_per_key",
            Self::QueuePerKey => "queue_per_key",
            Self::Parent => "parent",
            Self::Reserved => "reserved",
            Self::Enforce => "enforce",
            Self::LifoAfter => "lifo_after",
            Self::HeadroomPercent => "headroom_percent",
            Self::FairKeys => "fair_keys",
            Self::Adaptive => "adaptive",
            Self::Min => "min",
            Self::Track => "track",
            Self::StackSize => "stack_size",
        }
    }

    /// What to write instead, if no pool could use `value`.
    pub(crate) fn range_error(self, value: &Value) -> Option<&'static str> {
        match (self, value) {
            (Self::HeadroomPercent, Value::Count(percent)) if *percent > MOST_HEADROOM => {
                Some(HEADROOM_ADVICE)
            }
            (Self::StackSize, Value::Count(bytes))
                if !(SMALLEST_STACK..=LARGEST_STACK).contains(bytes) =>
            {
                Some(STACK_ADVICE)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[doc(hidden)]
pub enum Value {
    Count(usize),
    Wait(Duration),
    Pool(Cow<'static, str>),
    Flag(bool),
}

impl Value {
    /// For the attribute, whose values are constants.
    #[must_use]
    pub const fn pool(name: &'static str) -> Self {
        Self::Pool(Cow::Borrowed(name))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(UNLIMITED) => f.write_str("UNLIMITED"),
            Self::Count(count) => write!(f, "{count}"),
            Self::Wait(wait) => write!(f, "\"{wait:?}\""),
            Self::Pool(name) => write!(f, "{name:?}"),
            Self::Flag(flag) => write!(f, "{flag}"),
        }
    }
}
