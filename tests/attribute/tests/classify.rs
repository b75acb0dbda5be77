//! `classify` sees the function's value, however the body returns it.

#![deny(warnings)]

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::mpsc::{Sender, channel};

use async_trait::async_trait;
use bulkhead_core::{Outcome, Pool, Rejected, bulkhead};
use futures::future::{BoxFuture, FutureExt, ready};

#[derive(Clone, Debug, PartialEq)]
enum Failure {
    Busy,
    Upstream(u16),
}

impl From<Rejected> for Failure {
    fn from(_: Rejected) -> Self {
        Self::Busy
    }
}

impl From<u16> for Failure {
    fn from(status: u16) -> Self {
        Self::Upstream(status)
    }
}

type Reply = Result<u16, Failure>;

/// Hears each value that is classified, with the permits in use at that moment.
#[derive(Clone)]
struct Judge {
    pool: Pool,
    heard: Sender<(Reply, usize)>,
}

impl Judge {
    fn hear(&self, reply: &Reply) -> Outcome {
        self.heard
            .send((reply.clone(), self.pool.stats().in_use))
            .unwrap();
        match reply {
            Err(Failure::Upstream(429)) => Outcome::Overloaded,
            _ => Outcome::Normal,
        }
    }
}

macro_rules! bail {
    ($status:expr) => {
        return Err($status.into())
    };
}

/// Leaves the function in a different way for each status.
macro_rules! answer {
    ($status:ident) => {{
        match $status {
            204 => return Ok(204),
            429 => Err($status)?,
            500 => bail!($status),
            _ => {}
        }
        Ok($status)
    }};
}

#[bulkhead(pool = judge.pool, classify = |reply| judge.hear(reply))]
async fn in_place(judge: Judge, status: u16) -> Reply {
    ready(()).await;
    answer!(status)
}

#[bulkhead(pool = judge.pool, sync, classify = |reply| judge.hear(reply))]
fn plain(judge: &Judge, status: u16) -> Reply {
    answer!(status)
}

#[bulkhead(pool = judge.pool, blocking, classify = move |reply| judge.hear(reply))]
async fn blocking(judge: Judge, status: u16) -> Reply {
    answer!(status)
}

#[bulkhead(
    pool = judge.pool, detach, classify = move |reply| judge.hear(reply),
    fallback = { drop(judge); Err(Failure::Busy) },
)]
async fn detached(judge: Judge, status: u16) -> Reply {
    answer!(status)
}

#[bulkhead(pool = judge.pool, classify = |reply| judge.hear(reply), fallback = Err(Failure::Busy))]
fn aliased(judge: Judge, status: u16) -> BoxFuture<'static, Reply> {
    Box::pin(async move { answer!(status) })
}

#[async_trait]
trait Client {
    async fn method(&self, status: u16) -> Reply;
}

#[async_trait]
impl Client for Judge {
    #[bulkhead(pool = self.pool, classify = |reply| self.hear(reply))]
    async fn method(&self, status: u16) -> Reply {
        answer!(status)
    }
}

type Shape = fn(Judge, u16) -> BoxFuture<'static, Reply>;

const SHAPES: [Shape; 6] = [
    |judge, status| in_place(judge, status).boxed(),
    |judge, status| ready(plain(&judge, status)).boxed(),
    |judge, status| blocking(judge, status).boxed(),
    |judge, status| detached(judge, status).boxed(),
    aliased,
    |judge, status| Box::pin(async move { judge.method(status).await }),
];

fn pool() -> Pool {
    Pool::builder("classify").max(1).build().unwrap()
}

#[tokio::test]
async fn each_value_is_classified_once_under_the_permit_and_a_rejection_never() {
    let (heard, log) = channel();
    let judge = Judge {
        pool: pool(),
        heard,
    };
    let replies = [
        (200, Ok(200)),
        (204, Ok(204)),
        (429, Err(Failure::Upstream(429))),
        (500, Err(Failure::Upstream(500))),
    ];
    for call in SHAPES {
        for (status, reply) in replies.clone() {
            assert_eq!(call(judge.clone(), status).await, reply);
            assert_eq!(log.try_iter().collect::<Vec<_>>(), [(reply, 1)]);
        }
        let _held = judge.pool.try_acquire().unwrap();
        assert_eq!(call(judge.clone(), 200).await, Err(Failure::Busy));
        assert!(log.try_recv().is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_pool_hears_the_outcome() {
    for call in SHAPES {
        for (status, is_cut) in [(500, false), (429, true)] {
            let builder = Pool::builder("classify").max(16).adaptive(true);
            let (pool, (heard, _log)) = (builder.build().unwrap(), channel());
            let first = pool.stats().limit;
            let judge = Judge { pool, heard };
            for _ in 0..200 {
                assert_eq!(call(judge.clone(), status).await, Err(status.into()));
            }
            assert_eq!(judge.pool.stats().limit < first, is_cut);
        }
    }
}

#[tokio::test]
async fn a_classifier_that_panics_leaks_no_permit() {
    let (heard, _) = channel();
    let judge = Judge {
        pool: pool(),
        heard,
    };
    for call in SHAPES {
        let judge_of_call = judge.clone();
        let task = tokio::spawn(async move { call(judge_of_call, 200).await });
        assert!(task.await.unwrap_err().is_panic());
        assert_eq!(judge.pool.stats().in_use, 0);
    }
}

#[tokio::test]
async fn the_value_may_borrow_coerce_or_have_no_name() {
    thread_local!(static PRINTED: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

    fn print(value: &impl Debug) -> Outcome {
        PRINTED.with_borrow_mut(|printed| printed.push(format!("{value:?}")));
        Outcome::Ignore
    }

    #[bulkhead(pool = pool, classify = print, fallback = None)]
    async fn borrowed<'a>(pool: &Pool, bytes: &'a mut [u8]) -> Option<&'a mut u8> {
        bytes.first_mut()
    }

    #[bulkhead(pool = pool, classify = print, fallback = None, sync)]
    fn borrowed_now<'a>(pool: &Pool, bytes: &'a mut [u8]) -> Option<&'a mut u8> {
        bytes.last_mut()
    }

    #[bulkhead(pool = pool, classify = print, fallback = Box::new("busy"))]
    async fn coerced(pool: &Pool) -> Box<dyn Debug> {
        Box::new(3)
    }

    #[bulkhead(pool = pool, classify = |result| print(&result.is_ok()))]
    async fn opaque(pool: &Pool) -> Result<impl Debug, Rejected> {
        Ok(4)
    }

    #[bulkhead(pool = pool, classify = print, fallback = ())]
    async fn unit(pool: &Pool) {}

    let (pool, mut bytes) = (pool(), [1, 2]);
    borrowed(&pool, &mut bytes).await;
    borrowed_now(&pool, &mut bytes);
    coerced(&pool).await;
    opaque(&pool).await.unwrap();
    unit(&pool).await;
    assert_eq!(PRINTED.take(), ["Some(1)", "Some(2)", "3", "true", "()"]);
}
