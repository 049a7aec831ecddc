//! What is kept of one experiment: its pins and receipts in git, and its trials in the ledger.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use espalier_core::eval::report::{Evaluation, Record};
use espalier_core::task::Task;
use espalier_git::{Expect, Oid, remove_all};

use crate::archive::Trees;
use crate::ladder::recover;
use crate::ledger::{Ledger, Write};
use crate::survey::{Standing, survey};
use crate::{Project, Result};

const ROOT: &str = "refs/espalier/trials/";

/// Apart from all other receipts, so that nothing takes a trial for verified work.
pub fn folder_of_refs(experiment: &str) -> String {
    format!("{ROOT}{experiment}/")
}

pub struct Store<'a> {
    project: &'a Project,
    key: String,
}

impl<'a> Store<'a> {
    pub fn new(project: &'a Project, key: &str) -> Self {
        Self { project, key: key.to_owned() }
    }

    /// The key of each experiment that has left anything, even if the ledger has been lost.
    pub fn keys(project: &Project, ledger: &Ledger) -> Result<BTreeSet<String>> {
        let refs = project.repo.refs_in(ROOT)?;
        let pinned = refs.iter().filter_map(|(name, _)| Some(name[ROOT.len()..].split_once('/')?.0.to_owned()));
        Ok(pinned.chain(ledger.experiments()?.into_iter().map(|it| it.key)).collect())
    }

    fn name(&self, pin: &str) -> String {
        format!("{}pins/{pin}", folder_of_refs(&self.key))
    }

    pub fn tip(&self) -> Result<Option<Oid>> {
        Ok(self.project.repo.read_ref(&self.name("tip"))?)
    }

    /// Keeps the tip for later runs, and every base safe from `git gc`.
    pub fn pin(&self, tip: Oid, trials: &[Arc<Task>]) -> Result<()> {
        let repo = &self.project.repo;
        let bases: BTreeSet<_> = trials.iter().filter_map(|task| Some(&*task.trial.as_ref()?.setting.base)).collect();
        let pins = bases.into_iter().filter_map(|base| Some((self.name(base), repo.resolve(base)?)));
        for (name, commit) in pins.chain([(self.name("tip"), tip)]) {
            if repo.read_ref(&name)? != Some(commit) {
                repo.set_ref_durably(&name, commit, Expect::Anything)?;
            }
        }
        Ok(())
    }

    pub fn standings(&self, ledger: &Ledger, trials: &[Arc<Task>]) -> Result<Vec<Standing>> {
        survey(self.project, trials, "HEAD", ledger.progress(&self.key)?)
    }

    pub fn evaluate(&self, ledger: &Ledger, trials: &[Arc<Task>]) -> Result<Evaluation> {
        let (standings, attempts) = (self.standings(ledger, trials)?, ledger.attempts(&self.key)?);
        let mut by_version: HashMap<_, Vec<_>> = HashMap::new();
        for (_, attempt) in &attempts {
            by_version.entry(&*attempt.version).or_default().push(attempt);
        }
        let mut records = Vec::with_capacity(standings.len());
        for Standing { task, progress, .. } in &standings {
            let calls = if task.item().is_some() { ledger.calls(task.version())? } else { Vec::new() };
            let writes = calls.into_iter().filter(|call| call.is_write).map(|call| call.answer).collect();
            records.push(Record {
                task,
                progress,
                attempts: by_version.remove(task.version()).unwrap_or_default(),
                writes,
            });
        }
        Ok(Evaluation::new(&records))
    }

    /// Removes all of it. The caller holds its lock.
    pub fn discard(&self, ledger: &mut Ledger) -> Result<()> {
        let (project, key) = (self.project, &self.key);
        // First, so that if this is cut short, the next run starts afresh and does the rest.
        ledger.queue(Write::Forget { plan: key.clone() });
        ledger.flush()?;
        recover(project, key, &Trees::open(&project.repo, key)?)?;
        let folders: [PathBuf; 2] = [project.repo.own_dir().join("logs").join(key), project.pasts_of(key)];
        folders.iter().try_for_each(|folder| remove_all(folder))?;
        for folder in [format!("{}{key}/", Trees::ROOT), folder_of_refs(key)] {
            let refs = project.repo.refs_in(&folder)?;
            project.repo.delete_refs(&refs.iter().map(|(name, _)| &**name).collect::<Vec<_>>(), Expect::Anything)?;
        }
        Ok(())
    }
}
