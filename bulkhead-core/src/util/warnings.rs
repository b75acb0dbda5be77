//! Telling of a mistake that no caller would otherwise see. No lock may be held: a log can block.

use std::io::{self, Write};

/// Prints it, for a mistake that may come before any log is set up.
pub(crate) fn warn(pool: &str, text: &str) {
    print(&format!("warning: bulkhead pool {pool:?}: {text}.\n"));
}

fn print(warning: &str) {
    // Not `eprintln!`, which panics if stderr is closed.
    _ = io::stderr().write_all(warning.as_bytes());
}

/// Logs it if anything listens, and otherwise prints it.
pub fn log_warning(pool: &str, text: &str) {
    #[cfg(feature = "tracing")]
    if tracing::enabled!(target: "bulkhead", tracing::Level::WARN) {
        return tracing::warn!(target: "bulkhead", ?pool, "{text}");
    }
    warn(pool, text);
}

/// As `log_warning`, for what concerns no one pool.
#[cfg(feature = "status")]
pub(crate) fn log_general_warning(text: &str) {
    #[cfg(feature = "tracing")]
    if tracing::enabled!(target: "bulkhead", tracing::Level::WARN) {
        return tracing::warn!(target: "bulkhead", "{text}");
    }
    print(&format!("warning: bulkhead: {text}.\n"));
}
