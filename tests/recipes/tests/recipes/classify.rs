//! What an adaptive pool learns from the answers that pass through each layer.

use std::convert::Infallible;
use std::io;

use axum::http::{Request, Response, StatusCode};
use axum::response::IntoResponse;
use bulkhead_core::tower::BulkheadLayer;
use bulkhead_core::{CallContext, Claim, Outcome, Permit, bulkhead};
use futures::future::join_all;
use futures::{StreamExt, stream};
use tonic::Status;
use tonic::body::Body;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::grpc::wire::{ORDERS, streamed, unary};
use crate::prelude::*;

const MAX: usize = 32;
const LATENCY: Duration = Duration::from_millis(10);

/// Whether a pool cuts its limit for these calls, whose latency alone gives it no reason to.
async fn backs_off(call: impl AsyncFn(BulkheadLayer)) -> bool {
    let pool = Pool::builder("vendor").max(MAX).adaptive(true);
    let pool = pool.build().unwrap();
    let caller = async |_| {
        for _ in 0..100 {
            tokio::join!(call(BulkheadLayer::new(pool.clone())), sleep(LATENCY));
        }
    };
    join_all((0..MAX / 2).map(caller)).await;
    pool.stats().limit < MAX / 4
}

async fn answer<T>(value: T) -> Result<T, Infallible> {
    sleep(LATENCY).await;
    Ok(value)
}

