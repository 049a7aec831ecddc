//! What an experiment has shown so far.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use super::compare::{Comparison, Conclusion, Scores, compare, winner};
use super::figures::{Figures, Score, Try, tallies};
use crate::event::Attempt;
use crate::outcome::{Cause, Reason};
use crate::progress::{Progress, State};
use crate::task::Task;
use crate::text::{count, headline};

/// All that is on record of one trial.
pub struct Record<'a> {
    pub task: &'a Task,
    pub progress: &'a Progress,
    pub attempts: Vec<&'a Attempt>,
    /// The calls of writing tools that it made, and that were not run.
    pub writes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Evaluation {
    pub variants: Vec<Figures>,
    pub winner: Option<String>,
    /// The conclusion, as a sentence.
    pub summary: String,
    pub comparisons: Vec<Comparison>,
    pub cases: usize,
    pub left_out: Vec<LeftOut>,
    /// How many trials have no result yet.
    pub open: usize,
    pub trials: Vec<TrialEntry>,
}

/// A task that is no case.
#[derive(Clone, Debug, Serialize)]
pub struct LeftOut {
    pub case: String,
    pub why: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct TrialEntry {
    pub id: String,
    pub case: String,
    pub variant: String,
    pub score: Score,
    pub attempts: u32,
    pub base: String,
    pub commit: Option<String>,
    pub cause: Option<Cause>,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<String>,
}

pub fn score(task: &Task, progress: &Progress) -> Score {
    let reason = progress.failure.as_ref().map(|failure| failure.reason);
    let is_out_of_money = task.policy.budget.left_after(progress.usage).is_none();
    match (progress.state, reason) {
        (state, _) if state.is_proven() && progress.attempts <= 1 => Score::PassedFirst,
        (state, _) if state.is_proven() => Score::PassedLater,
        (State::Quarantined, _) => Score::Failed,
        (State::Blocked, Some(Reason::AgentBlocked)) => Score::Withdrawn,
        (_, Some(Reason::Budget)) if is_out_of_money => Score::Withdrawn,
        _ => Score::Open,
    }
}

impl Record<'_> {
    /// What is wrong with its case, whoever tries it.
    fn flaw(&self) -> Option<String> {
        let failure = self.progress.failure.as_ref()?;
        match (failure.cause, failure.reason) {
            (_, Reason::AgentBlocked | Reason::Budget | Reason::AgentMisconfigured) => None,
            (Cause::Plan, _) => Some(headline(&failure.message, 300)),
            _ => None,
        }
    }
}

impl Evaluation {
    /// `records` are in the order of the experiment's tasks.
    pub fn new(records: &[Record]) -> Self {
        let trials = || records.iter().filter_map(|record| Some((record.task.trial.as_deref()?, record)));
        let mut flaws: BTreeMap<_, _> = trials().filter_map(|(it, record)| Some((&it.case, record.flaw()?))).collect();
        // A fault that other trials of the case got past is a passing one, so that trial is still open.
        for (trial, _) in trials().filter(|(_, record)| score(record.task, record.progress) != Score::Open) {
            flaws.remove(&trial.case);
        }

        let (mut evaluation, mut names, mut cases) = (Self::default(), Vec::new(), HashSet::new());
        let mut tries: HashMap<_, Vec<Try>> = HashMap::new();
        for (trial, Record { task, progress, attempts, writes }) in trials() {
            if !names.contains(&&trial.variant) {
                names.push(&trial.variant);
            }
            let of_variant = tries.entry(&trial.variant).or_default();
            if flaws.contains_key(&trial.case) {
                continue;
            }
            let (score, failure) = (score(task, progress), progress.failure.as_ref());
            cases.insert(&trial.case);
            of_variant.push(Try { case: trial.case.clone(), score, attempts: attempts.clone() });
            evaluation.open += usize::from(score == Score::Open);
            evaluation.trials.push(TrialEntry {
                id: task.id.clone(),
                case: trial.case.clone(),
                variant: trial.variant.clone(),
                score,
                attempts: progress.attempts,
                base: trial.setting.base.clone(),
                commit: progress.commit.clone(),
                cause: failure.map(|failure| failure.cause),
                reason: failure.map(|failure| failure.reason),
                message: failure.map(|failure| headline(&failure.message, 300)),
                writes: writes.clone(),
            });
        }
        let scores = |name: &&String| -> Scores { (name.to_string(), tallies(&tries[name]).into_values().collect()) };
        evaluation.comparisons = compare(&names.iter().map(scores).collect::<Vec<_>>());
        if evaluation.open > 0 {
            evaluation.comparisons.iter_mut().for_each(|it| it.conclusion = Conclusion::Unfinished);
        }
        evaluation.winner = winner(&evaluation.comparisons);
        evaluation.variants = names.iter().map(|name| Figures::new(name, &tries[name])).collect();
        evaluation.cases = cases.len();
        evaluation.left_out = flaws.into_iter().map(|(case, why)| LeftOut { case: case.clone(), why }).collect();
        evaluation.summary = evaluation.summarise();
        evaluation
    }

    /// Whether every trial has ended, and there is something to show for it.
    pub fn is_complete(&self) -> bool {
        self.open == 0 && self.variants.iter().any(|variant| variant.trials > 0)
    }

    fn summarise(&self) -> String {
        let beaten: HashSet<_> =
            self.comparisons.iter().filter(|it| it.conclusion == Conclusion::Better).map(|it| &it.behind).collect();
        let closest = self.comparisons.iter().filter(|it| !beaten.contains(&it.ahead) && !beaten.contains(&it.behind));
        match (&self.winner, closest.min_by(|a, b| a.p.total_cmp(&b.p))) {
            _ if self.open > 0 => format!("No conclusion yet: {} to go.", count(self.open, "trial")),
            _ if !self.is_complete() => "No conclusion: no trial could be counted.".to_owned(),
            (Some(winner), _) if self.variants.len() > 2 => format!("{winner} is better than every other variant."),
            (Some(winner), _) => format!("{winner} is better than {}.", self.comparisons[0].behind),
            (None, Some(Comparison { ahead, behind, conclusion: Conclusion::CannotTell { more_cases, gap }, .. })) => {
                format!(
                    "Cannot tell {ahead} from {behind} yet. To find a gap of {:.0} points would take about {}.",
                    gap * 100.0,
                    count(*more_cases as usize, "more case")
                )
            }
            (None, Some(Comparison { ahead, behind, .. })) => format!(
                "Cannot tell {ahead} from {behind}: {ahead} leads only if the trials that it withdrew from are not failures."
            ),
            (None, None) if self.variants.len() > 1 => "No variant is better than every other.".to_owned(),
            (None, None) => "There is only one variant, so nothing was compared.".to_owned(),
        }
    }
}
