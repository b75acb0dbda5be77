//! Two copies of one version in a program: each has its own pools.

#[bulkhead_core::bulkhead(pool = "shared", max = 1, sync)]
fn first() -> Result<usize, bulkhead_core::Rejected> {
    Ok(bulkhead_core::pool("shared").unwrap().stats().max)
}

#[other_copy::bulkhead(pool = "shared", max = 2, sync, crate = other_copy)]
fn second() -> Result<usize, other_copy::Rejected> {
    Ok(other_copy::pool("shared").unwrap().stats().max)
}

fn main() {
    assert_eq!((first(), second()), (Ok(1), Ok(2)));
}
