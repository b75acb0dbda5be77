//! Settings from a file and the environment.

mod environment;
mod file;
mod values;

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};

use crate::registry;
use crate::settings::config_error::ConfigError;
use crate::settings::{Assignment, Catalog, Precedence, Source, Spec};

/// Settings for global pools that an operator can change without a deploy.
///
/// ```
/// use bulkhead_core::{Config, Pool};
///
/// let email = Pool::builder("email").max(2).register()?;
///
/// let file = r#"
///     [pools.email]
///     max = 8
///     queue = 32
///     max_wait = "250ms"
/// "#;
/// Config::from_toml(file)?.with_env()?.apply()?;
/// assert_eq!(email.stats().max, 8);
///
/// Config::default().apply()?;
/// assert_eq!(email.stats().max, 2);
/// # Ok::<(), bulkhead_core::ConfigError>(())
/// ```
///
/// | Setting | Value |
/// |---|---|
/// | `max`, `queue`, `max_per_key`, `queue_per_key` | A whole number, or `"unlimited"` |
/// | `reserved` | A whole number |
/// | `max_wait` | A number and a unit, such as `"250ms"` or `"1.5s"`, or `"unlimited"` |
/// | `enforce` | `true` or `false` |
///
/// They mean what they do on [`PoolBuilder`](crate::PoolBuilder). `parent` belongs to the code and
/// is an error here. `Config` is also [`Deserialize`], from any self-describing format, so it can be
/// one section of your own settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// Each pool as it was spelt, in the file or in a variable's name.
    pools: Vec<Section>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Section {
    pool: String,
    precedence: Precedence,
    source: Source,
    assignments: Vec<Assignment>,
}

impl Config {
    /// Reads a settings file's text.
    ///
    /// # Errors
    ///
    /// If the text is over 1 MiB or is not TOML, or with every unknown setting and unusable value.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        let pools = file::sections(&file::parse(text)?)?;
        Ok(Self { pools })
    }

    /// Adds the variables named `BULKHEAD_<POOL>__<SETTING>`, which override the file.
    ///
    /// The pool's name is in capitals, with `_` for each character that is not an ASCII letter or
    /// digit: `payments-api` is `BULKHEAD_PAYMENTS_API__MAX`. Values have no quotes.
    ///
    /// # Errors
    ///
    /// With every unknown setting and unusable value.
    pub fn with_env(mut self) -> Result<Self, ConfigError> {
        self.pools
            .retain(|pool| pool.precedence != Precedence::Environment);
        self.pools.extend(environment::sections()?);
        Ok(self)
    }

    /// Changes the live pools. No permit is revoked, and waiters that can still fit keep their
    /// places and deadlines; under `enforce = false` they run at once.
    ///
    /// This replaces the last `Config` that was applied: whatever that set and this does not goes
    /// back to its value in the code.
    ///
    /// # Errors
    ///
    /// If a pool is unknown, a parent would be overbooked, or settings contradict each other.
    /// Nothing changes then.
    pub fn apply(&self) -> Result<(), ConfigError> {
        registry::with(|registry, effects| {
            let edits = self.edits(registry.catalog())?;
            registry.change(edits, effects)
        })
    }

    fn edits(&self, catalog: &Catalog) -> Result<Vec<(String, Spec)>, ConfigError> {
        let mut edits = BTreeMap::new();
        for name in catalog.names() {
            let mut spec = catalog.draft(name);
            if spec.forget_config() {
                edits.insert(name, spec);
            }
        }
        let mut problems = Vec::new();
        for section in &self.pools {
            match section.find_pool(catalog) {
                Ok(name) => {
                    let spec = edits.entry(name).or_insert_with(|| catalog.draft(name));
                    for assignment in &section.assignments {
                        spec.assign(assignment.clone());
                    }
                }
                Err(problem) => problems.push(problem),
            }
        }
        ConfigError::any(problems)?;
        Ok(edits
            .into_iter()
            .map(|(name, spec)| (name.into(), spec))
            .collect())
    }
}

impl Section {
    fn find_pool<'a>(&'a self, catalog: &'a Catalog) -> Result<&'a str, String> {
        let Self { pool, source, .. } = self;
        if self.precedence == Precedence::File && catalog.get(pool).is_some() {
            return Ok(pool);
        }
        let spell = |name: &str| match self.precedence {
            Precedence::Environment => environment::spelling(name),
            _ => name.into(),
        };
        let matching: Vec<_> = catalog
            .names()
            .filter(|name| spell(name) == *pool)
            .collect();
        match matching[..] {
            [name] => Ok(name),
            [] => {
                let nearest = values::suggest(pool, catalog.names().map(spell));
                Err(format!(
                    "unknown pool {pool:?} {source};{nearest} name it in an attribute or register \
                     it first, or else remove it"
                ))
            }
            _ => Err(format!(
                "{pool:?} {source} could be any of the pools {matching:?}; use the settings file \
                 for these"
            )),
        }
    }
}

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = toml::Table::deserialize(deserializer)?;
        let pools = file::sections(&table).map_err(de::Error::custom)?;
        Ok(Self { pools })
    }
}
