//! Keeps a trial's builder from seeing how its case was solved: in the past, or in another trial.

use std::path::PathBuf;

use bstr::ByteSlice;
use espalier_core::eval::Trial;
use espalier_git::{Oid, Past, Repo};
use espalier_process::Sandbox;

use crate::{Project, Result};

/// Each hidden path costs the sandbox a rule for each of its siblings, so past this whole folders are hidden.
const MOST_HIDDEN: usize = 500;

pub struct Blinkers {
    /// All the history that its workspace has.
    pub past: Past,
    hidden: Vec<PathBuf>,
    readable: Vec<PathBuf>,
}

impl Blinkers {
    /// `named` are the files that agents' commands name, which stay readable.
    pub fn new(project: &Project, trial: &Trial, base: Oid, named: &[PathBuf]) -> Result<Self> {
        let repo = &project.repo;
        let past = repo.past(base, &project.pasts_of(&trial.experiment))?;
        let mut hidden = Vec::new();
        for folder in repo.worktrees() {
            // A worktree that has been deleted shows nothing.
            if let Ok(checkout) = Repo::discover(&folder) {
                hidden.extend(changed_since(&checkout, base)?);
            }
        }
        let mut readable = vec![past.objects.clone(), repo.git_dir().join("modules")];
        readable.extend(named.iter().filter(|file| hidden.iter().any(|path| file.starts_with(path))).cloned());
        hidden.push(repo.common_dir().to_owned());
        Ok(Self { past, hidden, readable })
    }

    pub fn narrow(&self, sandbox: &mut Sandbox) {
        sandbox.hidden.extend_from_slice(&self.hidden);
        sandbox.readable.extend_from_slice(&self.readable);
    }
}

/// Not the whole checkout, as agents and their tools may live in it.
fn changed_since(checkout: &Repo, base: Oid) -> Result<Vec<PathBuf>> {
    let Some(head) = checkout.resolve("HEAD") else { return Ok(Vec::new()) };
    let changes = checkout.diff(checkout.commit(base)?.tree, checkout.commit(head)?.tree)?;
    let present = changes.iter().filter(|change| change.new.is_some());
    let mut paths: Vec<_> = present.map(|change| change.path.to_path_lossy().into_owned()).collect();
    paths.sort();
    for depth in [3, 2, 1] {
        if paths.len() > MOST_HIDDEN {
            paths = paths.iter().map(|path| path.iter().take(depth).collect()).collect();
            paths.dedup();
        }
    }
    Ok(paths.iter().map(|path| checkout.checkout().join(path)).collect())
}
