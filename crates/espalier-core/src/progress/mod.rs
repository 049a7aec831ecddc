//! Where one task stands, as it is remembered between runs.

mod entry;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::entry::Entry;
use crate::outcome::{Conversation, Delivery, Failure, Reason, words};
use crate::proof::Claim;
use crate::receipt::{Evidence, Receipt};
use crate::task::{Task, Work};
use crate::usage::Usage;
use crate::version::Identity;
use crate::workflow::Publish;

words! {
    #[derive(Default)]
    State {
        #[default]
        Waiting = "waiting",
        Ready = "ready",
        Running = "running",
        Draining = "draining",
        Verified = "verified",
        Landed = "landed",
        Quarantined = "quarantined",
        Blocked = "blocked",
        Skipped = "skipped",
        Cancelled = "cancelled",
    }
}

impl State {
    pub fn is_proven(self) -> bool {
        matches!(self, Self::Verified | Self::Landed)
    }

    /// Whether the task's dependents may start.
    pub fn is_done(self) -> bool {
        self.is_proven() || self == Self::Skipped
    }

    pub fn is_failed(self) -> bool {
        matches!(self, Self::Quarantined | Self::Blocked | Self::Cancelled)
    }

    /// Whether nothing more will happen unless someone acts.
    pub fn is_settled(self) -> bool {
        self.is_done() || self.is_failed()
    }
}

/// An operator's order to judge a tree at once, with no agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proposal {
    LastTree,
    Commit(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub identity: Identity,
    pub state: State,
    /// Attempts that were spent or that passed.
    pub attempts: u32,
    /// Without `outlay`.
    pub usage: Usage,
    pub outlay: Option<Outlay>,
    /// The latest thing that went wrong, whoever caused it.
    pub failure: Option<Failure>,
    /// Why the last tree failed, for its builder.
    pub feedback: Option<String>,
    /// The latest sealed work.
    pub commit: Option<String>,
    /// The latest commit that failed this version's gates.
    pub judged: Option<String>,
    pub evidence: Vec<Evidence>,
    pub conversation: Option<Conversation>,
    /// The builder's proof loop, as far as it has got.
    pub claim: Option<Box<Claim>>,
    pub grant: Grant,
    pub note: Option<String>,
    pub allow: Vec<String>,
    pub proposal: Option<Proposal>,
    pub delivery: Delivery,
    pub runs: Runs,
}

/// What the attempt under way has used, kept in case its conductor is killed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outlay {
    pub usage: Usage,
    pub from: Timestamp,
    pub to: Timestamp,
}

/// How often an item has been started. Unlike all other progress, it outlives a version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Runs {
    /// When each of its recent versions began.
    pub starts: Vec<Timestamp>,
    /// The version that began last.
    pub version: String,
    /// It reached its limit, and waits for an operator.
    pub is_capped: bool,
    /// The version that an operator told to start, whatever holds it.
    pub released: String,
}

impl Runs {
    /// Counts a start of `version`, unless that would pass `most` in a day.
    pub fn admit(&mut self, version: &str, most: u32, now: Timestamp) -> bool {
        if self.version == version {
            return true;
        }
        self.starts.retain(|start| now.duration_since(*start).as_hours() < 24);
        self.is_capped |= self.starts.len() >= most as usize;
        if !self.is_capped {
            self.starts.push(now);
            self.version = version.to_owned();
        }
        !self.is_capped
    }
}

/// The current allowance of attempts and money, which `retry` renews.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    pub attempts_before: u32,
    pub usage_before: Usage,
    pub doubtful_failures: u32,
    /// Whether any tree has failed its gates under this allowance.
    pub used: bool,
}

impl Progress {
    pub fn new(task: &Task) -> Self {
        Self { identity: task.identity.clone(), ..Self::default() }
    }

    /// What the ledger's memory is worth for `task` as it is now, given what git holds.
    pub fn recall(task: &Task, remembered: Option<Self>, receipt: Option<&Receipt>, landed: bool) -> Self {
        let runs = remembered.as_ref().map(|it| it.runs.clone()).unwrap_or_default();
        let mut progress = match remembered {
            Some(same) if same.identity.version == task.identity.version => same,
            Some(older) if older.identity.work == task.identity.work => Self {
                // What an operator said of this very work still stands.
                state: Some(older.state).filter(|s| matches!(s, State::Skipped | State::Cancelled)).unwrap_or_default(),
                failure: older.failure.filter(|failure| matches!(failure.reason, Reason::Skipped | Reason::Cancelled)),
                claim: older.claim,
                note: older.note,
                allow: older.allow,
                ..Self::new(task)
            },
            _ => Self::new(task),
        };
        progress.runs = runs;
        // Until the ledger has heard that it arrived, the work is delivered again, which is safe to repeat.
        let awaits_delivery = matches!(task.publish(), Publish::Land | Publish::Pr) && !progress.state.is_proven();
        if let Some(receipt) = receipt.filter(|receipt| landed || receipt.is_codeless || !awaits_delivery) {
            if !progress.state.is_proven() {
                progress.failure = None;
            }
            if receipt.is_codeless || task.publish() == Publish::None {
                progress.delivery = Delivery::Nowhere;
            }
            progress.state = State::Verified;
            progress.commit = Some(receipt.commit.clone());
            progress.attempts = receipt.attempts;
            progress.usage = receipt.usage;
        } else if progress.state.is_proven() {
            // Only a receipt makes a task verified.
            progress.state = State::Waiting;
            progress.renew();
        }
        if landed {
            progress.state = State::Landed;
            progress.failure = None;
        }
        progress
    }

    /// Readies remembered progress for a new run: what may have been mended since is tried again.
    pub fn resume(&mut self, task: &Task) {
        let edited = self.identity.settings != task.identity.settings;
        let stays = match self.state {
            State::Quarantined => !edited,
            State::Blocked => !edited && self.failure.as_ref().is_some_and(|it| it.reason == Reason::AgentBlocked),
            state => state.is_settled(),
        };
        if edited && !stays {
            self.judged = None;
            self.renew();
        }
        if !stays {
            self.state = State::Waiting;
        }
        self.identity = task.identity.clone();
    }

    /// Whether there is nothing here that is worth remembering.
    pub fn is_untouched(&self) -> bool {
        let blank = || Self { identity: self.identity.clone(), state: self.state, ..Self::default() };
        matches!(self.state, State::Waiting | State::Ready) && *self == blank()
    }

    /// What keeps the task from starting, although its needs may be met.
    pub fn hold<'t>(&self, task: &'t Task) -> Option<&'t str> {
        task.item()?.hold.as_deref().filter(|_| self.runs.released != task.version())
    }

    /// Readies a verified task that could not land to be done again. Its state is left to the caller.
    pub fn reopen(&mut self, failure: Failure) {
        self.renew();
        self.judged = None;
        self.feedback = Some(failure.for_builder());
        self.failure = Some(failure);
    }

    /// Starts a fresh allowance of attempts and money.
    pub fn renew(&mut self) {
        self.grant = Grant { attempts_before: self.attempts, usage_before: self.usage, ..Grant::default() };
    }

    pub fn has_attempts_left(&self, task: &Task) -> bool {
        // With no work of its own, a join would only fail the same way again.
        let allowed = if task.work == Work::Join { 1 } else { task.policy.attempts };
        self.attempts.saturating_sub(self.grant.attempts_before) < allowed && self.grant.doubtful_failures < 2
    }
}
