//! From names to global pools, and from changes of settings to their live engines.

mod declarations;
#[cfg(feature = "_testing")]
pub(crate) mod sandboxes;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::Mutex;

use once_cell::sync::Lazy;

pub use self::declarations::{DECLARATIONS, Declaration};
use crate::engine::Engine;
use crate::engine::effects::Effects;
use crate::settings::config_error::ConfigError;
use crate::settings::{Catalog, Conflict, Precedence, Setting, Source, Spec, Value};
use crate::util::shared::Shared;
use crate::util::sync::unpoisoned;

static PROCESS: Lazy<Mutex<Registry>> =
    Lazy::new(|| Mutex::new(Registry::new(declarations::catalog(), true)));

/// Its lock is taken before any pool's.
pub(crate) struct Registry {
    catalog: Catalog,
    pools: BTreeMap<String, Live>,
    /// False in a sandbox, whose pools must be freed.
    is_permanent: bool,
    /// Private pools that were given faults in this sandbox.
    #[cfg(feature = "_testing")]
    pub(crate) faulted_private_pools: Vec<Shared<Engine>>,
}

struct Live {
    engine: Shared<Engine>,
    /// The parent that it has joined.
    parent: Option<String>,
    was_used: bool,
}

/// Why a change was not made.
pub(crate) enum Refusal {
    Conflicts(Vec<Conflict>),
    LateParent(ConfigError),
}

impl From<Refusal> for ConfigError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Conflicts(conflicts) => Self::of(&conflicts),
            Refusal::LateParent(error) => error,
        }
    }
}

/// Works on the current runtime's sandbox if there is one, and else on the process's pools.
pub(crate) fn with<R>(operation: impl FnOnce(&mut Registry, &mut Effects) -> R) -> R {
    let mut effects = Effects::default();
    #[cfg(feature = "_testing")]
    let sandbox = sandboxes::current();
    #[cfg(not(feature = "_testing"))]
    let sandbox = None::<Box<Mutex<Registry>>>;
    let mut registry = unpoisoned(sandbox.as_deref().unwrap_or(&PROCESS).lock());
    operation(&mut registry, &mut effects)
}

/// The pool that an attribute names.
pub(crate) fn declared(name: &str) -> &'static Engine {
    let mut effects = Effects::default();
    let mut registry = unpoisoned(PROCESS.lock());
    registry.warn_at_first_use(name, &mut effects);
    registry.catalog.mark_called(name);
    match registry.engine(name) {
        Shared::Static(engine) => engine,
        Shared::Counted(_) => unreachable!("the process's pools are permanent"),
    }
}

impl Registry {
    fn new(catalog: Catalog, is_permanent: bool) -> Self {
        let names: BTreeSet<_> = catalog.names().map(String::from).collect();
        let mut registry = Self {
            catalog,
            pools: BTreeMap::new(),
            is_permanent,
            #[cfg(feature = "_testing")]
            faulted_private_pools: Vec::new(),
        };
        registry
            .update_engines(&names, &mut Effects::default())
            .expect("new pools can join any parent");
        registry
    }

    #[cfg(feature = "config")]
    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(crate) fn find(&mut self, name: &str, effects: &mut Effects) -> Option<Shared<Engine>> {
        self.warn_at_first_use(name, effects);
        self.pools.get(name).map(|live| live.engine.clone())
    }

    pub(crate) fn engines(&self) -> Vec<Shared<Engine>> {
        self.pools
            .values()
            .map(|live| live.engine.clone())
            .collect()
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        self.catalog.check()
    }

    pub(crate) fn register(
        &mut self,
        name: &str,
        settings: &[(Setting, Value)],
        source: &Source,
        effects: &mut Effects,
    ) -> Result<Shared<Engine>, ConfigError> {
        let mut spec = self.catalog.draft(name);
        spec.extend(settings, Precedence::Builder, source);
        self.change(vec![(name.into(), spec)], effects)?;
        self.warn_at_first_use(name, effects);
        Ok(self.engine(name))
    }

    pub(crate) fn set_max(
        &mut self,
        name: &str,
        max: usize,
        source: &Source,
        effects: &mut Effects,
    ) {
        let mut spec = self.catalog.draft(name);
        spec.extend(
            &[(Setting::Max, Value::Count(max))],
            Precedence::SetMax,
            source,
        );
        self.catalog.put(name, Some(spec));
        self.configure(name, effects);
    }

