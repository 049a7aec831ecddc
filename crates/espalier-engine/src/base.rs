//! Puts verified changes on top of a tip, in memory: for a task's base, and for landing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use espalier_core::progress::State;
use espalier_core::task::{Task, Work};
use espalier_git::{Applied, Oid, Patch, Repo, When};
use serde::{Deserialize, Serialize};

use crate::archive::Proof;
use crate::survey::Standing;
use crate::{Project, Result, landed};

/// What an attempt builds on and is judged against.
#[derive(Clone, Debug)]
pub struct Base {
    pub commit: Oid,
    pub tree: Oid,
    /// The target's tip, which is `commit` or one of its ancestors.
    pub tip: Oid,
    pub conflicts: Vec<String>,
}

impl Base {
    pub fn at(repo: &Repo, tip: Oid) -> Result<Self> {
        Ok(Self { commit: tip, tree: repo.commit(tip)?.tree, tip, conflicts: Vec::new() })
    }
}

/// The tasks that others may build on.
#[derive(Default)]
pub struct Groundwork(HashMap<String, Ground>);

#[derive(Clone)]
pub struct Ground {
    pub task: Arc<Task>,
    pub footing: Footing,
}

#[derive(Clone)]
pub enum Footing {
    Landed,
    Verified(Arc<Proof>),
    /// Not done, or skipped.
    Unproven,
}

/// A direct need of a task.
#[derive(Clone, Serialize, Deserialize)]
pub struct Prerequisite {
    pub task: Arc<Task>,
    pub is_proven: bool,
    pub has_landed: bool,
}

impl From<Ground> for Prerequisite {
    fn from(Ground { task, footing }: Ground) -> Self {
        Self { task, is_proven: !matches!(footing, Footing::Unproven), has_landed: matches!(footing, Footing::Landed) }
    }
}

impl Footing {
    /// Work that has no code leaves nothing to build on, just as work that has landed does.
    fn of(proof: &Arc<Proof>) -> Self {
        if proof.receipt.is_codeless { Self::Landed } else { Self::Verified(proof.clone()) }
    }
}

impl Groundwork {
    pub fn new(standings: &[Standing]) -> Self {
        let mut groundwork = Self::default();
        groundwork.learn(standings);
        groundwork
    }

    pub fn learn(&mut self, standings: &[Standing]) {
        for Standing { task, progress, proof } in standings {
            let footing = match proof {
                _ if progress.state == State::Landed => Footing::Landed,
                Some(proof) => Footing::of(proof),
                None => Footing::Unproven,
            };
            self.0.insert(task.id.clone(), Ground { task: task.clone(), footing });
        }
    }

    pub fn forget(&mut self, id: &str) {
        self.0.remove(id);
    }

    /// Returns the receipt that it had.
    pub fn withdraw(&mut self, task: &Task) -> Option<Arc<Proof>> {
        let proof = self.proof_of(task)?;
        self.0.get_mut(&task.id)?.footing = Footing::Unproven;
        Some(proof)
    }

    /// The receipt that this very version already has.
    pub fn proof_of(&self, task: &Task) -> Option<Arc<Proof>> {
        match &self.0.get(&task.id)?.footing {
            Footing::Verified(proof) if proof.task().version() == task.version() => Some(proof.clone()),
            _ => None,
        }
    }

    pub fn add(&mut self, task: Arc<Task>, proof: Arc<Proof>) {
        self.0.insert(task.id.clone(), Ground { task, footing: Footing::of(&proof) });
    }

    pub fn needs_of(&self, task: &Task) -> Vec<Ground> {
        if let Some(trial) = &task.trial {
            // They are in its base, as if they had landed.
            let ground = |need: &Task| Ground { task: Arc::new(need.clone()), footing: Footing::Landed };
            return trial.setting.needs.iter().map(ground).collect();
        }
        task.needs.iter().filter_map(|need| self.0.get(need).cloned()).collect()
    }

    /// The unlanded work at and below `ids`, each after its needs.
    fn below(&self, ids: &[String]) -> Vec<Arc<Proof>> {
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        let mut todo: Vec<_> = ids.iter().rev().map(|id| (id, false)).collect();
        while let Some((id, needs_are_listed)) = todo.pop() {
            match self.0.get(id) {
                Some(Ground { footing: Footing::Verified(proof), .. }) if needs_are_listed => found.push(proof.clone()),
                None | Some(Ground { footing: Footing::Landed, .. }) => {}
                Some(ground) if !needs_are_listed && seen.insert(id) => {
                    todo.push((id, true));
                    todo.extend(ground.task.needs.iter().rev().map(|need| (need, false)));
                }
                Some(_) => {}
            }
        }
        found
    }

    /// What must go onto `tip` to make the base of `task`.
    pub fn ingredients(&self, task: &Task, tip: Oid) -> Vec<Arc<Proof>> {
        match &self.needs_of(task)[..] {
            // The usual case in a chain, where looking at all ancestors each time would be quadratic.
            [Ground { footing: Footing::Verified(only), .. }] if only.tip == tip => vec![only.clone()],
            _ => self.below(&task.needs),
        }
    }
}

