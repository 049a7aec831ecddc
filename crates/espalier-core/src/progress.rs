//! Where one task stands, as it is remembered between runs and as it is reported.

use serde::{Deserialize, Serialize};

use crate::outcome::{Cause, Conversation, Failure, Reason, words};
use crate::receipt::{Evidence, Receipt};
use crate::task::{Task, Work};
use crate::text::shell_word;
use crate::usage::Usage;
use crate::version::Identity;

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
    pub usage: Usage,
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
    pub grant: Grant,
    pub note: Option<String>,
    pub allow: Vec<String>,
    pub proposal: Option<Proposal>,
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
        let mut progress = match remembered {
            Some(same) if same.identity.version == task.identity.version => same,
            Some(older) if older.identity.work == task.identity.work => Self {
                // What an operator said of this very work still stands.
                state: Some(older.state).filter(|s| matches!(s, State::Skipped | State::Cancelled)).unwrap_or_default(),
                failure: older.failure.filter(|failure| matches!(failure.reason, Reason::Skipped | Reason::Cancelled)),
                note: older.note,
                allow: older.allow,
                ..Self::new(task)
            },
            _ => Self::new(task),
        };
        if let Some(receipt) = receipt {
            if !progress.state.is_proven() {
                progress.failure = None;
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

    /// Takes back a verified task that could not land, so that the next run does it on the new tip.
    pub fn reopen(&mut self, failure: Failure) {
        self.renew();
        self.state = State::Waiting;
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

/// One task in a report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub plan: String,
    pub version: String,
    pub state: State,
    pub attempts: u32,
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// `None` where the agent reported tokens but no cost.
    pub cost_usd: Option<f64>,
    pub tokens: u64,
    pub unpriced_tokens: u64,
    pub cause: Option<Cause>,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub next: Option<String>,
}

impl Entry {
    /// `plan` is the plan's path as the user would type it.
    pub fn new(plan: &str, id: &str, progress: &Progress, branch: Option<String>) -> Self {
        let failure = progress.failure.as_ref();
        Self {
            id: id.to_owned(),
            plan: plan.to_owned(),
            version: progress.identity.version.clone(),
            state: progress.state,
            attempts: progress.attempts,
            branch,
            commit: progress.commit.clone(),
            cost_usd: progress.usage.measured_cost(),
            tokens: progress.usage.tokens(),
            unpriced_tokens: progress.usage.unpriced_tokens,
            cause: failure.map(|failure| failure.cause),
            reason: failure.map(|failure| failure.reason),
            message: failure.map(|failure| failure.message.clone()),
            next: next_step(plan, id, progress),
        }
    }
}

fn next_step(plan: &str, id: &str, progress: &Progress) -> Option<String> {
    let about = |command: &str, flags: &str| match id.starts_with('-') {
        true => format!("espalier {command}{flags} -- {}", shell_word(id)),
        false => format!("espalier {command} {}{flags}", shell_word(id)),
    };
    Some(match (progress.state, &progress.failure) {
        (State::Landed | State::Skipped, _) => return None,
        (State::Verified, _) => format!("espalier land {}", shell_word(plan)),
        (State::Running | State::Draining, _) => about("log", ""),
        (State::Cancelled, _) => about("retry", ""),
        (State::Quarantined, Some(failure)) if !failure.allow.is_empty() => {
            let flags = failure.allow.iter().map(|path| match path.starts_with('-') {
                true => format!(" --allow={}", shell_word(path)),
                false => format!(" --allow {}", shell_word(path)),
            });
            about("retry", &flags.collect::<String>())
        }
        (State::Quarantined, _) => about("show", ""),
        (State::Blocked, Some(failure)) if failure.reason == Reason::AgentBlocked => about("retry", " --note '…'"),
        (State::Blocked, Some(failure)) if failure.cause == Cause::Plan => about("show", ""),
        (State::Blocked | State::Waiting | State::Ready, _) => format!("espalier run {}", shell_word(plan)),
    })
}