    /// Replaces some pools' specs: all of them, or none if that would cause a forbidden problem.
    ///
    /// At most one pool may change its parent, and it must be the only one in `edits`.
    pub(crate) fn change(
        &mut self,
        mut edits: Vec<(String, Spec)>,
        effects: &mut Effects,
    ) -> Result<(), Refusal> {
        let mut touched = BTreeSet::new();
        for (name, spec) in &edits {
            let old_parent = self.catalog.get(name).and_then(Spec::parent);
            let inherited = self.catalog.get(name).map(Spec::inheritance);
            let members =
                (inherited != Some(spec.inheritance())).then(|| self.catalog.members(name));
            let members = members.into_iter().flatten().map(|(member, _)| member);
            let kin = members.chain(old_parent).chain(spec.parent());
            touched.extend(kin.chain([name.as_str()]).map(String::from));
        }
        // Naming a parent creates it.
        let is_new = |name: &&String| self.catalog.get(name).is_none();
        let created: Vec<_> = touched.iter().filter(is_new).cloned().collect();
        edits.splice(..0, created.into_iter().map(|name| (name, Spec::default())));

        let before = self.conflicts(&touched);
        let undo: Vec<_> = (edits.into_iter())
            .map(|(name, spec)| (self.catalog.put(&name, Some(spec)), name))
            .collect();
        let caused = Conflict::caused(&before, self.conflicts(&touched));
        let result = if caused.is_empty() {
            self.update_engines(&touched, effects)
                .map_err(Refusal::LateParent)
        } else {
            Err(Refusal::Conflicts(caused))
        };
        if result.is_err() {
            for (old, name) in undo.into_iter().rev() {
                if old.is_none() {
                    self.pools.remove(&name);
                }
                self.catalog.put(&name, old);
            }
        }
        result
    }

    fn conflicts(&self, names: &BTreeSet<String>) -> Vec<Conflict> {
        let conflicts = names.iter().map(|name| self.catalog.conflicts(name));
        conflicts.flatten().collect()
    }

    /// Makes the engines match the catalog. Only joining a parent can fail, so that comes first.
    fn update_engines(
        &mut self,
        names: &BTreeSet<String>,
        effects: &mut Effects,
    ) -> Result<(), ConfigError> {
        for name in names {
            self.join_parent(name, effects)?;
        }
        for name in names {
            self.engine(name);
        }
        let head = |name| self.catalog.valid_parent(name).unwrap_or(name);
        let heads: BTreeSet<_> = names.iter().map(|name| head(name)).collect();
        for head in heads {
            self.configure(head, effects);
        }
        Ok(())
    }

    fn join_parent(&mut self, name: &str, effects: &mut Effects) -> Result<(), ConfigError> {
        let Some(parent) = self.catalog.valid_parent(name).map(String::from) else {
            return Ok(());
        };
        if self.live(name).parent.as_ref() == Some(&parent) {
            return Ok(());
        }
        let (member, parents_engine) = (self.engine(name), self.engine(&parent));
        let (limits, parents_limits) = (self.catalog.limits(name), self.catalog.limits(&parent));
        if (member.join(&parents_engine, limits, parents_limits, effects)).is_err() {
            return Err(ConfigError::new(format!(
                "pool {name:?}: it has already taken calls, so `parent = {parent:?}` comes too \
                 late; give a pool its parent before its first call"
            )));
        }
        self.live(name).parent = Some(parent);
        Ok(())
    }

    /// Gives a pool's whole family its limits.
    fn configure(&self, name: &str, effects: &mut Effects) {
        if let Some(live) = self.pools.get(name) {
            (live.engine).configure(|name, _| self.catalog.limits(name), effects);
            let head = self.catalog.valid_parent(name).unwrap_or(name);
            let members = self.catalog.members(head).map(|(member, _)| member);
            for live in members
                .chain([head])
                .filter_map(|name| self.pools.get(name))
            {
                crate::observers::follow_settings(&live.engine);
            }
        }
    }

    fn engine(&mut self, name: &str) -> Shared<Engine> {
        self.live(name).engine.clone()
    }

    fn live(&mut self, name: &str) -> &mut Live {
        self.pools.entry(name.into()).or_insert_with(|| Live {
            engine: if self.is_permanent {
                Shared::leaked(Engine::new(Shared::leaked(name.into()), true))
            } else {
                Shared::counted(Engine::new(Shared::counted(name.into()), true))
            },
            parent: None,
            was_used: false,
        })
    }

    fn warn_at_first_use(&mut self, name: &str, effects: &mut Effects) {
        let (Some(live), Some(spec)) = (self.pools.get_mut(name), self.catalog.get(name)) else {
            return;
        };
        if std::mem::replace(&mut live.was_used, true) || !self.is_permanent {
            return;
        }
        let disagreements: Vec<_> = spec.disagreements().collect();
        if !disagreements.is_empty() {
            let text = disagreements.join(". Also, ");
            let warning = format!("warning: bulkhead pool {name:?}: {text}.\n");
            // Not `eprintln!`, which panics if stderr is closed.
            effects.later(move || _ = io::stderr().write_all(warning.as_bytes()));
        }
    }
}
