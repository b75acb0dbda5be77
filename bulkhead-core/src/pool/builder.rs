//! Settings given in code at run time.

use std::time::Duration;

use crate::pool::Pool;
use crate::registry::{self, private_pools};
use crate::settings::allowance::{Window, with_window};
use crate::settings::config_error::ConfigError;
use crate::settings::{Precedence, Setting, Source, Spec, Value};

/// A pool's settings, from [`Pool::builder`]. Finish with [`register`](Self::register) or
/// [`build`](Self::build).
///
/// ```
/// use bulkhead_core::Pool;
///
/// // Of 55 connections, exports have 5 for certain and never more.
/// Pool::builder("db").max(55).register()?;
/// Pool::builder("exports").parent("db").reserved(5).max(5).register()?;
///
/// let too_many = Pool::builder("orders").parent("db").reserved(51).max(51).register();
/// assert!(too_many.is_err());
/// # Ok::<(), bulkhead_core::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until `register` or `build` is called"]
pub struct PoolBuilder {
    name: String,
    settings: Vec<(Setting, Value)>,
}

impl Pool {
    /// Starts the settings of a pool. The name may be made at run time, and must not be empty.
    pub fn builder(name: impl Into<String>) -> PoolBuilder {
        PoolBuilder {
            name: name.into(),
            settings: Vec::new(),
        }
    }
}

impl PoolBuilder {
    fn with(mut self, setting: Setting, value: Value) -> Self {
        self.settings.push((setting, value));
        self
    }

    fn with_another(self, setting: Setting, window: Window) -> Self {
        let last = self.settings.iter().rfind(|(given, _)| *given == setting);
        let windows = with_window(last.map_or(&[], |(_, value)| value.windows()), window);
        self.with(setting, Value::Allowances(windows.into()))
    }

    /// The number of permits. There is no default; 0 rejects every call. See
    /// [`UNLIMITED`](crate::UNLIMITED) for the largest.
    pub fn max(self, permits: usize) -> Self {
        self.with(Setting::Max, Value::Count(permits))
    }

    /// How many calls may wait, whatever their weights. The default is 0: fail fast.
    pub fn queue(self, calls: usize) -> Self {
        self.with(Setting::Queue, Value::Count(calls))
    }

    /// The longest wait in the queue. It needs a [`queue`](Self::queue), and a Tokio runtime with
    /// timers. By default, and above 365 days, there is no deadline.
    pub fn max_wait(self, wait: Duration) -> Self {
        self.with(Setting::MaxWait, Value::Wait(wait))
    }

    /// How many permits one key may hold, at least 1. By default there is no limit.
    pub fn max_per_key(self, permits: usize) -> Self {
        self.with(Setting::MaxPerKey, Value::Count(permits))
    }

    /// How many places in the queue one key may hold. The default is the key's limit: the call's
    /// `key_max`, or else `max_per_key`.
    ///
    /// It adds no places, so it has no effect without a [`queue`](Self::queue), or above it.
    pub fn queue_per_key(self, calls: usize) -> Self {
        self.with(Setting::QueuePerKey, Value::Count(calls))
    }

    /// A global pool whose `max` is the hard total for all its members. It needs
    /// [`reserved`](Self::reserved).
    ///
    /// A parent has no parent, takes no calls, and uses only `max`, `headroom_percent` and `track`.
    /// It may be sized before or after its members. A pool's parent is fixed once the pool has run
    /// or queued a call.
    pub fn parent(self, name: impl Into<String>) -> Self {
        self.with(Setting::Parent, Value::Pool(name.into().into()))
    }

    /// The part of the parent that is always there for this pool. Beyond it, and up to its own
    /// `max`, the pool borrows what no member has reserved. Equal to `max`, it is a strict partition.
    pub fn reserved(self, permits: usize) -> Self {
        self.with(Setting::Reserved, Value::Count(permits))
    }

    /// With `false`, a call that does not fit runs at once without a permit, and is counted in
    /// [`would_reject`](crate::Stats::would_reject). Use it to try a limit on real traffic.
    ///
    /// Closed pools and blocking calls stay enforced. It is an error on a parent, a member or an
    /// [`adaptive`](Self::adaptive) pool.
    pub fn enforce(self, enforce: bool) -> Self {
        self.with(Setting::Enforce, Value::Flag(enforce))
    }

    /// Serves the newest waiter first while the oldest has waited this long, so that a long overload
    /// does not spend the pool on callers who have left. It needs a [`queue`](Self::queue).
    ///
    /// Zero is always. The default, which [`Duration::MAX`] restores, is never.
    ///
    /// While it applies a new call can overtake, and the oldest waiter can wait without end, so
    /// pair it with [`max_wait`](Self::max_wait) or a deadline.
    ///
    /// It needs no timer, so the order changes at the pool's next call or release. Calls that are
    /// waiting when it is switched on count their age from then.
    pub fn lifo_after(self, wait: Duration) -> Self {
        self.with(Setting::LifoAfter, Value::Wait(wait))
    }

    /// The share of the limit, rounded down, that is closed to calls with a priority below 0 and,
    /// under [`fair_keys`](Self::fair_keys), to keys above their share. From 0 to 99; the default
    /// is 25.
    ///
    /// A parent's headroom applies to members that borrow.
    pub fn headroom_percent(self, percent: usize) -> Self {
        self.with(Setting::HeadroomPercent, Value::Count(percent))
    }

