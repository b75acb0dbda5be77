use std::convert::Infallible;
use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use bulkhead_core::tower::{BulkheadLayer, Error};
use bulkhead_core::{Outcome, Reason, Rejected, UNLIMITED};
use bulkhead_testing::Faults;
use tokio::time::{Instant, sleep, timeout};
use tower::limit::{ConcurrencyLimit, RateLimit, rate::Rate};
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::support::*;

fn rejection<T, E>(result: Result<T, Error<E>>) -> Option<Reason> {
    match result.err()? {
        Error::Rejected(rejected) => Some(rejected.reason()),
        _ => None,
    }
}

#[test]
fn services_share_the_pool_and_are_admitted_in_the_call() {
    let pool = sized(1).build().unwrap();
    let layer = BulkheadLayer::new(pool.clone());
    let [mut a, mut b] =
        [(); 2].map(|()| layer.layer(service_fn(|()| pending::<Result<(), ()>>())));
    assert!(ready(a.ready()).is_ok());
    assert_eq!(load(&pool), (0, 0));

    let response = a.call(());
    assert_eq!(
        rejection(ready(ready(b.ready()).unwrap().call(()))),
        Some(Reason::Full)
    );
    drop(response);
    assert_eq!(load(&pool), (0, 0));
}

#[test]
fn the_permit_is_released_when_the_response_or_the_error_is_ready() {
    let pool = sized(1).build().unwrap();
    let mut service = BulkheadLayer::new(pool.clone()).layer(service_fn(std::future::ready));
    for outcome in [Ok(1), Err("broken")] {
        let mut response = ready(service.ready()).unwrap().call(outcome);
        assert_eq!(ready(&mut response), outcome.map_err(Error::Inner));
        assert_eq!(load(&pool), (0, 0));
    }
}

#[test]
fn a_queued_request_reaches_the_service_only_once_it_is_admitted() {
    let (pool, permit) = full(sized(1).queue(2));
    let calls = Arc::new(AtomicUsize::new(0));
    let eager = service_fn(|()| std::future::ready(Ok::<_, ()>(calls.fetch_add(1, SeqCst))));
    let mut service = BulkheadLayer::new(pool).layer(eager);
    let [mut cancelled, mut kept] = [(); 2].map(|()| service.clone().oneshot(()));
    assert!(poll(&mut cancelled).is_pending() && poll(&mut kept).is_pending());
    drop((cancelled, permit));
    assert_eq!((calls.load(SeqCst), ready(kept)), (0, Ok(0)));

    // One that need not wait goes straight to the service that was made ready.
    let _response = ready(service.ready()).unwrap().call(());
    assert_eq!(calls.load(SeqCst), 2);
}

#[test]
fn a_queued_request_holds_none_of_a_shared_inner_limit_and_waits_for_it_later() {
    let (pool, permit) = full(sized(1).queue(1));
    let mut shared = ConcurrencyLimit::new(service_fn(async |()| Ok::<_, ()>(())), 1);
    let mut service = BulkheadLayer::new(pool).layer(shared.clone()).clone();
    let mut queued = Box::pin(ready(service.ready()).unwrap().call(()));

    let neighbours_call = ready(shared.ready()).unwrap().call(());
    drop(permit);
    assert!(poll(&mut queued).is_pending() && poll(&mut service.ready()).is_pending());
    drop((neighbours_call, service));
    assert_eq!(ready(queued), Ok(()));
}

#[test]
fn the_key_and_the_weight_come_from_the_request() {
    let layer = BulkheadLayer::new(sized(9).max_per_key(3).build().unwrap())
        .claim_with(|request: &(String, usize), claim| claim.key(&request.0).weight(request.1));
    let mut service = layer.layer(service_fn(async |_| Ok::<_, ()>(())));
    let responses = [("a", 2), ("a", 2), ("b", 2), ("b", 4)]
        .map(|(key, weight)| ready(service.ready()).unwrap().call((key.into(), weight)));
    let expected = [None, Some(Reason::KeyFull), None, Some(Reason::Oversized)];
    assert_eq!(
        responses.map(|response| rejection(ready(response))),
        expected
    );
}

