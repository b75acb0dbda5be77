//! The soak, and the manual's code as doctests.

mod soak;

pub use crate::soak::soak;

#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    mod readme {}
    #[doc = include_str!("../../docs/isolation.md")]
    mod isolation {}
    #[doc = include_str!("../../docs/testing.md")]
    mod testing {}
    #[doc = include_str!("../../docs/operating.md")]
    mod operating {}
    #[doc = include_str!("../../docs/settings.md")]
    mod settings {}
}
