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
    /// Roughly how much lies below it.
    bulk: usize,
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
    fn from(Ground { task, footing, .. }: Ground) -> Self {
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
            self.insert(task.clone(), footing);
        }
    }

    fn insert(&mut self, task: Arc<Task>, footing: Footing) {
        let below = task.needs.iter().filter_map(|need| self.0.get(need)).map(|need| need.bulk).max();
        let bulk = below.unwrap_or_default() + task.needs.len();
        self.0.insert(task.id.clone(), Ground { task, footing, bulk });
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
        self.verified(&task.id).filter(|proof| proof.task().version() == task.version()).cloned()
    }

    pub fn add(&mut self, task: Arc<Task>, proof: Arc<Proof>) {
        self.insert(task, Footing::of(&proof));
    }

    pub fn needs_of(&self, task: &Task) -> Vec<Ground> {
        if let Some(trial) = &task.trial {
            // They are in its base, as if they had landed.
            let ground = |need: &Task| Ground { task: Arc::new(need.clone()), footing: Footing::Landed, bulk: 0 };
            return trial.setting.needs.iter().map(ground).collect();
        }
        task.needs.iter().filter_map(|need| self.0.get(need).cloned()).collect()
    }

    /// The unlanded work at and below `ids`, each after its needs. It goes no further than `seen`.
    fn below<'a>(&'a self, ids: &'a [String], mut seen: HashSet<&'a str>) -> Vec<Arc<Proof>> {
        let mut found = Vec::new();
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

    fn verified(&self, id: &str) -> Option<&Arc<Proof>> {
        if let Footing::Verified(proof) = &self.0.get(id)?.footing { Some(proof) } else { None }
    }

    /// The tasks whose work is surely in that of `top`. What lies behind a skipped need may have come later.
    fn held_by<'a>(&'a self, top: &'a Proof) -> HashSet<&'a str> {
        let (mut held, mut todo) = (HashSet::from([&*top.task().id]), vec![top]);
        while let Some(proof) = todo.pop() {
            for need in &proof.task().needs {
                if !held.contains(&**need)
                    && let Some(proof) = self.verified(need)
                {
                    held.insert(need);
                    todo.push(proof);
                }
            }
        }
        held
    }

    /// What must go onto `tip` to make the base of `task`.
    pub fn ingredients(&self, task: &Task, tip: Oid) -> Ingredients {
        let heads = task.needs.iter().filter_map(|need| self.verified(need)).filter(|need| need.tip == tip);
        if let Some(head) = heads.max_by_key(|head| self.0.get(&head.task().id).map(|ground| ground.bulk)) {
            // In a chain, looking at all ancestors each time would be quadratic.
            let rest = if task.needs.len() == 1 { Vec::new() } else { self.below(&task.needs, self.held_by(head)) };
            // Work that resolved a conflict must go on ahead of all else.
            if rest.iter().all(|proof| proof.receipt.conflicts.is_empty()) {
                return Ingredients { head: Some(head.clone()), rest };
            }
        }
        Ingredients { head: None, rest: self.below(&task.needs, HashSet::new()) }
    }
}

pub struct Ingredients {
    /// A need that was built on this very tip, and so already holds all that is below it.
    head: Option<Arc<Proof>>,
    /// Each after its needs.
    rest: Vec<Arc<Proof>>,
}

impl Ingredients {
    pub fn all(&self) -> impl Iterator<Item = &Arc<Proof>> {
        self.head.iter().chain(&self.rest)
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
    let (mut steps, mut taken) = (Vec::new(), vec![false; proofs.len()]);
    for at in (0..proofs.len()).rev() {
        if !taken[at] && !proofs[at].receipt.conflicts.is_empty() {
            steps.push(take_with_needs(repo, proofs, at, &mut taken)?);
        }
    }
    let singles = proofs.iter().zip(taken).filter(|(_, taken)| !taken);
    steps.extend(singles.map(|(proof, _)| Step { members: vec![proof.clone()], patch: proof.change }));
    Ok(steps)
}

/// Merges `ingredients` onto `tip`. The same ingredients always give the same commit.
pub fn assemble(project: &Project, tip: Oid, task: &Task, mut ingredients: Ingredients) -> Result<Base> {
    let repo = &project.repo;
    if let Some(trial) = &task.trial {
        return Ok(Base { conflicts: trial.setting.conflicts.clone(), ..Base::at(repo, tip)? });
    }
    // Work may have been landed since the run began.
    let in_history = landed::landed(project, tip, &ingredients.rest)?;
    ingredients.rest.retain(|proof| !in_history.contains(&proof.commit));
    let start = repo.commit(tip)?;
    let onto = match &ingredients.head {
        Some(head) if ingredients.rest.is_empty() => {
            return Ok(Base { commit: head.commit, tree: head.change.to, tip, conflicts: Vec::new() });
        }
        Some(head) => head.change.to,
        None if ingredients.rest.iter().all(|proof| proof.task().work == Work::Join) => return Base::at(repo, tip),
        None => start.tree,
    };
    let steps = steps(repo, &ingredients.rest)?;
    let Applied { tree, conflicts } =
        repo.apply_all(steps.iter().map(|step| (step.patch, &*step.last().task().id)), onto)?;
    let needed: HashSet<_> = ingredients.all().flat_map(|proof| &proof.task().needs).collect();
    let tops: Vec<_> = ingredients.all().filter(|proof| !needed.contains(&proof.task().id)).collect();
    let parents: Vec<_> = [tip].into_iter().chain(tops.iter().map(|proof| proof.commit)).collect();
    let time = tops.iter().map(|proof| proof.receipt.verified_at.as_second()).fold(start.time, i64::max);
    let message = format!(
        "Merge {}\n",
        espalier_core::text::some_of(&tops.iter().map(|proof| &proof.task().id).collect::<Vec<_>>(), 5)
    );
    Ok(Base { commit: repo.write_commit(tree, &parents, &message, When::Fixed(time))?, tree, tip, conflicts })
}
