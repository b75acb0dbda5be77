//! The status page in headless Chromium, which is `chromium` on the path or else `$CHROMIUM`.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use axum::Router;
use axum::extract::Request;
use axum::middleware::map_request;
use axum::response::Html;
use axum::routing::{get, post};
use bulkhead_core::__private::limit::FleetShare;
use bulkhead_core::Pool;
use bulkhead_core::status::StatusPage;
use bulkhead_testing::Sandbox;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::status::join_fleet;
use crate::support::*;

const PATIENCE: std::time::Duration = ms(120_000);

fn chromium(profile: &TempDir) -> Command {
    let mut chromium = Command::new(env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        &format!("--user-data-dir={}", profile.path().display()),
    ]);
    // It refuses to start its sandbox as root.
    if profile.path().metadata().unwrap().uid() == 0 {
        chromium.arg("--no-sandbox");
    }
    chromium.stderr(Stdio::null()).kill_on_drop(true);
    chromium
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn hostile_text_stays_text_and_fits_a_phone_in_both_colour_schemes() {
    let _sandbox = Sandbox::new();
    let script = "odd</title><script>document.body.remove()</script>";
    let image = "odd\"'><img src=/stolen>&amp;#?";
    let long = "odd".repeat(5000);
    let mut permits = Vec::new();
    for name in [script, image, &long] {
        let pool = Pool::builder(name)
            .max(1)
            .queue(1)
            .track(true)
            .register()
            .unwrap();
        permits.extend([(); 2].map(|()| pool.claim().key(name).enqueue().unwrap()));
    }
    let app = Router::new()
        .nest_service("/a/b", StatusPage::new().show_keys())
        .route("/", get(Html(include_str!("browser_hostile.html"))));
    let url = bulkhead_examples::serve(app).await;

    let profile = TempDir::new().unwrap();
    let output = chromium(&profile).args(["--dump-dom", &url]).output();
    let dom = timeout(PATIENCE, output).await.unwrap().unwrap().stdout;
    let dom = String::from_utf8(dom).unwrap();
    let report = dom.rsplit("report=").next().unwrap().split('<').next();
    let (_, report) = form_urlencoded::parse(format!("={}", report.unwrap()).as_bytes())
        .into_owned()
        .next()
        .unwrap();

    let view = |heading: Option<&str>, key: &str, is_dark: bool| {
        let heading = heading.map_or("Bulkheads".into(), |name| format!("Bulkheads / {name}"));
        json!({ "heading": heading, "key": key, "dark": is_dark, "fits": true, "foreign": 0 })
    };
    let cut = &format!("{}…", &long[..80]);
    let expected = json!([
        view(None, image, false),
        view(Some(image), image, true),
        view(Some(script), script, true),
        view(Some(cut), cut, true),
    ]);
    assert_eq!(
        serde_json::from_str::<Value>(&report).expect(&dom),
        expected
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn it_refreshes_without_scripts_and_asks_for_nothing_else() {
    let _sandbox = Sandbox::new();
    let (asked, mut requests) = mpsc::unbounded_channel();
    let note = move |request: Request| {
        _ = asked.send(request.uri().to_string());
        async { request }
    };
    let app = Router::new().nest_service("/status", StatusPage::new());
    let url = bulkhead_examples::serve(app.layer(map_request(note))).await;

    let profile = TempDir::new().unwrap();
    let page = format!("{url}/status?find=a");
    let no_scripts = "--blink-settings=scriptEnabled=false";
    let mut browser = chromium(&profile)
        .args([no_scripts, &page])
        .spawn()
        .unwrap();
    for _ in 0..2 {
        let request = timeout(PATIENCE, requests.recv()).await.unwrap();
        assert_eq!(request.unwrap(), "/status?find=a");
    }
    browser.kill().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_operator_on_a_phone_finds_the_trouble_among_ten_thousand_pools() {
    let _sandbox = Sandbox::new();
    let page = StatusPage::new();
    Pool::builder("db").max(100).register().unwrap();
    let shard = |n: usize| Pool::builder(format!("shard-{n:04}")).max(1);
    let others: Vec<_> = (0..9999).map(|n| shard(n).build().unwrap()).collect();
    for pool in &others {
        page.watch_pool(pool);
    }
    let problem = Some("connection refused".into());
    join_fleet(
        &others[5],
        FleetShare {
            problem,
            ..FleetShare::default()
        },
    );
    let flooded = shard(9999).parent("db").reserved(0).queue(1).track(true);
    let flooded = flooded.budget(90_000_000, ms(60_000)).register().unwrap();
    let _calls = [(); 2].map(|()| flooded.claim().key("acme").enqueue().unwrap());
    let flood = move |request: Request| {
        assert!(flooded.claim().key("acme").try_acquire().is_err());
        async { request }
    };

    let (report, mut reports) = mpsc::unbounded_channel();
    let app = Router::new()
        .nest_service("/status", page)
        .route("/", get(Html(include_str!("browser_incident.html"))))
        .route(
            "/report",
            post(async move |body: String| _ = report.send(body)),
        );
    let url = bulkhead_examples::serve(app.layer(map_request(flood))).await;
    let profile = TempDir::new().unwrap();
    let mut browser = chromium(&profile).arg(url).spawn().unwrap();
    let report = timeout(PATIENCE, reports.recv()).await.unwrap().unwrap();
    browser.kill().await.unwrap();

    let view = |pools: usize, first: &str, is_paused: bool, refused_keys: &[&str]| {
        json!({
            "pools": pools, "first": first, "drawn": true,
            "headline": "Redis is lost: connection refused",
            "refreshes": !is_paused, "first_control": if is_paused { "Resume" } else { "Pause" },
            "has_time": true, "refused_keys": refused_keys, "leaks": false,
            "fits": true, "small_controls": 0, "cells_without_heading": 0, "scripts": 0,
        })
    };
    let expected = json!([
        view(200, "db", false, &[]),
        view(200, "db", true, &[]),
        view(11, "db", true, &[]),
        view(1, "shard-9999", true, &["hidden"]),
        view(2, "db", true, &["hidden"]),
        view(200, "db", true, &[]),
        view(200, "db", false, &[]),
        view(200, "db", true, &[]),
    ]);
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap(), expected);
}
