//! The figures of ordinary runs, by agent and model.

use espalier_core::eval::figures::{Figures, by_agent};

use crate::ledger::Ledger;
use crate::{PlanFile, Project, Result};

/// The figures of each agent that has worked on `file`, or on any plan. Trials are no part of them.
pub fn stats(project: &Project, file: Option<&PlanFile>) -> Result<Vec<Figures>> {
    let ledger = Ledger::open(project)?;
    let mut attempts = Vec::new();
    for plan in ledger.plans()?.iter().filter(|plan| file.is_none_or(|file| file.key == plan.key)) {
        let of_plan = ledger.attempts(&plan.key)?.into_iter();
        attempts.extend(of_plan.map(|(id, attempt)| (format!("{}/{id}", plan.key), attempt)));
    }
    Ok(by_agent(&attempts))
}
