//! The kit for agent CLIs: skills, an index of rules and an end-of-turn hook.
//!
//! Installing and uninstalling are one job: bring the files to what a set of agents needs. That is worked out in
//! memory, so a fault in any file stops it before the first write.

mod agent;
mod block;
mod contents;
mod disk;
mod error;
mod hook;
mod hosts;
mod installer;
mod json;
mod record;
mod report;
mod rules;
mod scope;
pub mod skill;
mod stage;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeSet;

pub use agent::Agent;
pub use error::{Error, Result};
pub use report::{Action, Change, Kept, Report};
pub use scope::Scope;

use contents::Contents;
use installer::Installer;

/// Adds `agents` to those that have the kit, and brings all of it up to date.
/// A first install that names none is for those that seem to be in use.
pub fn install(scope: &Scope, agents: &[Agent], dry_run: bool) -> Result<Report> {
    change(scope, dry_run, |mut installed| {
        installed.extend(agents);
        if installed.is_empty() { Agent::in_use(scope) } else { installed }
    })
}

/// Takes the kit away from `agents`, or from all if none is named.
pub fn uninstall(scope: &Scope, agents: &[Agent], dry_run: bool) -> Result<Report> {
    let agents = if agents.is_empty() { &Agent::ALL } else { agents };
    change(scope, dry_run, |installed| installed.into_iter().filter(|agent| !agents.contains(agent)).collect())
}

fn change(scope: &Scope, dry_run: bool, choose: impl FnOnce(BTreeSet<Agent>) -> BTreeSet<Agent>) -> Result<Report> {
    let _turn = disk::wait_for_turn(scope);
    let installer = Installer::open(scope, &Contents::CURRENT)?;
    let agents = choose(installer.installed_agents());
    let (report, steps) = installer.prepare(agents)?;
    steps.iter().try_for_each(disk::Step::check)?;
    if !dry_run {
        steps.iter().try_for_each(disk::Step::take)?;
    }
    Ok(Report { dry_run, ..report })
}
