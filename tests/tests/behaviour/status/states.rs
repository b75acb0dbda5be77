//! What the page says of a pool, and that it knows it.

use bulkhead_core::__private::limit::{Clock, FleetShare, Limiter, Target};
use tokio::runtime::{Builder, Handle};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn reject(pool: &Pool, calls: usize) {
    for _ in 0..calls {
        assert!(pool.claim().weight(1000).try_acquire().is_err());
    }
}

async fn state(page: &StatusPage) -> Value {
    row(page).await["state"].take()
}

/// Makes the pool report these figures, as if it had a cap across replicas.
pub fn join_fleet(pool: &Pool, figures: FleetShare) {
    struct Reports(FleetShare);

    impl Limiter for Reports {
        fn share(&self, _: &Clock) -> Option<FleetShare> {
            Some(self.0.clone())
        }
    }

    Target::of(pool).attach(Reports(figures)).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_flood_shows_at_the_first_look_in_an_hour() {
    let _sandbox = Sandbox::new();
    let pool = sized(1).build().unwrap();
    let page = showing(&pool);
    reject(&pool, 7);
    sleep(3601 * SECOND).await;
    reject(&pool, 250);
    let row = row(&page).await;
    assert_eq!(row["state"], "rejecting");
    assert_eq!([&row["recently_rejected"], &row["rejected"]], [250, 257]);
    let explained = "Oversized 257 <em>+250</em> <i>in 16 s</i>";
    assert_says(
        &html(&page, "").await,
        &[explained, "too heavy or costly ever to fit"],
    );
}

#[tokio::test(start_paused = true)]
async fn the_state_does_not_depend_on_when_anyone_last_looked() {
    let _sandbox = Sandbox::new();
    for (seconds, expected) in [(14, "rejecting"), (21, "ok"), (108, "ok")] {
        let pool = sized(1).build().unwrap();
        let [watched, unopened] = [(); 2].map(|()| showing(&pool));
        reject(&pool, 10);
        for _ in 0..seconds {
            state(&watched).await;
            sleep(SECOND).await;
        }
        assert_eq!(
            [state(&watched).await, state(&unopened).await],
            [expected; 2]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn rejections_of_unknown_age_are_neither_ok_nor_recent() {
    let _sandbox = Sandbox::new();
    let pool = sized(1).register().unwrap();
    reject(&pool, 1);
    let page = StatusPage::new();
    assert_eq!(state(&page).await, "unknown");
    assert_eq!(row(&page).await["recently_rejected"], Value::Null);
    sleep(6 * SECOND).await;
    assert_eq!(state(&page).await, "ok");

    // A jump in time is a runtime that was stalled, so that the page missed its readings.
    advance(100 * SECOND).await;
    assert_eq!(state(&page).await, "ok");
    reject(&pool, 1);
    advance(100 * SECOND).await;
    assert_eq!(state(&page).await, "unknown");
    reject(&pool, 1);
    assert_eq!(state(&page).await, "rejecting");
}

#[tokio::test(start_paused = true)]
async fn its_task_ends_with_its_last_clone() {
    let _sandbox = Sandbox::new();
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let page = StatusPage::new();
    let clone = page.clone();
    drop(page);
    sleep(60 * SECOND).await;
    html(&clone, "").await;
    assert_eq!(tasks(), 1);
    drop(clone);
    sleep(ms(1)).await;
    assert_eq!(tasks(), 0);
}

#[test]
fn a_page_made_outside_any_runtime_follows_the_one_that_serves_it() {
    let pool = sized(1).build().unwrap();
    let page = showing(&pool);
    for _ in 0..2 {
        let mut runtime = Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            state(&page).await;
            assert_eq!(runtime.metrics().num_alive_tasks(), 1);
        });
    }
}

#[test]
fn it_works_on_a_runtime_without_timers_and_gets_its_task_on_one_with() {
    let pool = sized(1).build().unwrap();
    let page = showing(&pool);
    let runtime = Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        state(&page).await;
        tokio::task::yield_now().await;
        reject(&pool, 1);
        assert_eq!(state(&page).await, "rejecting");
        assert_eq!(runtime.metrics().num_alive_tasks(), 0);
    });

    let mut runtime = Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        state(&page).await;
        sleep(3601 * SECOND).await;
        reject(&pool, 250);
        assert_eq!(row(&page).await["recently_rejected"], 250);
    });
}

