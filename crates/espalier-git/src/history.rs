//! Walking history, and finding out which branches are in use.

use std::path::PathBuf;

use crate::{Context, Oid, Repo, Result};

impl Repo {
    /// Up to `most` commits in the history of `tip` but not of `known`, nearest first.
    pub fn commits_since(&self, known: Option<Oid>, tip: Oid, most: usize) -> Result<Vec<Oid>> {
        let walking = || format!("walk the history of {tip}");
        let gix = self.gix();
        let walk = gix.rev_walk([tip]).with_hidden(known.filter(|known| self.has(*known))).all().doing(walking)?;
        walk.take(most).map(|step| step.map(|info| info.id).doing(walking)).collect()
    }

    /// The best common ancestor of two commits, if they have one.
    pub fn merge_base(&self, one: Oid, other: Oid) -> Result<Option<Oid>> {
        Ok(self.gix().merge_base(one, other).doing(|| format!("compare {one} with {other}"))?.map(|id| id.detach()))
    }

    /// The folder of the worktree that has `branch`, a full name, checked out or is rebasing it.
    pub fn worktree_on(&self, branch: &str) -> Option<PathBuf> {
        if branch == "HEAD" {
            return Some(self.checkout().to_owned());
        }
        let linked =
            self.common_dir().join("worktrees").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let git_dirs = [self.common_dir().to_owned()].into_iter().chain(linked);
        let mut holders = git_dirs.filter(|git_dir| {
            let names = ["HEAD", "rebase-merge/head-name", "rebase-apply/head-name"]
                .map(|file| std::fs::read_to_string(git_dir.join(file)));
            names.iter().flatten().any(|name| name.trim().trim_start_matches("ref: ") == branch)
        });
        // A bare repository has a HEAD too, but no folder.
        holders.find_map(|holder| match holder == self.git_dir() {
            true => Some(self.checkout().to_owned()),
            false => Some(gix::open(holder).ok()?.workdir()?.to_owned()),
        })
    }

    /// The folders of all worktrees of this repository.
    pub fn worktrees(&self) -> Vec<PathBuf> {
        let gix = self.gix();
        let linked = gix.worktrees().into_iter().flatten().filter_map(|worktree| worktree.base().ok());
        let main =
            (self.git_dir() != self.common_dir()).then(|| Some(gix.main_repo().ok()?.workdir()?.to_owned())).flatten();
        linked.chain(main).chain([self.checkout().to_owned()]).collect()
    }
}
