//! Settings that cannot be used.

use std::fmt;

/// Bytes for the problems of an abridged error. The rest of 4 KiB is for the line that counts those
/// left out, and for what a deserializer adds.
const BUDGET: usize = 3900;

/// Everything that is wrong with some settings, one problem a line, each with its place and fix.
///
/// An error about a change stays within 4 KiB, and counts the problems that it has no room for.
/// That of [`check`](crate::check) lists them all.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", problems.join("\n"))]
pub struct ConfigError {
    problems: Vec<String>,
}

impl ConfigError {
    pub(crate) fn new(problem: String) -> Self {
        Self::abridged([problem].into_iter())
    }

    /// As many of the problems as fit. It stops there, so the rest cost nothing if they are lazy.
    pub(crate) fn abridged(all: impl ExactSizeIterator<Item = String>) -> Self {
        let (count, mut bytes) = (all.len(), 0);
        let fits = |problem: &String| {
            bytes += problem.len() + 1;
            bytes <= BUDGET
        };
        let mut problems: Vec<_> = all.map(without_middle).take_while(fits).collect();
        if problems.len() < count {
            problems.push(format!("and {} more", count - problems.len()));
        }
        Self { problems }
    }

    /// An error, unless there are no problems.
    pub(crate) fn any(problems: impl IntoIterator<Item = String>) -> Result<(), Self> {
        let problems: Vec<_> = problems.into_iter().collect();
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Self { problems })
        }
    }
}

/// Makes a problem fit the budget. It starts with the place and ends with the fix, so both stay.
fn without_middle(mut problem: String) -> String {
    const END: usize = BUDGET / 2 - 8;
    if problem.len() >= BUDGET {
        let boundary = |from| (from..problem.len()).find(|&at| problem.is_char_boundary(at));
        if let (Some(start), Some(end)) = (boundary(END), boundary(problem.len() - END)) {
            problem.replace_range(start..end, "…");
        }
    }
    problem
}

/// The same as `Display`, because this is what `unwrap` and a failing `main` print.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