#[tokio::test]
async fn a_closed_pool_drains_and_is_then_closed_and_so_are_its_members() {
    let _sandbox = Sandbox::new();
    let parent = register("db", 9);
    let pool = sized(2)
        .queue(5)
        .parent("db")
        .reserved(0)
        .register()
        .unwrap();
    let page = StatusPage::new();
    let permit = pool.try_acquire().unwrap();
    parent.close();
    assert_eq!(state(&page).await, "draining");
    drop(permit);
    assert_eq!(state(&page).await, "closed");

    assert_eq!(reason(pool.try_acquire()), Reason::Closed);
    assert_eq!(state(&page).await, "closed");
    assert_says(&html(&page, "").await, &["2 rejecting", "2 closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_shown_with_its_time_left_until_it_ends() {
    let _sandbox = Sandbox::new();
    let parent = register("db", 9);
    let pool = sized(1).parent("db").reserved(0).register().unwrap();
    let page = StatusPage::new();
    parent.pause(60 * SECOND);
    assert_eq!(reason(pool.try_acquire()), Reason::Paused);
    sleep(10 * SECOND).await;
    assert_eq!(state(&page).await, "paused");
    assert_eq!(row(&page).await["paused_seconds"], 50.0);
    assert_eq!(pool.snapshot().paused_for, Some(50 * SECOND));
    assert_says(
        &html(&page, "").await,
        &["2 paused", "no call starts for 50 s"],
    );
    sleep(50 * SECOND).await;
    assert_eq!(state(&page).await, "ok");
    assert_eq!(pool.snapshot().paused_for, None);
}

#[tokio::test(start_paused = true)]
async fn each_allowance_is_shown_with_its_use_and_one_that_is_used_up_is_not_ok() {
    let _sandbox = Sandbox::new();
    let builder = sized(9).rate(40, SECOND).budget(9000, 60 * SECOND);
    let pool = builder.rate_per_key(5, SECOND).build().unwrap();
    let page = showing(&pool);
    drop(pool.claim().key("acme").cost(9000).try_acquire().unwrap());
    assert_eq!(state(&page).await, "limited");
    let shown = [
        "<b>1</b> of 40/s",
        "<b>9,000</b> of 9,000/min",
        "rate per key: 5/s",
        "1 key charged",
    ];
    assert_says(&html(&page, "").await, &shown);

    sleep(2 * SECOND).await;
    let expected = json!([
        { "setting": "rate", "count": 40, "window_seconds": 1.0, "used": 0 },
        { "setting": "budget", "count": 9000, "window_seconds": 60.0, "used": 9000 },
    ]);
    assert_eq!(row(&page).await["allowances"], expected);
    let budget = pool.snapshot().allowances[1];
    assert_eq!((budget.setting, budget.used), ("budget", 9000));
    sleep(60 * SECOND).await;
    assert_eq!(state(&page).await, "ok");
}

#[tokio::test]
async fn the_pool_that_rejects_most_comes_first() {
    let _sandbox = Sandbox::new();
    let page = StatusPage::new();
    for (name, calls) in [("p-a", 1), ("p-b", 0), ("p-c", 30), ("p-d", 2)] {
        reject(&register(name, 1), calls);
    }
    let order = ["p-c", "p-d", "p-a", "p-b"].map(|name| format!("?pool={name}"));
    assert_eq!(links(&html(&page, "?find=p-").await), order);
}

#[tokio::test]
async fn the_headline_says_that_redis_is_lost_and_why() {
    let _sandbox = Sandbox::new();
    register("bystander", 1);
    let pool = sized(4).build().unwrap();
    let problem = Some("<b>WRONGPASS".into());
    join_fleet(
        &pool,
        FleetShare {
            problem,
            ..FleetShare::default()
        },
    );
    let page = showing(&pool);
    reject(&pool, 1);

    for view in ["", "?pool=test", "?pool=bystander", "?find=nothing"] {
        let headline = [
            "<title>Redis is lost",
            "Redis is lost:</b> <bdi>&#60;b&#62;WRONGPASS",
        ];
        assert_says(&html(&page, view).await, &headline);
    }
    assert!(!html(&page, "").await.contains("held by other"));
    let row = row(&page).await;
    assert_eq!(row["state"], "unreachable");
    assert_eq!(row["fleet"]["problem"], "<b>WRONGPASS");
}

#[tokio::test]
async fn each_of_a_fleets_permits_is_accounted_for_in_words() {
    let _sandbox = Sandbox::new();
    for (usable, state, free) in [
        (20, "ok", "<b>8</b> free"),
        (13, "recovering", "<b>7</b> held back"),
    ] {
        let pool = sized(4).rate(40, 3600 * SECOND).build().unwrap();
        let figures = FleetShare {
            cap: 20,
            usable,
            held: 3,
            held_by_others: 5,
            held_by_silent: 4,
            recovering: usable < 20,
            connected: true,
            ..FleetShare::default()
        };
        join_fleet(&pool, figures);
        let _permit = pool.try_acquire().unwrap();
        let page = showing(&pool);
        let shown = html(&page, "").await;
        assert_says(
            &shown,
            &["<b>1</b> in use here", "<b>2</b> spare here", free],
        );
        assert_says(
            &shown,
            &["<b>5</b> held by other", "<b>4</b> held by silent"],
        );
        assert_says(&shown, &["<b>1</b> of 40/h", "<i>rate here</i>"]);
        assert!(!shown.contains("Redis is lost"));
        let row = row(&page).await;
        assert_eq!(row["state"], state);
        assert_eq!(
            ["cap", "held", "spare"].map(|name| &row["fleet"][name]),
            [20, 3, 2]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_chart_has_the_last_five_minutes() {
    let _sandbox = Sandbox::new();
    let pool = sized(5).build().unwrap();
    let page = showing(&pool);
    sleep(SECOND).await;
    reject(&pool, 999);
    sleep(400 * SECOND).await;
    let permit = pool.claim().weight(2).try_acquire().unwrap();
    reject(&pool, 30);
    sleep(60 * SECOND).await;
    drop(permit);
    pool.set_max(1);
    sleep(39 * SECOND + ms(500)).await;

    let history = data(&page, "?json&pool=test").await["history"].take();
    let fields = ["to_seconds_ago", "in_use", "limit", "rejected"];
    let spans = history.as_array().unwrap().iter();
    let spans: Vec<_> = spans
        .map(|span| fields.map(|name| span[name].as_f64().unwrap()))
        .collect();
    let expected = [
        [100.5, 0.0, 5.0, 0.0],
        [95.5, 2.0, 5.0, 30.0],
        [40.5, 2.0, 5.0, 0.0],
        [0.5, 0.0, 1.0, 0.0],
        [0.0, 0.0, 1.0, 0.0],
    ];
    assert_eq!(spans, expected);
    let (rejections, limit) = (
        r#"d="M200 40V29H205V40""#,
        r#"d="M0 1H200M200 1H205M205 1H260M260 21H300"#,
    );
    assert_says(
        &html(&page, "").await,
        &[rejections, limit, "at most 2 in use, and 30 rejected"],
    );
}
