//! Random operations on several threads, checked by counters that the library knows nothing of.

use std::pin::Pin;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use bulkhead_core::{Permit, Pool, Reason, Rejected, Ticket, UNLIMITED};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokio::runtime::{Builder, Handle};

const THREADS: u64 = 4;
const MAX: usize = 6;
const TOTAL: usize = 8;
const PER_KEY: usize = 3;
const KEYS: usize = 4;

/// It rises after a permit is taken and falls before the release, so it never overstates.
/// `SeqCst` throughout: the judge must not depend on the orderings that it judges.
#[derive(Default)]
struct Gauge(AtomicUsize);

impl Gauge {
    fn raise(&self, weight: usize, cap: usize) -> Raised<'_> {
        let level = self.0.fetch_add(weight, SeqCst) + weight;
        assert!(
            level <= cap,
            "{level} permits are held under a cap of {cap}"
        );
        Raised(self, weight)
    }
}

struct Raised<'a>(&'a Gauge, usize);

impl Drop for Raised<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, SeqCst);
    }
}

struct Subject<'a> {
    pool: Pool,
    per_key: usize,
    parent: Option<&'a Gauge>,
    held: Gauge,
    /// The last is for calls without a key.
    held_by_key: [Gauge; KEYS + 1],
    admitted: AtomicU64,
    rejected: AtomicU64,
    cancelled: AtomicU64,
}

#[derive(Clone, Copy)]
struct Call<'a> {
    subject: &'a Subject<'a>,
    key: usize,
    weight: usize,
}

/// The gauges are first, so they fall first.
type Running<'a> = ([Option<Raised<'a>>; 3], Permit);

impl<'a> Call<'a> {
    fn claim(self) -> bulkhead_core::Claim {
        let claim = self.subject.pool.claim().weight(self.weight);
        if self.key < KEYS {
            claim.key(self.key)
        } else {
            claim
        }
    }

    fn count<T>(self, result: Result<T, Rejected>) -> Option<T> {
        self.subject
            .rejected
            .fetch_add(result.is_err().into(), SeqCst);
        result.ok()
    }

    fn start(self, result: Result<Permit, Rejected>) -> Option<Running<'a>> {
        let (subject, permit) = (self.subject, self.count(result)?);
        subject.admitted.fetch_add(1, SeqCst);
        let gauges = [
            Some(subject.held.raise(self.weight, MAX)),
            Some(subject.held_by_key[self.key].raise(self.weight, subject.per_key)),
            subject
                .parent
                .map(|parent| parent.raise(self.weight, TOTAL)),
        ];
        Some((gauges, permit))
    }
}

type Waiter<'a> = (Call<'a>, Ticket);

fn poll<'a>(
    (call, mut ticket): Waiter<'a>,
    running: &mut Vec<Running<'a>>,
    waiting: &mut Vec<Waiter<'a>>,
) {
    match Pin::new(&mut ticket).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => running.extend(call.start(result)),
        Poll::Pending => waiting.push((call, ticket)),
    }
}

fn cancel((call, _ticket): Waiter<'_>) {
    call.subject.cancelled.fetch_add(1, SeqCst);
}

