//! What a conductor and a worker tell each other, as commits on one ref of a git remote.

use std::collections::BTreeMap;

use espalier_core::event::Kind;
use espalier_core::outcome::{Conversation, Verdict};
use espalier_core::plan::AgentSpec;
use espalier_core::proof::Claim;
use espalier_core::receipt::{Evidence, Receipt};
use espalier_core::reconciler::Job;
use espalier_core::usage::Usage;
use espalier_git::{Leaf, Oid, Repo, When};
use espalier_process::Cancel;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::Base;
use crate::base::Prerequisite;
use crate::forge::Remote;
use crate::{Error, Project, Result, Trouble, oid};

pub const ROOT: &str = "refs/espalier/cluster/";
const TRANSCRIPT: &str = "transcript";

/// One attempt, with all that it builds on already merged.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// Orders are not stored for long, so only the same release reads them.
    pub release: String,
    pub job: Job,
    pub needs: Vec<Prerequisite>,
    pub base: String,
    pub tip: String,
    pub conflicts: Vec<String>,
    /// The task's latest tree, which the work may continue from.
    pub earlier: Option<String>,
    pub goal: Option<String>,
    /// The plan's path, if it is a file of the repository.
    pub plan: Option<String>,
    pub agents: BTreeMap<String, AgentSpec>,
    /// The name of the conductor's transcript, which also makes each order unique.
    pub transcript: String,
}

/// One thing that a worker reports.
#[derive(Serialize, Deserialize)]
pub enum Word {
    Event(Kind),
    Conversing(Conversation),
    Claiming(Box<Claim>),
    /// A tree of the task's, finished or not.
    Kept(String),
    Ended(Box<Ending>),
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    pub verdict: Verdict,
    pub commit: Option<String>,
    pub usage: Usage,
    pub evidence: Vec<Evidence>,
    /// For the conductor to publish.
    pub receipt: Option<Receipt>,
}

impl Order {
    pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

    pub fn base(&self, repo: &Repo) -> Result<Base> {
        let commit = repo.commit(oid(&self.base)?)?;
        Ok(Base { commit: commit.id, tree: commit.tree, tip: oid(&self.tip)?, conflicts: self.conflicts.clone() })
    }
}

/// `parents` carry the code that `contents` names.
pub fn write(repo: &Repo, contents: &impl Serialize, transcript: &[u8], parents: &[Oid]) -> Result<Oid> {
    let file = Leaf { kind: espalier_git::Kind::Blob, id: repo.write_blob(transcript)? };
    let tree = repo.edit(repo.empty_tree(), [(TRANSCRIPT.into(), Some(file))])?;
    Ok(repo.write_commit(tree, parents, &format!("{}\n", serde_json::json!(contents)), When::Now)?)
}

pub fn read<T: DeserializeOwned>(repo: &Repo, id: Oid) -> Result<(T, Vec<u8>)> {
    let commit = repo.commit(id)?;
    let unreadable =
        |error| Error::System(format!("cannot read {id} from the cluster ({error}); run one release on all machines"));
    let transcript = repo.lookup(commit.tree, TRANSCRIPT.into())?.map(|file| repo.blob(file.id)).transpose()?;
    Ok((serde_json::from_str(&commit.message).map_err(unreadable)?, transcript.unwrap_or_default()))
}

/// One attempt's ref on the remote.
pub struct Mailbox<'a> {
    pub project: &'a Project,
    pub reference: String,
    remote: Remote,
}

impl<'a> Mailbox<'a> {
    pub fn new(project: &'a Project, via: &str, reference: String) -> Self {
        // A path is relative to where the user is, but git runs at the checkout's root.
        let via =
            std::fs::canonicalize(via).map_or_else(|_| via.to_owned(), |path| path.to_string_lossy().into_owned());
        Self { project, reference, remote: Remote::new(via, None, &Cancel::default()) }
    }

    pub fn fetch(&self) -> Result<Option<Oid>, Trouble> {
        self.remote.fetch(self.project, &self.reference)
    }

    /// Fails unless the ref is still at `last`. `also` are more refspecs.
    pub fn post(&self, last: Option<Oid>, commit: Oid, also: &[String]) -> Result<(), Trouble> {
        let lease =
            format!("--force-with-lease={}:{}", self.reference, last.map(|id| id.to_string()).unwrap_or_default());
        let refspecs = [&[format!("{commit}:{}", self.reference)], also].concat();
        self.remote.push_refs(self.project, &[&lease, "--atomic"], &refspecs)
    }

    fn drain_signal(&self) -> String {
        format!("{}-drain", self.reference)
    }

    pub fn signal_drain(&self, order: Oid) -> Result<(), Trouble> {
        self.remote.push_refs(self.project, &[], &[format!("{order}:{}", self.drain_signal())])
    }

    pub fn is_draining(&self) -> bool {
        self.remote.fetch(self.project, &self.drain_signal()).is_ok_and(|signal| signal.is_some())
    }

    /// Removes it from the remote. What cannot be removed now is only litter.
    pub fn close(&self, was_drained: bool) {
        let names = [self.reference.clone()].into_iter().chain(was_drained.then(|| self.drain_signal()));
        _ = self.remote.push_refs(self.project, &[], &names.map(|name| format!(":{name}")).collect::<Vec<_>>());
        self.forget();
    }

    /// Removes this repository's copies.
    pub fn forget(&self) {
        let copies = [self.reference.clone(), self.drain_signal()].map(|name| Remote::mirror(&name));
        _ = self.project.repo.delete_refs(&copies.each_ref().map(String::as_str), espalier_git::Expect::Anything);
    }
}
