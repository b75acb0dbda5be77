//! The attribute on every shape of function. Pedantic clippy reads these expansions too.

#![deny(warnings)]

use std::cell::RefCell;
use std::fmt::{Debug, Display};
use std::future::{Future, pending};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use bulkhead_core::{Held, Pool, Reason, Rejected, bulkhead};
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{BoxFuture, ready};

type Outcome<T = usize> = Result<T, Rejected>;

fn pool(max: usize) -> Pool {
    Pool::builder("shapes").max(max).build().unwrap()
}

fn in_use(pool: &Pool) -> usize {
    pool.stats().in_use
}

/// The call gives the permits in use, so 1 means that its body ran under one.
#[track_caller]
fn assert_guarded(pool: &Pool, call: impl AsyncFn() -> Outcome) {
    assert_eq!((block_on(call()), in_use(pool)), (Ok(1), 0));
    let _permit = pool.try_acquire().unwrap();
    assert_eq!(block_on(call()).unwrap_err().reason(), Reason::Full);
}

#[derive(Clone)]
struct Client {
    pool: Pool,
}

impl Client {
    #[bulkhead(pool = self.pool)]
    async fn by_ref(&self) -> Outcome {
        Ok(in_use(&self.pool))
    }

    #[bulkhead(pool = &self.pool)]
    async fn by_mut(&mut self) -> Outcome {
        self.pool = self.pool.clone();
        Ok(in_use(&self.pool))
    }

    #[bulkhead(pool = self.pool)]
    async fn by_value(self) -> Outcome {
        let Self { pool } = self;
        Ok(in_use(&pool))
    }

    #[bulkhead(pool = self.pool)]
    async fn by_pin(self: Pin<Box<Self>>) -> Outcome {
        Ok(in_use(&self.pool))
    }

    #[bulkhead(pool = self.pool)]
    async fn not_send(self: Rc<Self>) -> Outcome {
        ready(()).await;
        Ok(in_use(&self.pool))
    }

    #[bulkhead(pool = self.pool, blocking)]
    async fn by_arc(self: Arc<Self>, check: fn(&str) -> bool, _: &'static str) -> Outcome {
        let nested = async { ready(check("")).await };
        assert!(nested.now_or_never().unwrap());
        Ok(in_use(&self.pool))
    }

    #[bulkhead(pool = self.pool)]
    async fn borrowed(&self) -> Outcome<&str> {
        Ok(self.pool.name())
    }
}

#[test]
fn methods_work_with_every_receiver() {
    let client = Client { pool: pool(1) };
    assert_guarded(&client.pool, || client.by_ref());
    assert_guarded(&client.pool, async || client.clone().by_mut().await);
    assert_guarded(&client.pool, || client.clone().by_value());
    assert_guarded(&client.pool, || Box::pin(client.clone()).by_pin());
    assert_guarded(&client.pool, || Rc::new(client.clone()).not_send());
    assert_guarded(&client.pool, || {
        Arc::new(client.clone()).by_arc(str::is_empty, "")
    });
    assert_eq!(block_on(client.borrowed()), Ok("shapes"));
}

trait Native {
    fn pool(&self) -> &Pool;

    async fn required(&self) -> Outcome;

    #[bulkhead(pool = self.pool())]
    async fn provided(&self) -> Outcome {
        Ok(in_use(self.pool()))
    }
}

impl Native for Client {
    fn pool(&self) -> &Pool {
        &self.pool
    }

    #[bulkhead(pool = self.pool)]
    async fn required(&self) -> Outcome {
        Ok(in_use(&self.pool))
    }
}

#[async_trait]
trait Boxed {
    async fn boxed(&self, key: &str) -> Outcome;
    async fn boxed_work(self: Arc<Self>) -> Outcome;
    async fn coerced(&self) -> Box<dyn Display>;
    async fn unit(&self);
}

#[async_trait]
impl Boxed for Client {
    #[bulkhead(pool = self.pool, key = key)]
    async fn boxed(&self, key: &str) -> Outcome {
        Ok(in_use(&self.pool))
    }

    #[bulkhead(pool = self.pool, blocking)]
    async fn boxed_work(self: Arc<Self>) -> Outcome {
        Ok(in_use(&self.pool))
    }

    #[bulkhead(pool = self.pool, fallback = Box::new("busy"))]
    async fn coerced(&self) -> Box<dyn Display> {
        Box::new(1)
    }

    #[bulkhead(pool = self.pool, fallback = ())]
    async fn unit(&self) {
        assert_eq!(in_use(&self.pool), 1);
    }
}

