//! Puts verified work on a branch: one commit a task, checked together, moved by compare-and-swap.

mod batch;
mod message;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs::File;

use espalier_core::event::Kind;
use espalier_core::outcome::{Cause, Failure, Reason};
use espalier_core::progress::State;
use espalier_git::{Advance, Context};
use espalier_process::Cancel;

use self::batch::{Batch, Rejection};
use crate::archive::{Receipts, Trees};
use crate::base::{Base, steps};
use crate::conductor::Recorder;
use crate::ledger::{Ledger, Write};
use crate::project::{Exclusive, short};
use crate::shop::{Bench, Group, Shop, Stop};
use crate::survey::{Standing, survey};
use crate::{Error, PlanFile, PlanReport, Project, Report, Result, Sink};

/// How often to start over because the branch moved during the checks.
const TRIES: usize = 5;

#[derive(Clone, Default)]
pub struct LandOptions {
    /// A branch other than the current one.
    pub onto: Option<String>,
    /// Land only these, and what they need. Empty means all.
    pub tasks: Vec<String>,
    pub interrupt: Cancel,
}

/// Lands the verified tasks of `file`, or of every plan that has some.
pub fn land(project: &Project, file: Option<&PlanFile>, options: &LandOptions, sink: Sink) -> Result<Report> {
    let current = project.repo.current_branch()?;
    let target = options.onto.as_ref().map_or(current.clone(), |branch| format!("refs/heads/{}", short(branch)));
    if target != current && !project.repo.read_ref(&target).is_ok_and(|tip| tip.is_some()) {
        return Err(Error::usage(
            format!("there is no branch `{}`", short(&target)),
            "create it with `git branch`, or leave out `--onto`",
        ));
    }
    let exclusive = project.lock_landing()?;
    let files = file.map_or_else(|| plans_to_land(project), |file| Ok(vec![file.clone()]))?;
    let mut report = Report::default();
    for file in &files {
        report.plans.push(Landing { project, file, target: &target, options, exclusive: &exclusive }.run(sink)?);
    }
    project.pool.release();
    report.interrupted = options.interrupt.is_cancelled();
    Ok(report)
}

