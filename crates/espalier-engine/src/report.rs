//! Where the tasks of a plan stand, for people and programs.

use std::collections::HashMap;

use espalier_core::outcome::{Cause, Failure, Reason};
use espalier_core::progress::{Entry, Progress, State};
use espalier_core::usage::Usage;
use jiff::Timestamp;
use serde::Serialize;

use crate::archive::Branches;
use crate::project::short;
use crate::survey::Standing;
use crate::terminals::Terminals;
use crate::{PlanFile, Project, Result};

#[derive(Debug, Default)]
pub struct Report {
    pub plans: Vec<PlanReport>,
    pub interrupted: bool,
}

#[derive(Debug, Serialize)]
pub struct PlanReport {
    pub plan: String,
    pub goal: Option<String>,
    /// The branch that it builds on.
    pub target: String,
    pub running: bool,
    pub usage: Usage,
    /// The providers that its unfinished tasks are waiting for, and until when.
    pub paused: HashMap<String, Timestamp>,
    pub is_workflow: bool,
    /// What is wrong with a workflow's source or file.
    pub trouble: Option<String>,
    #[serde(skip)]
    pub tasks: Vec<Entry>,
}

impl Report {
    pub fn tasks(&self) -> impl Iterator<Item = &Entry> {
        self.plans.iter().flat_map(|plan| &plan.tasks)
    }

    /// This report of a run, brought up to date by the `landing` that followed it. Of the tasks that had nothing
    /// to land the run knows best, since the ledger may have missed its writes.
    pub fn followed_by(self, mut landing: Self) -> Self {
        for (ran, landed) in self.plans.into_iter().zip(&mut landing.plans) {
            let unproven = ran.tasks.into_iter().filter(|entry| !entry.state.is_proven());
            let mut unproven: HashMap<_, _> = unproven.map(|entry| (entry.id.clone(), entry)).collect();
            for entry in landed.tasks.iter_mut().filter(|entry| !entry.state.is_proven()) {
                if let Some(known) = unproven.remove(&entry.id) {
                    *entry = known;
                }
            }
            landed.usage = ran.usage;
        }
        landing
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!({"tasks": self.tasks().collect::<Vec<_>>(), "plans": self.plans})
    }
}

impl PlanReport {
    pub(crate) fn new(
        project: &Project,
        file: &PlanFile,
        target: &str,
        standings: &[Standing],
        running: bool,
    ) -> Result<Self> {
        let branches = Branches::open(project, &file.key)?;
        let mut usage = Usage::default();
        let mut tasks: Vec<Entry> = Vec::with_capacity(standings.len());
        // For each task that is not done: the entry of whatever holds it up, which may be itself.
        let mut obstacles: HashMap<&str, usize> = HashMap::new();
        let terminals = Terminals::read(project);
        for Standing { task, progress, .. } in standings {
            let holders = task.needs.iter().filter_map(|need| obstacles.get(&**need).copied());
            let obstacle =
                holders.max_by_key(|at| tasks[*at].state.is_failed()).filter(|_| !progress.state.is_settled());
            let now = Circumstances {
                has_conductor: running,
                is_gone: file.gone.contains(&task.id),
                is_held_up: obstacle.is_some() || progress.hold(task).is_some(),
                why_waiting: terminals.why_waiting(task, progress),
            };
            let progress = now.bear_on(progress.clone());
            usage += progress.usage;
            let mut entry = Entry::new(&file.name, task, &progress, branches.of(&task.id, &progress));
            if let Some(holder) =
                obstacle.map(|at| &tasks[at]).filter(|_| entry.state == State::Waiting && entry.message.is_none())
            {
                entry.message = Some(format!("Waits for `{}`, which is {}.", holder.id, holder.state));
                entry.next = holder.next.clone();
            }
            if running && matches!(entry.state, State::Ready) {
                entry.next = Some("espalier status".to_owned());
            }
            obstacles.extend((!entry.state.is_done()).then_some((&*task.id, obstacle.unwrap_or(tasks.len()))));
            tasks.push(entry);
        }
        Ok(Self {
            plan: file.name.clone(),
            goal: file.plan.goal.clone(),
            target: short(target).to_owned(),
            running,
            usage,
            paused: HashMap::new(),
            is_workflow: file.plan.workflow.is_some(),
            trouble: None,
            tasks,
        })
    }
}

/// What is true of a task now, which its stored progress cannot know.
struct Circumstances<'a> {
    has_conductor: bool,
    is_gone: bool,
    is_held_up: bool,
    /// Why its agent waits for a person.
    why_waiting: Option<&'a str>,
}

impl Circumstances<'_> {
    fn bear_on(&self, mut progress: Progress) -> Progress {
        if let Some(outlay) = progress.outlay.filter(|_| !progress.state.is_proven()) {
            progress.usage += outlay.usage;
        }
        if matches!(progress.state, State::Running | State::Draining) {
            if self.has_conductor {
                // An earlier attempt's wait is over.
                progress.failure.take_if(|failure| failure.reason == Reason::NeedsPerson);
                if let Some(why) = self.why_waiting {
                    let message = format!("Waits for a person: {why}");
                    progress.failure = Some(Failure::new(Cause::Operator, Reason::NeedsPerson, message));
                }
                return progress;
            }
            let message = "Its run was cut off. The next run keeps the work so far, and continues from it.";
            progress.failure = Some(Failure::new(Cause::System, Reason::Interrupted, message));
        }
        if self.is_gone && !progress.state.is_done() {
            progress.state = State::Skipped;
            progress.failure = Some(Failure::new(Cause::Operator, Reason::Gone, "Its source no longer reports it."));
        } else if !progress.state.is_settled() {
            progress.state = if self.is_held_up { State::Waiting } else { State::Ready };
        }
        progress
    }
}
