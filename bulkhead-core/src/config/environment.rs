//! Settings from `BULKHEAD_<POOL>__<SETTING>` variables.

use std::env;

use super::{Section, values};
use crate::settings::config_error::ConfigError;
use crate::settings::{Precedence, Setting, Source};

const PREFIX: &str = "BULKHEAD_";

/// A pool's name as it stands in a variable's.
pub(super) fn spelling(pool: &str) -> String {
    let pool = pool.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    pool.to_ascii_uppercase()
}

pub(super) fn sections() -> Result<Vec<Section>, ConfigError> {
    let mut variables: Vec<_> = env::vars_os().collect();
    variables.sort();
    let (mut sections, mut problems) = (Vec::new(), Vec::new());
    for (name, value) in variables {
        match section(&name.to_string_lossy(), &value.to_string_lossy()) {
            Ok(section) => sections.extend(section),
            Err(problem) => problems.push(problem),
        }
    }
    ConfigError::any(problems)?;
    Ok(sections)
}

fn section(variable: &str, value: &str) -> Result<Option<Section>, String> {
    let Some(rest) = variable.strip_prefix(PREFIX) else {
        return Ok(None);
    };
    let Some((pool, setting)) = rest.rsplit_once("__") else {
        // Leave alone a variable such as `BULKHEAD_SETTINGS_PATH`, but not a near miss.
        let near_miss = Setting::ALL.into_iter().take(8).find_map(|setting| {
            let setting = spelling(setting.name());
            let pool = rest.strip_suffix(&format!("_{setting}"))?;
            Some(format!("{PREFIX}{pool}__{setting}"))
        });
        return near_miss.map_or(Ok(None), |fixed| {
            Err(format!(
                "{variable:?} needs two underscores before the setting; write {fixed:?}"
            ))
        });
    };
    let source = Source::Variable(variable.into());
    let (setting, value) = (setting.to_ascii_lowercase(), value.into());
    let assignment = values::assignment(&setting, &value, Precedence::Environment, source.clone())
        .map_err(|problem| format!("pool {pool:?}: {problem}"))?;
    Ok(Some(Section {
        pool: pool.into(),
        precedence: Precedence::Environment,
        source,
        assignments: vec![assignment],
    }))
}
