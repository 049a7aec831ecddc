//! What a workflow would start now, found out without starting it.

use espalier_core::progress::{Entry, State};
use espalier_core::workflow::Assigner;
use espalier_process::Cancel;
use serde::Serialize;

use super::Wiring;
use crate::known::Known;
use crate::ledger::Ledger;
use crate::survey::survey;
use crate::{Error, PlanFile, Project, Result};

#[derive(Debug, Serialize)]
pub struct Preview {
    #[serde(flatten)]
    pub entry: Entry,
    pub would_start: bool,
    /// As rendered, for an item that has yet to run.
    pub prompt: Option<String>,
}

/// Observes the source once, and changes nothing.
pub fn preview(project: &Project, file: &PlanFile, cancel: &Cancel) -> Result<Vec<Preview>> {
    let wiring = Wiring::new(project, file, cancel)?;
    let items =
        wiring.observe(project).map_err(|trouble| Error::System(format!("cannot read the source: {trouble}")))?;
    let mut assigner = Assigner::new(&file.key, &wiring.workflow);
    assigner.observe(items);
    let ledger = Ledger::open(project)?;
    let known = Known { file: file.clone(), ..Known::named(project, &ledger, file)? };
    let mut standings = survey(project, assigner.tasks(), &known.target, ledger.progress(&file.key)?)?;
    standings.iter_mut().filter(|_| !project.is_running(&file.key)).for_each(|it| it.progress.resume(&it.task));
    let entries = known.report(project, &standings)?.tasks;
    let preview = |(mut entry, task): (Entry, &std::sync::Arc<espalier_core::task::Task>)| {
        if let Some(flaw) = task.assignment.as_ref().and_then(|it| it.flaw.clone()).filter(|_| !entry.state.is_done()) {
            (entry.state, entry.message) = (State::Blocked, Some(flaw));
        }
        let prompt = (!entry.state.is_settled()).then(|| task.work.text().to_owned());
        Preview { would_start: entry.state == State::Ready, prompt, entry }
    };
    Ok(entries.into_iter().zip(assigner.tasks()).map(preview).collect())
}
