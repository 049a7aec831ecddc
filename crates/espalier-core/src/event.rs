//! The one stream of events that feeds the ledger and every display.

use jiff::Timestamp;
use serde::Serialize;

use crate::outcome::Reason;
use crate::progress::Entry;
use crate::receipt::{Evidence, Rung};

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub time: Timestamp,
    pub plan: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Debug, Serialize)]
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
    },
    /// What an agent is doing now. It is shown, but not stored.
    Activity {
        text: String,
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
    Notice {
        message: String,
    },
    Warning {
        message: String,
    },
}
