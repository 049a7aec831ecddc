//! What has happened, for people and programs: `status`, `show`, `log` and `events`.

use std::collections::HashMap;

use espalier_core::outcome::{Cause, Failure, Reason};
use espalier_core::progress::{Entry, Progress, State};
use espalier_core::receipt::{Evidence, Receipt};
use espalier_core::task::{Oracle, Task};
use espalier_core::usage::Usage;
use espalier_git::Oid;
use jiff::Timestamp;
use serde::Serialize;

use crate::archive::{Branches, Receipts, Trees};
use crate::ledger::{Ledger, PlanRecord};
use crate::plans::no_such_task;
use crate::project::short;
use crate::survey::{Standing, survey};
use crate::terminals::Terminals;
use crate::{Error, PlanFile, Project, Result};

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
        let branches = Branches::open(&project.repo, &file.key)?;
        let mut usage = Usage::default();
        let mut tasks: Vec<Entry> = Vec::with_capacity(standings.len());
        // For each task that is not done: the entry of whatever holds it up, which may be itself.
        let mut obstacles: HashMap<&str, usize> = HashMap::new();
        let terminals = Terminals::read(project);
        for Standing { task, progress, .. } in standings {
            let mut progress = progress.clone();
            if let Some(outlay) = progress.outlay.filter(|_| !progress.state.is_proven()) {
                progress.usage += outlay.usage;
            }
            usage += progress.usage;
            let holders = task.needs.iter().filter_map(|need| obstacles.get(&**need).copied());
            let obstacle =
                holders.max_by_key(|at| tasks[*at].state.is_failed()).filter(|_| !progress.state.is_settled());
            let was_running = matches!(progress.state, State::Running | State::Draining);
            if was_running && !running {
                let message = "Its run was cut off. The next run keeps the work so far, and continues from it.";
                progress.failure = Some(Failure::new(Cause::System, Reason::Interrupted, message));
            }
            if let Some(why) = terminals.why_waiting(task, &progress).filter(|_| was_running && running) {
                let message = format!("Waits for a person: {why}");
                progress.failure = Some(Failure::new(Cause::Operator, Reason::NeedsPerson, message));
            }
            if file.gone.contains(&task.id) && !progress.state.is_done() && !(was_running && running) {
                progress.state = State::Skipped;
                progress.failure =
                    Some(Failure::new(Cause::Operator, Reason::Gone, "Its source no longer reports it."));
            }
            if !(progress.state.is_settled() || was_running && running) {
                let must_wait = obstacle.is_some() || progress.hold(task).is_some();
                progress.state = if must_wait { State::Waiting } else { State::Ready };
            }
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

/// A plan, with the branch that it was last run on.
pub(crate) struct Known {
    pub file: PlanFile,
    pub target: String,
}

impl Known {
    /// `file`, or else every plan that has been run, latest first.
    pub fn all<'a>(
        project: &'a Project,
        ledger: &'a Ledger,
        file: Option<&'a PlanFile>,
    ) -> Result<impl Iterator<Item = Result<Self>> + 'a> {
        let mut records = ledger.plans()?;
        let named = file.map(|file| {
            let target = Self::target(project, records.iter().find(|it| it.key == file.key))?;
            Ok(Self { file: file.clone().with_items(ledger)?, target })
        });
        records.retain(|_| file.is_none());
        Ok(named.into_iter().chain(records.into_iter().map(|record| Self::of_record(project, ledger, &record))))
    }

    pub fn of_record(project: &Project, ledger: &Ledger, record: &PlanRecord) -> Result<Self> {
        Ok(Self { file: PlanFile::as_recorded(project, ledger, record)?, target: Self::target(project, Some(record))? })
    }

    /// If its branch has been deleted, the plan is judged against the current one.
    fn target(project: &Project, record: Option<&PlanRecord>) -> Result<String> {
        match record.filter(|it| project.repo.read_ref(&it.target).is_ok_and(|tip| tip.is_some())) {
            Some(record) => Ok(record.target.clone()),
            None => Ok(project.repo.current_branch()?),
        }
    }

    /// The experiments on `file`, or else all, latest first.
    pub fn experiments<'a>(
        project: &'a Project,
        ledger: &'a Ledger,
        file: Option<&'a PlanFile>,
    ) -> Result<impl Iterator<Item = Result<Self>> + 'a> {
        let records = ledger.experiments()?.into_iter().filter(move |it| file.is_none_or(|file| file.path == it.path));
        Ok(records.map(|record| Self::of_record(project, ledger, &record)))
    }

    /// Like `with_task`, but it also finds a trial, which can be looked at and never acted on.
    pub fn with_task_or_trial(project: &Project, ledger: &Ledger, file: Option<&PlanFile>, id: &str) -> Result<Self> {
        Self::with_task(project, ledger, file, id).or_else(|unknown| {
            let mut experiments = Self::experiments(project, ledger, file)?.flatten();
            experiments.find(|it| it.file.plan.tasks.iter().any(|task| task.id == id)).ok_or(unknown)
        })
    }

    pub fn named(project: &Project, ledger: &Ledger, file: &PlanFile) -> Result<Self> {
        let unrecorded = || Ok(Self { file: file.clone(), target: project.repo.current_branch()? });
        Self::all(project, ledger, Some(file))?.next().unwrap_or_else(unrecorded)
    }

    /// The plan that was run last of those that have the task `id`.
    pub fn with_task(project: &Project, ledger: &Ledger, file: Option<&PlanFile>, id: &str) -> Result<Self> {
        let mut others = Vec::new();
        for known in Self::all(project, ledger, file)? {
            let known = known?;
            if known.file.plan.tasks.iter().any(|task| task.id == id) {
                return Ok(known);
            }
            others.extend(known.file.plan.tasks);
        }
        Err(no_such_task(
            id,
            file.map_or("any plan that has run here", |file| &file.name),
            others.iter().map(|task| &*task.id),
        ))
    }

    pub fn survey(&self, project: &Project, ledger: &Ledger) -> Result<Vec<Standing>> {
        survey(project, &self.file.plan.tasks, &self.target, ledger.progress(&self.file.key)?)
    }

    pub fn report(&self, project: &Project, standings: &[Standing]) -> Result<PlanReport> {
        PlanReport::new(project, &self.file, &self.target, standings, project.is_running(&self.file.key))
    }

    /// The report, with what holds the plan up.
    pub fn status(&self, project: &Project, ledger: &Ledger, standings: &[Standing]) -> Result<PlanReport> {
        let open = || standings.iter().filter(|it| !it.progress.state.is_settled()).flat_map(|it| it.task.agents());
        let pauses = ledger.pauses(Timestamp::now())?.into_iter();
        let paused = pauses.filter(|(vendor, _)| open().any(|agent| agent.vendor == *vendor)).collect();
        Ok(PlanReport { paused, trouble: ledger.trouble(&self.file.key)?, ..self.report(project, standings)? })
    }
}