/// The plans with verified work, oldest first, or else the latest plan.
fn plans_to_land(project: &Project) -> Result<Vec<PlanFile>> {
    let ledger = Ledger::open(project)?;
    let (mut files, mut latest) = (Vec::new(), None);
    for record in ledger.plans()?.iter().rev() {
        let file = PlanFile::as_recorded(project, &ledger, record)?;
        // What was run is what lands. The file is needed only for the secrets that the ledger leaves out.
        let versions =
            |file: &PlanFile| file.plan.tasks.iter().map(|task| task.version().to_owned()).collect::<Vec<_>>();
        let file = file.clone().reload(project).ok().filter(|now| versions(now) == versions(&file)).unwrap_or(file);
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

struct Landing<'a> {
    project: &'a Project,
    file: &'a PlanFile,
    target: &'a str,
    options: &'a LandOptions,
    exclusive: &'a Exclusive,
}

impl Landing<'_> {
    fn run(&self, sink: Sink) -> Result<PlanReport> {
        let Self { project, file, target, .. } = *self;
        let (ledger, wanted) = (Ledger::open(project)?, file.select(&self.options.tasks)?);
        let remembered = ledger.progress(&file.key)?;
        let look = || survey(project, &file.plan.tasks, target, remembered.clone());
        let recorder = RefCell::new(Recorder::new(project, file, ledger, remembered.clone(), sink)?);
        let mut result = None;
        for _ in 0..TRIES {
            let tip = project.repo.read_ref(target)?;
            let standings = look()?;
            let ready = ready_to_land(&standings, &wanted);
            result = match self.try_landing(tip, &ready, &|kind| recorder.borrow_mut().emit(None, kind)) {
                Ok(None) => continue,
                Ok(Some(rejections)) => Some(rejections),
                Err(Stop::Failed(failure)) => {
                    Some(ready.iter().map(|it| (it.task.id.clone(), Rejection::Held(failure.clone()))).collect())
                }
                Err(_) => Some(HashMap::new()),
            };
            break;
        }
        let mut rejections = result.ok_or_else(|| {
            Error::System(format!("cannot land, as {} moved during each of {TRIES} tries", short(target)))
        })?;

        let mut recorder = recorder.into_inner();
        let (mut standings, trees) = (look()?, Trees::open(&project.repo, &file.key)?);
        // Dependents go first, so that none is ever left verified on a need that is not.
        for standing in standings.iter_mut().rev() {
            let id = standing.task.id.clone();
            match (rejections.remove(&id), standing.proof.clone()) {
                (Some(Rejection::Redo(failure)), Some(proof)) => {
                    trees.hold(&id, proof.commit)?;
                    Receipts::withdraw(&project.repo, &proof)?;
                    recorder
                        .branches
                        .movable(&id, &[proof.commit])
                        .iter()
                        .try_for_each(|name| recorder.branches.delete(name))?;
                    standing.progress.reopen(failure);
                    recorder.record(&id, standing.progress.clone(), &trees);
                }
                (Some(Rejection::Held(failure)), _) => standing.progress.failure = Some(failure),
                _ => {}
            }
        }
        standings
            .iter()
            .filter(|it| it.progress.state == State::Landed)
            .for_each(|it| recorder.record(&it.task.id, it.progress.clone(), &trees));
        recorder.ledger.queue(Write::plan(file, target));
        recorder.finish();
        let mut report = PlanReport::new(project, file, target, &standings, project.is_running(&file.key))?;
        let mut wanted = wanted.into_iter();
        report.tasks.retain(|_| wanted.next() == Some(true));
        Ok(report)
    }

    /// Returns the tasks that did not land and why, or `None` if the branch moved meanwhile.
    fn try_landing(
        &self,
        tip: Option<espalier_git::Oid>,
        ready: &[&Standing],
        listener: &dyn Fn(Kind),
    ) -> Result<Option<HashMap<String, Rejection>>, Stop> {
        let Self { project, file, target, .. } = *self;
        if ready.is_empty() {
            return Ok(Some(HashMap::new()));
        }
        let shop = Shop::new(project, &file.plan, Some(&file.path));
        let tasks: Vec<_> = ready.iter().map(|it| &*it.task).collect();
        let log = project.repo.own_dir().join("landing.log");
        let transcript = File::create(&log).doing(|| format!("write {}", log.display()))?;
        let mut bench = Bench::new(
            &shop,
            Base::at(&project.repo, tip.map_or_else(|| project.tip(target), Ok)?)?,
            &tasks,
            transcript,
            listener,
        );
        (bench.gates, bench.cancel) = (Group::Land, self.options.interrupt.clone());
        let proofs: Vec<_> = ready.iter().filter_map(|it| it.proof.clone()).collect();
        let (head, rejections) =
            Batch::new(&mut bench, &tasks, tip, short(target)).sift(steps(&project.repo, &proofs)?)?;
        let advance = head
            .filter(|_| head != tip)
            .map_or(Ok(Advance::Done), |head| project.repo.advance(target, tip, head, &self.exclusive.0))?;
        match advance {
            Advance::Done => Ok(Some(rejections)),
            Advance::Overtaken => Ok(None),
            Advance::Refused(said) => {
                let message = format!(
                    "Git would not update the checkout of {}, so nothing landed. Commit or move what is in the way.\n{said}",
                    short(target)
                );
                Err(Failure::new(Cause::Operator, Reason::Checkout, message).into())
            }
        }
    }
}

/// The verified tasks whose needs have all landed or are landing with them.
fn ready_to_land<'s>(standings: &'s [Standing], wanted: &[bool]) -> Vec<&'s Standing> {
    let mut clear = HashSet::new();
    let mut ready = Vec::new();
    for (standing, wanted) in standings.iter().zip(wanted) {
        let goes = *wanted
            && standing.progress.state == State::Verified
            && standing.task.needs.iter().all(|need| clear.contains(need));
        ready.extend(goes.then_some(standing));
        clear.extend(
            (goes || matches!(standing.progress.state, State::Landed | State::Skipped)).then_some(&standing.task.id),
        );
    }
    ready
}
