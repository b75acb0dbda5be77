//! `key_max`, `priority`, `deadline` and `sync`, on each shape of function.

#![deny(warnings)]

use std::future::Future;
use std::panic::catch_unwind;
use std::time::Duration;

use async_trait::async_trait;
use bulkhead_core::{Held, Pool, Reason, Rejected, bulkhead};
use futures::future::{BoxFuture, FutureExt};
use tokio::time::Instant;

#[derive(Clone)]
struct Request {
    pool: Pool,
    plan: usize,
    priority: i8,
    due: Option<Instant>,
}

impl Request {
    fn to(pool: &Pool) -> Self {
        Self {
            pool: pool.clone(),
            plan: 100,
            priority: 0,
            due: None,
        }
    }
}

type Reply = Result<(), Reason>;
type Shape = fn(Request) -> BoxFuture<'static, Reply>;

/// Gives a function every option of a call, from the request that it names.
macro_rules! guard {
    ($request:ident $(, $option:ident $(= $value:ident)?)?; $($function:tt)*) => {
        #[bulkhead(
            pool = $request.pool, key = "acme", key_max = $request.plan,
            priority = $request.priority, deadline = $request.due,
            fallback = |rejected| Err(rejected.reason()), $($option $(= $value)?)?
        )]
        $($function)*
    };
}

guard!(request; async fn in_place(request: Request) -> Reply { Ok(()) });
guard!(request, blocking; async fn blocking(request: Request) -> Reply { Ok(()) });
guard!(request, detach; async fn detached(request: Request) -> Reply { Ok(()) });
guard!(request, permit = _slot; async fn bound(request: Request) -> Reply { Ok(()) });
guard!(request, sync; fn plain(request: &Request) -> Reply { Ok(()) });

impl Request {
    guard!(self; async fn method(&self) -> Reply { Ok(()) });
}

#[async_trait]
trait Boxed {
    async fn boxed(&self) -> Reply;
}

#[async_trait]
impl Boxed for Request {
    #[bulkhead(
        pool = self.pool, key = "acme", key_max = self.plan,
        priority = self.priority, deadline = self.due,
        fallback = |rejected| Err(rejected.reason()),
    )]
    async fn boxed(&self) -> Reply {
        Ok(())
    }
}

const ASYNC: [Shape; 6] = [
    |request| in_place(request).boxed(),
    |request| blocking(request).boxed(),
    |request| detached(request).boxed(),
    |request| bound(request).boxed(),
    |request| Box::pin(async move { request.method().await }),
    |request| Box::pin(async move { Boxed::boxed(&request).await }),
];

fn every_shape() -> impl Iterator<Item = Shape> {
    let plain: Shape = |request| Box::pin(async move { plain(&request) });
    ASYNC.into_iter().chain([plain])
}

fn pool(max: usize, queue: usize) -> Pool {
    let builder = Pool::builder("calls").max(max).queue(queue);
    builder.build().unwrap()
}

#[tokio::test]
async fn each_call_is_judged_by_its_own_key_max() {
    for call in every_shape() {
        let request = Request::to(&pool(4, 0));
        let _held = request.pool.claim().key("acme").try_acquire().unwrap();
        let on_plan = |plan| Request {
            plan,
            ..request.clone()
        };
        assert_eq!(call(on_plan(1)).await, Err(Reason::KeyFull));
        assert_eq!(call(on_plan(2)).await, Ok(()));
    }
}

#[tokio::test]
async fn a_priority_below_zero_is_kept_out_of_the_headroom() {
    for call in every_shape() {
        let request = Request::to(&pool(4, 0));
        let _held = request.pool.claim().weight(3).try_acquire().unwrap();
        let at = |priority| Request {
            priority,
            ..request.clone()
        };
        assert_eq!(call(at(-1)).await, Err(Reason::Shed));
        assert_eq!(call(at(0)).await, Ok(()));
    }
}

