//! Where a plan's tasks stand. Git says what is verified and landed; the ledger adds the rest.

use std::collections::HashMap;
use std::sync::Arc;

use espalier_core::progress::{Progress, State};
use espalier_core::task::{Task, Work};
use espalier_git::Oid;
use rayon::prelude::*;

use crate::archive::{Proof, Receipts};
use crate::{Project, Result, landed};

#[derive(Clone)]
pub struct Standing {
    pub task: Arc<Task>,
    pub progress: Progress,
    pub proof: Option<Arc<Proof>>,
}

/// `tasks` come each after its needs, and `remembered` is the ledger's progress by id.
pub fn survey(
    project: &Project,
    tasks: &[Arc<Task>],
    target: &str,
    remembered: HashMap<String, Progress>,
) -> Result<Vec<Standing>> {
    // A trial never lands.
    let tip = project.repo.read_ref(target)?.filter(|_| tasks.iter().all(|task| task.trial.is_none()));
    survey_at(project, tasks, tip, remembered)
}

/// The same, with `tip` for the target's tip.
pub fn survey_at(
    project: &Project,
    tasks: &[Arc<Task>],
    tip: Option<Oid>,
    mut remembered: HashMap<String, Progress>,
) -> Result<Vec<Standing>> {
    let Some(first) = tasks.first() else { return Ok(Vec::new()) };
    let repo = &project.repo;
    let receipts = Receipts::beside(project, first)?;
    let proofs: Vec<_> =
        tasks.par_iter().with_min_len(64).map(|task| receipts.for_intent(task)).collect::<Result<_>>()?;
    let with_code: Vec<_> = proofs.iter().flatten().filter(|proof| !proof.receipt.is_codeless).cloned().collect();
    let in_history = tip.map(|tip| landed::landed(project, tip, &with_code)).transpose()?.unwrap_or_default();
    let unproven: Vec<_> = tasks.iter().zip(&proofs).filter(|(_, it)| it.is_empty()).map(|(task, _)| &**task).collect();
    let by_trailer = tip.map(|tip| project.recent.by_trailer(repo, tip, &unproven)).transpose()?.unwrap_or_default();

    let mut states: HashMap<&str, State> = HashMap::with_capacity(tasks.len());
    let mut standings = Vec::with_capacity(tasks.len());
    for (task, mut proofs) in tasks.iter().zip(proofs) {
        // Best last: landed, and then of this very version.
        proofs.sort_by_key(|proof| (in_history.contains(&proof.commit), proof.task().version() == task.version()));
        let proof =
            proofs.pop().filter(|proof| in_history.contains(&proof.commit) || proof.task().version() == task.version());
        let needs_are_in =
            || task.needs.iter().all(|need| matches!(states.get(&**need), Some(State::Landed | State::Skipped)));
        let is_landed = match &proof {
            Some(_) if task.work == Work::Join => needs_are_in(),
            Some(proof) => in_history.contains(&proof.commit),
            None => by_trailer.contains(&*task.id),
        };
        let progress =
            Progress::recall(task, remembered.remove(&task.id), proof.as_ref().map(|proof| &proof.receipt), is_landed);
        states.insert(&task.id, progress.state);
        standings.push(Standing { task: task.clone(), progress, proof });
    }
    Ok(standings)
}
