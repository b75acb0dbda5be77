//! From an attribute's `pool` to a claim on that pool.

use std::borrow::Borrow;

use once_cell::sync::OnceCell;

use super::returns::mistaken;
use crate::engine::Engine;
use crate::pool::Pool;
use crate::pool::claim::Claim;
use crate::registry;
use crate::util::shared::Shared;

/// An attribute's link to its global pool, which is looked up by name only once.
pub struct Site {
    pool: &'static str,
    engine: OnceCell<&'static Engine>,
}

impl Site {
    pub const fn new(pool: &'static str) -> Self {
        let engine = OnceCell::new();
        Self { pool, engine }
    }

    #[inline]
    #[track_caller]
    pub fn claim(&self) -> Claim {
        let engine = self
            .engine
            .get()
            .map_or_else(|| self.look_up(), |&engine| engine);
        Pool::new(Shared::Static(engine)).claim()
    }

    #[cold]
    fn look_up(&self) -> &'static Engine {
        self.engine.get_or_init(|| registry::declared(self.pool))
    }
}

/// A method, so that a `pool = expression` is dereferenced as far as it needs to be.
pub trait BorrowsPool {
    fn __bulkhead_claim(&self) -> Claim;
}

impl<T: Borrow<Pool>> BorrowsPool for T {
    #[inline]
    #[track_caller]
    fn __bulkhead_claim(&self) -> Claim {
        self.borrow().claim()
    }
}

/// Catches `pool = SOME_STR`, to explain it.
pub trait NamesPool {
    fn __bulkhead_claim(&self) -> Claim
    where
        Self: Unmet,
    {
        mistaken()
    }
}

impl NamesPool for str {}

#[diagnostic::on_unimplemented(
    message = "a global pool's name must be a literal",
    label = "this is a string, not a `Pool`",
    note = "write `pool = \"name\"`; for a name made at run time, keep the `Pool` that \
            `Pool::builder(name).register()` returns, and use that here"
)]
pub trait Unmet {}