fn work(subjects: &[Subject<'_>], parent: &Pool, runtime: &Handle, seed: u64, operations: u64) {
    let _context = runtime.enter();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (mut running, mut waiting) = (Vec::new(), Vec::new());
    for operation in 0..operations {
        let subject = &subjects[rng.random_range(0..subjects.len())];
        let key = rng.random_range(0..KEYS * 2).min(KEYS);
        let weight = rng.random_range(0..4_usize).max(1);
        let call = Call {
            subject,
            key,
            weight,
        };
        match rng.random_range(0..1000) {
            250..450 => {
                // Polled at once, so that only a real waiter is ever cancelled.
                if let Some(ticket) = call.count(call.claim().enqueue()) {
                    poll((call, ticket), &mut running, &mut waiting);
                }
            }
            450..750 if !running.is_empty() => {
                drop(running.swap_remove(rng.random_range(0..running.len())));
            }
            750..920 if !waiting.is_empty() => {
                let waiter = waiting.swap_remove(rng.random_range(0..waiting.len()));
                poll(waiter, &mut running, &mut waiting);
            }
            920..985 if !waiting.is_empty() => {
                cancel(waiting.swap_remove(rng.random_range(0..waiting.len())));
            }
            985..993 => subject.pool.set_max(rng.random_range(0..=MAX * 2).min(MAX)),
            993 => parent.set_max(rng.random_range(TOTAL - 2..=TOTAL)),
            994.. => {
                // It holds nothing, so only a lost wake-up could keep this from returning.
                running.clear();
                waiting.drain(..).for_each(cancel);
                running.extend(call.start(runtime.block_on(call.claim().acquire())));
            }
            _ => running.extend(call.start(call.claim().try_acquire())),
        }
        if seed == 0 && operation == operations - operations / 100 {
            for subject in subjects {
                subject.pool.close();
            }
        }
    }
    waiting.into_iter().for_each(cancel);
}

/// Runs the soak, once per process, and describes each pool's end.
///
/// # Panics
///
/// If a cap is passed, the counters do not add up, or a pool does not end idle.
#[must_use]
pub fn soak(operations: u64) -> Vec<String> {
    let parent = Pool::builder("soak").max(TOTAL).register().unwrap();
    let total = Gauge::default();
    let pool = |name: &str| Pool::builder(format!("soak-{name}")).max(MAX);
    let member = |name| pool(name).parent("soak").reserved(3);
    let subjects = [
        (pool("plain"), UNLIMITED, None),
        (pool("queued").queue(4), UNLIMITED, None),
        (
            pool("keyed").queue(6).max_wait(Duration::from_micros(50)),
            PER_KEY,
            None,
        ),
        (member("member"), UNLIMITED, Some(&total)),
        (member("keyed-member").queue(4), PER_KEY, Some(&total)),
    ]
    .map(|(builder, per_key, parent)| Subject {
        pool: builder.max_per_key(per_key).register().unwrap(),
        per_key,
        parent,
        held: Gauge::default(),
        held_by_key: Default::default(),
        admitted: AtomicU64::new(0),
        rejected: AtomicU64::new(0),
        cancelled: AtomicU64::new(0),
    });

    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_time()
        .build()
        .unwrap();
    thread::scope(|scope| {
        for seed in 0..THREADS {
            let (subjects, parent, runtime) = (&subjects, &parent, runtime.handle());
            scope.spawn(move || work(subjects, parent, runtime, seed, operations / THREADS));
        }
    });

    assert_eq!(parent.stats().in_use, 0);
    assert!(parent.stats().peak <= TOTAL);
    let verify = |subject: &Subject<'_>| {
        let (name, stats) = (subject.pool.name(), subject.pool.stats());
        let [admitted, rejected, cancelled] =
            [&subject.admitted, &subject.rejected, &subject.cancelled].map(|n| n.load(SeqCst));
        assert_eq!(
            (stats.in_use, stats.queued, stats.admitted),
            (0, 0, admitted),
            "{name}"
        );
        assert!(admitted > 0 && stats.peak <= MAX, "{name}: {stats:?}");
        // Only a waiter can be rejected and then dropped without seeing it.
        let unseen =
            [Reason::TimedOut, Reason::Oversized, Reason::Full].map(|r| stats.rejected_for(r));
        let can_wait = !["soak-plain", "soak-member"].contains(&name);
        let unseen = if can_wait {
            cancelled.min(unseen.iter().sum())
        } else {
            0
        };
        assert!(
            (rejected..=rejected + unseen).contains(&stats.rejected),
            "{name}: {stats:?}"
        );
        format!("{name}: {stats:?}")
    };
    subjects.iter().map(verify).collect()
}
