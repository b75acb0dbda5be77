//! Every value that was given for a pool, who gave it, and which one holds.

mod assignment;
mod catalog;
mod check;
pub(crate) mod config_error;
mod conflicts;
mod effective;
pub(crate) mod limits;
pub(crate) mod setting;
mod spec;

pub(crate) use self::assignment::{Assignment, Precedence, Source};
pub(crate) use self::catalog::Catalog;
pub(crate) use self::conflicts::Conflict;
pub use self::effective::EffectiveSetting;
pub use self::setting::{Setting, Value};
pub(crate) use self::spec::Spec;
