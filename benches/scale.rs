//! Jobs that must not grow faster than their size. Each is timed per item at ten times the size and
//! at the size, so "first / this" is near 1 if it scales, and near 10 if it is quadratic.

use std::collections::VecDeque;
use std::fmt::Write;
use std::pin::Pin;
use std::process::Command;
use std::task::{Context, Waker};
use std::time::Duration;
use std::{env, str};

use bulkhead_benches::{compare, time};
use bulkhead_core::{Config, Pool, PoolBuilder, Reason, Ticket, UNLIMITED};
use bulkhead_testing::Sandbox;

const SIZE: u32 = 1000;

/// Does its job among this many pools or waiters, and gives the time for one item.
type Job = fn(u32) -> Duration;

/// These get a sandbox, so that each round starts without pools.
const JOBS: [(&str, Job); 17] = [
    ("register a member", register_members),
    ("register a member of an unsized parent", register_orphans),
    ("set_max on a member", resize_members),
    ("set_max on a parent", resize_parent),
    ("check, per pool", check),
    ("Sandbox::pool", find_faults),
    ("a file of members, per pool", file_of_members),
    ("a file of unknown pools, per pool", file_of_unknown_pools),
    (
        "a file of unknown settings, per pool",
        file_of_unknown_settings,
    ),
    ("a file of syntax errors, per line", file_of_syntax_errors),
    ("a release with waiting members", release_among_members),
    ("a release with callers of drained", release_among_drains),
    ("a release among waiting fair keys", release_among_fair_keys),
    ("a release among keys, newest first", release_newest_first),
    ("an eviction", evict),
    ("a growing set_max with waiters", grow_among_waiters),
    ("a growing parent with waiting members", grow_among_members),
];

/// These need pools or variables in the process itself, so each round is a new one.
const JOBS_IN_A_PROCESS: [(&str, Job); 3] = [
    ("Sandbox::new, per pool", open_sandbox),
    ("variables for members, per pool", variables_for_members),
    (
        "variables for unknown pools, per pool",
        variables_for_unknown_pools,
    ),
];

fn parent(max: usize) -> Pool {
    Pool::builder("total").max(max).register().unwrap()
}

fn members(count: u32, reserved: usize) -> Vec<Pool> {
    let member = |n| {
        let builder = Pool::builder(format!("member-{n}")).parent("total");
        builder.reserved(reserved).max(2).queue(1).register()
    };
    (0..count).map(|n| member(n).unwrap()).collect()
}

fn family(size: u32) -> (Pool, Vec<Pool>) {
    (parent(UNLIMITED), members(size, 1))
}

/// The time for one of `SIZE` steps, however large the setting in which they are taken.
fn per_step(step: impl FnMut(usize)) -> Duration {
    time(|| (0..SIZE as usize).for_each(step)) / SIZE
}

fn register_members(size: u32) -> Duration {
    time(|| drop(family(size))) / size
}

fn register_orphans(size: u32) -> Duration {
    time(|| drop((members(size, 1), parent(UNLIMITED)))) / size
}

fn resize_members(size: u32) -> Duration {
    let (_, members) = family(size);
    per_step(|n| members[0].set_max(2 + n % 2))
}

fn resize_parent(size: u32) -> Duration {
    let (parent, _) = family(size);
    per_step(|n| parent.set_max(100_000 + n % 2))
}

fn check(size: u32) -> Duration {
    family(size);
    time(|| bulkhead_core::check().unwrap()) / size
}

fn find_faults(size: u32) -> Duration {
    in_sandbox(|sandbox| {
        let (_, members) = family(size);
        per_step(|n| drop(sandbox.pool(members[n].name())))
    })
}

/// Reads and applies `line` once for each member, with its number in place of `#`.
fn file(size: u32, line: &str, is_valid: bool) -> Duration {
    family(size);
    let mut text = String::new();
    for n in 0..size {
        writeln!(text, "{}", line.replace('#', &n.to_string())).unwrap();
    }
    let apply = || Config::from_toml(&text)?.apply();
    time(|| assert_eq!(apply().is_ok(), is_valid)) / size
}

fn file_of_members(size: u32) -> Duration {
    file(size, "pools.member-#.max = 3", true)
}

fn file_of_unknown_pools(size: u32) -> Duration {
    file(size, "pools.membre-#.max = 3", false)
}

fn file_of_unknown_settings(size: u32) -> Duration {
    file(size, "pools.member-#.mxa = 3", false)
}

fn file_of_syntax_errors(size: u32) -> Duration {
    file(size, "pools.member-#.max = 3s", false)
}

fn waiting_members(size: u32) -> (Pool, Vec<Ticket>) {
    let (parent, members) = (parent(1), members(size + 1, 0));
    let tickets = members.iter().map(|member| member.enqueue().unwrap());
    (parent, tickets.collect())
}

/// Each ticket that is dropped holds the one permit, which passes to the next member.
fn release_among_members(size: u32) -> Duration {
    let (parent, tickets) = waiting_members(size);
    let mut tickets = tickets.into_iter();
    let each = per_step(|_| drop(tickets.next()));
    let stats = parent.stats();
    assert_eq!((stats.in_use, stats.queued), (1, (size - SIZE) as usize));
    each
}

