//! Model checks: loom runs the real gate, lock and scheduler through the schedules of each race.
//!
//! A lost wake-up shows as a deadlock. Two holders of one permit, or an ordering that is too weak,
//! show as a data race on the cell that the permit guards.

use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use loom::cell::Cell;
use loom::future::block_on;
use loom::thread::{self, JoinHandle};

use crate::call::wait::Wait;
use crate::engine::Engine;
use crate::engine::effects::Effects;
use crate::engine::gate::Answer;
use crate::engine::request::{Mode, Request};
use crate::engine::scheduler::Admission;
use crate::settings::limits::{Limits, MOST_PERMITS};
use crate::util::shared::Shared;
use crate::{Permit, Pool, PoolBuilder, Reason, Rejected, Ticket, UNLIMITED};

fn model(race: fn()) {
    let mut builder = loom::model::Builder::new();
    // `LOOM_MAX_PREEMPTIONS` raises it.
    builder.preemption_bound.get_or_insert(2);
    builder.check(race);
}

fn sized(max: usize) -> PoolBuilder {
    Pool::builder("race").max(max)
}

/// Builds a pool and takes it to its peak, which opens the gate.
fn open(builder: PoolBuilder) -> Pool {
    let pool = builder.build().unwrap();
    drop(pool.claim().weight(pool.stats().max).try_acquire());
    pool
}

fn spawn<T: 'static>(pool: &Pool, work: impl FnOnce(Pool) -> T + 'static) -> JoinHandle<T> {
    let pool = pool.clone();
    thread::spawn(move || work(pool))
}

fn poll_once(ticket: &mut Ticket) -> Poll<Result<Permit, Rejected>> {
    Pin::new(ticket).poll(&mut Context::from_waker(Waker::noop()))
}

/// Nothing is held or waiting, and exactly `max` calls fit.
fn assert_whole(pool: &Pool) {
    let stats = pool.stats();
    assert_eq!((stats.in_use, stats.queued), (0, 0));
    let permits: Vec<_> = (0..=stats.max).flat_map(|_| pool.try_acquire()).collect();
    assert_eq!(permits.len(), stats.max);
}

/// What a single permit protects.
#[derive(Clone)]
struct Guarded(Rc<Cell<u64>>);

impl Guarded {
    fn new() -> Self {
        Self(Rc::new(Cell::new(0)))
    }

    fn visit(&self, permit: Result<Permit, Rejected>) {
        if let Ok(_permit) = permit {
            self.0.set(self.0.get() + 1);
        }
    }

    fn visit_from_thread(
        &self,
        pool: &Pool,
        call: fn(&Pool) -> Result<Permit, Rejected>,
    ) -> JoinHandle<()> {
        let guarded = self.clone();
        spawn(pool, move |pool| guarded.visit(call(&pool)))
    }
}

fn wait(pool: &Pool) -> Result<Permit, Rejected> {
    block_on(pool.acquire())
}

/// A gate that always asked the scheduler would pass every other test, only slowly.
#[test]
fn the_gate_decides_alone_whenever_the_pool_is_plain() {
    model(|| {
        let pool = open(sized(MOST_PERMITS));
        let gate = &pool.engine().gate;
        drop((pool.claim().key("a").try_acquire(), pool.stats()));
        assert!(matches!(gate.enter(MOST_PERMITS), Answer::Admitted));
        assert!(!gate.leave(MOST_PERMITS));

        let _all = pool.claim().weight(MOST_PERMITS).try_acquire().unwrap();
        // With `tracing`, the first rejection is the scheduler's to log.
        assert!(pool.try_acquire().is_err());
        assert_eq!(pool.stats().rejected, 1);
        assert!(matches!(gate.enter_observed(1), Answer::Full));
        assert!(matches!(gate.enter(2), Answer::AskScheduler));
        assert_eq!(pool.stats().rejected, 2);
    });
}

#[test]
fn the_gate_reopens_when_the_queue_empties() {
    model(|| {
        let pool = open(sized(2).queue(1));
        let _permit = pool.try_acquire();
        let (gate, heavy) = (&pool.engine().gate, pool.claim().weight(2).enqueue());
        assert!(matches!(gate.enter(1), Answer::AskScheduler));
        drop(heavy);
        assert!(matches!(gate.enter(1), Answer::Admitted));
        assert!(matches!(gate.enter(1), Answer::AskScheduler));
    });
}

#[test]
fn two_calls_at_the_gate_never_share_a_permit() {
    model(|| {
        let (pool, guarded) = (open(sized(1)), Guarded::new());
        let other = guarded.visit_from_thread(&pool, Pool::try_acquire);
        guarded.visit(pool.try_acquire());
        other.join().unwrap();

        let stats = pool.stats();
        assert_eq!(stats.admitted - 1, guarded.0.get());
        assert_eq!(stats.rejected, 2 - guarded.0.get());
        assert_whole(&pool);
    });
}

