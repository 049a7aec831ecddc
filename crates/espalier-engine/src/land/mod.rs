//! Puts verified work on a branch: one commit a task, checked together, moved by compare-and-swap.

mod batch;
pub(crate) mod message;
mod trial;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use espalier_core::outcome::{Cause, Delivery, Failure, Reason};
use espalier_core::progress::State;
use espalier_core::text::headline;
use espalier_core::workflow::Publish;
use espalier_git::Oid;
use espalier_process::Cancel;

use self::batch::Rejection;
pub(crate) use self::trial::land_one;
use self::trial::{Approach, Rejections, TRIES};
use crate::archive::{Receipts, Trees};
use crate::forge::{Hitch, Hub, Proposal, branch_for};
use crate::ledger::Ledger;
use crate::project::{Exclusive, mirror_of, short};
use crate::recorder::Recorder;
use crate::shop::Shop;
use crate::stop::Stop;
use crate::survey::{Standing, survey};
use crate::{Error, PlanFile, PlanReport, Project, Report, Result, Sink};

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
        let hub = options.as_pull_request.then(|| hub_for(project, file, &target, &options.interrupt)).transpose()?;
        let target = &if hub.is_some() { mirror_of(short(&target)) } else { target.clone() };
        report.plans.push(Landing { project, file, target, hub, options, exclusive: &exclusive }.run(sink)?);
    }
    project.pool.release();
    report.interrupted = options.interrupt.is_cancelled();
    Ok(report)
}

/// The plan's forge, with our copy of `target` brought up to date.
fn hub_for(project: &Project, file: &PlanFile, target: &str, cancel: &Cancel) -> Result<Hub> {
    let source = file.plan.workflow.as_ref().map(|workflow| &workflow.source);
    let of_source = source.and_then(|it| project.services.get(&it.service)?.source(&it.settings).ok()?.forge());
    let hub = Hub::find(project, file.plan.forge.as_ref(), of_source, cancel).map_err(|why| Error::refusal(&why))?;
    hub.remote
        .fetch_branch(project, short(target))
        .map_err(|trouble| Error::System(format!("cannot fetch: {trouble}")))?;
    Ok(hub)
}

