//! The page for people. Its templates, in `templates/`, escape whatever they are given.

use std::time::Duration;

use askama::Template;
use axum_core::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;

use super::query::Query;
use super::rows::{Board, Detail, Row, State, cut};
use crate::settings::limits::UNLIMITED;

const POOLS_SHOWN: usize = 200;
const ENTRIES_SHOWN: usize = 20;

#[derive(Template)]
#[template(path = "overview.html", whitespace = "minimize")]
struct Overview<'a> {
    query: &'a Query,
    board: &'a Board,
    rows: Vec<&'a Row>,
    found: usize,
    left_out: bool,
}

#[derive(Template)]
#[template(path = "pool.html", whitespace = "minimize")]
struct PoolPage<'a> {
    query: &'a Query,
    board: &'a Board,
    detail: &'a Detail<'a>,
    rows: Vec<&'a Row>,
    most: usize,
}

#[derive(Template)]
#[template(path = "missing.html", whitespace = "minimize")]
struct Missing<'a> {
    query: &'a Query,
    name: &'a str,
}

pub(super) fn overview(board: &Board, query: &Query) -> Response {
    let mut rows = board.find(&query.find);
    let found = rows.len();
    rows.truncate(if query.all { found } else { POOLS_SHOWN });
    respond(&Overview {
        query,
        board,
        left_out: rows.len() < found,
        rows: board.in_families(&rows),
        found,
    })
}

pub(super) fn pool(board: &Board, detail: &Detail<'_>, query: &Query) -> Response {
    let most = if query.all { usize::MAX } else { ENTRIES_SHOWN };
    let members = detail.members.iter().copied().take(most);
    respond(&PoolPage {
        query,
        board,
        detail,
        rows: [detail.row].into_iter().chain(members).collect(),
        most,
    })
}

pub(super) fn missing(name: &str, query: &Query) -> Response {
    respond(&Missing { query, name })
}

fn respond(page: &impl Template) -> Response {
    let html = page.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    ([(CONTENT_TYPE, "text/html; charset=utf-8")], html).into_response()
}

/// Someone else's text, cut, and with what would be invisible or reorder it spelt out.
fn shown(text: &str) -> String {
    let mut shown = String::new();
    for c in cut(text).chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_debug());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A path loses its start, because its end names the file and the line.
fn shown_path(path: &str) -> String {
    match path.char_indices().nth_back(78) {
        Some((start, _)) if start > 0 => shown(&format!("…{}", &path[start..])),
        _ => shown(path),
    }
}

/// With its digits in threes.
fn number(count: impl ToString + Copy) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev();
    groups
        .map(String::from_utf8_lossy)
        .collect::<Vec<_>>()
        .join(",")
}

impl Board {
    /// Each state that needs attention, with its number of pools.
    fn troubles(&self) -> Vec<(State, usize)> {
        let by_state = self.rows.chunk_by(|a, b| a.state() == b.state());
        let counts = by_state.map(|rows| (rows[0].state(), rows.len()));
        counts.filter(|&(state, _)| state != State::Ok).collect()
    }

    /// Sooner, if only the next request can tell who is rejecting.
    fn refresh_seconds(&self) -> u8 {
        if self.span.is_some() { 5 } else { 1 }
    }
}

impl Row {
    fn link(&self, from: &Query) -> String {
        let query = Query {
            pool: Some(cut(self.name()).into()),
            nth: self.nth,
            paused: from.paused,
            ..Query::default()
        };
        query.link()
    }

    fn percent_used(&self) -> u128 {
        let share = (self.stats.in_use as u128 * 100).checked_div(self.stats.limit as u128);
        share.unwrap_or(0).min(100)
    }

    fn limit(&self) -> String {
        bound(self.stats.limit)
    }

    fn max(&self) -> String {
        bound(self.stats.max)
    }

    fn queue(&self) -> String {
        bound(self.limits.queue)
    }
}

fn bound(count: usize) -> String {
    match count {
        UNLIMITED => "∞".into(),
        _ => number(count),
    }
}

fn duration(time: &Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..10 => format!("{}.{} s", time.as_secs(), time.subsec_millis() / 100),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}
