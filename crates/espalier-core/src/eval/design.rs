//! Which trials an experiment has, and in what order.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Setting, Trial, Variant};
use crate::plan::AgentSpec;
use crate::task::{Task, Work};
use crate::usage::Budget;
use crate::version::{Identity, digest};

/// A task to be tried under every variant.
#[derive(Clone, Debug)]
pub struct Case {
    /// No other case of the experiment has it.
    pub name: String,
    pub task: Task,
    pub setting: Setting,
}

pub struct Design<'a> {
    pub experiment: &'a str,
    pub cases: &'a [Case],
    pub variants: &'a [Variant],
    /// How often each case is tried under each variant.
    pub trials: u32,
    pub agents: &'a BTreeMap<String, AgentSpec>,
}

impl Design<'_> {
    /// The variants take turns, and turns at going first, so that a provider's bad hour falls on all alike.
    pub fn tasks(&self) -> Vec<Arc<Task>> {
        let mut tasks = Vec::new();
        for round in 0..self.trials {
            for (at, case) in self.cases.iter().enumerate() {
                let turns = self.variants.iter().cycle().skip(at + round as usize).take(self.variants.len());
                tasks.extend(turns.map(|variant| Arc::new(self.task(case, variant, round + 1))));
            }
        }
        tasks
    }

    fn task(&self, case: &Case, variant: &Variant, number: u32) -> Task {
        let mut task = case.task.clone();
        // The mark tells it from the same try in another experiment.
        task.id = format!("{}/{}/{number}@{}", case.name, variant.name, &digest(&self.experiment)[..4]);
        // They are in its base, so the scheduler has nothing to wait for.
        task.needs.clear();
        let parts = [variant.before.as_deref(), Some(case.task.work.text()), variant.after.as_deref()];
        task.work = Work::Prompt(parts.into_iter().flatten().map(str::trim_end).collect::<Vec<_>>().join("\n\n"));
        if !variant.agents.is_empty() {
            task.policy.agents.clone_from(&variant.agents);
        }
        task.policy.proof = variant.proof.or(task.policy.proof);
        task.policy.attempts = variant.attempts.unwrap_or(task.policy.attempts);

        // Not its budget: a trial that ran out of money goes on when that is raised.
        let (policy, surroundings) = (&task.policy, task.without_secrets().surroundings);
        let definitions: Vec<_> = task.agents().map(|choice| self.agents.get(&choice.name)).collect();
        let conditions =
            digest(&(&policy.agents, definitions, policy.proof, policy.attempts, policy.timeout, surroundings));
        task.trial = Some(Arc::new(Trial {
            experiment: self.experiment.to_owned(),
            case: case.name.clone(),
            variant: variant.name.clone(),
            number,
            setting: case.setting.clone(),
            conditions,
        }));
        task.identity = Identity::of_trial(&task);
        task
    }
}

/// The most that `open` tasks can spend in one run.
pub fn most_spent(open: &[&Task], run: Budget) -> Budget {
    let each = || open.iter().map(|task| task.policy.budget);
    run.least(Budget {
        usd: each().map(|it| it.usd).sum(),
        tokens: each().map(|it| it.tokens).fold(0, u64::saturating_add),
    })
}
