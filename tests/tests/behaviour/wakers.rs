use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

use bulkhead_core::Pool;
use bulkhead_testing::Sandbox;

use crate::support::*;

/// Runs its code when it is woken, and again when it is dropped.
struct Meddler<F: Fn()>(F);

impl<F: Fn()> Wake for Meddler<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

impl<F: Fn()> Drop for Meddler<F> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.0();
        }
    }
}

/// Leaves the pool with the only copy of the waker.
fn park(future: &mut (impl Future + Unpin), meddle: impl Fn() + Send + Sync + 'static) {
    let waker = Waker::from(Arc::new(Meddler(meddle)));
    assert!(
        Pin::new(future)
            .poll(&mut Context::from_waker(&waker))
            .is_pending()
    );
}

#[test]
fn a_waker_that_panics_does_not_keep_the_others_from_waking() {
    let (pool, permit) = full(sized(3).queue(3));
    let wakes = Arc::new(AtomicUsize::new(0));
    let mut tickets = [(); 3].map(|()| pool.enqueue().unwrap());
    for ticket in &mut tickets {
        let wakes = Arc::clone(&wakes);
        park(ticket, move || {
            panic!("waker {}", wakes.fetch_add(1, SeqCst))
        });
    }
    drop(permit);
    assert_eq!(wakes.load(SeqCst), 3);
    assert!(tickets.into_iter().all(|ticket| ready(ticket).is_ok()));
    assert_eq!(exhaust(&pool).0.len(), 3);
}

#[test]
fn a_waker_that_panics_when_replaced_or_cancelled_breaks_nothing() {
    let (pool, _permit) = full(sized(1).queue(1));
    let mut ticket = pool.enqueue().unwrap();
    park(&mut ticket, || panic!("replaced"));
    park(&mut ticket, || panic!("cancelled"));
    drop(ticket);
    assert_eq!(load(&pool), (1, 0));
}

#[tokio::test]
async fn a_waker_may_use_the_pool_and_the_registry_when_woken_or_dropped() {
    let _sandbox = Sandbox::new();
    let pool = sized(1).queue(3).register().unwrap();
    let permit = pool.try_acquire().unwrap();
    let visits = Arc::new(AtomicUsize::new(0));
    let meddle = {
        let visits = Arc::clone(&visits);
        move || {
            drop(
                Pool::builder("test")
                    .queue(3)
                    .register()
                    .unwrap()
                    .try_acquire(),
            );
            visits.fetch_add(1, SeqCst);
        }
    };
    let [mut cancelled, mut grown, mut released] = [(); 3].map(|()| pool.enqueue().unwrap());
    let mut drained = Box::pin(pool.drained());
    park(&mut cancelled, meddle.clone());
    park(&mut cancelled, meddle.clone());
    park(&mut grown, meddle.clone());
    park(&mut released, meddle.clone());
    park(&mut drained, meddle);

    drop(cancelled);
    pool.set_max(2);
    drop((permit, grown, released));
    ready(drained);
    // Two were only dropped, and two were woken and dropped; so at least was the last.
    assert!(visits.load(SeqCst) >= 7);
    assert_eq!(load(&pool), (0, 0));
}

#[test]
fn a_waker_may_own_and_drop_another_waiter() {
    let (pool, permit) = full(sized(2).queue(2));
    let mut first = pool.enqueue().unwrap();
    let second = Mutex::new(pool.enqueue().ok());
    park(&mut first, move || drop(second.lock().unwrap().take()));
    drop(permit);
    assert_eq!(load(&pool), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_waker_that_panics_when_its_timer_is_dropped_costs_no_permit() {
    struct PanicsWhenDropped;

    impl Wake for PanicsWhenDropped {
        fn wake(self: Arc<Self>) {}
    }

    impl Drop for PanicsWhenDropped {
        fn drop(&mut self) {
            panic!("dropped");
        }
    }

    for is_tracked in [false, true] {
        let (pool, permit) = full(sized(1).queue(1).max_wait(ms(10)).track(is_tracked));
        let mut ticket = pool.enqueue().unwrap();
        let waker = Waker::from(Arc::new(PanicsWhenDropped));
        let polled = Pin::new(&mut ticket).poll(&mut Context::from_waker(&waker));
        assert!(polled.is_pending());
        drop((waker, permit));
        drop(ready(ticket).unwrap());
        assert_eq!(load(&pool), (0, 0));
    }
}
