//! The one stream of events that feeds the ledger and every display.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::outcome::{Cause, Outcome, Reason, Verdict};
use crate::progress::{Entry, Outlay, Progress, Proposal};
use crate::receipt::{Evidence, Rung};
use crate::reconciler::Job;
use crate::task::Task;
use crate::usage::Usage;

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub time: Timestamp,
    pub plan: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Kind {
    /// `settled` of the `tasks` to run need nothing more.
    RunStarted {
        tasks: usize,
        settled: usize,
        jobs: usize,
    },
    RunEnded {
        interrupted: bool,
    },
    /// The task's state, or the reason for it, changed.
    State {
        entry: Box<Entry>,
    },
    Rung {
        rung: Rung,
        attempt: u32,
        /// A busy conductor may pass the event on a little later than this.
        reached: Timestamp,
    },
    /// What an agent is doing now. It is shown, but not stored.
    Activity {
        text: String,
    },
    /// What this attempt has used so far. It is shown, but not stored.
    Spending {
        usage: Usage,
    },
    /// An agent in tmux waits for a person, who can `espalier attach`. With no `why`, it has gone on.
    Waiting {
        why: Option<String>,
    },
    Evidence {
        evidence: Box<Evidence>,
    },
    Paused {
        vendor: String,
        until: Timestamp,
        reason: Reason,
        message: String,
    },
    /// An agent called a tool. A `repeated` call was answered from the record.
    Tool {
        name: String,
        repeated: bool,
        error: Option<String>,
    },
    /// One climb of the ladder has ended.
    Attempt {
        attempt: Box<Attempt>,
    },
    /// A workflow's source was asked, and its answer is news. `trouble` says why it gave none.
    Observed {
        items: usize,
        trouble: Option<String>,
    },
    Notice {
        message: String,
    },
    Warning {
        message: String,
    },
}

/// One climb of the ladder, in figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub version: String,
    pub number: u32,
    /// Who was to build it, as `NAME` or `NAME:MODEL`.
    pub agent: Option<String>,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub usage: Usage,
    pub verified: bool,
    /// Whether it counts among the task's attempts.
    pub counted: bool,
    pub cause: Option<Cause>,
    pub reason: Option<Reason>,
}

impl Attempt {
    /// The attempt that was under way when its conductor was killed.
    pub fn cut_off(progress: &Progress, outlay: Outlay, task: Option<&Task>) -> Self {
        let number = progress.attempts + 1;
        Self {
            version: progress.identity.version.clone(),
            number,
            agent: task.and_then(|task| task.agent_for(number)).map(ToString::to_string),
            started: outlay.from,
            ended: outlay.to,
            usage: outlay.usage,
            verified: false,
            counted: false,
            cause: Some(Cause::System),
            reason: Some(Reason::Interrupted),
        }
    }

    pub fn new(job: &Job, outcome: &Outcome, started: Timestamp, ended: Timestamp) -> Self {
        let (cause, reason) = match &outcome.verdict {
            Verdict::Verified => None,
            Verdict::Failed(failure) | Verdict::FailedAgain(failure) | Verdict::Lost(failure) => {
                Some((failure.cause, failure.reason))
            }
            Verdict::Unavailable { outage, .. } => Some((Cause::Provider, outage.reason)),
            Verdict::Interrupted => Some((Cause::Operator, Reason::Interrupted)),
            Verdict::Stale => Some((Cause::Operator, Reason::Gone)),
        }
        .unzip();
        let (number, verified) = (job.progress.attempts + 1, outcome.verdict == Verdict::Verified);
        let is_by_hand = matches!(job.progress.proposal, Some(Proposal::Commit(_)));
        Self {
            version: job.task.version().to_owned(),
            number,
            agent: job.task.agent_for(number).filter(|_| !is_by_hand).map(ToString::to_string),
            started,
            ended,
            usage: outcome.usage,
            verified,
            counted: verified || cause == Some(Cause::Work) && matches!(outcome.verdict, Verdict::Failed(_)),
            cause,
            reason,
        }
    }
}
