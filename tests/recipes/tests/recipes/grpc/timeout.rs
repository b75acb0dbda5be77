//! `grpc-timeout` as a deadline.

use std::convert::Infallible;

use axum::http::{HeaderValue, Request, Response};
use bulkhead_core::CallContext;
use bulkhead_core::tonic::{GrpcTimeout, TonicLayer};
use bulkhead_core::tower::BulkheadLayer;
use tonic::body::Body;
use tonic::service::Routes;
use tower::{Layer, ServiceExt, service_fn};

use super::wire::ORDERS;
use super::{LIST, serve};
use crate::prelude::*;

const MS: Duration = Duration::from_millis(1);

fn single() -> Pool {
    Pool::builder("vendor").max(1).queue(9).build().unwrap()
}

fn timed(pool: &Pool) -> TonicLayer<(), (), GrpcTimeout> {
    BulkheadLayer::new(pool.clone()).for_tonic().grpc_timeout()
}

fn request(timeout: &[u8]) -> Request<()> {
    let request = Request::builder().header("grpc-timeout", timeout);
    request.body(()).unwrap()
}

/// Answers with the headers that it was sent, and the context that it ran in.
async fn echo(request: Request<()>) -> Result<Response<Body>, Infallible> {
    let mut response = Response::new(Body::empty());
    *response.headers_mut() = request.headers().clone();
    response.extensions_mut().insert(CallContext::current());
    Ok(response)
}

/// Sends a call to a pool that is full for this long.
async fn after(wait: Duration, request: Request<()>) -> Response<Body> {
    let pool = single();
    let busy = pool.try_acquire().unwrap();
    tokio::spawn(async move {
        sleep(wait).await;
        drop(busy);
    });
    let channel = timed(&pool).layer(service_fn(echo));
    channel.oneshot(request).await.unwrap()
}

fn reason(response: &Response<Body>) -> Option<Reason> {
    response.extensions().get().map(Rejected::reason)
}

fn context(response: &Response<Body>) -> CallContext {
    *response.extensions().get().unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_timeout_ends_the_wait_in_every_unit() {
    for (header, timeout) in [
        ("99000000n", 99 * MS),
        ("100000u", 100 * MS),
        ("100m", 100 * MS),
        ("3S", 3 * SECOND),
        ("2M", 120 * SECOND),
        ("1H", 3600 * SECOND),
        ("0m", Duration::ZERO),
    ] {
        let start = Instant::now();
        let response = after(9999 * SECOND, request(header.as_bytes())).await;
        assert_eq!(reason(&response), Some(Reason::TimedOut));
        assert_eq!(start.elapsed(), timeout);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waited_is_sent_with_what_is_left() {
    for (header, left) in [
        ("100m", "60000000n"),
        ("1S", "960000u"),
        ("1H", "3599960m"),
        ("99999999H", "99999998H"),
    ] {
        let response = after(40 * MS, request(header.as_bytes())).await;
        assert_eq!(response.headers()["grpc-timeout"], left);
    }
}

#[tokio::test(start_paused = true)]
async fn a_header_that_is_not_a_timeout_is_passed_on_as_it_is() {
    let headers: [&[u8]; 8] = [
        b"",
        b"m",
        b"10",
        b"-1m",
        b"1.5S",
        b"1s",
        b"123456789n",
        b"1\xb5",
    ];
    for header in headers {
        let response = after(SECOND, request(header)).await;
        assert_eq!(response.headers()["grpc-timeout"], header);
        assert_eq!(context(&response), CallContext::new());
    }
}

#[tokio::test(start_paused = true)]
async fn the_callers_context_holds_too_but_never_shortens_the_call() {
    let caller = || {
        CallContext::new()
            .with_priority(3)
            .with_deadline(Instant::now() + 50 * MS)
    };
    let late = caller().scope(after(60 * MS, request(b"100m"))).await;
    assert_eq!(reason(&late), Some(Reason::TimedOut));

    let given = caller();
    let sent = given.scope(after(40 * MS, request(b"100m"))).await;
    assert_eq!(sent.headers()["grpc-timeout"], "60000000n");
    assert_eq!(context(&sent), given);

    let untimed = caller().scope(after(40 * MS, Request::new(()))).await;
    assert_eq!(untimed.headers().get("grpc-timeout"), None::<&HeaderValue>);
}

#[tokio::test(start_paused = true)]
async fn it_joins_context_with_in_either_order_and_is_ignored_unless_asked_for() {
    let urgent = |_: &Request<()>| CallContext::new().with_priority(1);
    let layer = || BulkheadLayer::new(single()).for_tonic();
    let (echo, call) = (service_fn(echo), || request(b"1S"));
    let responses = [
        layer()
            .context_with(urgent)
            .grpc_timeout()
            .layer(echo)
            .oneshot(call())
            .await,
        layer()
            .grpc_timeout()
            .context_with(urgent)
            .layer(echo)
            .oneshot(call())
            .await,
        layer()
            .context_with(urgent)
            .layer(echo)
            .oneshot(call())
            .await,
    ];
    let untimed = urgent(&call());
    let both = untimed.with_deadline(Instant::now() + SECOND);
    assert_eq!(
        responses.map(|response| context(&response.unwrap())),
        [both, both, untimed]
    );
}

#[tokio::test]
async fn a_real_channel_stops_waiting_when_its_timeout_ends() {
    let pool = single();
    let _busy = pool.try_acquire().unwrap();
    let channel = timed(&pool).layer(serve(Routes::new(ORDERS)));
    let mut call = tonic::Request::new("one".to_owned());
    call.set_timeout(20 * MS);
    let answer = tokio::time::timeout(60 * SECOND, super::wire::send(&channel, LIST, call)).await;
    let answer = answer.expect("the call still waits");
    assert_eq!(super::code(answer), tonic::Code::Unavailable);
    assert_eq!(pool.stats().rejected_for(Reason::TimedOut), 1);
}

#[tokio::test(start_paused = true)]
async fn a_servers_method_waits_no_longer_than_its_client() {
    let _sandbox = Sandbox::new();
    let nested = Pool::builder("nested").max(1).queue(1).register().unwrap();
    let _busy = nested.try_acquire().unwrap();
    let server = timed(&single()).layer(ORDERS);
    let (start, mut call) = (Instant::now(), tonic::Request::new("nested".to_owned()));
    call.set_timeout(SECOND);
    let answer = tokio::time::timeout(2 * SECOND, super::wire::send(&server, LIST, call)).await;
    let answer = answer.expect("the method still waits");
    assert_eq!(super::code(answer), tonic::Code::Unavailable);
    assert_eq!(start.elapsed(), SECOND);
}