#[test]
fn a_call_at_the_gate_and_one_under_the_lock_never_share_a_permit() {
    model(|| {
        let (pool, guarded) = (open(sized(1)), Guarded::new());
        let keyed = guarded.visit_from_thread(&pool, |pool| pool.claim().key("a").try_acquire());
        guarded.visit(pool.try_acquire());
        keyed.join().unwrap();
        assert!(guarded.0.get() >= 1);
        assert_whole(&pool);
    });
}

#[test]
fn reading_stats_turns_no_call_away_and_loses_no_count() {
    model(|| {
        let pool = open(sized(1));
        let reader = spawn(&pool, |pool| assert!(pool.stats().in_use <= 1));
        drop(pool.try_acquire().unwrap());
        drop(pool.try_acquire().unwrap());
        reader.join().unwrap();
        assert_eq!(pool.stats().admitted, 3);
        assert_whole(&pool);
    });
}

#[test]
fn a_release_at_the_gate_wakes_a_call_that_is_just_queueing() {
    model(|| {
        let (pool, guarded) = (open(sized(1).queue(1)), Guarded::new());
        let permit = pool.try_acquire();
        let waiter = guarded.visit_from_thread(&pool, wait);
        guarded.visit(permit);
        waiter.join().unwrap();
        assert_eq!(guarded.0.get(), 2);
        assert_whole(&pool);
    });
}

#[test]
fn a_release_at_a_shut_gate_may_be_handed_on_by_a_third_party() {
    model(|| {
        let (pool, guarded) = (open(sized(1).queue(1)), Guarded::new());
        let (permit, ticket) = (pool.try_acquire(), pool.enqueue().unwrap());
        let holder = guarded.clone();
        let release = thread::spawn(move || holder.visit(permit));
        assert_eq!(pool.stats().in_use, 1);
        guarded.visit(block_on(ticket));
        release.join().unwrap();
        assert_eq!(guarded.0.get(), 2);
    });
}

#[test]
fn three_calls_pass_one_permit_along() {
    model(|| {
        let (pool, guarded) = (open(sized(1).queue(2)), Guarded::new());
        let others = [(); 2].map(|()| guarded.visit_from_thread(&pool, wait));
        guarded.visit(wait(&pool));
        for other in others {
            other.join().unwrap();
        }
        assert_eq!(guarded.0.get(), 3);
        assert_whole(&pool);
    });
}

#[test]
fn two_releases_at_the_gate_add_up_for_a_heavy_waiter() {
    model(|| {
        let pool = open(sized(2).queue(1));
        let permits = [pool.try_acquire(), pool.try_acquire()];
        let releases = permits.map(|permit| thread::spawn(move || drop(permit)));
        drop(block_on(pool.claim().weight(2).acquire()).unwrap());
        for release in releases {
            release.join().unwrap();
        }
        assert_whole(&pool);
    });
}

#[test]
fn a_new_call_never_takes_a_waiters_permit() {
    model(|| {
        let pool = open(sized(1).queue(1));
        let (permit, ticket) = (pool.try_acquire(), pool.enqueue().unwrap());
        let release = thread::spawn(move || drop(permit));
        assert!(pool.try_acquire().is_err());
        drop(block_on(ticket).unwrap());
        release.join().unwrap();
        assert_whole(&pool);
    });
}

#[test]
fn a_waiter_cancelled_during_its_grant_passes_the_permit_on() {
    model(|| {
        let pool = open(sized(1).queue(2));
        let permit = pool.try_acquire();
        let [first, second] = [pool.enqueue().unwrap(), pool.enqueue().unwrap()];
        let release = thread::spawn(move || drop(permit));
        let cancel = thread::spawn(move || drop(first));
        drop(block_on(second).unwrap());
        release.join().unwrap();
        cancel.join().unwrap();
        assert_eq!(pool.stats().admitted, 3);
        assert_whole(&pool);
    });
}

#[test]
fn a_waiter_that_changes_its_waker_is_woken_through_the_new_one() {
    model(|| {
        let pool = open(sized(1).queue(1));
        let (permit, mut ticket) = (pool.try_acquire(), pool.enqueue().unwrap());
        assert!(poll_once(&mut ticket).is_pending());
        let release = thread::spawn(move || drop(permit));
        drop(block_on(ticket).unwrap());
        release.join().unwrap();
    });
}

/// A waiter whose timer the test can fire, since loom has no clock.
fn bare_waiter(pool: &Pool) -> Wait {
    let (engine, call) = (
        pool.engine(),
        Request::plain(1, Mode::Wait, Location::caller()),
    );
    match engine.locked(|scheduler, id, step| scheduler.admit(id, &call, &mut None, step)) {
        Admission::Queued(waiter) => Wait::new(engine, waiter, None, false),
        _ => panic!("the pool should be full"),
    }
}