    /// With `true`, keys share the pool by what they hold: the key that holds fewest is served
    /// first, and the [headroom](Self::headroom_percent) is kept for keys within their share. A few
    /// hung keys then cannot take the pool from the rest.
    pub fn fair_keys(self, fair: bool) -> Self {
        self.with(Setting::FairKeys, Value::Flag(fair))
    }

    /// With `true`, the limit moves between [`min`](Self::min) and [`max`](Self::max), to keep the
    /// dependency busy without making it queue. It learns from how long permits are held, from
    /// each [`Outcome`](crate::Outcome), and from calls that their callers give up on.
    ///
    /// While calls wait in its queue, a task looks at the pool once a second, for which the runtime
    /// should have timers.
    ///
    /// It is an error on a parent, and with [`enforce(false)`](Self::enforce).
    pub fn adaptive(self, adaptive: bool) -> Self {
        self.with(Setting::Adaptive, Value::Flag(adaptive))
    }

    /// The lowest that an [`adaptive`](Self::adaptive) limit goes; other pools ignore it. The
    /// default is 1, and 0 acts as 1. If [`max`](Self::max) is lower, that holds.
    pub fn min(self, permits: usize) -> Self {
        self.with(Setting::Min, Value::Count(permits))
    }

    /// With `true`, records each holder and waiter for the pool's snapshot. On a parent it covers
    /// the members.
    pub fn track(self, track: bool) -> Self {
        self.with(Setting::Track, Value::Flag(track))
    }

    /// Bytes of stack for the pool's new threads, from 16 KiB to 1 GiB. The default is that of
    /// [`std::thread`]. A thread gets at least 128 KiB, because it also runs the pool's own code.
    pub fn stack_size(self, bytes: usize) -> Self {
        self.with(Setting::StackSize, Value::Count(bytes))
    }

    /// No span as long as `window` sees more than `calls` start. By default there is no limit.
    ///
    /// Each use adds a window, up to four, or replaces the one of the same length. A window is from
    /// 1 ms to 31 days. [`UNLIMITED`](crate::UNLIMITED) lifts it, and 0 rejects every call.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let vendor = bulkhead_core::Pool::builder("vendor")
    ///     .max(12)
    ///     .rate(500, Duration::from_secs(60))
    ///     .rate(20, Duration::from_secs(1))
    ///     .build()?;
    /// # Ok::<(), bulkhead_core::ConfigError>(())
    /// ```
    ///
    /// [`register`](Self::register) replaces all the windows of attributes and earlier
    /// registrations. A rate or a budget is an error on a parent.
    pub fn rate(self, calls: usize, window: Duration) -> Self {
        self.with_another(Setting::Rate, (calls, window))
    }

    /// As [`rate`](Self::rate), but for the sum of the calls' [costs](crate::Claim::cost).
    pub fn budget(self, cost: usize, window: Duration) -> Self {
        self.with_another(Setting::Budget, (cost, window))
    }

    /// As [`rate`](Self::rate), for each key. It has one window, so the last use holds. Calls without
    /// a key share one key's rate.
    ///
    /// With a count of [`UNLIMITED`](crate::UNLIMITED), it limits only the calls that have a
    /// [`key_rate`](crate::Claim::key_rate).
    pub fn rate_per_key(self, calls: usize, window: Duration) -> Self {
        self.with(
            Setting::RatePerKey,
            Value::Allowances(vec![(calls, window)].into()),
        )
    }

    /// As [`rate_per_key`](Self::rate_per_key), but for the sum of a key's costs. A call's
    /// [`key_budget`](crate::Claim::key_budget) stands in for the count.
    pub fn budget_per_key(self, cost: usize, window: Duration) -> Self {
        self.with(
            Setting::BudgetPerKey,
            Value::Allowances(vec![(cost, window)].into()),
        )
    }

    /// Applies these settings to the global pool of this name, at once, and returns the pool.
    ///
    /// They override the same settings in attributes and earlier registrations, and leave the others
    /// as they are. A global pool is never freed; for names without bound, use keys or
    /// [`build`](Self::build).
    ///
    /// # Errors
    ///
    /// If the result would contradict itself or overbook a parent. Nothing changes then.
    #[track_caller]
    pub fn register(self) -> Result<Pool, ConfigError> {
        let source = Source::caller();
        self.check_names(&source)?;
        registry::with(|registry, effects| {
            registry.register(&self.name, &self.settings, &source, effects)
        })
        .map(Pool::new)
    }

    /// Makes a private pool. It shares nothing with any pool of the same name, and is freed with its
    /// last handle and permit.
    ///
    /// # Errors
    ///
    /// If there is no `max`, there is a `parent`, or the settings contradict each other.
    #[track_caller]
    pub fn build(self) -> Result<Pool, ConfigError> {
        let source = Source::caller();
        self.check_names(&source)?;
        let mut spec = Spec::default();
        spec.extend(&self.settings, Precedence::Builder, &source);
        let engine = private_pools::build(self.name, spec, &source)?;
        Ok(Pool::new(engine))
    }

    fn check_names(&self, source: &Source) -> Result<(), ConfigError> {
        let unnamed_parent = self.settings.contains(&(Setting::Parent, Value::pool("")));
        ConfigError::any((self.name.is_empty() || unnamed_parent).then(|| {
            format!("a pool's name is empty {source}; name it after the dependency that it guards")
        }))
    }
}