fn grow_among_members(size: u32) -> Duration {
    let (parent, _tickets) = waiting_members(size);
    let each = per_step(|n| parent.set_max(n + 2));
    assert_eq!(parent.stats().in_use, SIZE as usize + 1);
    each
}

/// Fills a pool of one permit, and then its queue, with a key for each call.
fn waiting_keys(pool: PoolBuilder, size: u32) -> (Pool, VecDeque<Ticket>) {
    let pool = pool.max(1).queue(size as usize).build().unwrap();
    let tickets = (0..=size).map(|key| pool.claim().key(key).enqueue().unwrap());
    let tickets = tickets.collect();
    (pool, tickets)
}

/// Each ticket that is dropped holds the one permit, which passes to the next key.
fn release_among_keys(pool: PoolBuilder, size: u32) -> Duration {
    let (pool, mut tickets) = waiting_keys(pool, size);
    let each = per_step(|_| drop(tickets.pop_front()));
    let mut next = tickets.pop_front().unwrap();
    let context = &mut Context::from_waker(Waker::noop());
    assert!(Pin::new(&mut next).poll(context).is_ready());
    assert_eq!(pool.stats().rejected, 0);
    each
}

fn release_among_fair_keys(size: u32) -> Duration {
    release_among_keys(Pool::builder("fair").fair_keys(true), size)
}

/// The order is reversed within each key's turn, so the keys still go oldest first.
fn release_newest_first(size: u32) -> Duration {
    release_among_keys(Pool::builder("newest").lifo_after(Duration::ZERO), size)
}

fn evict(size: u32) -> Duration {
    let (pool, mut tickets) = waiting_keys(Pool::builder("evicting").fair_keys(true), size);
    tickets.reserve(SIZE as usize);
    let urgent = |key| pool.claim().key(key).priority(1).enqueue().unwrap();
    let each = per_step(|key| tickets.push_back(urgent(key)));
    assert_eq!(pool.stats().rejected_for(Reason::Shed), u64::from(SIZE));
    each
}

fn release_among_drains(size: u32) -> Duration {
    let pool = Pool::builder("draining").max(2).build().unwrap();
    let _busy = pool.try_acquire().unwrap();
    let mut drains: Vec<_> = (0..size).map(|_| Box::pin(pool.drained())).collect();
    for drained in &mut drains {
        let context = &mut Context::from_waker(Waker::noop());
        assert!(drained.as_mut().poll(context).is_pending());
    }
    per_step(|_| drop(pool.try_acquire().unwrap()))
}

fn grow_among_waiters(size: u32) -> Duration {
    let pool = Pool::builder("growing").max(1).queue(UNLIMITED);
    let pool = pool.build().unwrap();
    let _tickets: Vec<_> = (0..=size).map(|_| pool.enqueue().unwrap()).collect();
    let each = per_step(|n| pool.set_max(n + 2));
    assert_eq!(pool.stats().in_use, SIZE as usize + 1);
    each
}

fn open_sandbox(size: u32) -> Duration {
    family(size);
    time(|| in_sandbox(|_| ())) / size
}

fn variables(size: u32, are_valid: bool) -> Duration {
    let apply = || Config::default().with_env()?.apply();
    time(|| assert_eq!(apply().is_ok(), are_valid)) / size
}

fn variables_for_members(size: u32) -> Duration {
    family(size);
    variables(size, true)
}

fn variables_for_unknown_pools(size: u32) -> Duration {
    for n in 0..size {
        Pool::builder(format!("membre-{n}")).register().unwrap();
    }
    variables(size, false)
}

fn in_sandbox<T>(work: impl FnOnce(&Sandbox) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let runtime = runtime.unwrap();
    let _entered = runtime.enter();
    work(&Sandbox::new())
}

fn in_a_process(job: usize, size: u32) -> Duration {
    let variables = (0..size).map(|n| (format!("BULKHEAD_MEMBER_{n}__MAX"), "3"));
    let mut child = Command::new(env::current_exe().unwrap());
    child.env("SCALE_JOB", format!("{job} {size}"));
    let output = child.envs(variables).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    Duration::from_nanos(str::from_utf8(&output.stdout).unwrap().parse().unwrap())
}

fn at_both_sizes(title: &str, job: impl Fn(u32) -> Duration) {
    compare(
        &format!("scale: {title}"),
        1,
        &[("10,000", &|_| job(10 * SIZE)), ("1,000", &|_| job(SIZE))],
    );
}

fn main() {
    if let Ok(request) = env::var("SCALE_JOB") {
        let (job, size) = request.split_once(' ').unwrap();
        let (_, job) = JOBS_IN_A_PROCESS[job.parse::<usize>().unwrap()];
        return print!("{}", job(size.parse().unwrap()).as_nanos());
    }
    for (title, job) in JOBS {
        at_both_sizes(title, |size| in_sandbox(|_| job(size)));
    }
    for (job, (title, _)) in JOBS_IN_A_PROCESS.into_iter().enumerate() {
        at_both_sizes(title, |size| in_a_process(job, size));
    }
}
