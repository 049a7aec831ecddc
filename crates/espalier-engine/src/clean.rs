//! Takes away what is no longer needed.

use std::collections::{HashMap, HashSet};

use espalier_core::names;
use espalier_core::progress::State;
use espalier_core::text::count;
use espalier_git::{Expect, Idle, KEPT_ASIDE, remove_all};
use serde::Serialize;

use crate::archive::{Branches, Trees};
use crate::eval::Store;
use crate::known::Known;
use crate::ladder::recover;
use crate::ledger::{Ledger, PlanRecord};
use crate::project::paths_in;
use crate::worker::Stall;
use crate::{Project, Result};

#[derive(Debug, Default, Serialize)]
pub struct Cleaning {
    pub dry_run: bool,
    pub removed: Vec<Removal>,
    /// What was left alone, and why.
    pub kept: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Removal {
    /// `branch`, `ref`, `logs`, `workspace`, `conversation`, `worker` or `experiment`.
    pub kind: &'static str,
    pub name: String,
    pub bytes: Option<u64>,
}

/// Removes idle workspaces and workers, ended conversations, and the branches, trees and logs of landed tasks.
/// With `unlanded`, also those of tasks that are not verified. Receipts and verified work always stay.
pub fn clean(project: &Project, unlanded: bool, dry_run: bool) -> Result<Cleaning> {
    let mut cleaning = Cleaning { dry_run, ..Cleaning::default() };
    // These go first, because on a full disk not even the ledger can be opened.
    cleaning.workspaces(project)?;
    cleaning.workers(project, unlanded)?;
    // Listed first, so that none of a run that starts meanwhile is among them.
    let conversations = paths_in(&project.conversations());
    let mut ledger = Ledger::open(project)?;
    for known in Known::all(project, &ledger, None)? {
        let known = known?;
        match project.lock_plan(&known.file.key)? {
            Some(_exclusive) => cleaning.plan(project, &ledger, &known, unlanded)?,
            None => cleaning.kept.push(format!("everything of {}, which is running", known.file.name)),
        }
    }
    cleaning.experiments(project, &mut ledger, unlanded)?;
    // These belong to no one plan, so they stay while any is running.
    let records: Vec<_> = ledger.plans()?.into_iter().chain(ledger.experiments()?).collect();
    if !records.iter().any(|record| project.is_running(&record.key)) {
        let resumable = if unlanded { HashSet::new() } else { resumable(&ledger, &records)? };
        for folder in conversations {
            if !folder.file_name().is_some_and(|name| resumable.contains(&*name.to_string_lossy())) {
                cleaning.remove("conversation", folder.display().to_string(), || Ok(remove_all(&folder)?))?;
            }
        }
        for (name, _) in project.repo.refs_in(KEPT_ASIDE)?.into_iter().filter(|_| unlanded) {
            cleaning.remove("ref", name.clone(), || Ok(project.repo.delete_refs(&[&name], Expect::Anything)?))?;
        }
    }
    if !dry_run {
        // Those whose unfinished work has just been sealed.
        cleaning.workspaces(project)?;
    }
    Ok(cleaning)
}

/// The names of the folders of the conversations that some task would take up again.
fn resumable(ledger: &Ledger, records: &[PlanRecord]) -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    for record in records {
        for conversation in ledger.progress(&record.key)?.into_values().filter_map(|it| it.conversation) {
            names.extend(conversation.id.split_once('/').map(|(name, _)| name.to_owned()));
        }
    }
    Ok(names)
}

impl Cleaning {
    /// A cluster's workers that are not running, with all that is theirs. They belong to no repository here.
    fn workers(&mut self, project: &Project, unlanded: bool) -> Result<()> {
        for stall in Stall::vacant(&project.home) {
            let name = stall.project.checkout().display().to_string();
            if !self.dry_run {
                stall.recover()?;
            }
            if unlanded || !stall.has_unsent_work()? {
                self.remove("worker", name, || stall.remove())?;
            } else {
                self.kept.push(format!("the worker {name}, which has work that it could not send"));
            }
        }
        Ok(())
    }

