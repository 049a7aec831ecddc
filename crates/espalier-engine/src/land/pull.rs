//! `land --pr`: the batch goes to the forge as a pull request, and no branch moves here.

use std::sync::Arc;

use espalier_core::outcome::{Cause, Failure, Reason};
use espalier_core::text::headline;
use espalier_git::Oid;
use espalier_process::Cancel;

use crate::archive::{Proof, subject};
use crate::forge::{Hitch, Hub, Proposal, branch_for};
use crate::project::short;
use crate::{Error, PlanFile, Project, Result};

/// The plan's forge, with our copy of `target` brought up to date.
pub fn hub_for(project: &Project, file: &PlanFile, target: &str, cancel: &Cancel) -> Result<Hub> {
    let source = file.plan.workflow.as_ref().map(|workflow| &workflow.source);
    let of_source = source.and_then(|it| project.services.get(&it.service)?.source(&it.settings).ok()?.forge());
    let hub = Hub::find(project, file.plan.forge.as_ref(), of_source, cancel).map_err(|why| Error::refusal(&why))?;
    let fetched = hub.remote.fetch_branch(project, short(target));
    fetched.map_err(|trouble| Error::System(format!("cannot fetch: {trouble}")))?;
    Ok(hub)
}

/// Opens or updates the plan's pull request, and returns its URL.
pub fn propose(
    hub: &Hub,
    project: &Project,
    file: &PlanFile,
    target: &str,
    commit: Oid,
    proofs: &[Arc<Proof>],
) -> Result<String, Failure> {
    let name = file.path.file_stem().unwrap_or_default().to_string_lossy();
    let branch = branch_for(&file.key, &name);
    let title = match (&file.plan.goal, proofs) {
        (Some(goal), _) => headline(goal, 100),
        (None, [only]) => subject(only.task()),
        (None, _) => format!("Verified tasks of {}", headline(&name, 60)),
    };
    match hub.propose(project, &Proposal { branch: &branch, target: short(target), commit, title: &title, proofs }) {
        Ok(pull) => Ok(pull.url),
        Err(Hitch::Occupied) => {
            let message = format!(
                "Someone has added commits to the forge's branch {branch}, so it was left alone.\nMerge or delete it, then land again."
            );
            Err(Failure::new(Cause::Operator, Reason::Publish, message))
        }
        Err(Hitch::Trouble(trouble)) => {
            Err(Failure::new(Cause::Provider, Reason::Publish, format!("No pull request was opened: {trouble}")))
        }
    }
}
