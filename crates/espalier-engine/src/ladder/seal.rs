//! Rung 4: the workspace becomes a commit. If the conductor dies first, the next run does it.

use espalier_core::globs::Globs;
use espalier_git::{Fixtures, Lease, Oid, Sealed};
use serde::{Deserialize, Serialize};

use crate::archive::{Kept, Label, Trees};
use crate::{Project, Result, oid};

/// All that sealing a workspace takes. It is on the disk before the work starts.
#[derive(Serialize, Deserialize)]
pub struct Sealing {
    pub plan: String,
    pub label: Label,
    pub base: String,
    /// The tree that the work began with.
    pub start: String,
    pub fixtures: Fixtures,
    /// Paths that are never committed.
    pub excluded: Globs,
}

impl Sealing {
    pub fn stake(&self, workspace: &mut Lease) -> Result<()> {
        Ok(workspace.claim(&serde_json::to_vec(self).unwrap_or_default())?)
    }

    fn gather(&self, project: &Project, workspace: &mut Lease) -> Result<Sealed> {
        let attributes = project.repo.commit(oid(&self.base)?)?.tree;
        Ok(workspace.seal(oid(&self.start)?, attributes, &self.fixtures, &|path| self.excluded.matches(path))?)
    }

    /// The tree that would be sealed now, while the work goes on.
    pub fn look(&self, project: &Project, workspace: &mut Lease) -> Result<Oid> {
        let sealed = self.gather(project, workspace);
        workspace.enter();
        Ok(sealed?.tree)
    }

    /// A run that died just after keeping a tree has already said whether it is finished.
    fn is_news(&self, project: &Project, trees: &Trees, tree: Oid) -> bool {
        let newest = trees.commits(&self.label.task).first().and_then(|commit| Trees::read(&project.repo, *commit));
        let is_kept = |kept: Kept| kept.tree == tree && kept.base == *self.base && kept.label.work == self.label.work;
        tree != *self.start && !newest.is_some_and(is_kept)
    }

    pub fn keep_if_new(&self, project: &Project, trees: &Trees, tree: Oid) -> Result<()> {
        if self.is_news(project, trees, tree) {
            trees.keep(tree, oid(&self.base)?, self.label.clone())?;
        }
        Ok(())
    }

    /// Keeps the workspace's tree. An unchanged one is kept only if it is to be `judged`.
    /// Also returns what could not be sealed.
    pub fn seal(
        &self,
        project: &Project,
        trees: &Trees,
        workspace: &mut Lease,
        judged: bool,
    ) -> Result<(Option<Kept>, Vec<String>)> {
        let base = oid(&self.base)?;
        let Sealed { tree, left_out } = self.gather(project, workspace)?;
        let label = Label { finished: self.label.finished && left_out.is_empty(), ..self.label.clone() };
        let kept = (judged || self.is_news(project, trees, tree)).then(|| trees.keep(tree, base, label)).transpose()?;
        workspace.unclaim()?;
        Ok((kept, left_out))
    }
}

/// Seals what a dead run of this plan left in its workspaces. Returns a line to say of each.
pub fn recover(project: &Project, plan_key: &str, trees: &Trees) -> Result<Vec<String>> {
    let read = |bytes: &[u8]| serde_json::from_slice::<Sealing>(bytes).ok();
    let mut notices = Vec::new();
    // A claim that cannot be read was cut short before any work began.
    for (mut workspace, bytes) in
        project.pool.abandoned(|bytes| read(bytes).is_none_or(|sealing| sealing.plan == plan_key))?
    {
        let exists = |hex: &str| oid(hex).is_ok_and(|id| project.repo.has(id));
        match read(&bytes).filter(|sealing| exists(&sealing.base) && exists(&sealing.start)) {
            Some(sealing) => {
                let ((kept, left_out), task) =
                    (sealing.seal(project, trees, &mut workspace, false)?, &sealing.label.task);
                notices
                    .extend(kept.map(|_| format!("Kept the unfinished work of `{task}` from a run that was cut off.")));
                notices.extend(left_out.iter().map(|why| format!("Part of the work of `{task}` was left out: {why}.")));
            }
            None => workspace.unclaim()?,
        }
    }
    Ok(notices)
}