/// Fires a waiter's timer. Gives its reason, or else releases the permit that it was handed.
fn time_out(pool: &Pool, waiter: &mut Wait) -> Option<Reason> {
    match waiter.give_up(Reason::TimedOut) {
        Ok(collected) => drop(Permit::from_scheduler(pool.engine(), collected.grant, None)),
        Err(refusal) => return Some(refusal.reason),
    }
    None
}

#[test]
fn a_timeout_during_a_grant_either_runs_or_is_counted_and_the_next_waiter_runs() {
    model(|| {
        let pool = open(sized(1).queue(2));
        let permit = pool.try_acquire();
        let (mut first, second) = (bare_waiter(&pool), pool.enqueue().unwrap());
        let release = thread::spawn(move || drop(permit));
        let timeout = spawn(&pool, move |pool| time_out(&pool, &mut first).is_some());
        drop(block_on(second).unwrap());
        release.join().unwrap();

        let (timed_out, stats) = (u64::from(timeout.join().unwrap()), pool.stats());
        assert_eq!((stats.rejected, stats.admitted), (timed_out, 4 - timed_out));
        assert_whole(&pool);
    });
}

#[test]
fn a_timeout_and_a_cancel_during_a_shrink_reject_each_waiter_once_at_most() {
    model(|| {
        let pool = open(sized(1).queue(2));
        let permit = pool.try_acquire();
        let (mut first, second) = (bare_waiter(&pool), pool.enqueue().unwrap());
        let shrink = spawn(&pool, |pool| pool.set_max(0));
        let cancel = thread::spawn(move || drop(second));
        let reason = time_out(&pool, &mut first).unwrap();
        shrink.join().unwrap();
        cancel.join().unwrap();

        let stats = pool.stats();
        assert_eq!(
            stats.rejected_for(Reason::TimedOut),
            u64::from(reason == Reason::TimedOut)
        );
        assert!((1..=2).contains(&stats.rejected));
        drop(permit);
        pool.set_max(1);
        assert_whole(&pool);
    });
}

#[test]
fn no_call_is_admitted_after_a_shrink_has_returned() {
    model(|| {
        let pool = open(sized(2));
        let _permit = pool.try_acquire();
        let call = spawn(&pool, |pool| pool.try_acquire());
        pool.set_max(1);
        let in_use = pool.stats().in_use;
        let _result = call.join().unwrap();
        assert_eq!(pool.stats().in_use, in_use);
    });
}

#[test]
fn a_release_during_a_resize_is_counted_once() {
    model(|| {
        let pool = open(sized(2));
        let permit = pool.claim().weight(2).try_acquire();
        let gate_permit = spawn(&pool, |pool| {
            drop(permit);
            drop(pool.try_acquire().unwrap());
        });
        pool.set_max(1);
        pool.set_max(3);
        gate_permit.join().unwrap();
        assert_whole(&pool);
    });
}

#[test]
fn growing_wakes_a_call_that_is_just_queueing() {
    model(|| {
        let pool = open(sized(1).queue(1));
        let _permit = pool.try_acquire();
        let grow = spawn(&pool, |pool| pool.set_max(2));
        drop(wait(&pool).unwrap());
        grow.join().unwrap();
    });
}

#[test]
fn a_shrink_during_a_grant_admits_or_rejects_the_waiter() {
    model(|| {
        let pool = open(sized(2).queue(1));
        let permit = pool.try_acquire();
        let heavy = pool.claim().weight(2).enqueue().unwrap();
        let release = thread::spawn(move || drop(permit));
        let shrink = spawn(&pool, |pool| pool.set_max(1));
        if let Err(rejected) = block_on(heavy) {
            assert_eq!(rejected.reason(), Reason::Oversized);
        }
        release.join().unwrap();
        shrink.join().unwrap();
        assert_whole(&pool);
    });
}

#[test]
fn nothing_runs_once_a_closed_pool_has_drained() {
    model(|| {
        let (pool, guarded) = (open(sized(1).queue(1)), Guarded::new());
        let call = guarded.visit_from_thread(&pool, wait);
        pool.close();
        block_on(pool.drained());
        // Tokio's channel orders the wake-up, but loom cannot see that; the lock stands in for it.
        assert_eq!(pool.stats().in_use, 0);
        let visits = guarded.0.get();
        call.join().unwrap();
        assert_eq!(guarded.0.get(), visits);
    });
}

