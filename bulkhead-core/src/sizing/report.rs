//! Advice for several pools, as a table and as settings.

use std::fmt;

use toml_writer::ToTomlKey;

use super::advice::Advice;
use crate::settings::limits::{Limits, UNLIMITED};

/// Advice for each recorded pool, from [`Recording::report`](super::Recording::report). It displays
/// as a table.
#[derive(Clone, Debug)]
pub struct Report {
    rows: Vec<Row>,
    target: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub(super) pool: String,
    pub(super) parent: Option<String>,
    pub(super) members: usize,
    pub(super) limits: Limits,
    pub(super) calls: u64,
    pub(super) advice: Advice,
}

impl Row {
    fn max(&self) -> Option<usize> {
        match self.advice {
            Advice::Max(max) => Some(max),
            _ => None,
        }
    }
}

impl Report {
    pub(super) fn new(mut rows: Vec<Row>, target: f64) -> Self {
        for index in 0..rows.len() {
            let parent = &rows[index];
            if parent.members == 0 {
                continue;
            }
            let members = || (rows.iter()).filter(|row| row.parent.as_ref() == Some(&parent.pool));
            let total: Option<usize> = members().map(Row::max).sum();
            let total = total.filter(|_| members().count() == parent.members);
            rows[index].calls = members().map(|member| member.calls).sum();
            rows[index].advice = total.map_or(Advice::MembersUnknown, Advice::Max);
        }
        Self { rows, target }
    }

    /// The advice for the pool of this name, if it was recorded.
    #[must_use]
    pub fn advice(&self, pool: &str) -> Option<Advice> {
        let row = self.rows.iter().find(|row| row.pool == pool)?;
        Some(row.advice)
    }

    /// The advised sizes as a settings file. A member keeps its `reserved`, up to its new `max`.
    ///
    /// Applying a file replaces the last one, so merge this with any other settings that you keep.
    #[must_use]
    pub fn to_toml(&self) -> String {
        let table = |row: &Row| {
            let max = row.max()?;
            let reserved = row.limits.reserved.min(max);
            let reserved = row
                .parent
                .as_ref()
                .map(|_| format!("reserved = {reserved}\n"));
            let (name, reserved) = (row.pool.to_toml_key(), reserved.unwrap_or_default());
            Some(format!("[pools.{name}]\nmax = {max}\n{reserved}"))
        };
        let tables: Vec<_> = self.rows.iter().filter_map(table).collect();
        tables.join("\n")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |row: &Row| match &row.parent {
            Some(parent) => format!("{} (in {})", row.pool.escape_debug(), parent.escape_debug()),
            None if row.members > 0 => format!("{} (total)", row.pool.escape_debug()),
            None => row.pool.escape_debug().to_string(),
        };
        let widths = self.rows.iter().map(|row| name(row).chars().count());
        // Formatting panics on a width above `u16::MAX`.
        let width = widths.max().unwrap_or(0).clamp("pool".len(), 80);
        let (pool, calls, max) = ("pool", "calls", "max now");
        let target = self.target;
        writeln!(
            f,
            "{pool:width$}  {calls:>12}  {max:>9}  to reject at most {target} of calls"
        )?;
        for row in &self.rows {
            let max = match row.limits.max {
                UNLIMITED => "unlimited".into(),
                max => max.to_string(),
            };
            let (pool, calls, advice) = (name(row), row.calls, row.advice);
            writeln!(f, "{pool:width$}  {calls:>12}  {max:>9}  {advice}")?;
        }
        Ok(())
    }
}
