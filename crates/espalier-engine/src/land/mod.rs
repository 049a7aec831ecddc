//! Puts verified work on a branch: one commit a task, checked together, moved by compare-and-swap.

mod batch;
mod landing;
pub(crate) mod message;
mod pull;
mod trial;

use std::collections::HashMap;

use espalier_core::progress::State;
use espalier_core::workflow::Publish;
use espalier_process::Cancel;

use self::landing::Landing;
pub(crate) use self::trial::land_one;
use crate::ledger::Ledger;
use crate::project::{mirror_of, short};
use crate::survey::survey;
use crate::{Error, PlanFile, Project, Report, Result, Sink};

#[derive(Clone, Default)]
pub struct LandOptions {
    /// A branch other than the current one.
    pub onto: Option<String>,
    /// Land only these, and what they need. Empty means all.
    pub tasks: Vec<String>,
    /// Open a pull request for the branch, instead of moving it.
    pub as_pull_request: bool,
    pub interrupt: Cancel,
}

/// Lands the verified tasks of `file`, or of every plan that has some.
pub fn land(project: &Project, file: Option<&PlanFile>, options: &LandOptions, sink: Sink) -> Result<Report> {
    let current = project.repo.current_branch()?;
    let target = options.onto.as_ref().map_or(current.clone(), |branch| format!("refs/heads/{}", short(branch)));
    if target != current && !options.as_pull_request && !project.repo.read_ref(&target).is_ok_and(|tip| tip.is_some()) {
        return Err(Error::usage(
            format!("there is no branch `{}`", short(&target)),
            "create it with `git branch`, or leave out `--onto`",
        ));
    }
    let exclusive = project.lock_landing()?;
    let files = file
        .map_or_else(|| plans_to_land(project), |file| Ok(vec![file.clone().with_items(&Ledger::open(project)?)?]))?;
    let mut report = Report::default();
    for file in &files {
        let hub =
            options.as_pull_request.then(|| pull::hub_for(project, file, &target, &options.interrupt)).transpose()?;
        let target = &if hub.is_some() { mirror_of(short(&target)) } else { target.clone() };
        report.plans.push(Landing { project, file, target, hub, options, exclusive: &exclusive }.run(sink)?);
    }
    project.pool.release();
    report.interrupted = options.interrupt.is_cancelled();
    Ok(report)
}

/// The plans with verified work, oldest first, or else the latest plan.
fn plans_to_land(project: &Project) -> Result<Vec<PlanFile>> {
    let project = &project.at_a_glance();
    let ledger = Ledger::open(project)?;
    let (mut files, mut latest) = (Vec::new(), None);
    for record in ledger.plans()?.iter().rev() {
        let file = PlanFile::as_recorded(project, &ledger, record)?;
        if file.plan.workflow.as_ref().is_some_and(|workflow| workflow.publish != Publish::Branch) {
            continue;
        }
        // What was run is what lands. The file is needed only for the secrets that the ledger leaves out.
        let versions =
            |file: &PlanFile| file.plan.tasks.iter().map(|task| task.version().to_owned()).collect::<Vec<_>>();
        let now = file.clone().reload(project).and_then(|now| now.with_items(&ledger));
        let file = now.ok().filter(|now| versions(now) == versions(&file)).unwrap_or(file);
        let standings = survey(project, &file.plan.tasks, &record.target, HashMap::new())?;
        files.extend(standings.iter().any(|it| it.progress.state == State::Verified).then(|| file.clone()));
        latest = Some(file);
    }
    files.extend(latest.filter(|_| files.is_empty()));
    if files.is_empty() {
        return Err(Error::usage(
            "no plan has been run in this repository",
            "run one, or name it: `espalier land PLAN`",
        ));
    }
    Ok(files)
}
