//! Where an attempt starts. An agent is the last resort, so earlier work is tried first.

use espalier_core::outcome::{Failure, Reason};
use espalier_core::progress::{Progress, Proposal};
use espalier_core::task::{Task, Work};
use espalier_core::text::some_of;
use espalier_git::{Applied, Oid, Patch};

use super::Attempt;
use crate::archive::{Kept, Label, Trees};
use crate::stop::Stop;

pub enum Start {
    /// No work is needed before the gates.
    Judge { kept: Kept, is_new_work: bool, by: Option<String> },
    /// `conflicts` are those between the earlier work and the new base.
    Work { tree: Oid, conflicts: Vec<String> },
}

#[derive(Debug, PartialEq)]
enum Use {
    Discard,
    Continue,
    Judge,
}

/// What an earlier tree is good for.
fn use_of(earlier: &Kept, task: &Task, progress: &Progress, is_on_base: bool) -> Use {
    let is_unjudged = progress.judged.as_ref() != Some(&earlier.commit.to_string());
    // After `retry`, a new base may be the very thing that the operator mended.
    let deserves_another_look = !progress.grant.used && !is_on_base;
    let awaits_a_note = progress.note.is_some() && !progress.grant.used && !is_unjudged;
    match task.work {
        _ if progress.proposal.is_some() => Use::Judge,
        // A command's output follows from its inputs, and running it again costs no money.
        Work::Run(_) if !is_on_base || earlier.label.version != task.version() => Use::Discard,
        _ if earlier.label.finished && (is_unjudged || deserves_another_look) && !awaits_a_note => Use::Judge,
        _ => Use::Continue,
    }
}

impl Attempt<'_, '_> {
    pub(super) fn starting_point(&mut self) -> Result<Start, Stop> {
        let (trees, progress, base) = (self.ladder.trees, &self.job.progress, self.bench.base.clone());
        if let Some(Proposal::Commit(commit)) = &progress.proposal {
            return self.by_hand(commit);
        }
        if self.task.work == Work::Join || self.task.keeps_no_code() && self.is_already_done() {
            let kept = trees.keep(base.tree, base.commit, Label::new(self.task, self.bench.attempt, true))?;
            return Ok(Start::Judge { kept, is_new_work: true, by: None });
        }
        let Some(earlier) = trees.latest(self.task) else { return self.afresh() };
        let is_same_version = earlier.label.version == self.task.version();
        let purpose = use_of(&earlier, self.task, progress, earlier.base == base.commit);
        if purpose == Use::Discard {
            return self.afresh();
        }
        let by = self.task.agent_for(earlier.label.attempt).filter(|_| is_same_version).map(ToString::to_string);
        // Its attempt is still open if it was cut off between the work and the verdict.
        let is_new_work = is_same_version && earlier.label.attempt == self.bench.attempt && progress.proposal.is_none();
        let (kept, conflicts) = if earlier.base == base.commit && is_same_version {
            (earlier, Vec::new())
        } else {
            let Applied { tree, conflicts } = self.carry_over(earlier.base, earlier.tree, "earlier work")?;
            let attempt = if is_same_version { earlier.label.attempt } else { 0 };
            let is_fit = earlier.label.finished && conflicts.is_empty() && purpose == Use::Judge;
            (trees.keep(tree, base.commit, Label::new(self.task, attempt, is_fit))?, conflicts)
        };
        self.kept = Some(kept.clone());
        if purpose == Use::Judge && (conflicts.is_empty() || progress.proposal.is_some()) {
            return Ok(Start::Judge { kept, is_new_work, by: by.or_else(|| Some("an earlier attempt".to_owned())) });
        }
        Ok(Start::Work { tree: kept.tree, conflicts })
    }

    /// The base or, where the item has a pull request of ours, the base with all that that holds.
    pub(super) fn first_tree(&self) -> Result<Applied, Stop> {
        let (repo, base) = (&self.ladder.shop.project.repo, &self.bench.base);
        let Some(head) = self.pull_head()? else { return Ok(Applied { tree: base.tree, conflicts: Vec::new() }) };
        let fork = repo.merge_base(base.commit, head)?.unwrap_or(base.commit);
        self.carry_over(fork, repo.commit(head)?.tree, "the pull request")
    }

    fn afresh(&self) -> Result<Start, Stop> {
        let Applied { tree, conflicts } = self.first_tree()?;
        Ok(Start::Work { tree, conflicts })
    }

    /// Applies the change from the commit `from` to `tree` onto the base.
    fn carry_over(&self, from: Oid, tree: Oid, name: &str) -> Result<Applied, Stop> {
        let repo = &self.ladder.shop.project.repo;
        Ok(repo.apply(Patch { from: repo.commit(from)?.tree, to: tree }, self.bench.base.tree, name)?)
    }

    /// Takes a commit made by hand, on the base or on any earlier attempt, as the work.
    fn by_hand(&mut self, commit: &str) -> Result<Start, Stop> {
        self.is_new_work = false;
        let (repo, base) = (&self.ladder.shop.project.repo, self.bench.base.commit);
        let unusable = |why: &str| Failure::of_work(Reason::Conflict, format!("The commit {commit} {why}."));
        let fix = repo.commit(repo.resolve(commit).ok_or_else(|| unusable("no longer exists"))?)?;
        let earlier =
            self.ladder.trees.commits(&self.task.id).into_iter().filter_map(|commit| Trees::read(repo, commit));
        let mut bases = [base].into_iter().chain(earlier.map(|kept| kept.base));
        let from = match bases.find(|base| repo.merge_base(*base, fix.id).is_ok_and(|common| common == Some(*base))) {
            Some(base) => base,
            None => repo.merge_base(base, fix.id)?.ok_or_else(|| unusable("shares no history with the task's base"))?,
        };
        let Applied { tree, conflicts } = self.carry_over(from, fix.tree, "the fix by hand")?;
        if !conflicts.is_empty() {
            return Err(unusable(&format!(
                "conflicts with the task's base in {}.\nRebase it onto {base}",
                some_of(&conflicts, 10)
            ))
            .into());
        }
        let kept = self.ladder.trees.keep(tree, base, Label::new(self.task, 0, true))?;
        Ok(Start::Judge { kept, is_new_work: false, by: Some(format!("hand, in {}", fix.id.to_hex_with_len(12))) })
    }
}
