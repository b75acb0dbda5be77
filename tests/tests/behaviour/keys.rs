use std::cell::Cell;
use std::fmt;
use std::panic::catch_unwind;

use bulkhead_core::{Pool, Reason, Rejected, Ticket, UNLIMITED, bulkhead};
use bulkhead_testing::Sandbox;

use crate::support::*;

fn enqueue(pool: &Pool, key: &str) -> Ticket {
    pool.claim().key(key).enqueue().unwrap()
}

#[test]
fn values_that_print_alike_are_one_key_and_no_key_is_not_the_empty_one() {
    let pool = sized(9).max_per_key(1).build().unwrap();
    let long = "x".repeat(1 << 20);
    let keys = ["7", "", &long, &format!("{long}y")];
    let _held = keys.map(|key| pool.claim().key(key).try_acquire().unwrap());
    let _keyless = pool.try_acquire().unwrap();

    assert_eq!(
        reason(pool.claim().key("other").key(7).try_acquire()),
        Reason::KeyFull
    );
    assert_eq!(reason(pool.try_acquire()), Reason::KeyFull);
    for key in keys {
        assert_eq!(reason(pool.claim().key(key).try_acquire()), Reason::KeyFull);
    }
    assert_eq!(
        reason(pool.claim().key("new").weight(2).try_acquire()),
        Reason::Oversized
    );
}

#[test]
fn a_key_is_the_same_in_whatever_pieces_it_is_printed() {
    let pool = sized(99).max_per_key(1).build().unwrap();
    let text = "0123456789".repeat(5);
    let hold = |len| pool.claim().key(&text[..len]).try_acquire().unwrap();
    let _held: Vec<_> = (0..=text.len()).map(hold).collect();
    for len in 0..=text.len() {
        for (head, tail) in (0..=len).map(|cut| text[..len].split_at(cut)) {
            let pieces = pool.claim().key(format_args!("{head}{tail}"));
            assert_eq!(reason(pieces.try_acquire()), Reason::KeyFull);
        }
    }
}

#[test]
fn keys_take_turns_and_each_is_first_in_first_out() {
    let (pool, permit) = full(sized(1).queue(9));
    let names = ["a1", "a2", "a3", "b1", "b2", "c1"];
    let mut waiting: Vec<_> = names.map(|name| (name, enqueue(&pool, &name[..1]))).into();
    drop(permit);
    let mut order = Vec::new();
    while !waiting.is_empty() {
        let next = waiting
            .iter_mut()
            .position(|(_, ticket)| poll(ticket).is_ready());
        order.push(waiting.remove(next.unwrap()).0);
    }
    assert_eq!(order, ["a1", "b1", "c1", "a2", "b2", "a3"]);
}

#[test]
fn a_key_at_its_limit_holds_up_only_itself() {
    let pool = sized(5).max_per_key(1).queue(9).build().unwrap();
    let first = ready(enqueue(&pool, "noisy")).unwrap();
    let mut second = enqueue(&pool, "noisy");
    assert_eq!(reason(pool.claim().key("noisy").enqueue()), Reason::KeyFull);
    assert!(pool.claim().key("quiet").try_acquire().is_ok());
    assert!(poll(&mut second).is_pending());
    drop(first);
    assert!(ready(second).is_ok());
}

#[tokio::test]
async fn the_attribute_borrows_its_key_even_if_that_is_not_sync() {
    struct Tenant(Cell<u8>);
    impl fmt::Display for Tenant {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0.get().fmt(f)
        }
    }

    #[bulkhead(
        pool = "keys-attribute", max = 9, max_per_key = 2, queue = 9, queue_per_key = UNLIMITED,
        key = tenant, weight = body.len(),
    )]
    async fn upload(tenant: Tenant, body: Vec<u8>) -> Result<u8, Rejected> {
        drop(body);
        Ok(tenant.0.into_inner())
    }

    let sandbox = Sandbox::new();
    let pool = sandbox.pool("keys-attribute");
    pool.stall();
    let calls = [1, 1, 1, 1, 2].map(|id| tokio::spawn(upload(Tenant(id.into()), vec![0; 2])));
    pool.until(|stats| (stats.in_use, stats.queued) == (4, 3))
        .await;
    pool.heal();
    assert!(
        futures::future::join_all(calls)
            .await
            .iter()
            .all(|call| matches!(call, Ok(Ok(_))))
    );
}

#[test]
fn a_display_that_panics_fails_or_uses_the_pool_breaks_nothing() {
    struct Awkward<'a>(&'a Pool, fn() -> fmt::Result);
    impl fmt::Display for Awkward<'_> {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "{:?}", self.0.claim().key("inner").try_acquire().is_ok())?;
            self.1()
        }
    }

    let pool = sized(2).max_per_key(1).build().unwrap();
    let call = |end| pool.claim().key(Awkward(&pool, end)).try_acquire();
    assert!(catch_unwind(|| call(|| panic!("in Display"))).is_err());
    assert_eq!(load(&pool), (0, 0));
    let _permit = call(|| Err(fmt::Error)).unwrap();
    assert_eq!(reason(call(|| Ok(()))), Reason::KeyFull);
}
