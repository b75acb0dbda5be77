//! The ways to combine the attribute with mockall and with a cache, as its reference gives them.

use bulkhead_core::{Pool, Reason, Rejected, bulkhead};
use futures::executor::block_on;

fn pool() -> Pool {
    Pool::builder("neighbours").max(1).build().unwrap()
}

#[test]
fn a_trait_is_mocked_and_its_implementation_guarded() {
    #[mockall::automock]
    trait Mailer {
        async fn send(&self, to: &str) -> Result<usize, Rejected>;
    }

    struct Smtp(Pool);

    impl Mailer for Smtp {
        #[bulkhead(pool = self.0, key = to)]
        async fn send(&self, to: &str) -> Result<usize, Rejected> {
            Ok(self.0.stats().in_use)
        }
    }

    let mut mock = MockMailer::new();
    mock.expect_send().return_const(Ok(7));
    assert_eq!(block_on(mock.send("ann")), Ok(7));
    assert_eq!(block_on(Smtp(pool()).send("ann")), Ok(1));
}

#[test]
fn a_mocked_method_calls_a_guarded_one_in_another_block() {
    struct Mailer(Pool);

    #[mockall::automock]
    impl Mailer {
        async fn send(&self, to: &str) -> Result<usize, Rejected> {
            self.deliver(to).await
        }
    }

    impl Mailer {
        #[bulkhead(pool = self.0, key = to)]
        async fn deliver(&self, to: &str) -> Result<usize, Rejected> {
            Ok(self.0.stats().in_use)
        }
    }

    let mut mock = MockMailer::new();
    mock.expect_send().return_const(Ok(7));
    assert_eq!(block_on(mock.send("ann")), Ok(7));
    assert_eq!(block_on(Mailer(pool()).send("ann")), Ok(1));
}

#[test]
fn a_cache_in_front_needs_no_permit_for_a_hit_and_keeps_no_rejection() {
    #[cached::macros::cached]
    async fn price(item: u8) -> Result<u8, Rejected> {
        fetch_price(item).await
    }

    #[bulkhead(pool = "prices", max = 1)]
    async fn fetch_price(item: u8) -> Result<u8, Rejected> {
        Ok(item * 2)
    }

    let pool = bulkhead_core::pool("prices").unwrap();
    assert_eq!(block_on(price(1)), Ok(2));
    let permit = pool.try_acquire().unwrap();
    assert_eq!(block_on(price(1)), Ok(2));
    assert_eq!(block_on(price(2)).unwrap_err().reason(), Reason::Full);
    drop(permit);
    assert_eq!(block_on(price(2)), Ok(4));
}
