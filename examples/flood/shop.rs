//! The service under test: three routes whose calls share one limited pool of connections.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use bulkhead_core::bulkhead;
use bulkhead_examples::{client, serve};
use tokio::sync::Semaphore;
use tokio::time::timeout;

pub const DEPENDENCIES: [&str; 3] = ["payments", "recommendations", "email"];
pub const PAYMENTS: usize = 0;

const CONNECTIONS: usize = 60;
const WAIT_FOR_CONNECTION: Duration = Duration::from_millis(500);
const WAIT_FOR_REPLY: Duration = Duration::from_millis(750);

struct Shop {
    http: reqwest::Client,
    /// reqwest has no limit of its own on open connections, so this is the pool's size.
    connections: Semaphore,
    urls: [String; 3],
    has_bulkheads: bool,
}

impl Shop {
    async fn call(&self, dependency: usize) -> StatusCode {
        let Ok(_connection) = timeout(WAIT_FOR_CONNECTION, self.connections.acquire()).await else {
            return StatusCode::GATEWAY_TIMEOUT;
        };
        let request = self
            .http
            .get(&self.urls[dependency])
            .timeout(WAIT_FOR_REPLY);
        (request.send().await).map_or(StatusCode::GATEWAY_TIMEOUT, |reply| reply.status())
    }

    #[bulkhead(pool = "payments", max = CONNECTIONS / 3, fallback = StatusCode::SERVICE_UNAVAILABLE)]
    async fn pay(&self) -> StatusCode {
        self.call(0).await
    }

    #[bulkhead(pool = "recommendations", max = CONNECTIONS / 3, fallback = StatusCode::SERVICE_UNAVAILABLE)]
    async fn recommend(&self) -> StatusCode {
        self.call(1).await
    }

    #[bulkhead(pool = "email", max = CONNECTIONS / 3, fallback = StatusCode::SERVICE_UNAVAILABLE)]
    async fn email(&self) -> StatusCode {
        self.call(2).await
    }
}

async fn handle(State(shop): State<Arc<Shop>>, Path(dependency): Path<usize>) -> StatusCode {
    match dependency {
        0..3 if !shop.has_bulkheads => shop.call(dependency).await,
        0 => shop.pay().await,
        1 => shop.recommend().await,
        2 => shop.email().await,
        _ => StatusCode::NOT_FOUND,
    }
}

/// Gives the service's URL. `GET /n` calls the dependency at `urls[n]`.
pub async fn start(urls: [String; 3], has_bulkheads: bool) -> String {
    let shop = Shop {
        http: client(),
        connections: Semaphore::new(CONNECTIONS),
        urls,
        has_bulkheads,
    };
    serve(
        Router::new()
            .route("/{dependency}", get(handle))
            .with_state(Arc::new(shop)),
    )
    .await
}
