//! The figures of one variant or one agent, summed up from its tries at tasks.

use std::collections::BTreeMap;

use serde::Serialize;

use super::interval::{self, Tally};
use crate::event::Attempt;
use crate::outcome::{Cause, Reason};
use crate::usage::Usage;

/// How one try at a task came out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Score {
    PassedFirst,
    PassedLater,
    Failed,
    /// The agent gave up, or ran out of the task's money.
    Withdrawn,
    /// It has no result yet.
    Open,
}

/// One try at a task, over all of its attempts.
pub struct Try<'a> {
    /// Tries at one case are related.
    pub case: String,
    pub score: Score,
    pub attempts: Vec<&'a Attempt>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    pub name: String,
    /// Those that passed or that the work failed. No other is in a rate.
    pub trials: u32,
    pub passed: u32,
    pub interval: [f64; 2],
    pub first_attempt: u32,
    pub withdrawn: u32,
    /// What all tries used, the failed ones too, for each that passed.
    pub cost_usd_per_verified: Option<f64>,
    pub tokens_per_verified: Option<u64>,
    pub seconds_per_verified: Option<f64>,
    pub usage: Usage,
    /// How many attempts ended for each cause and reason. Under `work` the reason is a gate.
    pub failures: BTreeMap<Cause, BTreeMap<Reason, u32>>,
}

impl Figures {
    pub fn new(name: &str, tries: &[Try]) -> Self {
        let mut figures = Self { name: name.to_owned(), ..Self::default() };
        let cases: Vec<_> = tallies(tries).into_values().collect();
        for case in &cases {
            figures.trials += case.trials;
            figures.passed += case.passed;
            figures.withdrawn += case.withdrawn;
        }
        figures.interval = interval::of_cases(&cases);
        figures.first_attempt = tries.iter().filter(|it| it.score == Score::PassedFirst).count() as u32;

        let mut seconds = 0.0;
        for attempt in tries.iter().flat_map(|it| &it.attempts) {
            figures.usage += attempt.usage;
            seconds += attempt.ended.duration_since(attempt.started).as_secs_f64().max(0.0);
            if let (Some(cause), Some(reason)) = (attempt.cause, attempt.reason)
                && (attempt.counted || cause != Cause::Work)
            {
                *figures.failures.entry(cause).or_default().entry(reason).or_default() += 1;
            }
        }
        if figures.passed > 0 {
            let (passed, usage) = (f64::from(figures.passed), figures.usage);
            // A cost that covers only part of the work would flatter it.
            let is_priced = usage.cost_usd > 0.0 && usage.unpriced_tokens == 0;
            figures.cost_usd_per_verified = is_priced.then_some(usage.cost_usd / passed);
            figures.tokens_per_verified = (usage.tokens() > 0).then(|| usage.tokens() / u64::from(figures.passed));
            figures.seconds_per_verified = Some(seconds / passed);
        }
        figures
    }
}

pub fn tallies<'a>(tries: &'a [Try]) -> BTreeMap<&'a str, Tally> {
    let mut tallies: BTreeMap<_, Tally> = BTreeMap::new();
    for Try { case, score, .. } in tries {
        let tally = tallies.entry(case.as_str()).or_default();
        let has_passed = matches!(score, Score::PassedFirst | Score::PassedLater);
        tally.passed += u32::from(has_passed);
        tally.trials += u32::from(has_passed || *score == Score::Failed);
        tally.withdrawn += u32::from(*score == Score::Withdrawn);
    }
    tallies
}

/// The figures of each agent in ordinary runs, from attempts that come oldest first, each with a name
/// for its task. Each version of a task is one try for every agent that worked on it.
pub fn by_agent(attempts: &[(String, Attempt)]) -> Vec<Figures> {
    let mut by_version: BTreeMap<_, Vec<&Attempt>> = BTreeMap::new();
    for (task, attempt) in attempts {
        if let Some(agent) = &attempt.agent {
            by_version.entry((agent, task, &attempt.version)).or_default().push(attempt);
        }
    }
    let mut tries: BTreeMap<_, Vec<Try>> = BTreeMap::new();
    for ((agent, task, _), attempts) in by_version {
        let counted: Vec<_> = attempts.iter().filter(|attempt| attempt.counted).collect();
        let score = match counted.iter().position(|attempt| attempt.verified) {
            Some(0) => Score::PassedFirst,
            Some(_) => Score::PassedLater,
            None if !counted.is_empty() => Score::Failed,
            None if attempts.iter().any(|attempt| attempt.reason == Some(Reason::AgentBlocked)) => Score::Withdrawn,
            None => Score::Open,
        };
        tries.entry(agent).or_default().push(Try { case: task.clone(), score, attempts });
    }
    tries.iter().map(|(agent, tries)| Figures::new(agent, tries)).collect()
}
