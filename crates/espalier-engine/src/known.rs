//! Finds the plan that a command means, among those that have been run here.

use jiff::Timestamp;

use crate::ledger::{Ledger, PlanRecord};
use crate::plans::no_such_task;
use crate::survey::{Standing, survey};
use crate::{PlanFile, PlanReport, Project, Report, Result};

/// A plan, with the branch that it was last run on.
pub struct Known {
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

/// The plan that was run last of those that have the task `id`.
pub fn plan_with(project: &Project, id: &str) -> Result<PlanFile> {
    Known::with_task(project, &Ledger::open(project)?, None, id)?.file.reload(project)
}

/// Where the tasks of `file` stand, or those of every plan that has been run.
pub fn status(project: &Project, file: Option<&PlanFile>) -> Result<Report> {
    let (ledger, project) = (Ledger::open(project)?, &project.at_a_glance());
    let report = |known: Result<Known>| {
        let known = known?;
        known.status(project, &ledger, &known.survey(project, &ledger)?)
    };
    Ok(Report { plans: Known::all(project, &ledger, file)?.map(report).collect::<Result<_>>()?, interrupted: false })
}
