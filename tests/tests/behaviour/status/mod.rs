mod calls;
mod states;

use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode};
use bulkhead_core::status::StatusPage;
use bulkhead_core::{Pool, Reason, UNLIMITED};
use bulkhead_testing::Sandbox;
use serde_json::{Value, json};
use tokio::time::{advance, sleep};

use tower::ServiceExt;

pub use self::states::join_fleet;
use crate::support::*;

async fn get(page: &StatusPage, link: &str) -> (StatusCode, String) {
    let app = Router::new().nest_service("/ops/pools", page.clone());
    let request = Request::get(format!("/ops/pools{link}")).body(Body::empty());
    let response = app.oneshot(request.unwrap()).await.unwrap();
    let status = response.status();
    let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    (status, String::from_utf8(body.into()).unwrap())
}

async fn html(page: &StatusPage, link: &str) -> String {
    let (status, html) = get(page, link).await;
    assert_eq!(status, StatusCode::OK, "{html}");
    html
}

async fn data(page: &StatusPage, link: &str) -> Value {
    serde_json::from_str(&html(page, link).await).unwrap()
}

fn showing(pool: &Pool) -> StatusPage {
    StatusPage::new().with_pool(pool.clone())
}

/// That of the pool named "test".
async fn row(page: &StatusPage) -> Value {
    data(page, "?json&pool=test").await["pool"].take()
}