#[test]
fn trait_methods_work_natively_and_under_async_trait() {
    let client = Client { pool: pool(1) };
    let object: Arc<dyn Boxed> = Arc::new(client.clone());
    assert_guarded(&client.pool, || client.required());
    assert_guarded(&client.pool, || client.provided());
    assert_guarded(&client.pool, || object.boxed("key"));
    assert_guarded(&client.pool, || Arc::clone(&object).boxed_work());
    block_on(object.unit());
    assert_eq!(block_on(object.coerced()).to_string(), "1");
    client.pool.close();
    assert_eq!(block_on(object.coerced()).to_string(), "busy");
}

#[test]
fn a_function_may_end_in_an_async_block_and_what_precedes_it_has_no_permit() {
    #[bulkhead(pool = pool)]
    fn bare(pool: &Pool) -> impl Future<Output = Outcome> + '_ {
        let before = in_use(pool);
        async move { Ok(before + in_use(pool)) }
    }

    #[bulkhead(pool = pool)]
    fn pinned(pool: &Pool) -> BoxFuture<'_, Outcome> {
        std::boxed::Box::pin(async { Ok(in_use(pool)) })
    }

    #[bulkhead(pool = owned, blocking)]
    fn prepared(pool: &Pool) -> impl Future<Output = Outcome> {
        let owned = pool.clone();
        async move { Ok(in_use(&owned)) }
    }

    let pool = pool(1);
    assert_guarded(&pool, || bare(&pool));
    assert_guarded(&pool, || pinned(&pool));
    assert_guarded(&pool, || prepared(&pool));
}

#[test]
fn generics_patterns_cfgs_and_inner_attributes_are_kept() {
    #[bulkhead(pool = pool)]
    async fn awkward<'a, T, const N: usize>(
        pool: impl std::borrow::Borrow<Pool> + 'a,
        (first, mut second): (&'a T, usize),
        #[cfg(any())] missing: Missing,
        [_, ..]: [&'a u8; 2],
    ) -> Outcome<impl Debug + 'a>
    where
        T: Debug + ?Sized,
    {
        //! An inner doc comment.
        #![allow(unused_variables)]
        let unused = ();
        second += N;
        Ok((first, second))
    }

    let result = block_on(awkward::<_, 2>(pool(1), ("a", 1), [&0, &0])).unwrap();
    assert_eq!(format!("{result:?}"), "(\"a\", 3)");
}

#[test]
fn a_pool_expression_is_anything_that_borrows_as_a_pool() {
    static LAZY: LazyLock<Pool> = LazyLock::new(|| pool(1));

    #[bulkhead(pool = LAZY)]
    async fn lazy() -> Outcome {
        Ok(in_use(&LAZY))
    }

    #[bulkhead(pool = Arc::new(LAZY.clone()))]
    async fn temporary() -> Outcome {
        Ok(in_use(&LAZY))
    }

    assert_guarded(&LAZY, lazy);
    assert_guarded(&LAZY, temporary);
}

#[test]
fn macro_rules_fragments_keep_their_meaning() {
    macro_rules! define {
        ($name:literal, $sum:expr, $wait:literal, $output:ty, $argument:ident, $body:block) => {
            #[bulkhead(pool = $name, max = $sum * 2, queue = 1, max_wait = $wait, weight = $argument)]
            async fn whole($argument: usize) -> $output $body

            #[bulkhead(pool = $name)]
            async fn inside() -> $output {
                Ok($sum * 2)
            }

            #[bulkhead(pool = $name)]
            fn rebuilt() -> impl Future<Output = $output> {
                let before = $sum * 2;
                async move {
                    #![allow(unused_mut)]
                    let mut after = $sum * 2;
                    Ok(before + after)
                }
            }
        };
    }
    define!("shapes-fragments", 1 + 2, "1s", Outcome, weight, {
        Ok(weight)
    });

    assert_eq!(
        bulkhead_core::pool("shapes-fragments").unwrap().stats().max,
        6
    );
    assert_eq!(
        [block_on(whole(6)), block_on(inside()), block_on(rebuilt())],
        [Ok(6), Ok(6), Ok(12)]
    );
}

#[test]
fn it_works_on_either_side_of_instrument() {
    #[bulkhead(pool = pool)]
    #[tracing::instrument]
    async fn outside(pool: &Pool) -> Outcome {
        Ok(in_use(pool))
    }

    #[tracing::instrument(err)]
    #[bulkhead(pool = pool)]
    async fn inside(pool: &Pool) -> Outcome {
        Ok(in_use(pool))
    }

    #[bulkhead(pool = pool, blocking)]
    #[tracing::instrument]
    async fn work(pool: Pool) -> Outcome {
        Ok(in_use(&pool))
    }

    let pool = pool(1);
    assert_guarded(&pool, || outside(&pool));
    assert_guarded(&pool, || inside(&pool));
    assert_guarded(&pool, || work(pool.clone()));
}

#[test]
fn a_fallback_may_use_the_arguments_await_and_fail_and_holds_no_permit() {
    #[bulkhead(pool = pool, fallback = |rejected: Rejected| {
        let spare: usize = ready(text).await.parse()?;
        Ok(spare + in_use(pool) + rejected.pool().len())
    })]
    async fn call(pool: &Pool, text: String) -> Result<usize, Box<dyn std::error::Error>> {
        Ok(text.into_bytes().len())
    }

    #[bulkhead(pool = pool)]
    async fn converted(pool: &Pool) -> std::io::Result<()> {
        todo!()
    }

    assert_eq!(block_on(call(&pool(1), "10".into())).unwrap(), 2);
    assert_eq!(block_on(call(&pool(0), "10".into())).unwrap(), 16);
    assert!(block_on(call(&pool(0), "x".into())).is_err());
    assert_eq!(
        block_on(converted(&pool(0))).unwrap_err().kind(),
        std::io::ErrorKind::ResourceBusy
    );
}

