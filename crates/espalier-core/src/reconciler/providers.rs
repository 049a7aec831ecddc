//! Which providers are paused, until when, and when waiting stops being worth it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::outcome::{Cause, Failure, Outage, Reason};

const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(10);
/// How long an outage may last, or a reset may be away, before its tasks are blocked.
pub const PATIENCE: SignedDuration = SignedDuration::from_hours(12);
/// Each stall wastes a long silence, and may be paid for.
const MOST_STALLS: u32 = 3;

#[derive(Default)]
pub struct Providers(BTreeMap<String, Trouble>);

#[derive(Default)]
struct Trouble {
    since: Option<Timestamp>,
    until: Timestamp,
    strikes: u32,
    stalls: u32,
    /// Set once waiting is pointless.
    refusal: Option<Failure>,
}

impl Providers {
    /// Takes up a pause that an earlier run began.
    pub fn restore(&mut self, vendor: &str, until: Timestamp) {
        self.0.entry(vendor.to_owned()).or_default().until = until;
    }

    /// Returns the end of the pause, if this outage starts or extends one.
    pub fn report(&mut self, vendor: &str, outage: &Outage, now: Timestamp) -> Option<Timestamp> {
        let trouble = self.0.entry(vendor.to_owned()).or_default();
        let since = *trouble.since.get_or_insert(now);
        let already_paused = now < trouble.until;
        let backoff = SignedDuration::from_secs(1 << trouble.strikes.min(20)).min(LONGEST_BACKOFF);
        // Tasks that were running when a pause began all report the same outage.
        if !already_paused {
            trouble.strikes += 1;
            trouble.stalls += u32::from(outage.reason == Reason::Stalled);
        }
        let stated = outage.resets_at.filter(|reset| *reset > now);
        let until =
            stated.unwrap_or(if already_paused { trouble.until } else { now.saturating_add(backoff).unwrap_or(now) });
        if outage.reason == Reason::SignedOut || trouble.stalls >= MOST_STALLS || until.duration_since(since) > PATIENCE
        {
            let reset = stated.map(|reset| format!(" It resets at {reset}.")).unwrap_or_default();
            trouble.refusal = Some(Failure::new(Cause::Provider, outage.reason, format!("{}{reset}", outage.message)));
            return None;
        }
        (until > trouble.until).then(|| {
            trouble.until = until;
            until
        })
    }

    /// The provider has answered. A pause under way runs on.
    pub fn forgive(&mut self, vendor: &str) {
        if let Some(trouble) = self.0.get_mut(vendor) {
            *trouble = Trouble { until: trouble.until, ..Trouble::default() };
        }
    }

    /// Forgets the provider's trouble. True if it had any.
    pub fn unpause(&mut self, vendor: &str) -> bool {
        self.0.remove(vendor).is_some()
    }

    /// Gives each provider that was given up on one more try.
    pub fn relent(&mut self) {
        self.0.retain(|_, trouble| trouble.refusal.is_none());
    }

    pub fn refusal(&self, vendor: &str) -> Option<&Failure> {
        self.0.get(vendor)?.refusal.as_ref()
    }

    pub fn is_paused(&self, vendor: &str, now: Timestamp) -> bool {
        self.0.get(vendor).is_some_and(|trouble| trouble.refusal.is_none() && now < trouble.until)
    }

    pub fn next_resumption(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.values().map(|trouble| trouble.until).filter(|until| *until > now).min()
    }
}
