//! How an attempt ends, and whose fault that is.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::receipt::Evidence;
use crate::usage::Usage;

/// An enum whose variants are stable words, the same in JSON and on screen.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$note:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$note])* #[serde(rename = $word)] $variant,)*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)* })
            }
        }
    };
}
pub(crate) use words;

words! {
    /// Who is to blame. Only `Work` spends an attempt.
    Cause {
        Work = "work",
        Plan = "plan",
        Provider = "provider",
        System = "system",
        Operator = "operator",
    }
}

words! {
    /// A gate's name, or another stable word for what went wrong.
    Reason {
        Markers = "markers",
        Scope = "scope",
        Tamper = "tamper",
        Oracle = "oracle",
        Smoke = "smoke",
        OldTests = "old_tests",
        Knockout = "knockout",
        Holdout = "holdout",
        Proof = "proof",
        Audit = "audit",
        OracleHolds = "oracle_holds",
        Conflict = "conflict",
        Timeout = "timeout",
        NoChange = "no_change",
        WorkFailed = "work_failed",
        Unsealable = "unsealable",
        AgentBlocked = "agent_blocked",
        Setup = "setup",
        Budget = "budget",
        RateLimit = "rate_limit",
        UsageLimit = "usage_limit",
        Overloaded = "overloaded",
        Unavailable = "unavailable",
        Stalled = "stalled",
        SignedOut = "signed_out",
        AgentMisconfigured = "agent_misconfigured",
        NeedsPerson = "needs_person",
        Io = "io",
        WorkerLost = "worker_lost",
        Checkout = "checkout",
        Interrupted = "interrupted",
        Cancelled = "cancelled",
        Skipped = "skipped",
        Template = "template",
        Held = "held",
        Gone = "gone",
        TooManyRuns = "too_many_runs",
        Publish = "publish",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    pub reason: Reason,
    /// One line that says what happened, then any detail.
    pub message: String,
    /// What the next attempt is told, where that must be less than `message`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub told: Option<String>,
    /// Paths whose edits `retry --allow` would accept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    /// The plan may well be at fault, so this gets one retry only.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub doubtful: bool,
}

impl Failure {
    pub fn new(cause: Cause, reason: Reason, message: impl Into<String>) -> Self {
        Self { cause, reason, message: message.into(), told: None, allow: Vec::new(), doubtful: false }
    }

    pub fn of_work(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Cause::Work, reason, message)
    }

    pub fn of_plan(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Cause::Plan, reason, message)
    }

    pub fn doubtful(self, allow: Vec<String>) -> Self {
        Self { doubtful: true, allow, ..self }
    }

    pub fn for_builder(&self) -> String {
        format!("({}) {}", self.reason, self.told.as_ref().unwrap_or(&self.message))
    }
}

/// A provider's refusal to work, now or at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub reason: Reason,
    pub message: String,
    pub resets_at: Option<Timestamp>,
}

/// A conversation that an agent can take up again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub agent: String,
    pub id: String,
    /// The CLIs report totals for a whole conversation, so this is taken off the next report.
    pub reported: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Verified,
    Failed(Failure),
    /// An earlier tree was judged again with no new work, and failed. No attempt is spent.
    FailedAgain(Failure),
    Unavailable {
        vendor: String,
        outage: Outage,
    },
    Interrupted,
    /// Its item changed or vanished, so it published nothing.
    Stale,
    /// Its worker is gone, so another may take it up. No attempt is spent.
    Lost(Failure),
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Verified => write!(f, "verified"),
            Self::Interrupted => write!(f, "interrupted"),
            Self::Stale => write!(f, "stale: the item has changed or gone, so nothing is published"),
            Self::Unavailable { outage, .. } => write!(f, "{}: {}", outage.reason, outage.message),
            Self::Failed(failure) | Self::FailedAgain(failure) | Self::Lost(failure) => {
                write!(f, "{}: {}", failure.reason, crate::text::headline(&failure.message, 400))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub verdict: Verdict,
    /// The sealed work, if the attempt got that far.
    pub commit: Option<String>,
    pub usage: Usage,
    pub evidence: Vec<Evidence>,
    pub delivery: Delivery,
}

/// Where verified work went, beyond its receipt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    #[default]
    Branch,
    Landed,
    Pull {
        url: String,
    },
    Nowhere,
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, commit: None, usage: Usage::default(), evidence: Vec::new(), delivery: Delivery::default() }
    }
}
