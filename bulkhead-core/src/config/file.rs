//! The settings file's layout.

use toml::de::{DeTable, Error};
use toml::{Table, Value};

use super::{Section, values};
use crate::settings::config_error::ConfigError;
use crate::settings::{Precedence, Source};

const LARGEST: usize = 1 << 20;
const LAYOUT: &str = "write each pool as a `[pools.NAME]` table, with settings such as `max = 8`";

pub(super) fn parse(text: &str) -> Result<Table, ConfigError> {
    if text.len() > LARGEST {
        return Err(ConfigError::new(format!(
            "the settings file has {} bytes, and the limit is 1 MiB; check that it is the right file",
            text.len()
        )));
    }
    text.parse().map_err(|error: Error| {
        let pool = pool_around(text, &error).map(|name| format!("pool {name:?}: "));
        ConfigError::new(format!(
            "{}the settings file is not valid TOML; write `[pools.NAME]`, then each setting once, \
             with durations and \"unlimited\" in quotes\n{}",
            pool.unwrap_or_default(),
            error
                .to_string()
                .replace(|c: char| c.is_control() && c != '\n', " ")
                .trim_end(),
        ))
    })
}

/// The last pool that starts before a syntax error.
fn pool_around(text: &str, error: &Error) -> Option<String> {
    let position = error.span()?.start;
    let (document, _) = DeTable::parse_recoverable(text);
    let pools = document.get_ref().get("pools")?.get_ref().as_table()?;
    let earlier = pools.keys().filter(|name| name.span().start <= position);
    let name = earlier.max_by_key(|name| name.span().start)?;
    Some(name.get_ref().to_string())
}

pub(super) fn sections(document: &Table) -> Result<Vec<Section>, ConfigError> {
    let (mut sections, mut problems) = (Vec::new(), Vec::new());
    for (key, value) in document {
        let ("pools", Value::Table(pools)) = (key.as_str(), value) else {
            problems.push(format!("unexpected {key:?} in the settings file; {LAYOUT}"));
            continue;
        };
        for (pool, settings) in pools {
            let Value::Table(settings) = settings else {
                problems.push(format!("pool {pool:?}: it is not a table; {LAYOUT}"));
                continue;
            };
            let mut assignments = Vec::new();
            for (setting, value) in settings {
                match values::assignment(setting, value, Precedence::File, Source::File) {
                    Ok(assignment) => assignments.push(assignment),
                    Err(problem) => problems.push(format!("pool {pool:?}: {problem}")),
                }
            }
            sections.push(Section {
                pool: pool.clone(),
                precedence: Precedence::File,
                source: Source::File,
                assignments,
            });
        }
    }
    ConfigError::any(problems)?;
    Ok(sections)
}