#[test]
fn owned_work_infers_its_types_as_a_plain_body_does() {
    #[bulkhead(pool = pool, blocking)]
    async fn parse(
        pool: Pool,
        text: String,
    ) -> Result<impl Debug, Box<dyn std::error::Error + Send + Sync>> {
        if text.is_empty() {
            return Err(Box::new(std::fmt::Error));
        }
        Ok(text.parse::<u8>()?)
    }

    #[bulkhead(pool = pool, blocking, fallback = ())]
    async fn unit(pool: Pool, check: impl Fn(&Pool) + Send + 'static) {
        check(&pool);
    }

    assert_eq!(
        format!("{:?}", block_on(parse(pool(1), "7".into()))),
        "Ok(7)"
    );
    block_on(unit(pool(1), |pool| assert_eq!(in_use(pool), 1)));
}

/// Notes the permits in use when it is dropped.
struct Witness<'a>(
    &'static str,
    &'a Pool,
    &'a RefCell<Vec<(&'static str, usize)>>,
);

impl Witness<'_> {
    fn named(&self, name: &'static str) -> Self {
        Self(name, self.1, self.2)
    }

    fn result(&self) -> Outcome {
        self.1.try_acquire().map(|_| 0)
    }
}

impl Drop for Witness<'_> {
    fn drop(&mut self) {
        self.2.borrow_mut().push((self.0, in_use(self.1)));
    }
}

