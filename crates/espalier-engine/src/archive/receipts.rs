//! Receipts, each a commit whose parent is the work that it proves, under `refs/espalier/receipts/`.

use std::collections::BTreeMap;
use std::sync::Arc;

use espalier_core::names;
use espalier_core::receipt::{Receipt, Unreadable};
use espalier_core::task::Task;
use espalier_git::{Expect, Oid, Patch, Repo, When};

use super::Label;
use crate::{Error, Result};

const FOLDER: &str = "refs/espalier/receipts/";

fn folder(task: &Task) -> String {
    task.trial.as_ref().map_or(FOLDER.to_owned(), |trial| crate::eval::folder_of_refs(&trial.experiment))
}

/// A receipt that has been checked against the commits that it names.
#[derive(Debug)]
pub struct Proof {
    pub receipt: Receipt,
    pub commit: Oid,
    pub base: Oid,
    pub tip: Oid,
    /// From the base to the result.
    pub change: Patch,
    /// The line of the commit's message that tells it from all others.
    pub trailer: String,
}

impl Proof {
    pub fn new(repo: &Repo, receipt: Receipt) -> Result<Self, String> {
        let find = |hex: &str| Oid::from_hex(hex.as_bytes()).ok().ok_or_else(|| format!("`{hex}` is no commit id"));
        let read = |hex: &str| repo.commit(find(hex)?).map_err(|error| error.to_string());
        let (work, base) = (read(&receipt.commit)?, read(&receipt.base)?);
        if work.tree != find(&receipt.tree)? || work.parents != [base.id] {
            return Err("its commit does not have the tree and base that it names".to_owned());
        }
        let trailer = work
            .message
            .lines()
            .rev()
            .find(|line| line.starts_with(Label::TRAILER))
            .ok_or("its commit was not sealed by Espalier")?;
        let (tip, change) = (find(&receipt.tip)?, Patch { from: base.tree, to: work.tree });
        receipt
            .flaw()
            .map_or(Ok(Self { commit: work.id, base: base.id, tip, change, trailer: trailer.to_owned(), receipt }), Err)
    }

    pub fn task(&self) -> &Task {
        &self.receipt.task
    }

    /// From the target's tip as it was, to the result: this task's change and its needs' together.
    pub fn whole_change(&self, repo: &Repo) -> Result<Patch> {
        Ok(Patch { from: repo.commit(self.tip)?.tree, to: self.change.to })
    }
}

/// The receipts that the repository had when this was opened.
pub struct Receipts {
    repo: Repo,
    refs: BTreeMap<String, Oid>,
}

impl Receipts {
    /// The name alone tells which tasks a receipt bears on, so most are never read.
    pub fn name(task: &Task) -> String {
        format!("{}{}.{}.{}", folder(task), names::key(&task.id), task.identity.intent, task.version())
    }

    pub fn open(repo: &Repo) -> Result<Self> {
        Ok(Self { repo: repo.clone(), refs: repo.refs_in(FOLDER)?.into_iter().collect() })
    }

    /// Those of the experiment that `task` is a trial of, or else all ordinary ones.
    pub fn beside(repo: &Repo, task: &Task) -> Result<Self> {
        Ok(Self { repo: repo.clone(), refs: repo.refs_in(&folder(task))?.into_iter().collect() })
    }

    /// The valid receipts for any version of `task` that has its work and oracle.
    pub fn for_intent(&self, task: &Task) -> Result<Vec<Arc<Proof>>> {
        if self.refs.is_empty() {
            return Ok(Vec::new());
        }
        self.valid(&format!("{}{}.{}.", folder(task), names::key(&task.id), task.identity.intent))
    }

    /// The newest valid receipt for any task called `id` that is `wanted`.
    pub fn newest_where(&self, id: &str, wanted: impl Fn(&Task) -> bool) -> Result<Option<Arc<Proof>>> {
        let proofs = self.valid(&format!("{FOLDER}{}.", names::key(id)))?;
        Ok(proofs.into_iter().filter(|proof| wanted(proof.task())).max_by_key(|proof| proof.receipt.verified_at))
    }

    fn valid(&self, prefix: &str) -> Result<Vec<Arc<Proof>>> {
        let named = self.refs.range(prefix.to_owned()..).take_while(|(name, _)| name.starts_with(prefix));
        let mut proofs = Vec::new();
        for (found, id) in named {
            proofs.extend(self.read(*id)?.ok().filter(|proof| Self::name(proof.task()) == *found).map(Arc::new));
        }
        Ok(proofs)
    }

    /// Each receipt whose parent is `wanted`, or why it is not valid.
    pub fn about(&self, wanted: impl Fn(&espalier_git::Commit) -> bool) -> Result<Vec<Result<Proof, String>>> {
        let work = |id: &Oid| self.repo.commit(*self.repo.commit(*id).ok()?.parents.first()?).ok();
        self.refs.values().filter(|id| work(id).is_some_and(|work| wanted(&work))).map(|id| self.read(*id)).collect()
    }

    /// A receipt from a newer Espalier is an error, as passing over it would run its task again.
    fn read(&self, id: Oid) -> Result<Result<Proof, String>> {
        let Ok(stored) = self.repo.commit(id) else { return Ok(Err("it is not a commit".to_owned())) };
        Ok(match Receipt::from_message(&stored.message) {
            Ok(receipt) if stored.parents.iter().map(Oid::to_string).eq([receipt.commit.clone()]) => {
                Proof::new(&self.repo, receipt)
            }
            Ok(_) => Err("it names another commit than its parent".to_owned()),
            Err(newer @ Unreadable::Newer(_)) => {
                return Err(Error::usage(format!("cannot read the receipt {id}: {newer}"), "upgrade Espalier"));
            }
            Err(malformed) => Err(malformed.to_string()),
        })
    }

    /// The one commit point: once this returns, the task is verified, whatever happens next.
    pub fn publish(repo: &Repo, proof: &Proof) -> Result<()> {
        let stored = repo.write_commit(proof.change.to, &[proof.commit], &proof.receipt.to_message(), When::Now)?;
        Ok(repo.set_ref_durably(&Self::name(proof.task()), stored, Expect::Anything)?)
    }

    pub fn withdraw(repo: &Repo, proof: &Proof) -> Result<()> {
        Ok(repo.delete_refs(&[&Self::name(proof.task())], Expect::Anything)?)
    }
}
