//! A meter's charges and pauses, for a limiter that keeps them elsewhere too.

use std::time::Duration;

use tokio::time::Instant;

use super::charges::{Charges, Length};
use super::{Kind, Meter, Moment, Stamp};
use crate::engine::sharing::{Accounts, Window};
use crate::settings::limits::clamped;

impl Meter {
    pub(crate) fn instant_of(&self, stamp: Stamp) -> Instant {
        self.instant(stamp.at).expect("the clock has been there")
    }

    pub(crate) fn add_to(&self, accounts: &mut Accounts) {
        let left = |end: Moment| Duration::from_nanos(end - self.now);
        let mut add_slices = |key, kind, length: Length, charges: &Charges| {
            for (end, amount) in charges.slices(length, self.now) {
                let slice = Window {
                    is_rate: kind == Kind::Rate,
                    length: Duration::from_nanos(length.0),
                    count: clamped(amount.into()),
                };
                accounts.slices.push((key, slice, left(end)));
            }
        };
        for kind in Kind::BOTH {
            for shared in &self.shared[kind as usize] {
                add_slices(None, kind, shared.window.length, &shared.charges);
            }
            if let Some(window) = self.per_key[kind as usize] {
                for (key, record) in self.keys.iter() {
                    add_slices(
                        Some(key),
                        kind,
                        window.length,
                        &record.charges[kind as usize],
                    );
                }
            }
        }
        let of_keys = (self.keys.iter()).map(|(key, record)| (Some(key), record.paused_until));
        let pauses = [(None, self.paused_until)].into_iter().chain(of_keys);
        let ongoing = pauses.filter(|&(_, end)| end > self.now);
        (accounts.pauses).extend(ongoing.map(|(key, end)| (key, left(end))));
    }
}
