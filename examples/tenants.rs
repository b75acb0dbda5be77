//! One flooding tenant does not crowd out the others.

use std::time::Duration;

use axum::extract::Request;
use axum::{Router, routing::get};
use bulkhead_core::tower::BulkheadLayer;
use bulkhead_core::{Pool, UNLIMITED};
use bulkhead_examples::{Error, client, percent, serve};
use futures::future::try_join_all;

/// Each tenant, and how many requests it keeps in flight.
const TENANTS: [(&str, usize); 4] = [("noisy", 60), ("alder", 1), ("birch", 1), ("cedar", 1)];
const ROUNDS: usize = 20;
const WORK: Duration = Duration::from_millis(20);

/// The share of each tenant's requests that succeeded.
async fn run(max_per_key: usize) -> Result<Vec<f64>, Error> {
    let pool = Pool::builder("api")
        .max(20)
        .max_per_key(max_per_key)
        .build()?;
    // A real service takes the tenant from its authentication, not from what the client claims.
    let bulkhead = BulkheadLayer::new(pool)
        .claim_with(|request: &Request, claim| claim.key(request.uri().path()))
        .for_axum();
    let app = Router::new().route("/{tenant}", get(|| tokio::time::sleep(WORK)));
    let url = serve(app.layer(bulkhead)).await;

    let http = client();
    let one_caller = async |tenant: &str| {
        let mut successes = 0;
        let mut pace = tokio::time::interval(WORK);
        for _ in 0..ROUNDS {
            pace.tick().await;
            let response = http.get(format!("{url}/{tenant}")).send().await?;
            successes += usize::from(response.status().is_success());
        }
        Ok::<_, Error>(successes)
    };
    try_join_all(TENANTS.map(async |(tenant, callers)| {
        let successes = try_join_all((0..callers).map(|_| one_caller(tenant))).await?;
        Ok(percent(successes.iter().sum(), callers * ROUNDS))
    }))
    .await
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let (unlimited, limited) = (run(UNLIMITED).await?, run(5).await?);
    println!("Success on a pool of 20   no limit per key   max_per_key = 5");
    for (index, (tenant, callers)) in TENANTS.iter().enumerate() {
        let (before, after) = (unlimited[index], limited[index]);
        println!("{tenant}, {callers:2} at a time {before:21.0}% {after:16.0}%");
    }
    Ok(())
}

#[tokio::test]
async fn only_the_flooding_tenant_is_refused() {
    let success = run(5).await.unwrap();
    assert!(success[0] < 100.0);
    assert_eq!(success[1..], [100.0; 3]);
}
