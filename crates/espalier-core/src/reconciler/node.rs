//! The rules for one task: what an outcome or a retry does to its attempts and its money.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;

use super::queue::{Claims, Rank};
use crate::outcome::{Cause, Delivery, Failure, Outcome, Reason, Verdict};
use crate::progress::{Progress, Proposal, Runs, State};
use crate::task::Task;
use crate::usage::Budget;

/// A task that keeps losing its worker may be what kills them.
const MOST_LOSSES: u32 = 5;

pub struct Node {
    pub task: Arc<Task>,
    pub progress: Progress,
    pub wanted: bool,
    /// False for a task that has vanished, and is kept only until its attempt ends.
    pub is_listed: bool,
    pub rank: Rank,
    pub unmet: usize,
    pub dependents: Vec<usize>,
    /// The provider whose outage last stopped it, which may be its auditor's.
    pub waits_for: Option<String>,
    pub losses: u32,
}

impl Node {
    pub fn new(task: Arc<Task>, mut progress: Progress) -> Self {
        progress.resume(&task);
        let rank = Rank { priority: 0, path: Reverse(1), index: 0 };
        Self {
            task,
            progress,
            wanted: false,
            is_listed: true,
            rank,
            unmet: 0,
            dependents: Vec::new(),
            waits_for: None,
            losses: 0,
        }
    }

    /// Forgets its links to other tasks, which a new observation makes afresh.
    pub fn unlink(&mut self, index: usize) {
        let priority = self.task.item().and_then(|item| item.priority).map_or(i64::MAX, |it| (it * 1e6) as i64);
        self.rank = Rank { priority, path: Reverse(1), index };
        self.unmet = 0;
        self.dependents.clear();
    }

    /// Counts a run of its item, or says why there can be no more.
    pub fn admit(&mut self, now: Timestamp) -> Result<(), Failure> {
        match &self.task.assignment {
            Some(it) if !self.progress.runs.admit(self.task.version(), it.runs, now) => {
                let message = format!(
                    "It kept changing: {} versions of it started within a day.\nSee that its version covers only what is worth running for, or raise `runs`.",
                    self.progress.runs.starts.len()
                );
                Err(Failure::of_plan(Reason::TooManyRuns, message))
            }
            _ => Ok(()),
        }
    }

    pub fn claims(&self) -> Claims {
        let builder = self.task.agent_for(self.progress.attempts + 1).filter(|_| self.progress.proposal.is_none());
        let vendor = self.waits_for.clone().or_else(|| builder.map(|agent| agent.vendor.clone()));
        Claims { vendor, locks: self.task.policy.locks.clone(), money: self.task.agents().next().is_some() }
    }

    /// What is left of the task's own budget.
    pub fn allowance(&self) -> Result<Budget, Failure> {
        let (own, used) = (self.task.policy.budget, self.progress.usage.since(self.progress.grant.usage_before));
        own.left_after(used).ok_or_else(|| {
            let message =
                format!("The task has used {used}, and its budget is {own}. Raise its `budget`, or retry it.");
            Failure::of_plan(Reason::Budget, message)
        })
    }

    /// Takes in an outcome. Returns the settled state, or `Waiting` to go again.
    pub fn absorb(&mut self, outcome: Outcome) -> State {
        let progress = &mut self.progress;
        progress.usage += outcome.usage;
        progress.commit = outcome.commit.clone().or(progress.commit.take());
        if !outcome.evidence.is_empty() {
            progress.evidence = outcome.evidence;
        }
        self.waits_for = None;
        let (failure, is_new_work) = match outcome.verdict {
            Verdict::Verified => {
                progress.attempts += 1;
                (progress.failure, progress.feedback, progress.conversation, progress.proposal) =
                    (None, None, None, None);
                // The receipt holds it from here on.
                progress.evidence = Vec::new();
                progress.delivery = outcome.delivery;
                return if progress.delivery == Delivery::Landed { State::Landed } else { State::Verified };
            }
            Verdict::Lost(failure) => {
                progress.failure = Some(failure);
                self.losses += 1;
                return if self.losses.is_multiple_of(MOST_LOSSES) { State::Blocked } else { State::Waiting };
            }
            Verdict::Stale => return State::Waiting,
            Verdict::Unavailable { vendor, outage } => {
                progress.failure = Some(Failure::new(Cause::Provider, outage.reason, outage.message));
                self.waits_for = Some(vendor);
                return State::Waiting;
            }
            Verdict::Interrupted => {
                let message = "The run was stopped. The work so far is kept, and the next run continues from it.";
                progress.failure = Some(Failure::new(Cause::Operator, Reason::Interrupted, message));
                return State::Waiting;
            }
            Verdict::Failed(failure) => (failure, true),
            Verdict::FailedAgain(failure) => (failure, false),
        };
        let failure = progress.failure.insert(failure);
        if failure.cause != Cause::Work {
            if failure.reason == Reason::AgentBlocked {
                progress.conversation = None;
            }
            return State::Blocked;
        }
        progress.feedback = Some(failure.for_builder());
        progress.judged = outcome.commit;
        progress.grant.used = true;
        progress.conversation = None;
        if is_new_work {
            progress.attempts += 1;
            progress.grant.doubtful_failures += u32::from(failure.doubtful);
        }
        // An operator's proposal is judged and nothing more: no agent follows it unasked.
        let was_proposal = progress.proposal.take().is_some();
        if was_proposal || !progress.has_attempts_left(&self.task) { State::Quarantined } else { State::Waiting }
    }

    pub fn retry(&mut self, note: Option<String>, allow: &[String], from: Option<String>) {
        let progress = &mut self.progress;
        progress.renew();
        if note.is_some() {
            // A resumed conversation would never be told.
            progress.conversation = None;
            progress.note = note;
        }
        progress.allow.extend_from_slice(allow);
        progress.allow.sort();
        progress.allow.dedup();
        progress.proposal = from.map(Proposal::Commit).or((!allow.is_empty()).then_some(Proposal::LastTree));
        progress.runs = Runs { released: self.task.version().to_owned(), ..Runs::default() };
        self.waits_for = None;
        self.wanted = self.is_listed;
    }
}