/// Each row's link, in order.
fn links(html: &str) -> Vec<String> {
    let rows = html.split(r#"<th scope="row"><a href=""#).skip(1);
    rows.map(|row| row[..row.find('"').unwrap()].replace("&#38;", "&"))
        .collect()
}

fn register(name: &str, max: usize) -> Pool {
    Pool::builder(name).max(max).register().unwrap()
}

#[tokio::test]
async fn troubled_pools_come_first_and_members_under_their_parent() {
    let _sandbox = Sandbox::new();
    let page = StatusPage::new();
    let [_, full, _] =
        [("p-a", UNLIMITED), ("p-b", 1), ("p-db", 9)].map(|(n, max)| register(n, max));
    let member = |name| Pool::builder(name).max(1).parent("p-db").reserved(0);
    let [_, rejecting] = ["m1", "m2"].map(|name| member(name).register().unwrap());
    let _permits = [full.try_acquire(), rejecting.try_acquire()];
    assert!(rejecting.try_acquire().is_err());

    let found = html(&page, "?find=P-").await;
    let order = ["p-db", "m2", "m1", "p-b", "p-a"].map(|name| format!("?pool={name}"));
    assert_eq!(links(&found), order);
    assert_says(
        &found,
        &["2 rejecting", ">full<", "Full 1 <em>+1</em>", "</b> of ∞"],
    );
    assert_eq!(
        links(&html(&page, "?find=m1").await),
        ["?pool=p-db", "?pool=m1"]
    );

    let pools = &data(&page, "?json&find=p-").await["pools"];
    let states = pools
        .as_array()
        .unwrap()
        .iter()
        .map(|pool| &pool["state"])
        .collect::<Vec<_>>();
    assert_eq!(states, ["rejecting", "rejecting", "ok", "full", "ok"]);
    assert_eq!(pools[1]["parent"], "p-db");
    assert_eq!(
        pools[1]["rejected_by_reason"],
        json!({ "Full": { "total": 1, "recent": 1 } })
    );
    assert_eq!(pools[4]["limit"], Value::Null);
    assert_eq!(
        data(&page, "?json&pool=p-db").await["members"][0]["name"],
        "m2"
    );
}

#[tokio::test(start_paused = true)]
async fn a_pools_page_has_its_calls_and_settings_and_keys_only_on_request() {
    let _sandbox = Sandbox::new();
    let pool = sized(1).queue(1).track(true).register().unwrap();
    let _calls = ["ann@", "bob@"].map(|key| pool.claim().key(key).enqueue());
    let site = format!("{}:{}", file!(), line!() - 1);
    advance(ms(2500)).await;

    let (hiding, showing) = (StatusPage::new(), StatusPage::new().show_keys());
    for link in [
        "",
        "?json",
        "?pool=test",
        "?pool=test&all",
        "?pool=test&json",
    ] {
        let hidden = html(&hiding, link).await;
        assert_says(&hidden, &[&site]);
        assert!(
            !hidden.contains("ann@") && !hidden.contains("bob@"),
            "{hidden}"
        );
        assert_says(&html(&showing, link).await, &["ann@"]);
    }
    let page = html(&showing, "?pool=test").await;
    assert_says(
        &page,
        &["2.5 s", "Waiters", "bob@", "max_per_key", "default"],
    );

    let data = data(&showing, "?pool=test&json").await;
    let waiter = json!({
        "pool": "test", "key": "bob@", "weight": 1, "priority": 0, "age_seconds": 2.5, "site": site,
    });
    assert_eq!(data["waiters"], json!([waiter]));
    assert_eq!(
        data["keys"][0],
        json!({ "key": "ann@", "in_use": 1, "queued": 0 })
    );
    assert_eq!(data["settings"][1]["name"], "queue");
    assert_says(&data["settings"][1]["source"], &[file!()]);
}

#[tokio::test]
async fn a_misspelt_parent_is_unconfigured_and_one_of_size_zero_is_full() {
    let _sandbox = Sandbox::new();
    register("db", 0);
    for (parent, state) in [("bd", "unconfigured"), ("db", "full")] {
        let member = Pool::builder(format!("of {parent}")).max(1).reserved(0);
        member.parent(parent).register().unwrap();
        let data = data(&StatusPage::new(), &format!("?json&pool={parent}")).await;
        assert_eq!(data["pool"]["state"], state);
    }
}

#[tokio::test]
async fn an_untracked_pool_says_how_to_switch_tracking_on() {
    let _sandbox = Sandbox::new();
    register("global", 1);
    let page = StatusPage::new().with_pool(sized(1).build().unwrap());
    assert_says(&html(&page, "?pool=global").await, &["track = true"]);
    assert_says(&html(&page, "?pool=test").await, &[".track(true)"]);
}

#[tokio::test]
async fn an_adaptive_limit_is_shown_beside_its_max() {
    let _sandbox = Sandbox::new();
    let pool = sized(2000).adaptive(true).build().unwrap();
    let page = showing(&pool);
    assert_says(&html(&page, "?pool=test").await, &["adaptive, max 2,000"]);
    assert_eq!(row(&page).await["limit"], pool.stats().limit);
}

#[tokio::test]
async fn a_pool_added_later_is_on_every_clone_until_it_is_dropped() {
    let _sandbox = Sandbox::new();
    let served = StatusPage::new();
    let private = sized(1).build().unwrap();
    let is_shown = async |page: &StatusPage| get(page, "?pool=test").await.0 == StatusCode::OK;

    let another = served.clone().with_pool(private.clone());
    assert!(is_shown(&another).await && !is_shown(&served).await);
    another.watch_pool(&private);
    assert!(is_shown(&served).await);
    assert_eq!(links(&html(&another, "?find=test").await), ["?pool=test"]);
    drop((another, private));
    assert!(!is_shown(&served).await);
}

#[tokio::test]
async fn a_pause_lasts_through_every_link_and_each_view_has_its_time() {
    let _sandbox = Sandbox::new();
    register("db", 9);
    let member = Pool::builder("test").max(1).parent("db").reserved(0);
    member.register().unwrap();
    let page = StatusPage::new();
    for view in ["?", "?pool=test&", "?pool=db&", "?pool=missing&"] {
        let running = get(&page, view).await.1;
        assert_says(&running, &[r#""refresh" content="5""#, " UTC</time>"]);
        let paused = get(&page, &format!("{view}paused")).await.1;
        assert_says(&paused, &[" UTC</time>"]);
        assert!(!paused.contains("refresh"));
        for link in paused.split("<a href=").skip(1) {
            let link = link.split_once("</a>").unwrap().0;
            assert_ne!(link.contains("paused"), link.ends_with("Resume"), "{link}");
        }
    }
    assert_says(&data(&page, "?json").await["time"], &["T", "Z"]);
}

#[tokio::test]
async fn every_name_has_a_short_link_that_leads_to_its_own_pool() {
    let _sandbox = Sandbox::new();
    let long = "é".repeat(100_000);
    let odd = [
        "..",
        "a/b?c=d&json#e",
        "100% +",
        "\"><b>",
        "\n\0",
        "twin",
        "twin",
    ];
    let names = odd
        .map(String::from)
        .into_iter()
        .chain([1, 2].map(|n| format!("{long}{n}")));
    let twin = register("twin", 100);
    let mut page = StatusPage::new().with_pool(twin);
    for (max, name) in (101..).zip(names) {
        let pool = Pool::builder(name).max(max).build().unwrap();
        page = page.with_pool(pool.clone()).with_pool(pool);
    }

    let overview = html(&page, "").await;
    assert!(!overview.contains("\"><b>\"") && !overview.contains('\0'));
    let mut sizes = Vec::new();
    for link in links(&overview) {
        assert!(link.len() < 1000 && html(&page, &link).await.len() < 20_000);
        sizes.extend(data(&page, &format!("{link}&json")).await["pool"]["max"].as_u64());
    }
    // The other tests' attributes declare pools too, none of this size.
    sizes.retain(|max| (100..110).contains(max));
    sizes.sort_unstable();
    assert_eq!(sizes, (100..110).collect::<Vec<_>>());
}

#[tokio::test]
async fn of_a_thousand_pools_the_urgent_ones_are_shown_and_the_rest_on_request() {
    let _sandbox = Sandbox::new();
    let pools = (0..1000)
        .map(|n| register(&format!("shard-{n:03}"), 1))
        .collect::<Vec<_>>();
    let _permit = pools[999].try_acquire();
    let page = StatusPage::new();
    let first = html(&page, "?find=shard").await;
    assert_eq!(
        (links(&first).len(), &*links(&first)[0]),
        (200, "?pool=shard-999")
    );
    assert_says(&first, &[r#"href="?find=shard&#38;all">Show all 1,000"#]);
    assert_eq!(links(&html(&page, "?find=shard&all").await).len(), 1000);
    assert_eq!(
        data(&page, "?find=shard&json").await["pools"][999]["name"],
        "shard-998"
    );
}

#[tokio::test]
async fn it_answers_only_reads_and_only_of_pools_that_exist() {
    let _sandbox = Sandbox::new();
    let page = StatusPage::new().with_pool(sized(1).build().unwrap());
    assert_says(&html(&page, "/?%ff&&=&pool=test").await, &["Settings"]);
    for link in [
        "?pool=%3Cb%3Eno",
        "?pool=",
        "?pool=test&nth=1",
        "?pool=test&nth=x&json",
    ] {
        let (status, body) = get(&page, link).await;
        assert_eq!(status, StatusCode::NOT_FOUND, "{link}");
        assert!(!body.contains("<b>no"));
    }
    let post = page.oneshot(Request::post("/").body(()).unwrap());
    assert_eq!(post.await.unwrap().status(), StatusCode::METHOD_NOT_ALLOWED);
}
