//! Receipts, each a commit whose parent is the work that it proves, under `refs/espalier/receipts/`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use espalier_core::names;
use espalier_core::receipt::{Receipt, Unreadable};
use espalier_core::task::Task;
use espalier_git::{Expect, Listing, Oid, Patch, Repo, When};

use super::Label;
use crate::{Error, Project, Result, lock};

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

/// The valid receipts that have been read, by their commits.
#[derive(Clone, Default)]
pub struct ReadReceipts(Arc<Mutex<HashMap<Oid, Arc<Proof>>>>);

impl ReadReceipts {
    /// A watch meets ever more receipts, so past this many they are all forgotten.
    const MOST: usize = 20_000;

    fn remember(&self, id: Oid, proof: &Arc<Proof>) {
        let mut known = lock(&self.0);
        if known.len() >= Self::MOST {
            known.clear();
        }
        known.insert(id, proof.clone());
    }
}

/// The receipts that the repository had when this was opened.
pub struct Receipts {
    repo: Repo,
    refs: Arc<Listing>,
    known: ReadReceipts,
}

/// The name alone tells which tasks a receipt bears on, so most are never read.
fn short_name(task: &Task) -> String {
    format!("{}.{}.{}", names::key(&task.id), task.identity.intent, task.version())
}

impl Receipts {
    pub fn name(task: &Task) -> String {
        folder(task) + &short_name(task)
    }

    pub fn open(repo: &Repo) -> Result<Self> {
        Ok(Self { repo: repo.clone(), refs: Listing::of(repo, FOLDER)?.into(), known: ReadReceipts::default() })
    }

    /// Those of the experiment that `task` is a trial of, or else all ordinary ones.
    pub fn beside(project: &Project, task: &Task) -> Result<Self> {
        Ok(Self { repo: project.repo.clone(), refs: project.listing(&folder(task))?, known: project.receipts.clone() })
    }

    /// The valid receipts for any version of `task` that has its work and oracle.
    pub fn for_intent(&self, task: &Task) -> Result<Vec<Arc<Proof>>> {
        if self.refs.is_empty() {
            return Ok(Vec::new());
        }
        let mut proofs = self.valid(&format!("{}.{}.", names::key(&task.id), task.identity.intent))?;
        proofs.retain(|proof| folder(proof.task()) == folder(task));
        Ok(proofs)
    }

    /// The newest valid receipt for any task called `id` that is `wanted`.
    pub fn newest_where(&self, id: &str, wanted: impl Fn(&Task) -> bool) -> Result<Option<Arc<Proof>>> {
        let mut proofs = self.valid(&format!("{}.", names::key(id)))?;
        proofs.retain(|proof| proof.task().trial.is_none() && wanted(proof.task()));
        Ok(proofs.into_iter().max_by_key(|proof| proof.receipt.verified_at))
    }

    fn valid(&self, prefix: &str) -> Result<Vec<Arc<Proof>>> {
        let mut proofs = Vec::new();
        for name in self.refs.names_from(prefix) {
            let proof = self.refs.get(name).map(|id| self.recall(id)).transpose()?.flatten();
            proofs.extend(proof.filter(|proof| short_name(proof.task()) == name));
        }
        Ok(proofs)
    }

    fn recall(&self, id: Oid) -> Result<Option<Arc<Proof>>> {
        if let Some(proof) = lock(&self.known.0).get(&id) {
            return Ok(Some(proof.clone()));
        }
        let Ok(proof) = self.read(id)?.map(Arc::new) else { return Ok(None) };
        self.known.remember(id, &proof);
        Ok(Some(proof))
    }

    /// Each receipt whose parent is `wanted`, or why it is not valid.
    pub fn about(&self, wanted: impl Fn(&espalier_git::Commit) -> bool) -> Result<Vec<Result<Proof, String>>> {
        let work = |id: &Oid| self.repo.commit(*self.repo.commit(*id).ok()?.parents.first()?).ok();
        let ids = self.refs.names_from("").filter_map(|name| self.refs.get(name));
        ids.filter(|id| work(id).is_some_and(|work| wanted(&work))).map(|id| self.read(id)).collect()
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
    pub fn publish(project: &Project, proof: &Arc<Proof>) -> Result<()> {
        let repo = &project.repo;
        let stored = repo.write_commit(proof.change.to, &[proof.commit], &proof.receipt.to_message(), When::Now)?;
        project.receipts.remember(stored, proof);
        Ok(repo.set_ref_durably(&Self::name(proof.task()), stored, Expect::Anything)?)
    }

    pub fn withdraw(repo: &Repo, proof: &Proof) -> Result<()> {
        Ok(repo.delete_refs(&[&Self::name(proof.task())], Expect::Anything)?)
    }
}