    fn workspaces(&mut self, project: &Project) -> Result<()> {
        project.pool.release();
        for idle in Idle::in_pool(project.pool.root()) {
            let bytes = Some(idle.bytes());
            if self.dry_run || idle.remove()? {
                self.removed.push(Removal { kind: "workspace", name: idle.folder.display().to_string(), bytes });
            }
        }
        Ok(())
    }

    /// Trials were paid for and never land, so they go only with all other unlanded work.
    fn experiments(&mut self, project: &Project, ledger: &mut Ledger, unlanded: bool) -> Result<()> {
        let mut spared = 0;
        for key in Store::keys(project, ledger)? {
            match project.lock_plan(&key)? {
                Some(_exclusive) if unlanded => {
                    self.remove("experiment", key.clone(), || Store::new(project, &key).discard(ledger))?
                }
                Some(_) => spared += 1,
                None => self.kept.push(format!("the trials of {key}, which is running")),
            }
        }
        if spared > 0 {
            self.kept.push(format!("the trials of {}, which `--unlanded` removes", count(spared, "experiment")));
        }
        Ok(())
    }

    fn plan(&mut self, project: &Project, ledger: &Ledger, known: &Known, unlanded: bool) -> Result<()> {
        let (repo, key) = (&project.repo, &known.file.key);
        let trees = Trees::open(repo, key)?;
        if !self.dry_run {
            recover(project, key, &trees)?;
        }
        let standings = known.survey(project, ledger)?;
        let by_key: HashMap<_, _> = standings.iter().map(|it| (names::key(&it.task.id), it)).collect();
        // For each task: the refs that can go, the commits that they hold, and whether any must stay.
        let mut doomed: HashMap<String, (Vec<String>, Vec<_>, bool)> = HashMap::new();
        for (name, commit) in repo.refs_in(&format!("{}{key}/", Trees::ROOT))? {
            let standing = name.rsplit(['/', '.']).nth(1).and_then(|key| by_key.get(key));
            let label = Trees::read(repo, commit).map(|kept| kept.label).filter(|_| !name.ends_with(".base"));
            let Some(id) = standing.map(|it| it.task.id.clone()).or_else(|| Some(label.as_ref()?.task.clone())) else {
                continue;
            };
            // A tree that was built for an earlier prompt never landed, whatever became of the task.
            let has_landed = standing.is_some_and(|it| {
                it.progress.state == State::Landed && label.is_none_or(|label| label.work == it.task.identity.work)
            });
            let (refs, commits, stays) = doomed.entry(id).or_default();
            if has_landed || unlanded && standing.is_none_or(|it| it.progress.state != State::Verified) {
                refs.push(name);
                commits.push(commit);
            } else {
                *stays = true;
            }
        }
        let mut branches = Branches::open(project, key)?;
        let mut doomed: Vec<_> = doomed.into_iter().collect();
        doomed.sort();
        for (id, (refs, commits, stays)) in doomed {
            for branch in branches.movable(&id, &commits) {
                self.remove("branch", branch.clone(), || branches.delete(&branch))?;
            }
            refs.iter().try_for_each(|name| {
                self.remove("ref", name.clone(), || Ok(repo.delete_refs(&[name], Expect::Anything)?))
            })?;
            let logs = project.logs_of(key, &id);
            if stays {
                self.kept.push(format!("the unlanded work of `{id}`"));
            } else if logs.exists() {
                self.remove("logs", logs.display().to_string(), || Ok(remove_all(&logs)?))?;
            }
        }
        Ok(())
    }

    fn remove(&mut self, kind: &'static str, name: String, remove: impl FnOnce() -> Result<()>) -> Result<()> {
        self.removed.push(Removal { kind, name, bytes: None });
        if self.dry_run { Ok(()) } else { remove() }
    }
}