#[test]
fn drops_come_in_the_editions_order_with_the_permit_just_before_the_arguments() {
    macro_rules! define {
        ($(#[$attribute:meta])? $name:ident, $argument:ident) => {
            $(#[$attribute])?
            async fn $name($argument: Witness<'_>, _: Witness<'_>) -> Outcome {
                let _local = $argument.named("local");
                ready(()).await;
                $argument.named("tail").result()
            }
        };
    }
    define!(plain, argument);
    define!(
        #[bulkhead(pool = argument.1)]
        guarded,
        argument
    );
    define!(
        #[bulkhead(pool = argument.1, permit = _slot)]
        bound,
        argument
    );

    define!(
        #[bulkhead(pool = argument.1, classify = |_| bulkhead_core::Outcome::Normal)]
        classified,
        argument
    );

    let (pool, log) = (pool(2), RefCell::default());
    let witness = |name| Witness(name, &pool, &log);
    block_on(plain(witness("named"), witness("unnamed"))).unwrap();
    let mut expected = log.take();
    expected[..2].iter_mut().for_each(|(_, in_use)| *in_use = 1);

    block_on(guarded(witness("named"), witness("unnamed"))).unwrap();
    assert_eq!(log.take(), expected);
    block_on(bound(witness("named"), witness("unnamed"))).unwrap();
    assert_eq!(log.take(), expected);
    block_on(classified(witness("named"), witness("unnamed"))).unwrap();
    assert_eq!(log.take(), expected);
}

#[test]
#[expect(clippy::needless_pass_by_value, reason = "its drop is what is tested")]
fn a_plain_function_drops_in_the_same_order() {
    #[bulkhead(pool = argument.1, sync)]
    fn guarded(argument: Witness<'_>) -> Outcome {
        argument.named("tail").result()
    }

    #[bulkhead(pool = argument.1, sync, classify = |_| bulkhead_core::Outcome::Normal)]
    fn classified(argument: Witness<'_>) -> Outcome {
        argument.named("tail").result()
    }

    let (pool, log) = (pool(2), RefCell::default());
    for call in [guarded, classified] {
        call(Witness("argument", &pool, &log)).unwrap();
        assert_eq!(log.take(), [("tail", 1), ("argument", 0)]);
    }
}

#[tokio::test]
async fn every_way_out_gives_the_permit_back_exactly_once() {
    #[bulkhead(pool = "shapes-exits", max = 2)]
    async fn leave(how: &str) -> Result<u8, Box<dyn std::error::Error + Send + Sync>> {
        match how {
            "return" => return Ok(0),
            "panic" => panic!("in the body"),
            "wait" => pending().await,
            _ => {}
        }
        Ok(how.parse()?)
    }

    let pool = bulkhead_core::pool("shapes-exits").unwrap();
    let _other = pool.try_acquire().unwrap();
    let _unpolled = leave("wait");
    assert!(leave("return").await.is_ok() && leave("7").await.is_ok() && leave("?").await.is_err());
    assert!(catch_unwind(AssertUnwindSafe(|| leave("panic").now_or_never())).is_err());
    assert!(leave("wait").now_or_never().is_none());
    let task = tokio::spawn(leave("wait"));
    tokio::task::yield_now().await;
    assert_eq!(in_use(&pool), 2);
    task.abort();
    assert!(task.await.unwrap_err().is_cancelled());
    assert_eq!((in_use(&pool), pool.stats().admitted), (1, 7));
}

#[test]
fn a_bound_permit_can_outlive_the_call() {
    #[bulkhead(pool = "shapes-bound", max = 1, permit = slot)]
    async fn open() -> Outcome<Held<u8>> {
        Ok(slot.hold(7))
    }

    for _ in 0..2 {
        let held = block_on(open()).unwrap();
        assert_eq!((*held, block_on(open()).is_err()), (7, true));
    }
}

#[test]
fn the_future_grows_by_a_small_constant() {
    async fn plain<const N: usize>() -> Outcome {
        let buffer = [0_u8; N];
        ready(()).await;
        Ok(std::hint::black_box(&buffer).len())
    }

    #[bulkhead(pool = "shapes-size", max = 1, queue = 1, max_wait = "1s", key = N)]
    async fn guarded<const N: usize>() -> Outcome {
        let buffer = [0_u8; N];
        ready(()).await;
        Ok(std::hint::black_box(&buffer).len())
    }

    let small = size_of_val(&guarded::<64>()) - size_of_val(&plain::<64>());
    let large = size_of_val(&guarded::<8192>()) - size_of_val(&plain::<8192>());
    assert!(small == large && small <= 96, "{small}, {large}");
}

/// No prelude, and user names in the way of any that an expansion might use.
#[no_implicit_prelude]
#[allow(dead_code, non_upper_case_globals, non_camel_case_types)]
mod hostile {
    use ::bulkhead_core as renamed;

    mod core {}
    mod bulkhead_core {}
    mod linkme {}
    struct Ok;
    struct Err;
    struct Some;
    struct None;
    struct entry;
    const rejected: usize = 1;
    const SITE: usize = 2;

    #[renamed::bulkhead(pool = "shapes-hostile", max = self::SITE, crate = renamed, fallback = rejected)]
    pub async fn call(__bulkhead_entry: usize) -> usize {
        __bulkhead_entry + SITE
    }

    #[renamed::bulkhead(
        pool = "shapes-hostile", sync, fallback = rejected,
        classify = |_| renamed::Outcome::Normal,
    )]
    pub fn plain(value: usize) -> usize {
        value
    }

    #[renamed::bulkhead(pool = "shapes-hostile", blocking, fallback = rejected)]
    pub async fn work(work: usize, value: usize) -> usize {
        work + value
    }
}

#[test]
fn it_collides_with_no_user_name() {
    assert_eq!(
        [block_on(hostile::call(5)), block_on(hostile::work(3, 4))],
        [7, 7]
    );
    assert_eq!(hostile::plain(7), 7);
}

#[test]
fn lookalike_names_and_nested_types_do_not_confuse_it() {
    mod config {
        pub const N: usize = 1;
    }

    #[bulkhead(pool = "shapes-lookalike", max = config::N)]
    async fn unsized_impl<const N: usize>(config: &str) -> Outcome<&(impl Debug + ?Sized)> {
        Ok(&config[N..])
    }

    #[bulkhead(pool = "shapes-lookalike")]
    fn nested() -> BoxFuture<'static, Outcome<Pin<Box<dyn Future<Output = u8>>>>> {
        Box::pin(async { Ok(ready(1).boxed_local()) })
    }

    #[bulkhead(pool = "shapes-lookalike", blocking, permit = _slot, fallback = format!("no {type}"))]
    async fn raw(r#type: String, _unused: u8) -> String {
        r#type
    }

    assert_eq!(
        format!("{:?}", block_on(unsized_impl::<1>("ab"))),
        "Ok(\"b\")"
    );
    assert_eq!(block_on(block_on(nested()).unwrap()), 1);
    assert_eq!(block_on(raw("a".into(), 0)), "a");
}
