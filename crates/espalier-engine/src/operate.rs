//! An operator's orders. They reach a live conductor through the ledger, or else start a short one.

use espalier_core::globs::Globs;
use espalier_core::progress::{Progress, State};
use espalier_core::reconciler::Order;

use crate::archive::Trees;
use crate::conductor::{Brief, Wanted, conduct};
use crate::known::Known;
use crate::ledger::{Ledger, POLL};
use crate::terminals::Terminals;
use crate::{Cancel, Error, PlanFile, Project, Report, Result, Sink};

/// Retries, skips or cancels one task, and returns once that has had its effect.
pub fn operate(
    project: &Project,
    file: Option<&PlanFile>,
    mut order: Order,
    interrupt: &Cancel,
    sink: Sink,
) -> Result<Report> {
    let id = order.task().unwrap_or_default().to_owned();
    let ledger = Ledger::open(project)?;
    let mut known = Known::with_task(project, &ledger, file, &id)?;
    vet(project, &known.file, &mut order)?;
    let report = |known: &Known| -> Result<Report> {
        let mut plan = known.report(project, &known.survey(project, &ledger)?)?;
        plan.tasks.retain(|entry| entry.id == id);
        Ok(Report { plans: vec![plan], interrupted: interrupt.is_cancelled() })
    };
    let is_retry = matches!(order, Order::Retry { .. });
    loop {
        if let Some(exclusive) = project.lock_plan(&known.file.key)? {
            known.file = if file.is_some() { known.file } else { known.file.reload(project)?.with_items(&ledger)? };
            known.file.select(std::slice::from_ref(&id))?;
            let as_it_is = report(&known)?;
            if is_retry && as_it_is.tasks().all(|entry| entry.state.is_proven()) {
                return Ok(as_it_is);
            }
            let (wanted, interrupt) = (Wanted::Versions(Default::default()), interrupt.clone());
            let brief = Brief { target: known.target, wanted, order: Some(order), jobs: None, interrupt };
            return conduct(project, &known.file, brief, exclusive, sink);
        }
        if ledger.deliver(project, &known.file.key, &order)? {
            let is_pending = |it: Progress| !it.state.is_settled() && it.state != State::Waiting;
            while ledger.progress_of(&known.file.key, &id)?.is_some_and(is_pending)
                && project.is_running(&known.file.key)
                && !interrupt.is_cancelled()
            {
                std::thread::sleep(POLL);
            }
            return report(&known);
        }
    }
}

/// Refuses a retry that cannot be carried out, and pins its `from` to a commit.
fn vet(project: &Project, file: &PlanFile, order: &mut Order) -> Result<()> {
    let Order::Retry { id, allow, from, .. } = order else { return Ok(()) };
    if let Some(revision) = from {
        let unknown =
            || Error::usage(format!("`{revision}` is not a commit"), "commit the fix, and name its branch or commit");
        *revision = project.repo.resolve(revision).ok_or_else(unknown)?.to_string();
    } else if !allow.is_empty() && Trees::open(&project.repo, &file.key)?.commits(id).is_empty() {
        return Err(Error::usage(
            format!("`{id}` has no work yet to accept"),
            "list the path under `allow` in the plan",
        ));
    }
    for path in allow {
        if let Some(why) = Globs::fault(path) {
            let why = format!("`{path}` cannot be allowed: {why}");
            return Err(Error::usage(why, "give its path from the repository's root"));
        }
    }
    Ok(())
}

/// Tells every live conductor to start nothing more, and with `now` to seal its work and end.
/// With `now` it also waits for that. Returns the plans that were running.
pub fn stop(project: &Project, file: Option<&PlanFile>, now: bool) -> Result<Vec<String>> {
    let ledger = Ledger::open(project)?;
    let mut stopped = Vec::new();
    for known in Known::all(project, &ledger, file)?.chain(Known::experiments(project, &ledger, file)?) {
        let PlanFile { key, name, .. } = known?.file;
        while project.is_running(&key) {
            if ledger.deliver(project, &key, &Order::Stop { now })? {
                stopped.push((key, name));
                break;
            }
        }
    }
    while now && stopped.iter().any(|(key, _)| project.is_running(key)) {
        std::thread::sleep(POLL);
    }
    Ok(stopped.into_iter().map(|(_, name)| name).collect())
}

/// Joins this process's terminal to the agent of task `id`. Returns whether its turn goes on afterwards.
pub fn attach(project: &Project, file: Option<&PlanFile>, id: &str) -> Result<bool> {
    let ledger = Ledger::open(project)?;
    let standings = Known::with_task(project, &ledger, file, id)?.survey(project, &ledger)?;
    let at = standings.iter().position(|it| it.task.id == id).unwrap_or_default();
    Terminals::read(project).attach(project, &standings[at].task, &standings[at].progress)
}
