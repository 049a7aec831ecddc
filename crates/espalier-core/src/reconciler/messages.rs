//! What the reconciler is told, and what it answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::outcome::{Conversation, Failure, Outage, Outcome};
use crate::progress::Progress;
use crate::proof::Claim;
use crate::task::Task;
use crate::usage::{Budget, Usage};

/// One task of an observation.
#[derive(Clone, Debug)]
pub struct Listed {
    pub task: Arc<Task>,
    /// What is on record for this version. It is needed only if the version is new to the reconciler.
    pub progress: Option<Box<Progress>>,
    /// Whether it may be started.
    pub wanted: bool,
}

#[derive(Clone, Debug)]
pub enum Input {
    /// Every task that exists now, each after its needs. A failed observation is no input at all.
    Observed(Vec<Listed>),
    /// A builder has a conversation that could be resumed.
    Conversing {
        id: String,
        conversation: Conversation,
    },
    /// A builder has taken a step of its proof loop.
    Claiming {
        id: String,
        claim: Box<Claim>,
    },
    /// All that an attempt under way has used so far.
    Spending {
        id: String,
        usage: Usage,
    },
    Finished {
        id: String,
        outcome: Box<Outcome>,
    },
    Ordered(Order),
    /// New limits, from a workflow that was edited.
    Limited {
        jobs: usize,
        budget: Budget,
    },
    /// For a conductor that never ends: try again what a new run would. `spent` is what counts
    /// against the budget now.
    Renewed {
        spent: Usage,
    },
}

/// What an operator can ask for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub enum Order {
    Retry {
        id: String,
        note: Option<String>,
        allow: Vec<String>,
        from: Option<String>,
    },
    Skip {
        id: String,
    },
    Cancel {
        id: String,
    },
    /// From `land`: these versions do not hold on the branch's tip, and must be done again there.
    Redo {
        rejected: BTreeMap<String, Failure>,
    },
    /// Start nothing more. With `now`, also seal and end what is running.
    Stop {
        now: bool,
    },
}

impl Order {
    pub fn task(&self) -> Option<&str> {
        match self {
            Self::Retry { id, .. } | Self::Skip { id } | Self::Cancel { id } => Some(id),
            Self::Redo { .. } | Self::Stop { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Start(Box<Job>),
    /// Let the attempt finish its turn, but publish nothing.
    Drain {
        id: String,
    },
    /// Seal the attempt's work and end it.
    Abort {
        id: String,
    },
    Record {
        task: Arc<Task>,
        progress: Box<Progress>,
    },
    /// Take back the task's receipt.
    Withdraw {
        task: Arc<Task>,
    },
    Pause {
        vendor: String,
        until: Timestamp,
        outage: Outage,
    },
    /// An operator has cut a pause short.
    Resume {
        vendor: String,
    },
    /// The order that was just given cannot be carried out.
    Refuse {
        why: String,
    },
}

/// One climb of the ladder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub task: Arc<Task>,
    pub progress: Progress,
    /// What its agents may spend, or why they may spend nothing.
    pub budget: Result<Budget, Failure>,
}
