//! One plan's landing, and what becomes of the tasks that it leaves out.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use espalier_core::event::Kind;
use espalier_core::outcome::{Delivery, Failure};
use espalier_core::progress::State;
use espalier_core::reconciler::{Order, fallout};
use espalier_git::Oid;

use super::batch::Rejection;
use super::trial::{Approach, Rejections, TRIES};
use super::{LandOptions, pull};
use crate::archive::Trees;
use crate::forge::Hub;
use crate::ledger::Ledger;
use crate::project::Exclusive;
use crate::recorder::Recorder;
use crate::shop::Shop;
use crate::stop::Stop;
use crate::survey::{Standing, survey};
use crate::{Error, PlanFile, PlanReport, Project, Result, Sink};

pub struct Landing<'a> {
    pub project: &'a Project,
    pub file: &'a PlanFile,
    pub target: &'a str,
    /// Present if a pull request is to be opened.
    pub hub: Option<Hub>,
    pub options: &'a LandOptions,
    pub exclusive: &'a Exclusive,
}

#[derive(Default)]
struct Sifted {
    rejections: Rejections,
    /// The URL of the pull request, for each task that is in one.
    proposed: HashMap<String, String>,
}

impl Landing<'_> {
    pub fn run(&self, sink: Sink) -> Result<PlanReport> {
        let Self { project, file, target, .. } = *self;
        let (ledger, wanted) = (Ledger::open(project)?, file.select(&self.options.tasks)?);
        let remembered = ledger.progress(&file.key)?;
        let recorder = RefCell::new(Recorder::new(project, file, ledger, remembered, sink)?);
        let sifted = self.sift(&wanted, &|kind| recorder.borrow_mut().emit(None, kind))?;

        let mut recorder = recorder.into_inner();
        let standings = self.settle(sifted, &mut recorder)?;
        if self.hub.is_none() {
            recorder.ledger.queue(file.record(target));
        }
        recorder.finish();
        let mut report = PlanReport::new(project, file, target, &standings, project.is_running(&file.key))?;
        let mut wanted = wanted.into_iter();
        report.tasks.retain(|_| wanted.next() == Some(true));
        Ok(report)
    }

    fn look(&self) -> Result<Vec<Standing>> {
        let Self { project, file, target, .. } = *self;
        survey(project, &file.plan.tasks, target, Ledger::open(project)?.progress(&file.key)?)
    }

    /// Lands or proposes all that passes together, and starts over if the branch moves meanwhile.
    fn sift(&self, wanted: &[bool], listener: &dyn Fn(Kind)) -> Result<Sifted> {
        let Self { project, file, target, exclusive, .. } = *self;
        let shop = Shop::new(project, &file.plan, Some(&file.path));
        let approach = Approach { shop: &shop, target, exclusive, cancel: &self.options.interrupt, listener };
        for _ in 0..TRIES {
            let (tip, standings) = (project.repo.read_ref(target)?, self.look()?);
            let ready = ready_to_land(&standings, wanted);
            match self.try_once(&approach, tip, &ready) {
                Ok(None) => {}
                Ok(Some(sifted)) => return Ok(sifted),
                Err(Stop::Failed(failure)) => {
                    let held = ready.iter().map(|it| (it.task.id.clone(), Rejection::Held(failure.clone())));
                    return Ok(Sifted { rejections: held.collect(), ..Sifted::default() });
                }
                Err(_) => return Ok(Sifted::default()),
            }
        }
        Err(approach.always_overtaken())
    }

    /// `None` if the branch moved meanwhile.
    fn try_once(&self, approach: &Approach, tip: Option<Oid>, ready: &[&Standing]) -> Result<Option<Sifted>, Stop> {
        if ready.is_empty() {
            return Ok(Some(Sifted::default()));
        }
        let tasks: Vec<_> = ready.iter().map(|it| &*it.task).collect();
        let mut proofs: Vec<_> = ready.iter().filter_map(|it| it.proof.clone()).collect();
        let (head, rejections) = approach.sift(tip, &tasks, &proofs)?;
        let mut proposed = HashMap::new();
        match (head, &self.hub) {
            (Some(head), None) if !approach.advance(tip, head)? => return Ok(None),
            (Some(head), Some(hub)) => {
                proofs.retain(|proof| !rejections.contains_key(&proof.task().id));
                let url = pull::propose(hub, self.project, self.file, self.target, head, &proofs)?;
                proposed.extend(proofs.iter().map(|proof| (proof.task().id.clone(), url.clone())));
            }
            _ => {}
        }
        Ok(Some(Sifted { rejections, proposed }))
    }

    /// Records what landed and what did not, and returns where each task then stands.
    fn settle(
        &self,
        Sifted { mut rejections, mut proposed }: Sifted,
        recorder: &mut Recorder,
    ) -> Result<Vec<Standing>> {
        let mut rejected = BTreeMap::new();
        for task in self.file.plan.tasks.iter().filter(|_| self.hub.is_none()) {
            if let Some(Rejection::Redo(failure)) = rejections.get(&task.id) {
                rejected.insert(task.version().to_owned(), failure.clone());
            }
        }
        let advice = match &self.hub {
            // The next run builds on the local branch, where redoing it would mend nothing.
            Some(_) => "Bring your branch up to date with the forge's, then land there.".to_owned(),
            None => self.take_back(rejected, recorder)?,
        };
        let (mut standings, trees) = (self.look()?, Trees::open(&self.project.repo, &self.file.key)?);
        for Standing { task, progress, .. } in &mut standings {
            match rejections.remove(&task.id) {
                // A report does not show why a running task failed before.
                Some(Rejection::Redo(failure)) if progress.state == State::Running => {
                    let message = format!("`{}` did not land. {}", task.id, advised(failure, &advice).message);
                    recorder.emit(None, Kind::Notice { message });
                }
                Some(Rejection::Redo(failure)) => progress.failure = Some(advised(failure, &advice)),
                Some(Rejection::Held(failure)) => progress.failure = Some(failure),
                None => {}
            }
            if let Some(url) = proposed.remove(&task.id) {
                progress.delivery = Delivery::Pull { url };
                recorder.record(task, progress.clone(), &trees);
            } else if progress.state == State::Landed {
                recorder.record(task, progress.clone(), &trees);
            }
        }
        Ok(standings)
    }

    /// Only the holder of the plan's lock withdraws a receipt, as a live conductor may be building on it.
    /// Returns what happens to the `rejected` versions next.
    fn take_back(&self, rejected: BTreeMap<String, Failure>, recorder: &mut Recorder) -> Result<String> {
        let Self { project, file, .. } = *self;
        if rejected.is_empty() {
            return Ok(String::new());
        }
        let _exclusive = loop {
            if let Some(exclusive) = project.lock_plan(&file.key)? {
                break exclusive;
            }
            match recorder.ledger.deliver(project, &file.key, &Order::Redo { rejected: rejected.clone() }) {
                Ok(false) => {}
                Ok(true) => return Ok("The running plan redoes it there.".to_owned()),
                Err(Error::Usage { why, fix }) => return Ok(format!("It is not redone yet, as {why}: {fix}.")),
                Err(error) => return Err(error),
            }
        };
        let (standings, trees) = (self.look()?, Trees::open(&project.repo, &file.key)?);
        for (at, failure) in fallout(standings.iter().map(|it| (&*it.task, &it.progress)), &rejected) {
            let Standing { task, mut progress, proof } = standings[at].clone();
            let Some(proof) = proof else { continue };
            recorder.withdraw(&proof, &trees)?;
            progress.reopen(failure);
            progress.state = State::Waiting;
            recorder.record(&task, progress, &trees);
        }
        recorder.save();
        Ok("The next run redoes it there.".to_owned())
    }
}

/// Ends the first line of the failure's message with `advice`.
fn advised(mut failure: Failure, advice: &str) -> Failure {
    let end = failure.message.find('\n').unwrap_or(failure.message.len());
    failure.message.insert_str(end, &format!(" {advice}"));
    failure
}

/// The verified tasks whose needs have all landed or are landing with them.
fn ready_to_land<'s>(standings: &'s [Standing], wanted: &[bool]) -> Vec<&'s Standing> {
    let (mut ready, mut in_the_way) = (Vec::new(), HashSet::new());
    for (standing, wanted) in standings.iter().zip(wanted) {
        let Standing { task, progress, .. } = standing;
        if progress.delivery == Delivery::Nowhere || matches!(progress.state, State::Landed | State::Skipped) {
            continue;
        }
        if *wanted && progress.state == State::Verified && !task.needs.iter().any(|need| in_the_way.contains(need)) {
            ready.push(standing);
        } else {
            in_the_way.insert(&task.id);
        }
    }
    ready
}