#[tokio::test(start_paused = true)]
async fn a_plain_layer_reports_what_its_classifier_says() {
    for (outcome, expected) in [(Outcome::Normal, false), (Outcome::Overloaded, true)] {
        let call = async |layer: BulkheadLayer| {
            let layer = layer.classify_with(|said: &Result<Outcome, Infallible>| said.unwrap());
            drop(layer.layer(service_fn(answer)).oneshot(outcome).await);
        };
        assert_eq!(backs_off(call).await, expected, "{outcome:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn behind_axum_four_statuses_are_overload_whether_or_not_the_body_keeps_the_permit() {
    for status in [200, 500, 429, 502, 503, 504] {
        let expected = ![200, 500].contains(&status);
        for holds in [false, true] {
            let call = async |layer: BulkheadLayer| {
                let mut layer = layer.for_axum();
                if holds {
                    layer = layer.hold_until_body_ends();
                }
                let status = StatusCode::from_u16(status).unwrap();
                drop(layer.layer(service_fn(answer)).oneshot(status).await);
            };
            assert_eq!(backs_off(call).await, expected, "{status}, {holds}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_classifier_replaces_axums_default() {
    let only_502 = |said: &Result<StatusCode, Infallible>| match said {
        Ok(StatusCode::BAD_GATEWAY) => Outcome::Overloaded,
        _ => Outcome::Normal,
    };
    for (status, expected) in [(429, false), (502, true)] {
        let call = async |layer: BulkheadLayer| {
            let layer = layer.for_axum().classify_with(only_502);
            let status = StatusCode::from_u16(status).unwrap();
            drop(layer.layer(service_fn(answer)).oneshot(status).await);
        };
        assert_eq!(backs_off(call).await, expected, "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn behind_tonic_two_statuses_are_overload_in_the_headers_or_the_trailers() {
    for (request, expected) in [
        ("fail with 13", false),
        ("fail with 8", true),
        ("fail with 14", true),
        ("end with 13", false),
        ("end with 8", true),
        ("end with 14", true),
    ] {
        let by_default = async |layer: BulkheadLayer| {
            let service = layer.for_tonic().layer(ORDERS);
            unary(&service, "/Orders/List", request).await.unwrap_err();
        };
        assert_eq!(backs_off(by_default).await, expected, "{request}");

        let overruled = async |layer: BulkheadLayer| {
            let layer = layer.for_tonic().classify_with(|_| Outcome::Normal);
            let service = layer.layer(ORDERS);
            unary(&service, "/Orders/List", request).await.unwrap_err();
        };
        assert!(!backs_off(overruled).await, "{request}");
    }
}

#[tokio::test(start_paused = true)]
async fn behind_tonic_a_proxys_502_or_504_and_a_failure_to_connect_are_overload() {
    for (status, expected) in [(404, false), (502, true), (504, true)] {
        let call = async |layer: BulkheadLayer| {
            let response = Response::builder().status(status).body(Body::empty());
            let service = layer.for_tonic().layer(service_fn(answer));
            drop(service.oneshot(response.unwrap()).await);
        };
        assert_eq!(backs_off(call).await, expected, "{status}");
    }

    let unreachable = service_fn(async |()| {
        Err::<Response<Body>, _>(io::Error::from(io::ErrorKind::ConnectionRefused))
    });
    let call = async |layer: BulkheadLayer| {
        drop(layer.for_tonic().layer(unreachable).oneshot(()).await);
    };
    assert!(backs_off(call).await);
}

#[tokio::test(start_paused = true)]
async fn an_inner_pools_rejection_is_overload_unless_it_is_about_one_key_or_one_call() {
    let inner = Pool::builder("inner").max(2).max_per_key(1);
    let inner = inner.build().unwrap();
    let claim = |key| inner.claim().key(key);
    let _held = ["flood", "other"].map(|key| claim(key).try_acquire().unwrap());
    for (claim, expected) in [
        (claim("flood"), false),
        (claim("heavy").weight(3), false),
        (claim("third"), true),
    ] {
        let rejected = claim.try_acquire().unwrap_err();
        let behind_axum = async |layer: BulkheadLayer| {
            let service = layer.for_axum().layer(service_fn(answer));
            drop(service.oneshot(rejected.clone().into_response()).await);
        };
        assert_eq!(backs_off(behind_axum).await, expected, "{rejected}");

        let behind_tonic = async |layer: BulkheadLayer| {
            let response = Status::from(rejected.clone()).into_http::<Body>();
            let service = layer.for_tonic().layer(service_fn(answer));
            drop(service.oneshot(response).await);
        };
        assert_eq!(backs_off(behind_tonic).await, expected, "{rejected}");
    }
}

/// Hides the rejection from `source` and from any downcast.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Opaque(#[from] Rejected);

/// Claims that are refused, each with whether that is for the pool's load.
fn refused_claims() -> (Permit, [(impl Fn() -> Claim + Clone, bool); 4]) {
    let inner = Pool::builder("inner").max(3).max_per_key(1);
    let inner = inner.rate_per_key(1, 3600 * SECOND).build().unwrap();
    drop(inner.claim().key("spent").try_acquire().unwrap());
    let held = inner.claim().key("flood").try_acquire().unwrap();
    let claim = |key: &'static str, weight, key_max| {
        let inner = inner.clone();
        move || inner.claim().key(key).weight(weight).key_max(key_max)
    };
    let claims = [
        (claim("flood", 1, 1), false),
        (claim("spent", 1, 1), false),
        (claim("heavy", 4, 4), false),
        (claim("third", 3, 3), true),
    ];
    (held, claims)
}

#[tokio::test(start_paused = true)]
async fn behind_tonic_such_a_rejection_is_no_overload_as_an_error_or_at_a_streams_end() {
    let (_held, claims) = refused_claims();
    for (claim, expected) in claims {
        let case = claim().try_acquire().unwrap_err();
        let of_a_layer = async |layer: BulkheadLayer| {
            let inner = BulkheadLayer::new(Pool::builder("unused").max(1).build().unwrap());
            let inner = inner.claim_with(|_: &Response<Body>, _| claim());
            let service = layer.for_tonic().layer(inner.layer(service_fn(answer)));
            drop(service.oneshot(Response::default()).await.unwrap_err());
        };
        assert_eq!(backs_off(of_a_layer).await, expected, "{case}");

        let of_its_own_type = async |layer: BulkheadLayer| {
            let service = layer.for_tonic().layer(service_fn(async |()| {
                let refused = claim().acquire().await.unwrap_err();
                sleep(LATENCY).await;
                Err::<Response<Body>, _>(Opaque(refused))
            }));
            drop(service.oneshot(()).await);
        };
        assert_eq!(backs_off(of_its_own_type).await, expected, "{case}");

        let in_the_trailers = async |layer: BulkheadLayer| {
            let claim = claim.clone();
            let refuse = move |()| Err(claim().try_acquire().unwrap_err().into());
            let replies = stream::once(sleep(LATENCY)).map(refuse).boxed();
            let service = layer.for_tonic().layer(service_fn(answer));
            let response = service.oneshot(streamed(replies)).await.unwrap();
            let body = axum::body::Body::new(response.into_body());
            axum::body::to_bytes(body, 0).await.unwrap();
        };
        assert_eq!(backs_off(in_the_trailers).await, expected, "{case}");
    }
}

/// Whether a pool keeps its limit, although each of these calls is made to take longer the more
/// there are.
async fn is_ignored<S: Service<Duration> + Clone>(guard: impl Fn(BulkheadLayer) -> S) -> bool {
    let pool = Pool::builder("vendor").max(MAX).adaptive(true);
    let pool = pool.build().unwrap();
    let service = guard(BulkheadLayer::new(pool.clone()));
    let caller = async |_| {
        for _ in 0..1000 {
            let latency = LATENCY * u32::try_from(pool.stats().in_use + 1).unwrap();
            drop(service.clone().oneshot(latency).await);
            sleep(LATENCY).await;
        }
    };
    caller(0).await;
    join_all((0..MAX).map(caller)).await;
    pool.stats().limit > MAX / 4
}

#[tokio::test(start_paused = true)]
async fn every_layer_learns_nothing_from_such_a_rejection_unless_the_service_recovers() {
    let (_held, claims) = refused_claims();
    for (claim, is_load) in claims {
        let case = claim().try_acquire().unwrap_err();
        let refusal = async |latency| {
            sleep(latency).await;
            claim().try_acquire().unwrap_err()
        };
        let fails = service_fn(async |time| Err::<StatusCode, _>(Opaque(refusal(time).await)));
        let replies = service_fn(async |time| Ok::<_, ()>(refusal(time).await.into_response()));
        let recovers = service_fn(async |time| Ok::<_, ()>(refusal(time).await.to_string()));
        let ignored = [
            is_ignored(|layer| layer.layer(fails)).await,
            is_ignored(|layer| layer.layer(replies)).await,
            is_ignored(|layer| layer.for_axum().layer(fails)).await,
        ];
        assert_eq!(ignored, [!is_load; 3], "{case}");
        assert!(!is_ignored(|layer| layer.layer(recovers)).await, "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_that_was_spent_in_the_layers_queue_is_no_overload_but_a_hang_is() {
    // As tonic's channel does, it fails when what is left of the timeout has passed.
    let channel = |latency| {
        service_fn(move |_: Request<()>| async move {
            let due = CallContext::current().deadline().unwrap();
            let reply = tokio::time::timeout_at(due, sleep(latency)).await;
            reply.map(|()| Response::new(Body::empty()))
        })
    };
    for (latency, expected) in [(LATENCY, false), (SECOND, true)] {
        let pool = Pool::builder("vendor").max(MAX).queue(MAX).adaptive(true);
        let pool = pool.build().unwrap();
        let layer = BulkheadLayer::new(pool.clone()).for_tonic().grpc_timeout();
        let call = |latency| {
            let request = Request::builder().header("grpc-timeout", "100m").body(());
            layer.layer(channel(latency)).oneshot(request.unwrap())
        };
        let round = |latency| join_all((0..MAX / 2).map(move |_| call(latency)));
        for _ in 0..100 {
            round(LATENCY).await;
        }
        for _ in 0..100 {
            if latency == LATENCY {
                pool.pause(Duration::from_millis(95));
            }
            round(latency).await;
        }
        assert_eq!(pool.stats().limit < MAX / 4, expected, "{latency:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_tenant_that_floods_a_keyed_handler_costs_the_others_nothing_at_the_layer() {
    #[bulkhead(pool = "handler", max = 100, max_per_key = 4, key = tenant)]
    async fn handle(tenant: usize) -> Result<StatusCode, Rejected> {
        sleep(LATENCY).await;
        Ok(StatusCode::OK)
    }

    let _sandbox = Sandbox::new();
    let edge = Pool::builder("edge").max(200).adaptive(true);
    let layer = BulkheadLayer::new(edge.build().unwrap()).for_axum();
    let service = layer.layer(service_fn(async |tenant| {
        Ok::<_, Infallible>(handle(tenant).await)
    }));
    // Tenant 0 has forty callers, and each of the others has one.
    let caller = async |tenant| {
        for _ in 0..100 {
            let (reply, ()) = tokio::join!(service.clone().oneshot(tenant), sleep(LATENCY));
            assert!(tenant == 0 || reply.unwrap().status() == StatusCode::OK);
        }
    };
    join_all([0; 40].into_iter().chain(1..=8).map(caller)).await;
}
