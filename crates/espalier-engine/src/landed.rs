//! Finds out which verified work is already in a branch, however it got there: by `land`, a merge,
//! a rebase or a squash.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use bstr::BString;
use espalier_core::task::{Task, Work};
use espalier_git::{Commit, Oid, Repo};

use crate::archive::Proof;
use crate::{Project, Result, lock};

/// Marks a commit that `land` made. It names the task's intent, so it needs no receipt to be read.
pub const TRAILER: &str = "Espalier-Landed: ";

/// How far back to look for tasks whose receipts this clone lacks.
const LOOK_BACK: usize = 5_000;
/// Of the commits that touch a task's first file, how many are compared with its change.
const MOST_CANDIDATES: usize = 100;

/// The commits that a branch has gained since some earlier tip.
struct Stretch {
    commits: Vec<Commit>,
    ids: HashSet<Oid>,
    trailers: HashSet<String>,
    /// For each path, the trees of the commits that changed it. Worked out only if needed.
    touches: Option<HashMap<BString, Vec<Oid>>>,
}

impl Stretch {
    fn new(repo: &Repo, known: Option<Oid>, tip: Oid, most: usize) -> Result<Self> {
        let commits: Vec<_> =
            repo.commits_since(known, tip, most)?.into_iter().map(|id| repo.commit(id)).collect::<Result<_, _>>()?;
        // `git merge --squash` indents the messages that it quotes.
        let lines = commits.iter().flat_map(|commit| commit.message.lines().skip(1)).map(str::trim);
        let trailers = lines.filter(|line| line.starts_with("Espalier-")).map(str::to_owned).collect();
        Ok(Self { ids: commits.iter().map(|commit| commit.id).collect(), commits, trailers, touches: None })
    }

    /// The tree of a commit that has all of the proof's change.
    fn holder(&mut self, repo: &Repo, proof: &Proof) -> Result<Option<Oid>> {
        let touches = match &mut self.touches {
            Some(touches) => touches,
            unknown => {
                let mut touches: HashMap<_, Vec<_>> = HashMap::new();
                for commit in self.commits.iter().rev() {
                    // In a shallow clone the parent may be missing.
                    let before = commit
                        .parents
                        .first()
                        .and_then(|parent| repo.commit(*parent).ok())
                        .map_or(repo.empty_tree(), |it| it.tree);
                    repo.diff(before, commit.tree)?
                        .into_iter()
                        .for_each(|change| touches.entry(change.path).or_default().push(commit.tree));
                }
                unknown.insert(touches)
            }
        };
        let changes = repo.diff(proof.change.from, proof.change.to)?;
        let touching = changes.iter().filter_map(|change| touches.get(&change.path)).min_by_key(|trees| trees.len());
        let newest = self.commits.first().map(|commit| &commit.tree).filter(|_| touching.is_some());
        for tree in touching.into_iter().flatten().take(MOST_CANDIDATES).chain(newest) {
            if repo.contains(*tree, proof.change)? {
                return Ok(Some(*tree));
            }
        }
        Ok(None)
    }
}

/// The latest commits of a branch. Plans and items that began at many different tips all find their
/// landings here, so none has to read the history since its own.
#[derive(Default)]
pub struct Recent(Mutex<Option<Reach>>);

struct Reach {
    tip: Oid,
    depth: usize,
    ids: HashSet<Oid>,
    trailers: HashSet<String>,
}

impl Recent {
    fn reach(&self, repo: &Repo, tip: Oid, depth: usize) -> Result<()> {
        let mut known = lock(&self.0);
        if !known.as_ref().is_some_and(|known| known.tip == tip && known.depth >= depth) {
            let Stretch { ids, trailers, .. } = Stretch::new(repo, None, tip, depth)?;
            *known = Some(Reach { tip, depth, ids, trailers });
        }
        Ok(())
    }

    /// Having been asked twice for a stretch of its own, it reads twice as far, and so is asked ever more seldom.
    fn expect_more(&self, repo: &Repo, tip: Oid, length: usize) -> Result<()> {
        let depth = if self.finds(tip, |_| true) { (2 * length).next_power_of_two() } else { 0 };
        self.reach(repo, tip, depth)
    }

    fn finds(&self, tip: Oid, is_in: impl Fn(&Reach) -> bool) -> bool {
        lock(&self.0).as_ref().is_some_and(|known| known.tip == tip && is_in(known))
    }

    /// Those of `tasks` that `land` has put into the history of `tip`, for a clone that has no receipt of them.
    pub fn by_trailer<'a>(&self, repo: &Repo, tip: Oid, tasks: &[&'a Task]) -> Result<HashSet<&'a str>> {
        if !tasks.is_empty() {
            self.reach(repo, tip, LOOK_BACK + tasks.len().next_multiple_of(LOOK_BACK / 5))?;
        }
        let has_landed = |task: &&&Task| {
            self.finds(tip, |known| known.trailers.contains(&format!("{TRAILER}{}", task.identity.intent)))
        };
        Ok(tasks.iter().filter(has_landed).map(|task| &*task.id).collect())
    }
}

/// Which of `proofs`, given with each after its needs, are in the history of `tip`. Joins are left
/// to the caller, as they have no change of their own.
pub fn landed(project: &Project, tip: Oid, proofs: &[Arc<Proof>]) -> Result<HashSet<Oid>> {
    let (repo, recent) = (&project.repo, &project.recent);
    let mut stretches: HashMap<Oid, Stretch> = HashMap::new();
    let mut landed = HashSet::new();
    // Versions whose work went in as part of a dependent's squash.
    let mut carried: HashSet<&str> = HashSet::new();
    for proof in proofs.iter().rev() {
        let mut carries_needs = carried.contains(proof.task().version());
        let mut is_in = carries_needs
            || recent.finds(tip, |known| known.ids.contains(&proof.commit) || known.trailers.contains(&proof.trailer));
        if !is_in && proof.tip != tip {
            let stretch = match stretches.entry(proof.tip) {
                std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                std::collections::hash_map::Entry::Vacant(new) => {
                    let stretch = Stretch::new(repo, Some(proof.tip), tip, usize::MAX)?;
                    recent.expect_more(repo, tip, stretch.commits.len())?;
                    new.insert(stretch)
                }
            };
            is_in = stretch.ids.contains(&proof.commit) || stretch.trailers.contains(&proof.trailer);
            if !is_in && proof.task().work == Work::Join {
                // A squash of the join's branch is a squash of all that it joins.
                let whole = proof.whole_change(repo)?;
                carries_needs = stretch.commits.iter().any(|commit| commit.tree == whole.to);
            } else if !is_in && let Some(tree) = stretch.holder(repo, proof)? {
                is_in = true;
                carries_needs = proof.base != proof.tip && repo.contains(tree, proof.whole_change(repo)?)?;
            }
        }
        landed.extend(is_in.then_some(proof.commit));
        carried.extend(proof.receipt.needs.iter().filter(|_| carries_needs).map(|need| need.version.as_str()));
    }
    Ok(landed)
}
