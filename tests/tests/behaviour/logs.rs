use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use bulkhead_core::status::StatusPage;
use bulkhead_core::{Pool, Reason, Rejected, bulkhead};
use tokio::time::advance;
use tracing::{Instrument, info_span};

use crate::support::*;

/// What `tracing` logged on this thread.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    fn capture() -> (Self, tracing::subscriber::DefaultGuard) {
        // With a single subscriber, `tracing` caches each event's interest from whichever thread
        // reaches it first, which may be another test's.
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry());
        let log = Self::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt()
            .without_time()
            .with_ansi(false)
            .with_writer(move || writer.clone());
        (log, tracing::subscriber::set_default(subscriber.finish()))
    }

    fn lines(&self) -> Vec<String> {
        let text = String::from_utf8(self.0.lock().unwrap().clone()).unwrap();
        text.lines().map(|line| line.trim().to_owned()).collect()
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_spell_of_rejections_is_logged_once_at_its_start_and_once_at_its_end() {
    let (log, _guard) = Log::capture();
    let pool = Pool::builder("a\nb").max(1).build().unwrap();
    let started = r#"WARN bulkhead: pool started rejecting pool="a\nb" reason=Full"#;
    let recovered = r#"INFO bulkhead: pool recovered pool="a\nb" rejected=200"#;
    for spell in 0..2 {
        for _ in 0..100 {
            let permit = pool.try_acquire().unwrap();
            assert!(pool.try_acquire().is_err() && pool.try_acquire().is_err());
            assert_eq!(log.lines()[2 * spell..], [started]);
            drop(permit);
            advance(ms(4999)).await;
        }
        advance(ms(1)).await;
        assert_eq!((load(&pool), log.lines().len()), ((0, 0), 2 * spell + 1));
        drop(pool.try_acquire());
        assert_eq!(log.lines()[2 * spell..], [started, recovered]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_gives_the_first_reason() {
    let (log, _guard) = Log::capture();
    let (pool, _permit) = full(sized(1).queue(1).max_wait(ms(1)));
    assert!(pool.acquire().await.is_err());
    assert_says(&log.lines()[0], &["reason=TimedOut"]);
}

#[tokio::test]
async fn the_callers_span_follows_spawn_detach_and_blocking() {
    fn span() -> Option<&'static str> {
        tracing::Span::current()
            .metadata()
            .map(tracing::Metadata::name)
    }

    #[bulkhead(pool = pool, detach)]
    async fn detached(pool: Pool) -> Result<Option<&'static str>, Rejected> {
        Ok(span())
    }

    #[bulkhead(pool = pool, blocking)]
    async fn blocking(
        pool: Pool,
        logger: tracing::Dispatch,
    ) -> Result<Option<&'static str>, Rejected> {
        // The test's subscriber is not the global one.
        Ok(tracing::dispatcher::with_default(&logger, span))
    }

    let (_log, _guard) = Log::capture();
    let (pool, logger) = (
        sized(1).build().unwrap(),
        tracing::dispatcher::get_default(Clone::clone),
    );
    let calls = async {
        let job = pool.spawn(async { span() }).unwrap();
        [
            job.await,
            detached(pool.clone()).await,
            blocking(pool, logger).await,
        ]
    };
    assert_eq!(
        calls
            .instrument(info_span!("request"))
            .await
            .map(Result::unwrap),
        [Some("request"); 3]
    );
}

#[tokio::test(start_paused = true)]
async fn a_tracked_pool_names_its_oldest_holder_but_not_its_key() {
    let (log, _guard) = Log::capture();
    let pool = sized(2).track(true).build().unwrap();
    let (_oldest, line) = (pool.claim().key("secret").try_acquire(), line!());
    advance(ms(1500)).await;
    let _newer = pool.try_acquire();
    assert!(pool.try_acquire().is_err());
    let site = format!("{}:{line}", file!());
    let end = format!("reason=Full oldest_holder={site:?} held_for=1.5s");
    assert!(log.lines()[0].ends_with(&end), "{:?}", log.lines());
}

#[tokio::test(start_paused = true)]
async fn recovery_counts_from_the_last_rejection_however_long_the_pool_is_then_left_alone() {
    let (log, _guard) = Log::capture();
    let (pool, permit) = full(sized(1));
    for _ in 0..3 {
        assert!(pool.try_acquire().is_err());
    }
    advance(ms(60_000)).await;
    drop(permit);
    drop(pool.try_acquire());
    assert_says(&log.lines()[1], &["pool recovered", "rejected=3"]);
}

#[tokio::test(start_paused = true)]
async fn a_members_waiter_that_another_pools_operation_rejects_is_logged_then() {
    let (_sandbox, (log, _guard)) = (bulkhead_testing::Sandbox::new(), Log::capture());
    let parent = Pool::builder("total").max(1).register().unwrap();
    let member = |name| {
        Pool::builder(name)
            .parent("total")
            .reserved(0)
            .max(1)
            .queue(1)
    };
    let [holder, late, shrunk] = [
        member("holder"),
        member("late").max_wait(ms(5)),
        member("shrunk"),
    ]
    .map(|pool| pool.register().unwrap());
    let (permit, _unpolled) = (holder.try_acquire(), late.enqueue());
    advance(ms(5)).await;
    drop(permit);
    assert_says(&log.lines()[0], &["pool=\"late\" reason=TimedOut"]);

    let _calls = (holder.try_acquire(), shrunk.enqueue());
    parent.set_max(0);
    assert_says(&log.lines()[1], &["pool=\"shrunk\" reason=Full"]);
}

#[tokio::test]
async fn a_member_that_can_never_borrow_rejects_its_waiters_and_says_so_once() {
    let _sandbox = bulkhead_testing::Sandbox::new();
    let (log, _guard) = Log::capture();
    let parent = Pool::builder("total").max(6).register().unwrap();
    let member = |name, reserved| {
        let pool = Pool::builder(name).parent("total").reserved(reserved);
        pool.max(6).queue(9).register().unwrap()
    };
    let (rich, poor) = (member("rich", 5), member("poor", 0));
    let warnings = || log.lines().join("\n").matches("reserves nothing").count();
    assert_eq!(warnings(), 0);
    for total in [5, 4] {
        let (permit, waiter) = (poor.try_acquire().unwrap(), poor.enqueue().unwrap());
        parent.set_max(total);
        drop(permit);
        assert_eq!(reason(ready(waiter)), Reason::ParentFull);
        assert_eq!(reason(poor.enqueue()), Reason::ParentFull);
        assert!(rich.try_acquire().is_ok());
        assert_eq!(warnings(), 1);
        parent.set_max(6);
    }
    member("rich", 6);
    member("newly poor", 0);
    assert_eq!(warnings(), 2);
}

#[test]
fn a_key_rate_without_its_window_does_nothing_and_warns_once() {
    let (log, _guard) = Log::capture();
    let pool = sized(1).build().unwrap();
    for _ in 0..3 {
        assert!(pool.claim().key_rate(0).key_budget(0).try_acquire().is_ok());
    }
    let [rate, budget] = &log.lines()[..] else {
        panic!("{:?}", log.lines());
    };
    assert_says(rate, &["WARN", "`key_rate`", "`rate_per_key`"]);
    assert_says(budget, &["WARN", "`key_budget`", "`budget_per_key`"]);
}

#[test]
fn a_status_page_says_once_that_it_needs_timers() {
    let (log, _guard) = Log::capture();
    let (page, pool) = (StatusPage::new(), sized(1).build().unwrap());
    for _ in 0..2 {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        runtime.unwrap().block_on(async {
            for _ in 0..2 {
                page.watch_pool(&pool);
                tokio::task::yield_now().await;
            }
        });
    }
    let lines = log.lines();
    assert_eq!(lines.len(), 1, "{lines:?}");
    assert_says(&lines[0], &["WARN", "status page", "`enable_time`"]);
}
