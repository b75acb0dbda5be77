//! A read-only page that shows every pool, and the same data as JSON.
//!
//! ```
//! use bulkhead_core::status::StatusPage;
//!
//! let admin = axum::Router::new().nest_service("/bulkhead", StatusPage::new());
//! # let _: axum::Router = admin;
//! ```
//!
//! It shows your pools' names, settings and source paths to whoever can reach it, so mount it behind
//! authentication or on an internal port.
//!
//! It has no script, loads nothing, and links only by its query, so any prefix or proxy will do.
//!
//! | Query | Gives |
//! |---|---|
//! | None | Every pool, the most harmed first, and members under their parent |
//! | `pool=email` | That pool's [`Snapshot`](crate::Snapshot). If several share the name, add `nth=1` for the second. |
//! | `find=mail` | The pools whose names contain that, in any letter case |
//! | `all` | Every row, instead of 200 pools and 20 of each list |
//! | `paused` | No refresh every five seconds, in this view and those that it links to |
//! | `json` | The same as JSON, with every row and whole names |
//!
//! In JSON, `null` stands for no limit, a hidden key or a figure that is not known. Fields may be
//! added.
//!
//! The page adds nothing to a call. A task of its own reads every pool's counters each five seconds,
//! which tells it who is rejecting and draws the charts. The task starts on the runtime that makes
//! the page, or else with the first request, and ends when the page and its clones are dropped. A
//! pool whose rejections may or may not be recent is `unknown` until the next reading.
//!
//! The task needs Tokio's timers. A runtime without them cannot be asked, and panics at the first
//! attempt. That is caught, unless `panic = "abort"`. The page then warns once, and takes readings
//! only when it is opened, until a runtime that has timers serves it.

mod board;
mod chart;
mod history;
mod html;
mod json;
mod query;
mod row;
mod watcher;
mod words;

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::task::{Context, Poll};

use axum_core::response::{IntoResponse, Response};
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{Method, Request, StatusCode};
use tower_service::Service;

use self::board::{Board, SHOWN_BYTES};
use self::query::Query;
use self::watcher::Watcher;
use crate::pool::Pool;
use crate::pool::global::pools;

/// The page, as a service for axum's `nest_service` or `route_service`. See the [module](self).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct StatusPage {
    /// Shared, because a server clones the page for each request.
    private_pools: Arc<Vec<Pool>>,
    shows_keys: bool,
    watcher: Watcher,
}

impl StatusPage {
    /// Shows every global pool, those registered later too, and hides keys.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shows [keys](crate::Claim::key), which may identify customers, on the page and in its JSON.
    pub fn show_keys(mut self) -> Self {
        self.shows_keys = true;
        self
    }

    /// Shows a [private](crate::PoolBuilder::build) pool too, and keeps it alive.
    pub fn with_pool(mut self, pool: Pool) -> Self {
        let engine = pool.engine();
        if !engine.is_global {
            self.watcher.readings().watch_private(&engine, false);
            Arc::make_mut(&mut self.private_pools).push(pool);
        }
        self
    }

    /// Shows a [private](crate::PoolBuilder::build) pool on this page and all of its clones, one that
    /// is being served too. It does not keep the pool alive: once dropped, the pool leaves the page.
    ///
    /// ```
    /// # use bulkhead_core::{Pool, status::StatusPage};
    /// let page = StatusPage::new();
    /// let admin = axum::Router::new().nest_service("/bulkhead", page.clone());
    /// # let _: axum::Router = admin;
    ///
    /// let tenant = Pool::builder("tenant 17").max(4).build()?;
    /// page.watch_pool(&tenant);
    /// # Ok::<(), bulkhead_core::ConfigError>(())
    /// ```
    pub fn watch_pool(&self, pool: &Pool) {
        let engine = pool.engine();
        if !engine.is_global {
            // Without its task, only this forgets the pools that have been dropped.
            self.watcher.catch_up();
            self.watcher.readings().watch_private(&engine, true);
        }
    }

    fn answer(&self, query: &Query) -> Response {
        self.watcher.catch_up();
        let mut pools = pools();
        pools.extend_from_slice(&self.private_pools);
        pools.extend(self.watcher.readings().added_pools());
        let key_bytes = match (self.shows_keys, query.json) {
            (false, _) => 0,
            (true, false) => SHOWN_BYTES,
            (true, true) => usize::MAX,
        };
        let board = Board::read(pools, &self.watcher, key_bytes);
        let Some(name) = &query.pool else {
            return if query.json {
                json::overview(&board, query)
            } else {
                html::overview(&board, query)
            };
        };
        match (board.detail(name, query.nth), query.json) {
            (Some(detail), true) => json::pool(&board, &detail),
            (Some(detail), false) => html::pool(&board, &detail, query),
            (None, true) => (StatusCode::NOT_FOUND, json::missing()).into_response(),
            (None, false) => (StatusCode::NOT_FOUND, html::missing(name, query)).into_response(),
        }
    }
}

impl<B> Service<Request<B>> for StatusPage {
    type Response = Response;
    type Error = Infallible;
    type Future = Ready<Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        const POLICY: &str =
            "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'";
        let headers = [
            (CACHE_CONTROL, "no-store"),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        ready(Ok(match *request.method() {
            Method::GET | Method::HEAD => {
                let query = Query::parse(request.uri().query().unwrap_or_default());
                (headers, self.answer(&query)).into_response()
            }
            _ => (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "GET, HEAD")]).into_response(),
        }))
    }
}
