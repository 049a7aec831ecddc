//! Where one task stands, as it is reported, with the command to type next.

use serde::{Deserialize, Serialize};

use super::{Progress, State};
use crate::outcome::{Cause, Delivery, Failure, Reason};
use crate::task::Task;
use crate::text::{beginning, headline, shell_word};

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
    /// The title of a workflow's item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<String>,
}

impl Entry {
    /// `plan` is the plan's path as the user would type it.
    pub fn new(plan: &str, task: &Task, progress: &Progress, branch: Option<String>) -> Self {
        let hold = progress.hold(task).filter(|_| matches!(progress.state, State::Waiting | State::Verified));
        let hold = hold.map(|why| Failure::new(Cause::Operator, Reason::Held, beginning(why, 2000)));
        let failure = hold.as_ref().or(progress.failure.as_ref());
        Self {
            id: task.id.clone(),
            plan: plan.to_owned(),
            version: task.item().map_or(&progress.identity.version, |item| &item.version).clone(),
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
            next: next_step(plan, task, progress, failure),
            title: task.item().and_then(|item| item.text("title")).map(|title| headline(title, 200)),
            pull_request: match &progress.delivery {
                Delivery::Pull { url } => Some(url.clone()),
                _ => None,
            },
        }
    }
}

fn next_step(plan: &str, task: &Task, progress: &Progress, failure: Option<&Failure>) -> Option<String> {
    let (id, run) = (&task.id, if task.item().is_some() { "watch" } else { "run" });
    let about = |command: &str, flags: &str| match id.starts_with('-') {
        true => format!("espalier {command}{flags} -- {}", shell_word(id)),
        false => format!("espalier {command} {}{flags}", shell_word(id)),
    };
    Some(match (progress.state, failure) {
        _ if task.trial.is_some() => about("log", ""),
        (State::Landed | State::Skipped, _) => return None,
        (State::Verified, _) if progress.delivery != Delivery::Branch => return None,
        (State::Verified, Some(failure)) if failure.reason == Reason::Publish => {
            format!("espalier land {} --pr", shell_word(plan))
        }
        (_, Some(failure)) if matches!(failure.reason, Reason::Held | Reason::TooManyRuns | Reason::Publish) => {
            about("retry", "")
        }
        // Such a plan was given as text, so its user does not know it by its file.
        (State::Verified, _) if plan.contains(".git/espalier/") => "espalier land".to_owned(),
        (State::Verified, _) => format!("espalier land {}", shell_word(plan)),
        (State::Running | State::Draining, Some(failure)) if failure.reason == Reason::NeedsPerson => {
            about("attach", "")
        }
        (State::Blocked, Some(failure)) if failure.reason == Reason::NeedsPerson => about("retry", ""),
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
        (State::Blocked | State::Waiting | State::Ready, _) => format!("espalier {run} {}", shell_word(plan)),
    })
}
