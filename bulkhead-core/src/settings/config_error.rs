//! Settings that cannot be used.

use std::fmt;

/// Everything that is wrong with some settings, one problem a line, each with its place and fix.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", problems.join("\n"))]
pub struct ConfigError {
    problems: Vec<String>,
}

impl ConfigError {
    pub(crate) fn new(problem: String) -> Self {
        let problems = vec![problem];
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

/// The same as `Display`, because this is what `unwrap` and a failing `main` print.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