#[tokio::test]
async fn a_higher_priority_takes_the_place_of_a_lower_one() {
    for call in ASYNC {
        let request = Request::to(&pool(1, 1));
        let held = request.pool.try_acquire().unwrap();
        let mut low = call(request.clone());
        let mut high = call(Request {
            priority: 1,
            ..request
        });
        assert_eq!((&mut low).now_or_never(), None);
        assert_eq!((&mut high).now_or_never(), None);
        drop(held);
        assert_eq!((low.await, high.await), (Err(Reason::Shed), Ok(())));
    }
}

#[tokio::test]
async fn a_call_past_its_deadline_does_not_start_though_there_is_room() {
    for call in every_shape() {
        let request = Request::to(&pool(1, 0));
        let by = |due| Request {
            due: Some(due),
            ..request.clone()
        };
        assert_eq!(call(by(Instant::now())).await, Err(Reason::TimedOut));
        assert_eq!(call(by(Instant::now() + HOUR)).await, Ok(()));
    }
}

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_the_deadline() {
    for call in ASYNC {
        let request = Request::to(&pool(1, 1));
        let _held = request.pool.try_acquire().unwrap();
        let due = Some(Instant::now() + HOUR);
        assert_eq!(
            call(Request { due, ..request }).await,
            Err(Reason::TimedOut)
        );
        assert_eq!(Some(Instant::now()), due);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_may_be_std_s_and_never_interrupts_the_body() {
    #[bulkhead(pool = pool, deadline = due, priority = -128)]
    async fn slow(pool: &Pool, due: std::time::Instant) -> Result<(), Rejected> {
        tokio::time::sleep(2 * HOUR).await;
        Ok(())
    }

    assert_eq!(
        slow(&pool(1, 0), (Instant::now() + HOUR).into_std()).await,
        Ok(())
    );
}

#[test]
fn key_max_lets_a_weight_pass_the_pools_max_per_key() {
    #[bulkhead(
        pool = "calls-plan",
        max = 9,
        max_per_key = 1,
        key = 0,
        key_max = 3,
        weight = 3,
        sync
    )]
    fn heavy() -> Result<usize, Rejected> {
        Ok(bulkhead_core::pool("calls-plan").unwrap().stats().in_use)
    }

    assert_eq!(heavy(), Ok(3));
}

#[test]
fn a_plain_function_needs_no_runtime_and_never_queues() {
    #[bulkhead(pool = "calls-plain", max = 2, queue = 8, sync)]
    fn depth() -> Result<usize, Rejected> {
        Ok(depth().map_or(1, |below| below + 1))
    }

    assert_eq!(depth(), Ok(2));
    let stats = bulkhead_core::pool("calls-plain").unwrap().stats();
    assert_eq!((stats.in_use, stats.admitted), (0, 2));
}

#[test]
fn a_plain_function_gives_its_permit_back_however_it_leaves() {
    #[bulkhead(pool = "calls-exits", max = 1, sync)]
    fn leave(how: &str) -> Result<u8, Box<dyn std::error::Error>> {
        match how {
            "return" => return Ok(0),
            "panic" => panic!("in the body"),
            _ => {}
        }
        Ok(how.parse()?)
    }

    assert!(leave("return").is_ok() && leave("?").is_err());
    assert!(catch_unwind(|| leave("panic").is_ok()).is_err());
    assert_eq!(leave("7").unwrap(), 7);
}

#[test]
fn a_plain_function_may_keep_its_permit_and_return_any_type() {
    #[bulkhead(pool = pool, sync, permit = slot, fallback = None)]
    fn open(pool: &Pool) -> Option<Held<impl Future<Output = u8>>> {
        Some(slot.hold(async { 7 }))
    }

    let pool = pool(1, 0);
    let held = open(&pool);
    assert!(held.is_some() && open(&pool).is_none());
    drop(held);
    assert!(open(&pool).is_some());
}
