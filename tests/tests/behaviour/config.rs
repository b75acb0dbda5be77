use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bulkhead_core::{Config, ConfigError, Pool, Reason, Rejected, UNLIMITED, bulkhead};
use bulkhead_testing::Sandbox;
use tokio::time::{Instant, timeout};

use crate::support::*;

#[bulkhead(pool = "configured", max = 2)]
async fn call() -> Result<(), Rejected> {
    tokio::task::yield_now().await;
    Ok(())
}

fn apply(file: &str) -> Result<(), ConfigError> {
    Config::from_toml(file)?.apply()
}

fn configured() -> Pool {
    bulkhead_core::pool("configured").unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_kept_sample_reads_as_it_always_has() {
    let _sandbox = Sandbox::new();
    let [email, payments, trial, db] = ["email", "payments.v2", "trial", "db"].map(|name| {
        Pool::builder(name)
            .max(3)
            .queue(1)
            .max_wait(ms(1))
            .register()
            .unwrap()
    });
    let exports = Pool::builder("exports")
        .parent("db")
        .reserved(1)
        .register()
        .unwrap();
    apply(include_str!("../settings-format-1.toml")).unwrap();
    let sizes = [&email, &payments, &trial, &db, &exports].map(|pool| pool.stats().max);
    assert_eq!(sizes, [8, UNLIMITED, 1, 1000, 1000]);

    let _held = ["a", "b"].map(|key| email.claim().key(key).weight(4).try_acquire().unwrap());
    assert_eq!(reason(email.claim().weight(5).enqueue()), Reason::Oversized);
    let mut waiting: Vec<_> = (0..3).flat_map(|_| email.enqueue()).collect();
    assert_eq!(waiting.len(), 2);
    waiting.extend((0..99).flat_map(|key| email.claim().key(key).enqueue()));
    let start = Instant::now();
    assert_eq!(
        (waiting.len(), reason(waiting.remove(0).await)),
        (32, Reason::TimedOut)
    );
    assert_eq!(start.elapsed(), ms(250));

    let _most = payments
        .claim()
        .weight((1 << 47) - 1)
        .try_acquire()
        .unwrap();
    let mut waiting: Vec<_> = (0..99).map(|_| payments.enqueue().unwrap()).collect();
    assert!(
        timeout(Duration::from_secs(1 << 20), waiting.remove(0))
            .await
            .is_err()
    );

    let _over = [trial.try_acquire().unwrap(), trial.try_acquire().unwrap()];
    assert!(exports.claim().weight(5).try_acquire().is_ok());
    assert_eq!(
        reason(exports.claim().weight(6).try_acquire()),
        Reason::Oversized
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved_or_typed() {
    let clean = Config::from_toml("[pools.a]\nmax = 8\nmax_wait = \"1500ms\"\n").unwrap();
    let variants = [
        "\u{feff}[pools.a]\r\nmax = 8\r\nmax_wait = \"1500ms\"\r\n",
        "pools = { a = { max_wait = \"1.5s\", max = 8 } }",
        "[pools]\na = { max = \"8\", max_wait = '1500 ms' }",
        "pools.a.max = +8 # note\n\tpools.\"a\".max_wait = \" 1s 500ms \"",
    ];
    for variant in variants {
        assert_eq!(Config::from_toml(variant).unwrap(), clean, "{variant}");
    }
    assert_eq!(Config::from_toml("").unwrap(), Config::default());
}

#[test]
fn a_config_can_be_a_section_of_other_settings() {
    #[derive(Debug, serde::Deserialize)]
    struct App {
        bulkheads: Config,
    }
    let read = |max| {
        serde_json::from_str::<App>(&format!(
            r#"{{"bulkheads": {{"pools": {{"a": {{"max": {max}}}}}}}}}"#
        ))
    };
    assert_eq!(
        read("8").unwrap().bulkheads,
        Config::from_toml("pools.a.max = 8").unwrap()
    );
    assert_says(&read("-8").unwrap_err(), &["pool \"a\"", "`max = -8`"]);
}

#[tokio::test]
async fn a_bad_file_names_the_pool_the_setting_and_the_fix_and_changes_nothing() {
    let _sandbox = Sandbox::new();
    Pool::builder("total").max(5).register().unwrap();
    Pool::builder("bad")
        .parent("total")
        .reserved(1)
        .max(9)
        .register()
        .unwrap();
    apply("pools.configured.max = 3").unwrap();
    let cases = [
        ("max = -1", "`max = -1`", "a whole number"),
        ("max = 8.0", "`max = 8.0`", "a whole number"),
        ("max = [8]", "`max = <array>`", "a whole number"),
        ("max = true", "`max = true`", "a whole number"),
        ("max = \"8\\nx\"", "`max = \"8\\nx\"`", "\"unlimited\""),
        ("max = unlimited", "max = unlimited", "in quotes"),
        ("max = 1\nmax = 2", "max = 2", "each setting once"),
        (
            "queue = 1\nmax_wait = 250",
            "`max_wait = 250`",
            "a number and a unit",
        ),
        (
            "queue = 1\nmax_wait = \"250\"",
            "`max_wait = \"250\"`",
            "a number and a unit",
        ),
        (
            "queue = 1\nmax_wait = \"0\"",
            "`max_wait = \"0\"`",
            "a number and a unit",
        ),
        (
            "max_wait = '18446744073709551615s 1000ms'",
            "`max_wait = ",
            "a number and a unit",
        ),
        ("max_wait = 250ms", "max_wait = 250ms", "in quotes"),
        (
            "max_wait = \"1s\"",
            "`max_wait = \"1s\"`",
            "set `queue` above 0",
        ),
        (
            "max-wait = \"1s\"",
            "\"max-wait\"",
            "did you mean \"max_wait\"?",
        ),
        (
            "zzz = 1",
            "\"zzz\" in the settings file; use",
            "one of max, queue,",
        ),
        ("v2.max = 1", "\"v2\"", "in quotes if it has a dot"),
        ("parent = \"x\"", "`parent = \"x\"`", "remove it here"),
        ("enforce = 0", "`enforce = 0`", "true or false"),
        ("enforce = false", "`enforce = false`", "remove `enforce`"),
        (
            "reserved = \"unlimited\"",
            "`reserved = \"unlimited\"`",
            "a whole number",
        ),
        (
            "reserved = 6",
            "`reserved = 6` in the settings file",
            "raise its `max`",
        ),
    ];
    for (lines, setting, fix) in cases {
        let file = format!("[pools.configured]\nmax = 4\n[pools.bad]\n{lines}\n[pools.total]");
        assert_says(&apply(&file).unwrap_err(), &["\"bad\"", setting, fix]);
        assert_eq!(configured().stats().max, 3);
    }
    let others = [
        ("[pools.confgured]", "did you mean \"configured\"?"),
        ("[pool.configured]", "`[pools.NAME]`"),
        ("pools.configured = 4", "not a table"),
        ("pools.total.queue = 4", "set it on a member"),
        (&"#".repeat((1 << 20) + 1), "the limit is 1 MiB"),
    ];
    for (file, fix) in others {
        assert_says(&apply(file).unwrap_err(), &[fix]);
    }
    assert!(Config::from_toml(&"#".repeat(1 << 20)).is_ok());
    let all_at_once = apply("pools.a.max = -1\npools.b.quue = 1").unwrap_err();
    assert_eq!(all_at_once.to_string().lines().count(), 2);
}

#[tokio::test]
async fn each_source_overrides_the_weaker_and_set_max_holds_until_max_is_set_again() {
    let _sandbox = Sandbox::new();
    let max = || configured().stats().max;
    let register = |max| Pool::builder("configured").max(max).register().unwrap();
    register(3);
    apply("pools.configured.max = 4").unwrap();
    register(5);
    assert_eq!(max(), 4);

    configured().set_max(6);
    Pool::builder("configured").queue(1).register().unwrap();
    assert_eq!(max(), 6);
    apply("pools.configured.max = 4").unwrap();
    assert_eq!(max(), 4);

    configured().set_max(6);
    apply("pools.configured.queue = 2").unwrap();
    assert_eq!(max(), 5);
    configured().set_max(1);
    apply("").unwrap();
    assert_eq!(max(), 1);
    register(7);
    assert_eq!(max(), 7);
}

#[tokio::test]
async fn a_file_can_switch_off_a_queue_that_has_a_deadline_in_the_code() {
    let _sandbox = Sandbox::new();
    let pool = sized(1).queue(1).max_wait(ms(5)).register().unwrap();
    let (permit, waiter) = (pool.try_acquire(), pool.enqueue().unwrap());
    assert!(apply("pools.test = { queue = 0, max_wait = '1s' }").is_err());
    apply("pools.test = { queue = 0, max_wait = 'unlimited' }").unwrap();
    apply("pools.test.queue = 0").unwrap();
    assert_eq!(
        (reason(pool.enqueue()), load(&pool)),
        (Reason::Full, (1, 1))
    );
    drop((permit, waiter));
}

#[tokio::test]
async fn a_change_of_the_key_limit_applies_to_holders_and_waiters() {
    let _sandbox = Sandbox::new();
    let pool = sized(3).queue(9).register().unwrap();
    let claim = |weight| pool.claim().key("a").weight(weight).enqueue().unwrap();
    let (_held, [heavy, mut light, mut last]) = (claim(2), [3, 2, 1].map(claim));
    apply("pools.test = { max = 9, max_per_key = 2 }").unwrap();
    assert_eq!(reason(ready(heavy)), Reason::Oversized);
    assert!(poll(&mut light).is_pending());
    apply("pools.test = { max = 9, max_per_key = 4 }").unwrap();
    let _light = ready(light).unwrap();
    assert!(poll(&mut last).is_pending());
}

#[tokio::test]
async fn reserves_move_between_members_in_one_step() {
    let _sandbox = Sandbox::new();
    Pool::builder("total").max(4).register().unwrap();
    let [a, b] = [("a", 3), ("b", 1)].map(|(name, n)| {
        Pool::builder(name)
            .parent("total")
            .reserved(n)
            .max(4)
            .register()
            .unwrap()
    });
    apply("pools.a.reserved = 1\npools.b.reserved = 3").unwrap();
    assert_eq!([&a, &b].map(|pool| exhaust(pool).0.len()), [1, 3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_under_load_lose_no_permit_and_no_waiter() {
    static DONE: AtomicBool = AtomicBool::new(false);
    let _sandbox = Sandbox::new();
    Pool::builder("configured")
        .queue(UNLIMITED)
        .register()
        .unwrap();
    let caller = |_| {
        tokio::spawn(async {
            let mut calls = 0;
            while !DONE.load(SeqCst) {
                call().await.unwrap();
                calls += 1;
            }
            calls
        })
    };
    let callers: Vec<_> = (0..16).map(caller).collect();
    let changes = [
        "max = 20",
        "max = 1",
        "max_per_key = 1, queue_per_key = 16",
        "enforce = false",
        "",
    ];
    for change in changes.iter().cycle().take(500) {
        apply(&format!("pools.configured = {{ {change} }}")).unwrap();
    }
    DONE.store(true, SeqCst);
    let calls: u64 = futures::future::try_join_all(callers)
        .await
        .unwrap()
        .iter()
        .sum();
    let stats = configured().stats();
    assert_eq!(
        (stats.admitted + stats.would_reject, load(&configured())),
        (calls, (0, 0))
    );
}
