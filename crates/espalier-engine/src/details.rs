//! One task in full, for `show`, `verify` and the console.

use espalier_core::progress::{Entry, Progress};
use espalier_core::receipt::{Evidence, Receipt};
use espalier_core::task::{Oracle, Task};
use espalier_core::usage::Usage;
use espalier_git::Oid;
use jiff::Timestamp;
use serde::Serialize;

use crate::archive::{Branches, Receipts, Trees};
use crate::known::Known;
use crate::ledger::Ledger;
use crate::survey::Standing;
use crate::{PlanFile, Project, Result};

/// One task in full: its entry, and its receipt or the evidence of its last attempt.
#[derive(Debug, Serialize)]
pub struct Details {
    #[serde(flatten)]
    pub entry: Entry,
    pub work: String,
    pub oracle: Option<Oracle>,
    /// The oracle in words, whatever its kind.
    pub done_when: Option<String>,
    pub tools_called: Vec<String>,
    pub misfire: Option<String>,
    /// What the builder claimed beyond the oracle.
    pub criteria: Vec<String>,
    pub base: Option<String>,
    pub tree: Option<String>,
    pub built_by: Option<String>,
    pub verified_at: Option<Timestamp>,
    pub usage: Usage,
    pub judges: Vec<String>,
    pub evidence: Vec<Evidence>,
    pub tried: Vec<String>,
    pub unchecked: Vec<String>,
    pub flaky: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Details {
    pub(crate) fn new(
        project: &Project,
        entry: Entry,
        task: &Task,
        progress: &Progress,
        receipt: Option<&Receipt>,
    ) -> Self {
        let commit = progress.commit.as_ref().and_then(|commit| Oid::from_hex(commit.as_bytes()).ok());
        let kept = commit.and_then(|commit| Trees::read(&project.repo, commit));
        let proven =
            receipt.cloned().unwrap_or_else(|| Receipt { evidence: progress.evidence.clone(), ..Receipt::default() });
        let claim = proven.claim.or(progress.claim.as_deref().cloned()).unwrap_or_default();
        Self {
            entry,
            work: task.work.text().to_owned(),
            oracle: task.gates.oracle.clone(),
            done_when: task.done_when(),
            tools_called: proven.tools_called,
            misfire: task.gates.misfire.clone().or(claim.misfire),
            criteria: claim.criteria,
            base: kept.as_ref().map(|kept| kept.base.to_string()),
            tree: kept.map(|kept| kept.tree.to_string()),
            built_by: proven.built_by,
            verified_at: receipt.map(|receipt| receipt.verified_at),
            usage: progress.usage,
            judges: proven.judges,
            evidence: proven.evidence,
            tried: proven.tried,
            unchecked: proven.unchecked,
            flaky: proven.flaky,
            diff: None,
        }
    }

    pub(crate) fn of_standing(project: &Project, entry: Entry, Standing { task, progress, proof }: &Standing) -> Self {
        // An item was proven under the workflow as it was then.
        let task = proof.as_ref().map(|proof| proof.task()).filter(|_| task.item().is_some()).unwrap_or(task);
        Self::new(project, entry, task, progress, proof.as_ref().map(|proof| &proof.receipt))
    }

    /// For a receipt whose plan is not known here, as in a clone that fetched it.
    pub(crate) fn of_receipt(project: &Project, proof: &std::sync::Arc<crate::archive::Proof>) -> Result<Self> {
        let (task, tip) = (proof.task(), project.repo.resolve("HEAD"));
        let has_landed = tip.map_or(Ok(false), |tip| {
            crate::landed::landed(project, tip, std::slice::from_ref(proof)).map(|found| !found.is_empty())
        })?;
        let progress = Progress::recall(task, None, Some(&proof.receipt), has_landed);
        let entry = Entry {
            next: None,
            ..Entry::new("", task, &progress, Branches::open(project, "")?.of(&task.id, &progress))
        };
        Ok(Self::new(project, entry, task, &progress, Some(&proof.receipt)))
    }
}

pub fn show(project: &Project, file: Option<&PlanFile>, id: &str, with_diff: bool) -> Result<Details> {
    let ledger = Ledger::open(project)?;
    let mut details = match Known::with_task_or_trial(project, &ledger, file, id) {
        Ok(known) => {
            let standings = known.survey(project, &ledger)?;
            let at = standings.iter().position(|it| it.task.id == id).unwrap_or_default();
            let entry = known.report(project, &standings[..=at])?.tasks.swap_remove(at);
            Details::of_standing(project, entry, &standings[at])
        }
        Err(unknown) => {
            Details::of_receipt(project, &Receipts::open(&project.repo)?.newest_where(id, |_| true)?.ok_or(unknown)?)?
        }
    };
    if with_diff {
        let ids = [&details.base, &details.tree].map(|id| Oid::from_hex(id.as_ref()?.as_bytes()).ok());
        let patch = if let [Some(base), Some(tree)] = ids { project.repo.patch(base, tree, &[])? } else { Vec::new() };
        details.diff = Some(String::from_utf8_lossy(&patch).into_owned());
    }
    Ok(details)
}