/// A change that goes on in one piece.
pub struct Step {
    /// Each after its needs. The last is the one that it is named for.
    pub members: Vec<Arc<Proof>>,
    pub patch: Patch,
}

impl Step {
    pub fn last(&self) -> &Arc<Proof> {
        &self.members[self.members.len() - 1]
    }
}

/// Takes `proofs[top]` and all that it was built on out of `proofs`, as one step.
fn take_with_needs(repo: &Repo, proofs: &[Arc<Proof>], top: usize, taken: &mut [bool]) -> Result<Step> {
    let mut wanted = HashSet::from([&proofs[top].task().id]);
    let mut members = Vec::new();
    for (proof, taken) in proofs[..=top].iter().zip(taken).rev() {
        if wanted.contains(&proof.task().id) {
            wanted.extend(&proof.task().needs);
            members.extend((!std::mem::replace(taken, true)).then(|| proof.clone()));
        }
    }
    members.reverse();
    Ok(Step { members, patch: proofs[top].whole_change(repo)? })
}

/// The order in which to apply `proofs`, which come each after its needs. Needs that conflict
/// cannot go on one by one, so they go together with the task that resolved them, ahead of the rest.
pub fn steps(repo: &Repo, proofs: &[Arc<Proof>]) -> Result<Vec<Step>> {
    steps_after(repo, proofs, Vec::new(), vec![false; proofs.len()])
}

fn steps_after(repo: &Repo, proofs: &[Arc<Proof>], mut steps: Vec<Step>, mut taken: Vec<bool>) -> Result<Vec<Step>> {
    for at in (0..proofs.len()).rev() {
        if !taken[at] && !proofs[at].receipt.conflicts.is_empty() {
            steps.push(take_with_needs(repo, proofs, at, &mut taken)?);
        }
    }
    let singles = proofs.iter().zip(taken).filter(|(_, taken)| !taken);
    steps.extend(singles.map(|(proof, _)| Step { members: vec![proof.clone()], patch: proof.change }));
    Ok(steps)
}

/// A need that was built on this very tip already holds all that is below it. Returns the one that
/// holds the most, and which of `ingredients` those are.
fn head_start(repo: &Repo, tip: Oid, task: &Task, ingredients: &[Arc<Proof>]) -> Result<(Option<Step>, Vec<bool>)> {
    const MOST_COMPARED: usize = 4;
    let needs: HashSet<_> = task.needs.iter().collect();
    let is_candidate = |at: &usize| ingredients[*at].tip == tip && needs.contains(&ingredients[*at].task().id);
    let mut best: (Option<Step>, _) = (None, vec![false; ingredients.len()]);
    for top in (0..ingredients.len()).rev().filter(is_candidate).take(MOST_COMPARED) {
        let mut taken = vec![false; ingredients.len()];
        let step = take_with_needs(repo, ingredients, top, &mut taken)?;
        if best.0.as_ref().is_none_or(|best| step.members.len() > best.members.len()) {
            best = (Some(step), taken);
        }
    }
    Ok(best)
}

/// Merges `ingredients` onto `tip`. The same ingredients always give the same commit.
pub fn assemble(project: &Project, tip: Oid, task: &Task, mut ingredients: Vec<Arc<Proof>>) -> Result<Base> {
    let repo = &project.repo;
    if let Some(trial) = &task.trial {
        return Ok(Base { conflicts: trial.setting.conflicts.clone(), ..Base::at(repo, tip)? });
    }
    // Work may have been landed since the run began.
    let in_history = landed::landed(project, tip, &ingredients)?;
    ingredients.retain(|proof| !in_history.contains(&proof.commit));
    if ingredients.iter().all(|proof| proof.task().work == Work::Join && proof.tip != tip) {
        return Base::at(repo, tip);
    }
    let (first, taken) = head_start(repo, tip, task, &ingredients)?;
    let resolves_more =
        ingredients.iter().zip(&taken).any(|(proof, taken)| !taken && !proof.receipt.conflicts.is_empty());
    let steps = match first {
        Some(first) if !taken.contains(&false) => {
            return Ok(Base { commit: first.last().commit, tree: first.patch.to, tip, conflicts: Vec::new() });
        }
        Some(first) if !resolves_more => steps_after(repo, &ingredients, vec![first], taken)?,
        _ => steps(repo, &ingredients)?,
    };
    let start = repo.commit(tip)?;
    let patches = steps.iter().map(|step| (step.patch, &*step.last().task().id));
    let Applied { tree, conflicts } = repo.apply_all(patches, start.tree)?;
    let needed: HashSet<_> = ingredients.iter().flat_map(|proof| &proof.task().needs).collect();
    let tops: Vec<_> = ingredients.iter().filter(|proof| !needed.contains(&proof.task().id)).collect();
    let parents: Vec<_> = [tip].into_iter().chain(tops.iter().map(|proof| proof.commit)).collect();
    let time = tops.iter().map(|proof| proof.receipt.verified_at.as_second()).fold(start.time, i64::max);
    let message = format!(
        "Merge {}\n",
        espalier_core::text::some_of(&tops.iter().map(|proof| &proof.task().id).collect::<Vec<_>>(), 5)
    );
    Ok(Base { commit: repo.write_commit(tree, &parents, &message, When::Fixed(time))?, tree, tip, conflicts })
}
