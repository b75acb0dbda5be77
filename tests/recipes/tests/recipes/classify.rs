//! What an adaptive pool learns from the answers that pass through each layer.

use std::convert::Infallible;

use axum::http::StatusCode;
use bulkhead_core::Outcome;
use bulkhead_core::tower::BulkheadLayer;
use futures::future::join_all;
use tower::{Layer, ServiceExt, service_fn};

use crate::grpc::wire::{ORDERS, unary};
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
async fn behind_axum_429_and_503_are_overload_whether_or_not_the_body_keeps_the_permit() {
    for (status, expected) in [(200, false), (500, false), (429, true), (503, true)] {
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
