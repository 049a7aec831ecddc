//! `node/<id>` and `quarantine/<id>`. They only show results, and never take a name that is in use.

use std::sync::Arc;

use espalier_core::names::{self, Shelf};
use espalier_core::progress::{Progress, State};
use espalier_git::{Expect, Listing, Oid, Repo};

use crate::{Error, Project, Result};

const FOLDER: &str = "refs/heads/";

pub struct Branches {
    repo: Repo,
    plan_key: String,
    /// Every local branch, by its short name.
    tips: Arc<Listing>,
}

fn full(branch: &str) -> String {
    format!("{FOLDER}{branch}")
}

/// Where a task's latest commit belongs, if anywhere.
fn place(progress: &Progress) -> Option<(Shelf, Oid)> {
    let commit = Oid::from_hex(progress.commit.as_ref()?.as_bytes()).ok()?;
    Some((if progress.state.is_proven() { Shelf::Node } else { Shelf::Quarantine }, commit))
}

impl Branches {
    pub fn open(project: &Project, plan_key: &str) -> Result<Self> {
        Ok(Self { repo: project.repo.clone(), plan_key: plan_key.to_owned(), tips: project.listing(FOLDER)? })
    }

    /// The branch that shows the task's latest commit.
    pub fn of(&self, id: &str, progress: &Progress) -> Option<String> {
        let (shelf, commit) = place(progress)?;
        names::branches(shelf, &self.plan_key, id).into_iter().find(|name| self.tips.get(name) == Some(commit))
    }

    /// Brings a settled task's branches in line with it. `own` are the commits that it has made.
    pub fn align(&mut self, id: &str, progress: &Progress, own: &[Oid]) -> Result<()> {
        if !matches!(progress.state, State::Verified) && !progress.state.is_failed() {
            return Ok(());
        }
        self.try_align(id, progress, own).or_else(|_| {
            // The user may have changed a branch since they were listed.
            self.tips = Listing::of(&self.repo, FOLDER)?.into();
            self.try_align(id, progress, own)
        })
    }

    fn try_align(&mut self, id: &str, progress: &Progress, own: &[Oid]) -> Result<()> {
        if let (Some((shelf, commit)), None) = (place(progress), self.of(id, progress))
            // Failed work that is no longer the task's own was discarded by `clean`.
            && (own.contains(&commit) || shelf == Shelf::Node && self.repo.has(commit))
        {
            let mut names = names::branches(shelf, &self.plan_key, id).into_iter();
            let name = names.find(|name| self.is_movable(name, own) || self.is_free(name));
            let name = name.ok_or_else(|| Error::System(format!("cannot find a free branch name for `{id}`")))?;
            self.repo.set_ref(&full(&name), commit, Expect::Exactly(self.tips.get(&name)))?;
            Arc::make_mut(&mut self.tips).note(&name, Some(commit));
        }
        let current = self.of(id, progress);
        self.movable(id, own)
            .iter()
            .filter(|name| Some(*name) != current.as_ref())
            .try_for_each(|name| self.delete(name))
    }

    /// The task's branches that hold nothing of anyone else's and are not checked out.
    pub fn movable(&self, id: &str, own: &[Oid]) -> Vec<String> {
        let names =
            [Shelf::Node, Shelf::Quarantine].into_iter().flat_map(|shelf| names::branches(shelf, &self.plan_key, id));
        names.filter(|name| self.is_movable(name, own)).collect()
    }

    pub fn delete(&mut self, name: &str) -> Result<()> {
        let tip = self.tips.get(name);
        self.repo.delete_refs(&[&full(name)], Expect::Exactly(tip))?;
        Arc::make_mut(&mut self.tips).note(name, None);
        Ok(())
    }

    fn is_movable(&self, name: &str, own: &[Oid]) -> bool {
        self.tips.get(name).is_some_and(|tip| own.contains(&tip)) && self.repo.worktree_on(&full(name)).is_none()
    }

    /// Git cannot have both `a` and `a/b`.
    fn is_free(&self, name: &str) -> bool {
        !self.tips.has(name)
            && name.split_once('/').is_none_or(|(above, _)| !self.tips.has(above))
            && self.tips.names_from(&format!("{name}/")).next().is_none()
            // Where file names ignore case, `node/A` may be there as `node/a`.
            && !self.repo.common_dir().join(full(name)).is_file()
    }
}