#[tokio::test(start_paused = true)]
async fn outer_middleware_can_downcast_a_rejection_and_faults_apply() {
    let (pool, start) = (sized(1).build().unwrap(), Instant::now());
    let faults = Faults::on(&pool);
    let service = ServiceBuilder::new()
        .timeout(ms(100))
        .layer(BulkheadLayer::new(pool))
        .service_fn(async |()| {
            sleep(ms(1)).await;
            Ok::<_, Infallible>(())
        });
    faults.slow(ms(10));
    let (first, second) = tokio::join!(service.clone().oneshot(()), service.oneshot(()));
    assert_eq!((first.is_ok(), start.elapsed()), (true, ms(11)));
    let error: BoxError = second.unwrap_err();
    assert_eq!(
        error.downcast_ref().map(Rejected::reason),
        Some(Reason::Full)
    );
}

#[test]
fn a_rejected_request_gives_back_its_share_of_an_inner_limit() {
    let (pool, _permit) = full(sized(1));
    let mut shared = ConcurrencyLimit::new(service_fn(async |()| Ok::<_, ()>(())), 1);
    let mut service = BulkheadLayer::new(pool).layer(shared.clone()).clone();
    let response = ready(service.ready()).unwrap().call(());
    assert_eq!(rejection(ready(response)), Some(Reason::Full));
    assert!(ready(shared.ready()).is_ok());
}

