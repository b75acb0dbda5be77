use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::IntoResponse;
use axum::routing::get;
use bulkhead_core::tower::BulkheadLayer;
use bulkhead_core::{Pool, Reason, Rejected, bulkhead};
use bulkhead_examples::{client, serve};
use bulkhead_testing::Sandbox;
use futures::{StreamExt, stream};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tower::ServiceExt;

use crate::support::*;

#[bulkhead(pool = "secret-handler", max = 1)]
async fn handler() -> Result<&'static str, Rejected> {
    Ok("handled")
}

async fn endless() -> Body {
    Body::from_stream(stream::iter([Ok::<_, Infallible>("first")]).chain(stream::pending()))
}

fn app() -> Router {
    let layer = |name| {
        BulkheadLayer::new(
            Pool::builder(name)
                .max(2)
                .max_per_key(1)
                .register()
                .unwrap(),
        )
    };
    let by_tenant = layer("secret-layer").claim_with(|request: &Request, claim| {
        claim.key(request.uri().query().unwrap_or_default())
    });
    let holding = layer("held").for_axum().hold_until_body_ends();
    Router::new()
        .route("/handler", get(handler))
        .route(
            "/layer",
            get(async || "layered").layer(by_tenant.for_axum()),
        )
        .route(
            "/released",
            get(endless).layer(layer("released").for_axum()),
        )
        .route("/held", get(endless).layer(holding.clone()))
        .route("/held-short", get(async || "short").layer(holding))
}

async fn fetch(url: String) -> (u16, String) {
    let response = client().get(url).send().await.unwrap();
    assert!(!format!("{:?}", response.headers()).contains("secret"));
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn rejections_are_503_or_429_reveal_nothing_and_leave_other_routes_alone() {
    let sandbox = Sandbox::new();
    let url = serve(app()).await;
    let fetch = |route: &str| fetch(format!("{url}{route}"));
    let (layer, unavailable) = (
        sandbox.pool("secret-layer"),
        (503, "Service Unavailable".into()),
    );

    layer.stall();
    let first = tokio::spawn(fetch("/layer?secret-a"));
    layer.until(|stats| stats.in_use == 1).await;
    assert_eq!(
        fetch("/layer?secret-a").await,
        (429, "Too Many Requests".into())
    );
    let second = tokio::spawn(fetch("/layer?secret-b"));
    layer.until(|stats| stats.in_use == 2).await;
    assert_eq!(fetch("/layer?secret-c").await, unavailable);
    assert_eq!(fetch("/handler").await, (200, "handled".into()));

    layer.heal();
    for request in [first, second] {
        assert_eq!(request.await.unwrap(), (200, "layered".into()));
    }
    sandbox.pool("secret-handler").saturate();
    assert_eq!(fetch("/handler").await, unavailable);
}

#[tokio::test]
async fn a_client_that_disconnects_frees_its_permit_or_its_place() {
    let sandbox = Sandbox::new();
    let url = serve(app()).await;
    for (name, route) in [("secret-handler", "/handler"), ("secret-layer", "/layer")] {
        Pool::builder(name).queue(1).register().unwrap();
        let pool = sandbox.pool(name);
        pool.stall();
        let mut connections = Vec::new();
        for _ in 0..2 {
            let mut connection = TcpStream::connect(url.trim_start_matches("http://"))
                .await
                .unwrap();
            let request = format!("GET {route} HTTP/1.1\r\nhost: localhost\r\n\r\n");
            connection.write_all(request.as_bytes()).await.unwrap();
            connections.push(connection);
        }
        pool.until(|stats| (stats.in_use, stats.queued) == (1, 1))
            .await;
        drop(connections);
        pool.until(|stats| (stats.in_use, stats.queued) == (0, 0))
            .await;
    }
}

#[tokio::test]
async fn a_streamed_body_keeps_the_permit_only_if_asked_until_the_client_leaves() {
    let sandbox = Sandbox::new();
    let url = serve(app()).await;
    for (name, in_use) in [("released", 0), ("held", 1)] {
        let mut response = client().get(format!("{url}/{name}")).send().await.unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), "first");
        assert_eq!(sandbox.pool(name).stats().in_use, in_use);
        drop(response);
        sandbox.pool(name).until(|stats| stats.in_use == 0).await;
    }
    let short = client()
        .get(format!("{url}/held-short"))
        .send()
        .await
        .unwrap();
    assert_eq!(short.content_length(), Some(5));
}

#[tokio::test]
async fn a_body_that_has_ended_holds_no_permit() {
    let sandbox = Sandbox::new();
    let request = Request::get("/held-short").body(Body::empty()).unwrap();
    let mut body = app()
        .oneshot(request)
        .await
        .unwrap()
        .into_body()
        .into_data_stream();
    assert_eq!(sandbox.pool("held").stats().in_use, 1);
    while body.next().await.is_some() {}
    assert_eq!(sandbox.pool("held").stats().in_use, 0);
}

#[test]
fn middleware_can_find_the_rejection_behind_a_response() {
    let response = bulkhead_testing::rejected("a", Reason::TimedOut).into_response();
    let rejected = response.extensions().get::<Rejected>().unwrap();
    assert_says(rejected, &["max_wait"]);
}
