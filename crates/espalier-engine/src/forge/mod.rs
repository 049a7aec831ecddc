//! Publishes verified work as a pull request. It is safe to repeat, and never overwrites a person's commits.

mod remote;
mod summary;

use std::sync::Arc;

use espalier_core::names;
use espalier_core::pull::{Pull, PullState};
use espalier_core::version::digest;
use espalier_core::workflow::Binding;
use espalier_git::{Expect, Oid};
use espalier_process::Cancel;

use self::remote::remotes;
pub use self::remote::{Remote, collect_garbage};
use crate::archive::{Proof, Receipts};
use crate::{Forge, Project, Trouble};

/// For each of our branches on the forge, the commit that we last pushed.
const PUSHED: &str = "refs/espalier/pushed/";

/// A forge, and the git remote that leads to it.
pub struct Hub {
    pub forge: Arc<dyn Forge>,
    pub remote: Remote,
}

pub struct Proposal<'a> {
    pub branch: &'a str,
    pub target: &'a str,
    pub commit: Oid,
    pub title: &'a str,
    pub proofs: &'a [Arc<Proof>],
}

pub enum Hitch {
    /// The branch holds commits that are neither ours nor in the proposal.
    Occupied,
    Trouble(Trouble),
}

impl From<Trouble> for Hitch {
    fn from(trouble: Trouble) -> Self {
        Self::Trouble(trouble)
    }
}

impl From<espalier_git::Error> for Hitch {
    fn from(error: espalier_git::Error) -> Self {
        Self::Trouble(error.to_string().into())
    }
}

/// The branch on the forge for `name`, which is an item or a plan.
pub fn branch_for(plan_key: &str, name: &str) -> String {
    format!("espalier/{}-{}", names::slug(name), &digest(&(plan_key, name))[..6])
}

impl Hub {
    /// The forge that the plan names, else the source's own, else one that a remote's URL shows.
    pub fn find(
        project: &Project,
        named: Option<&Binding>,
        of_source: Option<Arc<dyn Forge>>,
        cancel: &Cancel,
    ) -> Result<Self, String> {
        let remotes = remotes(project);
        let named = named.map(|binding| project.forge(binding)).transpose()?;
        let by_url = || remotes.iter().find_map(|(_, url)| project.services.values().find_map(|it| it.forge_at(url)));
        let forge = named.or(of_source).or_else(by_url).ok_or(
            "no git remote leads to a forge that Espalier knows; add one, or name it as in `forge: {gitea: {url: URL, repo: OWNER/NAME}}`",
        )?;
        let path = forge.repository().to_lowercase();
        let leads_there = |url: &str| {
            let url = url.to_lowercase();
            let host = url.trim_end_matches('/').trim_end_matches(".git").strip_suffix(&path);
            host.is_some_and(|host| host.ends_with(['/', ':']))
        };
        // A mirror on another server can have the same path, but an SSH alias hides the host's name.
        let site = forge.site().to_lowercase();
        let host = site.split('/').nth(2).unwrap_or_default().split(':').next().unwrap_or_default();
        let (name, _) = remotes
            .into_iter()
            .filter(|(_, url)| leads_there(url))
            .min_by_key(|(_, url)| !url.to_lowercase().split(['/', ':', '@']).any(|part| part == host))
            .ok_or(format!("no git remote of this checkout leads to {path}; add it with `git remote add`"))?;
        Ok(Self { remote: Remote::new(name, Some(forge.clone()), cancel), forge })
    }

    pub fn propose(&self, project: &Project, proposal: &Proposal) -> Result<Pull, Hitch> {
        let Proposal { branch, target, commit, title, proofs } = *proposal;
        let (repo, pushed) = (&project.repo, format!("{PUSHED}{branch}"));
        let there = self.remote.fetch(project, &format!("refs/heads/{branch}"))?;
        let last = self.forge.last_pull(branch)?;
        let is_delivered = there.map_or(Ok(false), |there| holds(project, there, proofs))?;
        if !is_delivered {
            let is_merged = |id: Oid| last.as_ref().is_some_and(|it| it.state == PullState::Merged && id == *it.head);
            if let Some(there) = there
                && repo.merge_base(there, commit)? != Some(there)
                && repo.read_ref(&pushed)? != Some(there)
                && !is_merged(there)
            {
                return Err(Hitch::Occupied);
            }
            self.remote.push(project, branch, there, commit)?;
            repo.set_ref(&pushed, commit, Expect::Anything)?;
        }
        self.share_receipts(project, proofs);
        let body = summary::of(proofs, &self.forge.site());
        match last {
            Some(open) if open.state == PullState::Open => Ok(self.forge.set_body(&open, &body).map(|()| open)?),
            Some(ended) if is_delivered && there.is_some_and(|there| there == *ended.head) => Ok(ended),
            _ => Ok(self.forge.open_pull(branch, target, title, &body)?),
        }
    }

    /// Lets anyone run `espalier verify` on the pull request. A receipt holds its item's text, so
    /// it stays here if the item is from another tracker. A forge that refuses such refs is no fault.
    fn share_receipts(&self, project: &Project, proofs: &[Arc<Proof>]) {
        let here = format!("{}/{}", self.forge.site(), self.forge.repository());
        let public = proofs.iter().filter(|proof| proof.task().item().is_none_or(|item| item.lies_under(&here)));
        let refspecs: Vec<_> = public.map(|proof| format!("+{}", Receipts::name(proof.task()))).collect();
        refspecs.chunks(200).for_each(|refspecs| _ = self.remote.push_refs(project, &[], refspecs));
    }
}

/// Whether the branch at `tip` already has the commits of all `proofs`.
fn holds(project: &Project, tip: Oid, proofs: &[Arc<Proof>]) -> espalier_git::Result<bool> {
    let since = proofs.first().map(|proof| proof.tip);
    let mut lines = std::collections::HashSet::new();
    for id in project.repo.commits_since(since, tip, 10_000 + proofs.len())? {
        lines.extend(project.repo.commit(id)?.message.lines().map(str::to_owned));
    }
    let with_work = proofs.iter().filter(|proof| proof.task().work != espalier_core::task::Work::Join);
    Ok(with_work.into_iter().all(|proof| lines.contains(&proof.trailer)))
}
