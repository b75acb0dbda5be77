//! The settings file's layout.

use super::advice::cut;
use super::values;
use super::written::{LAYOUT, Written};
use crate::settings::config_error::ConfigError;
use crate::settings::{Assignment, Precedence, Source};

/// One `[pools.NAME]` table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Section {
    pub(super) pool: String,
    pub(super) assignments: Vec<Assignment>,
}

/// Wherever a format has a null, it means "not set".
pub(super) fn sections(document: &Written) -> Result<Vec<Section>, ConfigError> {
    let (mut sections, mut problems) = (Vec::new(), Vec::new());
    let top = match document {
        Written::Table(top) => top,
        Written::Null => return Ok(sections),
        other => {
            let problem = format!("the settings are {other}, not a table; {LAYOUT}");
            return Err(ConfigError::new(problem));
        }
    };
    for (key, value) in top {
        match (key.as_str(), value) {
            ("pools", Written::Null) => {}
            ("pools", Written::Table(pools)) => {
                let read = |(pool, settings): (&String, _)| section(pool, settings, &mut problems);
                sections.extend(pools.iter().filter_map(read));
            }
            _ => problems.push(format!(
                "unexpected {:?} in the settings file; {LAYOUT}",
                cut(key)
            )),
        }
    }
    if problems.is_empty() {
        Ok(sections)
    } else {
        Err(ConfigError::abridged(problems.into_iter()))
    }
}

fn section(pool: &str, settings: &Written, problems: &mut Vec<String>) -> Option<Section> {
    let mut report = |problem| problems.push(format!("pool {:?}: {problem}", cut(pool)));
    let settings = match settings {
        Written::Table(settings) => settings,
        Written::Null => return None,
        _ => {
            report(format!("it is not a table; {LAYOUT}"));
            return None;
        }
    };
    let mut assignments = Vec::new();
    for (name, value) in settings {
        match values::assignment(name, value, Precedence::File, Source::File) {
            Ok(assignment) => assignments.extend(assignment),
            Err(problem) => report(problem),
        }
    }
    let pool = pool.into();
    Some(Section { pool, assignments })
}
