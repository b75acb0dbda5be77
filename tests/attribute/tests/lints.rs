//! An expansion sets off no lint that the function would not, and overrules none. Clippy is the
//! real test here.

#![deny(warnings)]
#![forbid(unused, clippy::pedantic, clippy::nursery)]
#![deny(clippy::implicit_return)]
#![expect(clippy::needless_return, reason = "it contradicts `implicit_return`")]

use bulkhead_core::{Outcome, Pool, Rejected, bulkhead};

#[bulkhead(pool = "lints", max = 1, queue = 1, max_wait = "1s", key = number)]
async fn plain(number: u8) -> Result<u8, Rejected> {
    return Ok(number);
}

#[bulkhead(pool = pool, permit = _slot, fallback = 0)]
async fn bound(pool: &Pool) -> u8 {
    return 2;
}

#[bulkhead(pool = "lints", blocking, fallback = |_rejected| 0)]
async fn threaded(number: u8, _guard: String) -> u8 {
    return number;
}

#[bulkhead(pool = "lints", detach, permit = _slot, key = tenant)]
async fn detached(tenant: String, _guard: String) -> Result<u8, Rejected> {
    return Ok(4);
}

#[bulkhead(pool = "lints", fallback = 0)]
#[expect(clippy::implicit_return, reason = "the block must come last")]
fn in_a_block() -> impl core::future::Future<Output = u8> {
    let number = 5;
    async move {
        return number;
    }
}

#[bulkhead(pool = "lints", fallback = unreachable!())]
async fn never_rejected() -> u8 {
    return 6;
}

/// No argument is unused, though the body names none of them as a token.
#[bulkhead(pool = "lints", blocking, key = tenant)]
async fn padded(tenant: u8, text: char, width: usize) -> Result<String, Rejected> {
    return Ok(format!("{text:width$}"));
}

#[bulkhead(pool = "lints", priority = 1, classify = |_| return Outcome::Normal)]
async fn classified() -> Result<u8, Rejected> {
    return Ok(8);
}

#[bulkhead(pool = "lints", sync, classify = |_| return Outcome::Normal)]
fn at_once() -> Result<u8, Rejected> {
    return Ok(9);
}

#[test]
fn functions_in_the_strictest_style_run() {
    let pool = Pool::builder("lints").max(1).build().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    assert_eq!(runtime.block_on(plain(1)), Ok(1));
    assert_eq!(runtime.block_on(bound(&pool)), 2);
    assert_eq!(runtime.block_on(threaded(3, String::new())), 3);
    assert_eq!(
        runtime.block_on(detached(String::new(), String::new())),
        Ok(4)
    );
    assert_eq!(runtime.block_on(in_a_block()), 5);
    assert_eq!(runtime.block_on(never_rejected()), 6);
    assert_eq!(runtime.block_on(padded(0, '7', 2)).unwrap(), "7 ");
    assert_eq!(runtime.block_on(classified()), Ok(8));
    assert_eq!(at_once(), Ok(9));
}