#[test]
fn closing_keeps_a_waiter_and_drains_past_a_cancel_and_a_timeout() {
    model(|| {
        let pool = open(sized(1).queue(3));
        let permit = pool.try_acquire();
        let (mut timed, cancelled) = (bare_waiter(&pool), pool.enqueue().unwrap());
        let kept = pool.enqueue().unwrap();
        let waiters = spawn(&pool, move |pool| {
            time_out(&pool, &mut timed);
            drop(cancelled);
            drop(block_on(kept).unwrap());
        });
        let release = thread::spawn(move || drop(permit));
        pool.close();
        block_on(pool.drained());
        let stats = pool.stats();
        assert_eq!((stats.in_use, stats.queued), (0, 0));
        release.join().unwrap();
        waiters.join().unwrap();
    });
}

#[test]
fn a_resize_never_reopens_a_closed_pool() {
    model(|| {
        let pool = open(sized(1));
        let resize = spawn(&pool, |pool| pool.set_max(2));
        pool.close();
        assert_eq!(pool.try_acquire().unwrap_err().reason(), Reason::Closed);
        resize.join().unwrap();
        assert_eq!(pool.try_acquire().unwrap_err().reason(), Reason::Closed);
    });
}

#[test]
fn two_calls_with_one_key_take_turns_as_the_key_comes_and_goes() {
    model(|| {
        let pool = sized(2).max_per_key(1).queue(1).build().unwrap();
        let guarded = Guarded::new();
        let keyed = |pool: &Pool| block_on(pool.claim().key("a").acquire());
        let other = guarded.visit_from_thread(&pool, keyed);
        guarded.visit(keyed(&pool));
        other.join().unwrap();
        assert_eq!(guarded.0.get(), 2);
    });
}

#[test]
fn a_key_limit_that_is_set_live_counts_permits_from_the_gate() {
    model(|| {
        let pool = open(sized(2));
        let call = spawn(&pool, |pool| pool.try_acquire().unwrap());
        let limit = |_: &str, old| Limits {
            max_per_key: 1,
            ..old
        };
        pool.engine().configure(limit, &mut Effects::default());
        let permit = call.join().unwrap();
        assert_eq!(pool.try_acquire().unwrap_err().reason(), Reason::KeyFull);
        drop(permit);
        assert!(pool.try_acquire().is_ok());
    });
}

/// Any pool may have one permit, and only "reserved" has a reserve.
fn family_limits(name: &str) -> Limits {
    Limits {
        takes_calls: name != "parent",
        enforce: true,
        max: 1,
        queue: 1,
        max_wait: None,
        max_per_key: UNLIMITED,
        reserved: usize::from(name == "reserved"),
        ..Limits::default()
    }
}

fn join(member: &Engine, parent: &Shared<Engine>) -> bool {
    let (limits, parents) = (family_limits(&member.name), family_limits(&parent.name));
    (member.join(parent, limits, parents, &mut Effects::default())).is_ok()
}

fn family(names: [&str; 2]) -> (Pool, [Pool; 2]) {
    let engine = |name: &str| Shared::counted(Engine::new(Shared::counted(name.into()), false));
    let parent = engine("parent");
    let members = names.map(|name| {
        let member = engine(name);
        assert!(join(&member, &parent));
        Pool::new(member)
    });
    (Pool::new(parent), members)
}

#[test]
fn members_pass_one_borrowed_permit_between_them() {
    model(|| {
        let ((parent, [a, b]), guarded) = (family(["a", "b"]), Guarded::new());
        let other = guarded.visit_from_thread(&a, wait);
        guarded.visit(wait(&b));
        other.join().unwrap();
        assert_eq!((guarded.0.get(), parent.stats().peak), (2, 1));
    });
}

#[test]
fn a_reserve_is_there_whatever_a_sibling_does() {
    model(|| {
        let (_parent, [reserved, borrower]) = family(["reserved", "borrower"]);
        let other = spawn(&borrower, |pool| pool.try_acquire().unwrap_err().reason());
        drop(reserved.try_acquire().unwrap());
        assert_eq!(other.join().unwrap(), Reason::ParentFull);
    });
}

#[test]
fn closing_a_parent_drains_a_member_that_is_being_called() {
    model(|| {
        let (parent, [a, _]) = family(["a", "b"]);
        let call = spawn(&a, |pool| drop(wait(&pool)));
        parent.close();
        block_on(parent.drained());
        let drained = parent.stats();
        call.join().unwrap();
        assert_eq!(
            (drained.in_use, drained.admitted),
            (0, parent.stats().admitted)
        );
    });
}

#[test]
fn a_pool_joins_a_parent_before_its_first_call_or_not_at_all() {
    model(|| {
        let (parent, _) = family(["a", "b"]);
        let pool = sized(1).build().unwrap();
        let call = spawn(&pool, |pool| pool.try_acquire().unwrap());
        let joined = join(&pool.engine(), &parent.engine());
        let _permit = call.join().unwrap();
        assert_eq!(parent.stats().in_use, usize::from(joined));
    });
}
