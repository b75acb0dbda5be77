//! Every value that was given for a pool, who gave it, and which one holds.

mod catalog;
pub(crate) mod config_error;
pub(crate) mod limits;
mod validate;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;
use std::panic::Location;
use std::time::Duration;

pub(crate) use self::catalog::Catalog;
pub(crate) use self::validate::Problem;
use crate::settings::limits::{Limits, UNLIMITED};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precedence {
    Attribute,
    /// Brought along by a handle that was registered elsewhere, in or out of a sandbox.
    #[cfg(feature = "_testing")]
    Adopted,
    Builder,
    #[cfg(feature = "config")]
    File,
    #[cfg(feature = "config")]
    Environment,
    SetMax,
}

impl Precedence {
    /// Whether a `Config` sets it.
    fn is_operators(self) -> bool {
        Self::Builder < self && self < Self::SetMax
    }
}

/// Where a value was given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Code(&'static str, u32),
    #[cfg(feature = "config")]
    File,
    #[cfg(feature = "config")]
    Variable(String),
}

impl Source {
    #[track_caller]
    pub(crate) fn caller() -> Self {
        let caller = Location::caller();
        Self::Code(caller.file(), caller.line())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(file, line) => write!(f, "at {file}:{line}"),
            #[cfg(feature = "config")]
            Self::File => f.write_str("in the settings file"),
            #[cfg(feature = "config")]
            Self::Variable(name) => write!(f, "in {}", name.escape_debug()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Assignment {
    pub(crate) setting: Setting,
    pub(crate) value: Value,
    pub(crate) precedence: Precedence,
    pub(crate) source: Source,
}

impl fmt::Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setting = self.setting.name();
        write!(f, "`{setting} = {}` {}", self.value, self.source)
    }
}

/// All that has been said about one pool.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spec {
    assignments: Vec<Assignment>,
    /// The attributes that name it, or else where it was first registered.
    mentions: Vec<(Precedence, Source)>,
    /// Whether a function with one of those attributes has run.
    pub(crate) was_called: bool,
}

impl Spec {
    /// Takes the settings of an attribute, a builder or `set_max`.
    pub(crate) fn extend(
        &mut self,
        settings: &[(Setting, Value)],
        precedence: Precedence,
        source: &Source,
    ) {
        if precedence == Precedence::Attribute || self.mentions.is_empty() {
            self.mentions.push((precedence, source.clone()));
        }
        for (setting, value) in settings.iter().cloned() {
            let source = source.clone();
            self.assign(Assignment {
                setting,
                value,
                precedence,
                source,
            });
        }
    }

    /// Attributes accumulate. Any other layer replaces its own value, and ends a `set_max`.
    pub(crate) fn assign(&mut self, new: Assignment) {
        if new.precedence != Precedence::Attribute {
            self.assignments.retain(|old| {
                old.setting != new.setting
                    || ![new.precedence, Precedence::SetMax].contains(&old.precedence)
            });
        }
        self.assignments.push(new);
    }

    /// Removes what a `Config` set. Returns whether there was any.
    #[cfg(feature = "config")]
    pub(crate) fn forget_config(&mut self) -> bool {
        let before = self.assignments.len();
        let had_max = self.all(Setting::Max).any(|a| a.precedence.is_operators());
        self.assignments.retain(|a| {
            !(a.precedence.is_operators() || had_max && a.precedence == Precedence::SetMax)
        });
        self.assignments.len() < before
    }

    fn all(&self, setting: Setting) -> impl Iterator<Item = &Assignment> {
        self.assignments
            .iter()
            .filter(move |a| a.setting == setting)
    }

    /// The strongest layer's value, and among attributes the smallest.
    fn winner(&self, setting: Setting) -> Option<&Assignment> {
        (self.all(setting)).max_by_key(|a| (a.precedence, Reverse((&a.value, &a.source))))
    }

    fn value(&self, setting: Setting) -> Option<&Value> {
        self.winner(setting).map(|winner| &winner.value)
    }

    pub(crate) fn count(&self, setting: Setting) -> Option<usize> {
        match self.value(setting)? {
            Value::Count(count) => Some(*count),
            _ => None,
        }
    }

    fn wait(&self, setting: Setting) -> Option<Duration> {
        match self.value(setting)? {
            Value::Wait(wait) => Some(*wait),
            _ => None,
        }
    }

    fn is_on(&self, setting: Setting) -> bool {
        self.value(setting) == Some(&Value::Flag(true))
    }

    fn attributes_disagree(&self, setting: Setting) -> bool {
        let mut attributes = self
            .all(setting)
            .filter(|a| a.precedence == Precedence::Attribute);
        let first = attributes.next().map(|a| &a.value);
        attributes.any(|other| Some(&other.value) != first)
    }

    fn has_parent(&self) -> bool {
        self.winner(Setting::Parent).is_some()
    }

    /// `None` also while attributes dispute it: there is no safe choice between two parents.
    pub(crate) fn parent(&self) -> Option<&str> {
        let winner = self.winner(Setting::Parent)?;
        let disputed =
            winner.precedence == Precedence::Attribute && self.attributes_disagree(Setting::Parent);
        match &winner.value {
            Value::Pool(name) if !disputed => Some(name),
            _ => None,
        }
    }

    pub(crate) fn limits(&self) -> Limits {
        let max = self.count(Setting::Max);
        let max_per_key = self.count(Setting::MaxPerKey).unwrap_or(UNLIMITED);
        Limits {
            takes_calls: max.is_some(),
            enforce: self.value(Setting::Enforce) != Some(&Value::Flag(false)),
            max: max.unwrap_or(0),
            queue: self.count(Setting::Queue).unwrap_or(0),
            max_wait: self.wait(Setting::MaxWait),
            max_per_key,
            queue_per_key: self.count(Setting::QueuePerKey),
            reserved: self.count(Setting::Reserved).unwrap_or(0),
            lifo_after: (self.wait(Setting::LifoAfter)).filter(|&wait| wait != Duration::MAX),
            headroom_percent: self.count(Setting::HeadroomPercent).unwrap_or(25).min(99),
            fair_keys: self.is_on(Setting::FairKeys),
            adaptive: self.is_on(Setting::Adaptive),
            min: self.count(Setting::Min).unwrap_or(1).max(1),
            track: self.is_on(Setting::Track),
            stack_size: self.count(Setting::StackSize),
        }
    }

    /// Adds the builder's values from `other`, where this has none.
    #[cfg(feature = "_testing")]
    pub(crate) fn fill_from(&mut self, other: &Self) {
        for assignment in &other.assignments {
            let was_built =
                [Precedence::Adopted, Precedence::Builder].contains(&assignment.precedence);
            if was_built && self.winner(assignment.setting).is_none() {
                let precedence = Precedence::Adopted;
                self.assign(Assignment {
                    precedence,
                    ..assignment.clone()
                });
            }
        }
    }

    /// This without what `fill_from` added; `None` if that was all.
    #[cfg(feature = "_testing")]
    pub(crate) fn without_adopted(mut self) -> Option<Self> {
        let was_empty = self.assignments.is_empty();
        self.assignments
            .retain(|a| a.precedence != Precedence::Adopted);
        (was_empty || !self.assignments.is_empty() || !self.mentions.is_empty()).then_some(self)
    }
}
