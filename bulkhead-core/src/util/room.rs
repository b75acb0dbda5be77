//! When a collection gives memory back.

use slab::Slab;

/// An emptied collection keeps room for this many entries, so light use does not allocate.
pub(crate) const KEPT_WHEN_IDLE: usize = 64;

/// The room to shrink a collection to, once it is mostly empty. Waiting for that keeps the cost of
/// shrinking constant per removal.
#[inline]
pub(crate) fn smaller_room(len: usize, room: usize) -> Option<usize> {
    let wanted = (len * 2).max(KEPT_WHEN_IDLE / 4);
    (room > wanted * 4).then_some(wanted)
}

/// Gives back the memory of a large slab that has lost its last value.
#[inline]
pub(crate) fn shrink_if_empty<T>(slab: &mut Slab<T>) {
    if slab.is_empty() && slab.capacity() > KEPT_WHEN_IDLE {
        free(slab);
    }
}

#[cold]
fn free<T>(slab: &mut Slab<T>) {
    *slab = Slab::new();
}
