//! Every way of taking a permit shows the user's own line in a snapshot.
//!
//! Each call is on a line that ends in a marker, and is looked at while it waits or runs.

use std::convert::Infallible;
use std::future::pending;

use axum::http;
use axum::response::Response;
use bulkhead_core::tower::BulkheadLayer;
use bulkhead_core::{Claim, Held, Pool, Rejected, bulkhead};
use bulkhead_testing::Sandbox;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

fn line_marked(marker: &str) -> String {
    let mut lines = include_str!("sites.rs").lines();
    let index = lines.position(|line| line.ends_with(&format!("// {marker}")));
    format!("{}:{}", file!(), index.unwrap() + 1)
}

fn pool() -> Pool {
    sized(1).queue(1).track(true).build().unwrap()
}

fn holder(pool: &Pool) -> String {
    pool.snapshot().holders.remove(0).site
}

/// Checks the call as a waiter, and then as a holder.
#[track_caller]
fn assert_site(pool: &Pool, marker: &str, call: impl Future) {
    let permit = pool.try_acquire().unwrap();
    let mut call = Box::pin(call);
    assert!(poll(&mut call).is_pending());
    assert_eq!(pool.snapshot().waiters[0].site, line_marked(marker));
    drop(permit);
    assert_eq!(holder(pool), line_marked(marker));
}

#[tokio::test]
async fn the_methods_of_a_pool() {
    let pool = &pool();
    let permit = pool.try_acquire(); // try_acquire
    assert_eq!(holder(pool), line_marked("try_acquire"));
    drop(permit);
    let ticket = pool.enqueue(); // enqueue
    assert_eq!(holder(pool), line_marked("enqueue"));
    drop(ticket);

    assert_site(pool, "acquire", pool.acquire()); // acquire
    assert_site(pool, "run", pool.run(async {})); // run
    assert_site(pool, "run_blocking", pool.run_blocking(|| ())); // run_blocking
    let _job = pool.spawn(pending::<()>()); // spawn
    assert_eq!(holder(pool), line_marked("spawn"));
}

#[tokio::test]
async fn the_methods_of_a_claim_that_was_made_elsewhere() {
    let pool = &pool();
    let claim = || pool.claim().key("k");
    let permit = claim().try_acquire(); // c.try_acquire
    assert_eq!(holder(pool), line_marked("c.try_acquire"));
    drop(permit);
    let ticket = claim().enqueue(); // c.enqueue
    assert_eq!(holder(pool), line_marked("c.enqueue"));
    drop(ticket);
    let permit = claim().force(); // c.force
    assert_eq!(holder(pool), line_marked("c.force"));
    drop(permit);

    assert_site(pool, "c.acquire", claim().acquire()); // c.acquire
    assert_site(pool, "c.run", claim().run(async {})); // c.run
    assert_site(pool, "c.blocking", claim().run_blocking(|| ())); // c.blocking
    let _job = claim().spawn(pending::<()>()); // c.spawn
    assert_eq!(holder(pool), line_marked("c.spawn"));
}

#[tokio::test]
async fn the_attribute_in_each_form() {
    #[bulkhead(pool = "sites", max = 1, queue = 1)] // named
    async fn named() -> Result<(), Rejected> {
        Ok(())
    }

    #[bulkhead(pool = pool, key = 1)] // expression
    async fn expression(pool: &Pool) -> Result<(), Rejected> {
        Ok(())
    }

    #[bulkhead(pool = "sites", blocking)] // blocking
    async fn blocking() -> Result<String, Rejected> {
        Ok(holder(&bulkhead_core::pool("sites").unwrap()))
    }

    #[bulkhead(pool = "sites", detach)] // detach
    async fn detached() -> Result<String, Rejected> {
        Ok(holder(&bulkhead_core::pool("sites").unwrap()))
    }

    #[bulkhead(pool = "sites", sync)] // sync
    fn plain() -> Result<String, Rejected> {
        Ok(holder(&bulkhead_core::pool("sites").unwrap()))
    }

    #[rustfmt::skip]
    #[bulkhead( // spread
        pool = "sites",
        key = 1,
    )]
    async fn spread() -> Result<(), Rejected> {
        Ok(())
    }

    #[bulkhead(pool = "sites", permit = slot)] // hold
    async fn held() -> Result<Held<()>, Rejected> {
        Ok(slot.hold(()))
    }

    #[async_trait::async_trait]
    trait Store {
        async fn get(&self) -> Result<(), Rejected>;
    }

    #[async_trait::async_trait]
    impl Store for Pool {
        #[bulkhead(pool = self)] // async_trait
        async fn get(&self) -> Result<(), Rejected> {
            Ok(())
        }
    }

    let _sandbox = Sandbox::new();
    let pool = &Pool::builder("sites").track(true).register().unwrap();
    assert_site(pool, "named", named());
    assert_site(pool, "expression", expression(pool));
    assert_site(pool, "async_trait", pool.get());
    assert_site(pool, "spread", spread());
    assert_eq!(plain().unwrap(), line_marked("sync"));
    assert_eq!(blocking().await.unwrap(), line_marked("blocking"));
    assert_eq!(detached().await.unwrap(), line_marked("detach"));
    let _value = held().await;
    assert_eq!(holder(pool), line_marked("hold"));
}

#[tokio::test]
async fn a_layer_shows_where_it_was_built() {
    let pool = &pool();
    let inner = service_fn(|_: http::Request<()>| pending::<Result<Response, Infallible>>());
    let request = || http::Request::new(());

    let plain = BulkheadLayer::new(pool.clone()); // layer
    assert_site(pool, "layer", plain.layer(inner).oneshot(request()));
    let keyed = (plain.clone()).claim_with(|_: &http::Request<()>, claim: Claim| claim.key(1));
    assert_site(pool, "layer", keyed.layer(inner).oneshot(request()));
    let for_axum = plain.for_axum();
    assert_site(pool, "layer", for_axum.layer(inner).oneshot(request()));
}