/// The plans with verified work, oldest first, or else the latest plan.
fn plans_to_land(project: &Project) -> Result<Vec<PlanFile>> {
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

struct Landing<'a> {
    project: &'a Project,
    file: &'a PlanFile,
    target: &'a str,
    /// Present if a pull request is to be opened.
    hub: Option<Hub>,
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
        let (shop, listener) =
            (Shop::new(project, &file.plan, Some(&file.path)), |kind| recorder.borrow_mut().emit(None, kind));
        let approach = Approach {
            shop: &shop,
            target,
            exclusive: self.exclusive,
            cancel: &self.options.interrupt,
            listener: &listener,
        };
        let (mut result, mut proposed) = (None, HashMap::new());
        for _ in 0..TRIES {
            let tip = project.repo.read_ref(target)?;
            let standings = look()?;
            let ready = ready_to_land(&standings, &wanted);
            result = match self.try_landing(&approach, tip, &ready, &mut proposed) {
                Ok(None) => continue,
                Ok(Some(rejections)) => Some(rejections),
                Err(Stop::Failed(failure)) => {
                    Some(ready.iter().map(|it| (it.task.id.clone(), Rejection::Held(failure.clone()))).collect())
                }
                Err(_) => Some(HashMap::new()),
            };
            break;
        }
        let mut rejections = result.ok_or_else(|| approach.always_overtaken())?;

        let mut recorder = recorder.into_inner();
        let (mut standings, trees) = (look()?, Trees::open(&project.repo, &file.key)?);
        // Dependents go first, so that none is ever left verified on a need that is not.
        for standing in standings.iter_mut().rev() {
            let id = standing.task.id.clone();
            match (rejections.remove(&id), standing.proof.clone()) {
                // The next run builds on the local branch, where redoing it would mend nothing.
                (Some(Rejection::Redo(mut failure)), _) if self.hub.is_some() => {
                    failure.message = failure.message.replace(
                        "The next run redoes it there.",
                        "Bring your branch up to date with the forge's, then land there.",
                    );
                    standing.progress.failure = Some(failure);
                }
                (Some(Rejection::Redo(failure)), Some(proof)) => {
                    trees.hold(&id, proof.commit)?;
                    Receipts::withdraw(&project.repo, &proof)?;
                    recorder
                        .branches
                        .movable(&id, &[proof.commit])
                        .iter()
                        .try_for_each(|name| recorder.branches.delete(name))?;
                    standing.progress.reopen(failure);
                    recorder.record(&standing.task, standing.progress.clone(), &trees);
                }
                (Some(Rejection::Held(failure)), _) => standing.progress.failure = Some(failure),
                _ => {}
            }
            if let Some(url) = proposed.remove(&id) {
                standing.progress.delivery = Delivery::Pull { url };
                recorder.record(&standing.task, standing.progress.clone(), &trees);
            }
        }
        standings
            .iter()
            .filter(|it| it.progress.state == State::Landed)
            .for_each(|it| recorder.record(&it.task, it.progress.clone(), &trees));
        if self.hub.is_none() {
            recorder.ledger.queue(file.record(target));
        }
        recorder.finish();
        let mut report = PlanReport::new(project, file, target, &standings, project.is_running(&file.key))?;
        let mut wanted = wanted.into_iter();
        report.tasks.retain(|_| wanted.next() == Some(true));
        Ok(report)
    }

    /// Returns the tasks that did not land and why, or `None` if the branch moved meanwhile.
    /// `proposed` gets the URL of the pull request for each task that is in one.
    fn try_landing(
        &self,
        approach: &Approach,
        tip: Option<Oid>,
        ready: &[&Standing],
        proposed: &mut HashMap<String, String>,
    ) -> Result<Option<Rejections>, Stop> {
        if ready.is_empty() {
            return Ok(Some(HashMap::new()));
        }
        let tasks: Vec<_> = ready.iter().map(|it| &*it.task).collect();
        let mut proofs: Vec<_> = ready.iter().filter_map(|it| it.proof.clone()).collect();
        let (head, rejections) = approach.sift(tip, &tasks, &proofs)?;
        let Some(head) = head else { return Ok(Some(rejections)) };
        let Some(hub) = &self.hub else { return Ok(approach.advance(tip, head)?.then_some(rejections)) };

        proofs.retain(|proof| !rejections.contains_key(&proof.task().id));
        let name = self.file.path.file_stem().unwrap_or_default().to_string_lossy();
        let branch = branch_for(&self.file.key, &name);
        let title = match (&self.file.plan.goal, &proofs[..]) {
            (Some(goal), _) => headline(goal, 100),
            (None, [only]) => crate::archive::subject(only.task()),
            (None, _) => format!("Verified tasks of {}", headline(&name, 60)),
        };
        let proposal =
            Proposal { branch: &branch, target: short(self.target), commit: head, title: &title, proofs: &proofs };
        let pull = hub.propose(self.project, &proposal).map_err(|hitch| match hitch {
            Hitch::Occupied => {
                let message = format!("Someone has added commits to the forge's branch {branch}, so it was left alone.\nMerge or delete it, then land again.");
                Failure::new(Cause::Operator, Reason::Publish, message)
            }
            Hitch::Trouble(trouble) => Failure::new(Cause::Provider, Reason::Publish, format!("No pull request was opened: {trouble}")),
        })?;
        proposed.extend(proofs.iter().map(|proof| (proof.task().id.clone(), pull.url.clone())));
        Ok(Some(rejections))
    }
}

/// The verified tasks whose needs have all landed or are landing with them.
fn ready_to_land<'s>(standings: &'s [Standing], wanted: &[bool]) -> Vec<&'s Standing> {
    let (mut clear, listed) = (HashSet::new(), standings.iter().map(|it| &it.task.id).collect::<HashSet<_>>());
    let mut ready = Vec::new();
    for (standing, wanted) in standings.iter().zip(wanted) {
        let has_no_code = standing.progress.delivery == Delivery::Nowhere;
        let goes = *wanted
            && standing.progress.state == State::Verified
            && !has_no_code
            && standing.task.needs.iter().all(|need| clear.contains(need) || !listed.contains(need));
        ready.extend(goes.then_some(standing));
        clear.extend(
            (goes || has_no_code || matches!(standing.progress.state, State::Landed | State::Skipped))
                .then_some(&standing.task.id),
        );
    }
    ready
}
