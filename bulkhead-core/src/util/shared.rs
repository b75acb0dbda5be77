//! A pointer that counts references only when it has to.

use std::ops::Deref;
use std::sync::Arc;

/// Global pools live for ever, so their permits and rejections skip the reference count.
#[derive(Debug)]
pub(crate) enum Shared<T: 'static> {
    Static(&'static T),
    Counted(Arc<T>),
}

/// A pool's name. `String`, not `str`, keeps the pointer thin and so `Rejected` small.
pub(crate) type Name = Shared<String>;

impl<T> Shared<T> {
    pub(crate) fn leaked(value: T) -> Self {
        Self::Static(Box::leak(Box::new(value)))
    }

    pub(crate) fn counted(value: T) -> Self {
        Self::Counted(Arc::new(value))
    }
}

impl<T> Clone for Shared<T> {
    #[inline]
    fn clone(&self) -> Self {
        match self {
            Self::Static(value) => Self::Static(value),
            Self::Counted(value) => Self::Counted(Arc::clone(value)),
        }
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Self::Static(value) => value,
            Self::Counted(value) => value,
        }
    }
}
