//! Private copies of the registry, one for each Tokio runtime that a test asked for.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use once_cell::sync::Lazy;
use tokio::runtime::{Handle, Id};

use super::{PROCESS, Registry, with};
use crate::engine::Engine;
use crate::engine::effects::Effects;
use crate::settings::{Catalog, Setting, Spec};
use crate::util::shared::Shared;
use crate::util::sync::unpoisoned;

type Sandbox = Arc<Mutex<Registry>>;

static SANDBOXES: Lazy<Mutex<HashMap<Id, Sandbox>>> = Lazy::new(Mutex::default);

/// Spares a program without sandboxes the lookup. Relaxed: the map has its own lock, and whatever
/// orders a call after `Sandbox::new` orders it after this store too.
static ANY_OPEN: AtomicBool = AtomicBool::new(false);

#[inline]
pub(crate) fn current() -> Option<Sandbox> {
    if ANY_OPEN.load(Relaxed) {
        look_up()
    } else {
        None
    }
}

#[cold]
fn look_up() -> Option<Sandbox> {
    let runtime = Handle::try_current().ok()?.id();
    unpoisoned(SANDBOXES.lock()).get(&runtime).cloned()
}

/// `None` if the runtime has a sandbox already.
pub(crate) fn open(runtime: Id) -> Option<Sandbox> {
    let original = unpoisoned(PROCESS.lock()).catalog.clone();
    let mut catalog = Catalog::default();
    for name in original.names() {
        // A handle that outlived an earlier test's sandbox may have copied its settings into the
        // process. They must not reach this test.
        if let Some(spec) = original.draft(name).without_adopted() {
            catalog.add(name, spec);
        }
    }
    let sandbox = Arc::new(Mutex::new(Registry::new(catalog, false)));
    let mut sandboxes = unpoisoned(SANDBOXES.lock());
    if sandboxes.contains_key(&runtime) {
        return None;
    }
    sandboxes.insert(runtime, Arc::clone(&sandbox));
    ANY_OPEN.store(true, Relaxed);
    Some(sandbox)
}

pub(crate) fn close(runtime: Id) {
    let mut sandboxes = unpoisoned(SANDBOXES.lock());
    sandboxes.remove(&runtime);
    ANY_OPEN.store(!sandboxes.is_empty(), Relaxed);
}

/// For a handle made in a sandbox: how its pool, and that pool's parent, were registered there.
///
/// A `static` that registers its pool does so once, in whichever test runs first. Its handle must
/// bring those settings along, or the pool would be unsized in every other test.
#[derive(Clone)]
pub(crate) struct Origin(Option<Arc<Vec<(String, Spec)>>>);

impl Origin {
    #[inline]
    pub(crate) fn of(engine: &Shared<Engine>) -> Self {
        let in_sandbox = matches!(engine, Shared::Counted(engine) if engine.is_global);
        Self(in_sandbox.then(|| with(|registry, _| Arc::new(lineage(registry, &engine.name)))))
    }

    /// The pool of this name in the caller's sandbox, or in the process if the caller has none.
    /// `None` is the fast answer for when that can only be `engine` itself.
    #[inline]
    pub(crate) fn redirect(&self, engine: &Shared<Engine>) -> Option<Shared<Engine>> {
        let may_differ = self.0.is_some() || ANY_OPEN.load(Relaxed) && engine.is_global;
        may_differ.then(|| self.find(&engine.name))
    }

    #[cold]
    fn find(&self, name: &str) -> Shared<Engine> {
        with(|registry, effects| {
            if let Some(lineage) = &self.0 {
                adopt(registry, lineage, effects);
            } else if !registry.is_permanent && !is_sized(registry, name) {
                // It may have been registered outside, after this sandbox was made.
                let process = unpoisoned(PROCESS.lock());
                adopt(registry, &lineage(&process, name), effects);
            }
            registry.engine(name)
        })
    }
}

fn is_sized(registry: &Registry, name: &str) -> bool {
    (registry.catalog.get(name)).is_some_and(|spec| spec.count(Setting::Max).is_some())
}

/// The specs of a pool's parent, if it has one, and of the pool, in the order to register them.
fn lineage(registry: &Registry, name: &str) -> Vec<(String, Spec)> {
    let catalog = &registry.catalog;
    let names = catalog.valid_parent(name).into_iter().chain([name]);
    names
        .map(|name| (name.into(), catalog.draft(name)))
        .collect()
}

/// Registers the pools that `registry` does not know or has not sized. It overrides nothing.
fn adopt(registry: &mut Registry, lineage: &[(String, Spec)], effects: &mut Effects) {
    for (name, original) in lineage {
        if !is_sized(registry, name) {
            let mut spec = registry.catalog.draft(name);
            spec.fill_from(original);
            // If they do not fit here, the pool stays unsized and its rejections say so.
            let _ = registry.change(vec![(name.clone(), spec)], effects);
        }
    }
}
