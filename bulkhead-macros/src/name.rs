//! The names of the options, and advice for a name that is not one.

use std::fmt::{self, Display};

use proc_macro2::Ident;

/// A setting's variant is spelt like that of the runtime's `Setting`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    Pool,
    Max,
    Queue,
    MaxWait,
    LifoAfter,
    HeadroomPercent,
    MaxPerKey,
    QueuePerKey,
    FairKeys,
    Parent,
    Reserved,
    Adaptive,
    Min,
    Track,
    StackSize,
    Key,
    KeyMax,
    Weight,
    Priority,
    Deadline,
    Classify,
    Fallback,
    Permit,
    Blocking,
    Detach,
    Sync,
    Crate,
}

/// Every option, as it should be written.
const EXAMPLES: &[(Name, &str)] = &[
    (Name::Pool, "pool = \"email\""),
    (Name::Max, "max = 10"),
    (Name::Queue, "queue = 16"),
    (Name::MaxWait, "max_wait = \"50ms\""),
    (Name::LifoAfter, "lifo_after = \"100ms\""),
    (Name::HeadroomPercent, "headroom_percent = 25"),
    (Name::MaxPerKey, "max_per_key = 5"),
    (Name::QueuePerKey, "queue_per_key = 5"),
    (Name::FairKeys, "fair_keys"),
    (Name::Parent, "parent = \"db\""),
    (Name::Reserved, "reserved = 5"),
    (Name::Adaptive, "adaptive"),
    (Name::Min, "min = 4"),
    (Name::Track, "track"),
    (Name::StackSize, "stack_size = 8 << 20"),
    (Name::Key, "key = tenant"),
    (Name::KeyMax, "key_max = plan.limit"),
    (Name::Weight, "weight = body.len()"),
    (Name::Priority, "priority = -1"),
    (Name::Deadline, "deadline = request.due"),
    (Name::Classify, "classify = |result| Outcome::Normal"),
    (Name::Fallback, "fallback = None"),
    (Name::Permit, "permit = slot"),
    (Name::Blocking, "blocking"),
    (Name::Detach, "detach"),
    (Name::Sync, "sync"),
    (Name::Crate, "crate = my_bulkhead"),
];

impl Name {
    fn all() -> impl Iterator<Item = Self> {
        EXAMPLES.iter().map(|&(name, _)| name)
    }

    /// The option that was written, or that was probably meant.
    pub(crate) fn nearest(written: &Ident) -> Option<Self> {
        let written = written.to_string();
        Self::all()
            .map(|name| {
                let likeness = strsim::normalized_damerau_levenshtein(&written, name.as_str());
                (name, likeness)
            })
            .filter(|&(_, likeness)| likeness > 0.5)
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(name, _)| name)
    }

    /// What to tell someone who wrote a name that is not an option.
    pub(crate) fn advice(written: &Ident) -> String {
        if written == "enforce" {
            "set `enforce` with `Pool::builder` or in the settings file".into()
        } else if let Some(nearest) = Self::nearest(written) {
            format!("did you mean `{nearest}`?")
        } else {
            let names: Vec<_> = Self::all().map(Self::as_str).collect();
            format!("the options are `{}`", names.join("`, `"))
        }
    }

    pub(crate) fn example(self) -> &'static str {
        let found = EXAMPLES.iter().find(|&&(name, _)| name == self);
        found.expect("a `Name` is only ever read from the table").1
    }

    pub(crate) fn as_str(self) -> &'static str {
        let example = self.example();
        example.split_once(' ').map_or(example, |(name, _)| name)
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