/// Where the tasks of `file` stand, or those of every plan that has been run.
pub fn status(project: &Project, file: Option<&PlanFile>) -> Result<Report> {
    let ledger = Ledger::open(project)?;
    let report = |known: Result<Known>| {
        let known = known?;
        known.status(project, &ledger, &known.survey(project, &ledger)?)
    };
    Ok(Report { plans: Known::all(project, &ledger, file)?.map(report).collect::<Result<_>>()?, interrupted: false })
}

/// One task in full: its entry, and its receipt or the evidence of its last attempt.
#[derive(Debug, Serialize)]
pub struct Details {
    #[serde(flatten)]
    pub entry: Entry,
    pub work: String,
    pub oracle: Option<Oracle>,
    /// The oracle in words, whatever its kind.
    pub done_when: Option<String>,
    pub tools_called: Vec<String>,
    pub misfire: Option<String>,
    /// What the builder claimed beyond the oracle.
    pub criteria: Vec<String>,
    pub base: Option<String>,
    pub tree: Option<String>,
    pub built_by: Option<String>,
    pub verified_at: Option<Timestamp>,
    pub usage: Usage,
    pub judges: Vec<String>,
    pub evidence: Vec<Evidence>,
    pub tried: Vec<String>,
    pub unchecked: Vec<String>,
    pub flaky: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Details {
    pub(crate) fn new(
        project: &Project,
        entry: Entry,
        task: &Task,
        progress: &Progress,
        receipt: Option<&Receipt>,
    ) -> Self {
        let commit = progress.commit.as_ref().and_then(|commit| Oid::from_hex(commit.as_bytes()).ok());
        let kept = commit.and_then(|commit| Trees::read(&project.repo, commit));
        let proven =
            receipt.cloned().unwrap_or_else(|| Receipt { evidence: progress.evidence.clone(), ..Receipt::default() });
        let claim = proven.claim.or(progress.claim.as_deref().cloned()).unwrap_or_default();
        Self {
            entry,
            work: task.work.text().to_owned(),
            oracle: task.gates.oracle.clone(),
            done_when: task.done_when(),
            tools_called: proven.tools_called,
            misfire: task.gates.misfire.clone().or(claim.misfire),
            criteria: claim.criteria,
            base: kept.as_ref().map(|kept| kept.base.to_string()),
            tree: kept.map(|kept| kept.tree.to_string()),
            built_by: proven.built_by,
            verified_at: receipt.map(|receipt| receipt.verified_at),
            usage: progress.usage,
            judges: proven.judges,
            evidence: proven.evidence,
            tried: proven.tried,
            unchecked: proven.unchecked,
            flaky: proven.flaky,
            diff: None,
        }
    }

    pub(crate) fn of_standing(project: &Project, entry: Entry, Standing { task, progress, proof }: &Standing) -> Self {
        // An item was proven under the workflow as it was then.
        let task = proof.as_ref().map(|proof| proof.task()).filter(|_| task.item().is_some()).unwrap_or(task);
        Self::new(project, entry, task, progress, proof.as_ref().map(|proof| &proof.receipt))
    }

    /// For a receipt whose plan is not known here, as in a clone that fetched it.
    pub(crate) fn of_receipt(project: &Project, proof: &std::sync::Arc<crate::archive::Proof>) -> Result<Self> {
        let (task, tip) = (proof.task(), project.repo.resolve("HEAD"));
        let has_landed = tip.map_or(Ok(false), |tip| {
            crate::landed::landed(&project.repo, tip, std::slice::from_ref(proof)).map(|found| !found.is_empty())
        })?;
        let progress = Progress::recall(task, None, Some(&proof.receipt), has_landed);
        let entry = Entry {
            next: None,
            ..Entry::new("", task, &progress, Branches::open(&project.repo, "")?.of(&task.id, &progress))
        };
        Ok(Self::new(project, entry, task, &progress, Some(&proof.receipt)))
    }
}

pub fn show(project: &Project, file: Option<&PlanFile>, id: &str, with_diff: bool) -> Result<Details> {
    let ledger = Ledger::open(project)?;
    let mut details = match Known::with_task_or_trial(project, &ledger, file, id) {
        Ok(known) => {
            let standings = known.survey(project, &ledger)?;
            let at = standings.iter().position(|it| it.task.id == id).unwrap_or_default();
            let entry = known.report(project, &standings[..=at])?.tasks.swap_remove(at);
            Details::of_standing(project, entry, &standings[at])
        }
        Err(unknown) => {
            Details::of_receipt(project, &Receipts::open(&project.repo)?.newest_where(id, |_| true)?.ok_or(unknown)?)?
        }
    };
    if with_diff {
        let ids = [&details.base, &details.tree].map(|id| Oid::from_hex(id.as_ref()?.as_bytes()).ok());
        let patch = if let [Some(base), Some(tree)] = ids { project.repo.patch(base, tree, &[])? } else { Vec::new() };
        details.diff = Some(String::from_utf8_lossy(&patch).into_owned());
    }
    Ok(details)
}

/// Gives `each` every event as a line of JSON, until it returns false. With `follow`, that goes on
/// for as long as any plan is running.
pub fn events(
    project: &Project,
    task: Option<&str>,
    follow: bool,
    each: &mut dyn FnMut(&str) -> bool,
) -> Result<(), Error> {
    let ledger = Ledger::open(project)?;
    let mut last = 0;
    loop {
        let is_live =
            follow && ledger.plans()?.iter().chain(&ledger.experiments()?).any(|plan| project.is_running(&plan.key));
        let batch = ledger.events(last, task)?;
        if !batch.iter().all(|(_, json)| each(json)) || batch.is_empty() && !is_live {
            return Ok(());
        }
        match batch.last() {
            Some((number, _)) => last = *number,
            None => std::thread::sleep(std::time::Duration::from_millis(100)),
        }
    }
}
