//! The settings of a set of pools, and the families that they form.

use std::collections::{BTreeMap, BTreeSet};

use super::{Setting, Spec, Value};
use crate::settings::limits::Limits;

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    specs: BTreeMap<String, Spec>,
    /// By parent. It keeps the cost of a change to the size of one family.
    members: BTreeMap<String, BTreeSet<String>>,
}

impl Catalog {
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.specs.keys().map(String::as_str)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Spec> {
        self.specs.get(name)
    }

    /// A copy to edit, empty for a new pool.
    pub(crate) fn draft(&self, name: &str) -> Spec {
        self.get(name).cloned().unwrap_or_default()
    }

    /// Replaces or removes a pool's spec, and returns the old one.
    pub(crate) fn put(&mut self, name: &str, spec: Option<Spec>) -> Option<Spec> {
        let old = self.specs.remove(name);
        if let Some(parent) = old.as_ref().and_then(Spec::parent) {
            self.members.entry(parent.into()).or_default().remove(name);
        }
        if let Some(spec) = spec {
            if let Some(parent) = spec.parent() {
                let members = self.members.entry(parent.into()).or_default();
                members.insert(name.into());
            }
            self.specs.insert(name.into(), spec);
        }
        old
    }

    /// Adds a pool, and creates every pool that it names as its parent.
    pub(crate) fn add(&mut self, name: &str, spec: Spec) {
        for assignment in spec.all(Setting::Parent) {
            if let Value::Pool(parent) = &assignment.value {
                self.specs.entry(parent.to_string()).or_default();
            }
        }
        self.put(name, Some(spec));
    }

    /// The pools that name `parent` as theirs.
    pub(crate) fn members(&self, parent: &str) -> impl Iterator<Item = (&str, &Spec)> {
        let names = self.members.get(parent).into_iter().flatten();
        names.map(|name| (name.as_str(), &self.specs[name]))
    }

    /// A pool's parent, if that pool can be one.
    pub(crate) fn valid_parent(&self, name: &str) -> Option<&str> {
        let parent = self.get(name)?.parent()?;
        (!self.get(parent)?.has_parent()).then_some(parent)
    }

    pub(crate) fn limits(&self, name: &str) -> Limits {
        let Some(spec) = self.get(name) else {
            return Limits::default();
        };
        let mut limits = spec.limits();
        let parent = self.valid_parent(name).and_then(|parent| self.get(parent));
        let parent_is_sized = parent.is_some_and(|p| p.count(Setting::Max).is_some());
        limits.takes_calls &= parent_is_sized || !spec.has_parent();
        limits.takes_calls &= self.members(name).next().is_none();
        limits.track |= parent.is_some_and(|parent| parent.is_on(Setting::Track));
        limits.adaptive &= self.members(name).next().is_none();
        if parent.is_none() {
            limits.reserved = 0;
        }
        limits
    }
}