/// Answers with the time at which it was called, and takes one request in 10 ms. It is not `Clone`,
/// remembers only the last waker, and panics if it is called before it is ready.
fn paced() -> impl Service<(), Response = u128, Error = (), Future: Send> + Send {
    let start = Instant::now();
    let clock = service_fn(move |()| std::future::ready(Ok(start.elapsed().as_millis())));
    RateLimit::new(clock, Rate::new(1, ms(10)))
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_not_clone_is_guarded_and_its_backpressure_is_passed_on() {
    let (pool, permit) = full(sized(1));
    let mut service = BulkheadLayer::new(pool).layer(paced());
    let refused = ready(service.ready()).unwrap().call(());
    assert_eq!(rejection(refused.await), Some(Reason::Full));

    drop(permit);
    assert_eq!(ready(service.ready()).unwrap().call(()).await, Ok(0));
    assert!(poll(&mut service.ready()).is_pending());
}

#[tokio::test(start_paused = true)]
async fn queued_requests_take_turns_at_a_service_that_is_not_clone() {
    let (pool, permit) = full(sized(3).queue(4));
    let mut service = BulkheadLayer::new(pool.clone()).layer(paced());
    let calls = [(); 5].map(|()| tokio::spawn(ready(service.ready()).unwrap().call(())));
    assert_eq!(load(&pool), (3, 4));
    drop((permit, service));

    let mut outcomes = Vec::new();
    for call in calls {
        let outcome = timeout(ms(1000), call).await.unwrap().unwrap();
        outcomes.push(outcome.ok());
    }
    assert_eq!(outcomes, [Some(0), Some(10), Some(20), Some(30), None]);
    assert_eq!(load(&pool), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_request_passes_on_its_turn_at_a_lent_service() {
    let (pool, permit) = full(sized(3).queue(UNLIMITED));
    let mut service = BulkheadLayer::new(pool).layer(paced());
    let [first, mut cancelled, last] =
        [(); 3].map(|()| Box::pin(ready(service.ready()).unwrap().call(())));
    drop(permit);
    assert_eq!(first.await, Ok(0));
    assert!(poll(&mut cancelled).is_pending());
    let last = tokio::spawn(last);
    sleep(ms(1)).await;

    drop(cancelled);
    assert_eq!(timeout(ms(1000), last).await.unwrap().unwrap(), Ok(10));
}

#[tokio::test(start_paused = true)]
async fn a_lent_service_comes_back_without_going_back_on_its_readiness() {
    let (pool, permit) = full(sized(1).queue(1));
    let mut service = BulkheadLayer::new(pool).layer(paced());
    let queued = ready(service.ready()).unwrap().call(());
    assert!(ready(service.ready()).is_ok());
    drop(permit);
    assert_eq!(queued.await, Ok(0));

    assert_eq!(ready(service.ready()).unwrap().call(()).await, Ok(10));
    assert!(poll(&mut service.ready()).is_pending());
}

#[test]
fn a_service_can_be_cloned_while_it_is_lent() {
    let (pool, permit) = full(sized(2).queue(1));
    let mut service = BulkheadLayer::new(pool).layer(service_fn(std::future::ready));
    let mut queued = ready(service.ready()).unwrap().call(Ok::<_, ()>(1));
    let clone = service.clone();
    drop(permit);
    assert_eq!(ready(clone.oneshot(Ok(2))), Ok(2));
    assert_eq!(poll(&mut queued), Poll::Ready(Ok(1)));
}

#[test]
fn an_axum_layer_that_wraps_anew_for_each_request_queues_without_the_inner_limit() {
    let (pool, _permit) = full(sized(1).queue(1));
    let mut shared = ConcurrencyLimit::new(service_fn(async |()| Ok::<_, ()>(())), 1);
    let service = BulkheadLayer::new(pool).for_axum().layer(shared.clone());
    let mut queued = Box::pin(service.oneshot(()));
    assert!(poll(&mut queued).is_pending());
    assert!(ready(shared.ready()).is_ok());
}

#[test]
fn a_request_of_higher_priority_takes_a_lower_ones_place() {
    let (pool, permit) = full(sized(1).queue(1));
    let layer = BulkheadLayer::new(pool).claim_with(|&priority, claim| claim.priority(priority));
    let mut service = layer.layer(service_fn(async |priority: i8| Ok::<_, ()>(priority)));
    let [low, high] = [-1, 1].map(|priority| ready(service.ready()).unwrap().call(priority));
    assert_eq!(rejection(ready(low)), Some(Reason::Shed));
    drop(permit);
    assert_eq!(ready(high), Ok(1));
}

#[tokio::test(start_paused = true)]
async fn a_requests_deadline_ends_its_wait_and_never_its_work() {
    let (pool, start) = (sized(1).queue(1).build().unwrap(), Instant::now());
    let layer = BulkheadLayer::new(pool).claim_with(|&due: &Instant, claim| claim.deadline(due));
    let service = layer.layer(service_fn(async |_| {
        sleep(ms(100)).await;
        Ok::<_, ()>(())
    }));
    let call = async || {
        let answer = service.clone().oneshot(start + ms(10)).await;
        (rejection(answer), start.elapsed())
    };
    let timed_out = Some(Reason::TimedOut);
    let first_two = tokio::join!(biased; call(), call());
    assert_eq!(first_two, ((None, ms(100)), (timed_out, ms(10))));
    assert_eq!(call().await, (timed_out, ms(100)));
}

#[test]
fn each_request_brings_its_own_key_max() {
    let layer = BulkheadLayer::new(sized(9).max_per_key(1).build().unwrap())
        .claim_with(|&(key, plan): &(&str, usize), claim| claim.key(key).key_max(plan));
    let mut service = layer.layer(service_fn(async |_| Ok::<_, ()>(())));
    let responses = [("pro", 2), ("pro", 2), ("pro", 2), ("banned", 0)]
        .map(|request| ready(service.ready()).unwrap().call(request));
    let key_full = Some(Reason::KeyFull);
    assert_eq!(
        responses.map(|response| rejection(ready(response))),
        [None, None, key_full, key_full]
    );
}

#[tokio::test]
async fn a_loop_of_rejected_requests_lets_the_holder_run() {
    let pool = sized(1).build().unwrap();
    let layer = BulkheadLayer::new(pool.clone());
    let inner = service_fn(async |()| Ok::<_, ()>(()));
    let (plain, for_axum) = (layer.layer(inner), layer.for_axum().layer(inner));
    let admits = async |through_axum| {
        if through_axum {
            for_axum.clone().oneshot(()).await.unwrap().status() == 200
        } else {
            plain.clone().oneshot(()).await.is_ok()
        }
    };
    for through_axum in [false, true] {
        let _holder = pool.spawn(async {}).unwrap();
        let mut tries = 0;
        while !admits(through_axum).await {
            tries += 1;
            assert!(tries < 1000, "the holder never ran");
        }
    }
}

#[test]
fn a_classifier_sees_each_of_the_inner_services_answers_and_no_rejection() {
    let (pool, seen) = (sized(1).queue(1).build().unwrap(), Mutex::new(Vec::new()));
    let layer = BulkheadLayer::new(pool).classify_with(|answer: &Result<u8, u8>| {
        seen.lock().unwrap().push(*answer);
        Outcome::Ignore
    });
    let mut service = layer.layer(service_fn(std::future::ready));
    let running_queued_and_refused =
        [Ok(1), Err(2), Ok(3)].map(|answer| ready(service.ready()).unwrap().call(answer));
    drop(running_queued_and_refused.map(ready));
    assert_eq!(*seen.lock().unwrap(), [Ok(1), Err(2)]);
}

#[test]
fn the_types_can_be_named_without_a_classifier_and_cross_threads_and_unwinding() {
    use bulkhead_core::axum::{self, AxumBulkhead, AxumLayer};
    use bulkhead_core::tower::{Bulkhead, ResponseFuture};
    use std::panic::{RefUnwindSafe, UnwindSafe};

    type Inner = tower::util::ServiceFn<fn(()) -> std::future::Ready<Result<(), ()>>>;
    type Describe = fn(&(), bulkhead_core::Claim) -> bulkhead_core::Claim;
    fn plain<T: Clone + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    fn serves<S: Service<(), Future = F>, F: Send + Sync + Unpin>() {}

    plain::<(BulkheadLayer, BulkheadLayer<Describe>, Bulkhead<Inner>)>();
    plain::<(AxumLayer, AxumLayer<Describe>, AxumBulkhead<Inner>)>();
    serves::<Bulkhead<Inner, Describe>, ResponseFuture<Inner, ()>>();
    serves::<AxumBulkhead<Inner, Describe>, axum::ResponseFuture<Inner, ()>>();
}

#[test]
fn a_requests_site_is_where_its_layer_was_built() {
    let pool = sized(1).queue(1).track(true).build().unwrap();
    let (layer, line) = (BulkheadLayer::new(pool.clone()), line!());
    let layer = layer.claim_with(|(): &(), claim| claim.key("a")).for_axum();
    let mut service = layer.layer(service_fn(|()| pending::<Result<(), ()>>()));
    let _calls = [(); 2].map(|()| ready(service.ready()).unwrap().call(()));
    let (snapshot, site) = (pool.snapshot(), format!("{}:{line}", file!()));
    assert_eq!(snapshot.holders[0].site, site);
    assert_eq!(snapshot.waiters[0].site, site);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_dropped_is_charged_only_if_it_reached_the_service() {
    for (is_ready, charged) in [(true, 2), (false, 1)] {
        let (pool, permit) = full(sized(1).queue(1).rate(9, ms(1000)));
        let mut inner = ConcurrencyLimit::new(service_fn(|()| pending::<Result<(), ()>>()), 1);
        let service = BulkheadLayer::new(pool.clone()).layer(inner.clone());
        let mut service = service.clone();
        let mut response = ready(service.ready()).unwrap().call(());
        if !is_ready {
            ready(inner.ready()).unwrap();
        }
        drop(permit);
        assert!(poll(&mut response).is_pending());
        assert_eq!(pool.snapshot().allowances[0].used, 2);
        drop(response);
        assert_eq!(pool.snapshot().allowances[0].used, charged);
        assert_eq!(load(&pool), (0, 0));
    }
}

#[test]
fn the_inner_services_error_may_borrow() {
    let text = String::from("broken");
    let layer = BulkheadLayer::new(sized(1).build().unwrap());
    let service = layer.layer(service_fn(std::future::ready));
    let answer = ready(service.oneshot(Err::<(), _>(&text)));
    assert_eq!(answer, Err(Error::Inner(&text)));
}
