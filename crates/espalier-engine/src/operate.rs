//! An operator's orders. They reach a live conductor through the ledger, or else start a short one.

use std::time::Duration;

use espalier_core::progress::State;
use espalier_core::reconciler::Order;

use crate::archive::Trees;
use crate::conductor::{Brief, Wanted, conduct};
use crate::ledger::Ledger;
use crate::report::Known;
use crate::{Cancel, Error, PlanFile, Project, Report, Result, Sink};

const POLL: Duration = Duration::from_millis(50);

/// Turns "why; what to do" into an error.
pub(crate) fn refused(refusal: &str) -> Error {
    let (why, fix) = refusal.rsplit_once("; ").unwrap_or((refusal, "see `espalier status`"));
    Error::usage(why, fix)
}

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
    if let Order::Retry { allow, from, .. } = &mut order {
        if let Some(revision) = from {
            let unknown = || {
                Error::usage(format!("`{revision}` is not a commit"), "commit the fix, and name its branch or commit")
            };
            *revision = project.repo.resolve(revision).ok_or_else(unknown)?.to_string();
        } else if !allow.is_empty() && Trees::open(&project.repo, &known.file.key)?.commits(&id).is_empty() {
            return Err(Error::usage(
                format!("`{id}` has no work yet to accept"),
                "list the path under `allow` in the plan",
            ));
        }
        if let Some((path, why)) = allow.iter().find_map(|path| Some((path, espalier_core::globs::Globs::fault(path)?)))
        {
            return Err(Error::usage(
                format!("`{path}` cannot be allowed: {why}"),
                "give its path from the repository's root",
            ));
        }
    }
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
        if deliver(project, &ledger, &known.file.key, &order)? {
            let is_pending = || {
                Ok::<_, Error>(
                    ledger
                        .progress_of(&known.file.key, &id)?
                        .is_some_and(|it| !it.state.is_settled() && it.state != State::Waiting),
                )
            };
            while is_pending()? && project.is_running(&known.file.key) && !interrupt.is_cancelled() {
                std::thread::sleep(POLL);
            }
            return report(&known);
        }
    }
}

/// Tells every live conductor to start nothing more, and with `now` to seal its work and end.
/// With `now` it also waits for that. Returns the plans that were running.
pub fn stop(project: &Project, file: Option<&PlanFile>, now: bool) -> Result<Vec<String>> {
    let ledger = Ledger::open(project)?;
    let mut stopped = Vec::new();
    for known in Known::all(project, &ledger, file)?.chain(Known::experiments(project, &ledger, file)?) {
        let PlanFile { key, name, .. } = known?.file;
        while project.is_running(&key) {
            if deliver(project, &ledger, &key, &Order::Stop { now })? {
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

/// False if the conductor went away without taking the order.
fn deliver(project: &Project, ledger: &Ledger, plan_key: &str, order: &Order) -> Result<bool> {
    const PATIENCE: usize = 1200;
    let number = ledger.submit(plan_key, order)?;
    for _ in 0..PATIENCE {
        let is_running = project.is_running(plan_key);
        match ledger.answer(number)? {
            Some(Some(refusal)) if refusal.is_empty() => return Ok(true),
            Some(Some(refusal)) => return Err(refused(&refusal)),
            Some(None) if is_running => std::thread::sleep(POLL),
            _ => return Ok(false),
        }
    }
    Err(Error::usage(
        "the running plan has not answered for a minute",
        "if it was suspended, resume it; the order is waiting for it",
    ))
}
