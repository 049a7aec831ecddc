//! What a conductor checks, repairs and says before anything starts.

use std::collections::BTreeSet;

use espalier_core::event::Kind;
use espalier_core::outcome::Reason;
use espalier_core::reconciler::{Listed, Order};
use espalier_core::task::{Sandbox, Task};
use espalier_core::text::some_of;
use espalier_process::sandbox_on_offer;
use jiff::Timestamp;

use super::podium::Podium;
use crate::ladder::{Ladder, recover, ties};
use crate::ledger::Write;
use crate::{Error, PlanFile, Project, Result};

impl Podium<'_, '_> {
    /// Refuses to start if an agent that would be called is not installed, or is signed out.
    /// Returns whether there is work.
    pub(super) fn open(&mut self, listed: &[Listed], order: Option<&Order>) -> Result<bool> {
        let ladder = self.ladder.clone();
        let (project, file) = (ladder.shop.project, &*ladder.file);
        let is_retried = |task: &Task| matches!(order, Some(Order::Retry { id, .. }) if *id == task.id);
        let is_open = |it: &Listed| it.wanted && it.progress.as_ref().is_none_or(|it| !it.state.is_settled());
        let to_run: Vec<&Task> =
            listed.iter().filter(|it| is_open(it) || is_retried(&it.task)).map(|it| &*it.task).collect();
        let selected = listed.iter().filter(|it| it.wanted).count().max(to_run.len());
        let started = Kind::RunStarted { tasks: selected, settled: selected - to_run.len(), jobs: self.jobs() };
        let may_run = order.is_none_or(|order| matches!(order, Order::Retry { .. }));
        let pattern = file.plan.workflow.as_ref().filter(|_| may_run).map(|workflow| &workflow.task);
        let to_run: Vec<_> = to_run.into_iter().chain(pattern).collect();

        if let Some(lack) = missing_agent(&ladder, &to_run, order) {
            return Err(Error::refusal(&lack));
        }

        let recorder = &mut self.recorder;
        recorder.ledger.queue(file.record(&ladder.target));
        recorder.ledger.queue(Write::DropOrders { plan: file.key.clone() });
        recorder.emit(None, started);
        file.plan.warnings.iter().cloned().for_each(|message| recorder.emit(None, Kind::Warning { message }));
        for message in recover(project, &file.key, ladder.trees)? {
            recorder.emit(None, Kind::Notice { message });
        }
        if sandbox_on_offer().is_none() && to_run.iter().any(|task| task.surroundings.sandbox != Sandbox::Off) {
            let message = "This system offers no sandbox (it takes Linux 5.19 or later, with Landlock), so work can write outside its workspace. Receipts will say so.";
            recorder.emit(None, Kind::Warning { message: message.to_owned() });
        }
        for (vendor, until) in recorder.ledger.pauses(Timestamp::now())? {
            if to_run.iter().any(|task| task.agents().any(|agent| agent.vendor == vendor) && !is_retried(task)) {
                let message = "An earlier run met its limit; `espalier retry TASK` tries it at once.".to_owned();
                recorder.emit(None, Kind::Paused { vendor, until, reason: Reason::Unavailable, message });
            }
        }
        Ok(!to_run.is_empty())
    }
}

/// What is wrong with the first agent that would be called on this machine, and cannot be.
fn missing_agent(ladder: &Ladder, to_run: &[&Task], order: Option<&Order>) -> Option<String> {
    let only_judges = matches!(order, Some(Order::Retry { allow, from, .. }) if !allow.is_empty() || from.is_some());
    let mut seen = BTreeSet::new();
    for task in to_run.iter().filter(|task| ladder.dispatcher.is_none() || ties(task).is_some()) {
        let idle_builders = if only_judges { task.policy.agents.len() } else { 0 };
        for choice in task.agents().skip(idle_builders).filter(|choice| seen.insert(&choice.name)) {
            if let Some(lack) = ladder.shop.lack(choice).or_else(|| ladder.shop.signed_out(task, choice)) {
                let is_auditor = !task.policy.agents.contains(choice);
                let way_out = format!(", or give `{}` no auditor with `audit: false`", task.id);
                return Some(if is_auditor { lack + &way_out } else { lack });
            }
        }
    }
    None
}

pub fn uncommitted(project: &Project, file: &PlanFile) -> Option<String> {
    let mut paths = project.repo.uncommitted().ok()?;
    paths.retain(|path| {
        Some(&**path) != file.inner_path() && path != "espalier.yaml" && !path.starts_with(".espalier/")
    });
    (!paths.is_empty())
        .then(|| format!("Uncommitted changes are not in the base that tasks build on: {}.", some_of(&paths, 3)))
}
