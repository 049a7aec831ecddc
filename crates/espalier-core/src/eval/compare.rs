//! Whether one variant beats another. Each case has one vote, however often it was tried.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};
use statrs::statistics::Statistics;

use super::interval::{RISK, Tally};

/// The chance of finding a gap that the estimate of more cases aims for.
const POWER: f64 = 0.8;
/// The gap to look for when the one seen is smaller.
const USUAL_GAP: f64 = 0.1;
/// Past this many differences, the normal curve is as good as counting and far quicker.
const MOST_COUNTED: usize = 1000;

/// Two variants, on the cases that both have been tried on.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The one with the higher rate or, in a tie, the one named first.
    pub ahead: String,
    pub behind: String,
    /// The mean over cases of the difference in pass rate. It is never negative.
    pub difference: f64,
    /// The cases on which `ahead` passed more often, less often, and as often.
    pub won: usize,
    pub lost: usize,
    pub tied: usize,
    /// How often luck alone gives such a difference, allowing for the number of comparisons.
    pub p: f64,
    #[serde(flatten)]
    pub conclusion: Conclusion,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "conclusion", rename_all = "snake_case")]
pub enum Conclusion {
    /// `ahead` is better, and so `behind` is worse.
    Better,
    /// It would take about `more_cases` to find a difference of `gap`.
    CannotTell { more_cases: u64, gap: f64 },
    /// The lead could come of withdrawing from trials that would have failed.
    TooManyWithdrawn,
    /// Quick trials end first, so part of an experiment is no fair sample.
    Unfinished,
}

/// A variant's name and its tally for each case. Every variant lists the cases in the same order.
pub type Scores = (String, Vec<Tally>);

/// Compares each pair. The chance that any of them is wrongly called better is at most 5%.
pub fn compare(variants: &[Scores]) -> Vec<Comparison> {
    let mut pairs = Vec::new();
    for (at, one) in variants.iter().enumerate() {
        for other in &variants[at + 1..] {
            let is_behind = differences(&one.1, &other.1).iter().sum::<f64>() < -1e-9;
            pairs.push(if is_behind { (other, one) } else { (one, other) });
        }
    }
    let (mut seen, mut at_worst) = (Vec::new(), Vec::new());
    for ((_, ahead), (_, behind)) in &pairs {
        let as_failures = |it: &Tally| Tally { trials: it.trials + it.withdrawn, ..*it };
        let p = chance_of_lead(ahead, behind);
        seen.push(p);
        at_worst.push(p.max(chance_of_lead(&ahead.iter().map(as_failures).collect::<Vec<_>>(), behind)));
    }
    let mut comparisons = Vec::new();
    for (((ahead, behind), p), p_at_worst) in pairs.iter().zip(holm(&seen)).zip(holm(&at_worst)) {
        let differences = differences(&ahead.1, &behind.1);
        let count = |is: fn(f64) -> bool| differences.iter().filter(|it| is(**it)).count();
        comparisons.push(Comparison {
            ahead: ahead.0.clone(),
            behind: behind.0.clone(),
            difference: (&differences).mean().max(0.0),
            won: count(|it| it > 0.0),
            lost: count(|it| it < 0.0),
            tied: count(|it| it == 0.0),
            p,
            conclusion: match (p <= RISK, p_at_worst <= RISK) {
                (true, true) => Conclusion::Better,
                (true, false) => Conclusion::TooManyWithdrawn,
                (false, _) => what_it_would_take(&differences, pairs.len()),
            },
        });
    }
    comparisons
}

/// The variant that is better than every other.
pub fn winner(comparisons: &[Comparison]) -> Option<String> {
    let beats_all = |name: &&String| {
        let is_a_win_or_not_its = |it: &Comparison| match it.ahead == **name {
            true => it.conclusion == Conclusion::Better,
            false => it.behind != **name,
        };
        comparisons.iter().all(is_a_win_or_not_its)
    };
    comparisons.iter().map(|it| &it.ahead).find(beats_all).cloned()
}

fn differences(one: &[Tally], other: &[Tally]) -> Vec<f64> {
    one.iter().zip(other).filter_map(|(one, other)| Some(one.rate()? - other.rate()?)).collect()
}

/// The p-value of `ahead`'s lead, or 1 if it has none.
fn chance_of_lead(ahead: &[Tally], behind: &[Tally]) -> f64 {
    let unit = ahead.iter().chain(behind).map(|it| it.trials).max().unwrap_or(1);
    let in_trials = |difference: f64| (difference * f64::from(unit)).round() as i64;
    let differences: Vec<_> = differences(ahead, behind).into_iter().map(in_trials).collect();
    if differences.iter().sum::<i64>() > 0 { sign_flip_test(&differences) } else { 1.0 }
}

/// Fisher's paired randomisation test. If the variants are alike, each difference could as well have
/// had the other sign. This is the share of all choices of signs whose sum is as far from zero.
pub fn sign_flip_test(differences: &[i64]) -> f64 {
    let sizes: Vec<_> = differences.iter().map(|it| it.unsigned_abs() as usize).filter(|size| *size > 0).collect();
    let lead = differences.iter().sum::<i64>().unsigned_abs() as usize;
    if sizes.len() > MOST_COUNTED {
        let spread = sizes.iter().map(|size| (size * size) as f64).sum::<f64>().sqrt();
        return (2.0 * Normal::standard().sf((lead as f64 - 1.0) / spread)).min(1.0);
    }
    // The chance that the differences which go against the lead add up to each total, up to the one seen.
    let against = (sizes.iter().sum::<usize>() - lead) / 2;
    let mut chances = vec![0.0; against + 1];
    chances[0] = 1.0;
    for size in sizes {
        for total in (0..=against).rev() {
            chances[total] = (chances[total] + total.checked_sub(size).map_or(0.0, |rest| chances[rest])) / 2.0;
        }
    }
    (2.0 * chances.iter().sum::<f64>()).min(1.0)
}

/// Holm's adjustment, after which the p-values can each be held against the risk for all together.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let (mut adjusted, mut highest) = (vec![0.0; p_values.len()], 0.0_f64);
    for (rank, at) in order.into_iter().enumerate() {
        highest = highest.max(p_values[at] * (p_values.len() - rank) as f64);
        adjusted[at] = highest.min(1.0);
    }
    adjusted
}

/// Even if every case agrees, luck explains that until this many have differed.
pub fn fewest_cases(pairs: usize) -> usize {
    (2.0 * pairs as f64 / RISK).log2().ceil() as usize
}

/// The usual sample size for a paired test, from the spread that has been seen.
fn what_it_would_take(differences: &[f64], pairs: usize) -> Conclusion {
    let risk = RISK / pairs as f64;
    let [to_be_sure, to_find] = [1.0 - risk / 2.0, POWER].map(|level| Normal::standard().inverse_cdf(level));
    let cases = differences.len() as f64;
    let differing = differences.iter().filter(|it| **it != 0.0).count() as f64;
    let cases_for = |gap: f64| {
        // If no case has differed, suppose that the gap lies in a few cases that differ wholly.
        let (variance, share) = match differing > 0.0 {
            true => (differences.population_variance(), (differing / cases).max(gap)),
            false => (gap * (1.0 - gap), gap),
        };
        let by_spread = ((to_be_sure * (variance + gap * gap).sqrt() + to_find * variance.sqrt()) / gap).powi(2);
        by_spread.max(fewest_cases(pairs) as f64 / share).ceil()
    };
    let seen = differences.mean().max(0.0);
    let mut gap = seen.max(USUAL_GAP);
    // There are cases enough for a gap of that size, so any that is left to find is smaller.
    while cases_for(gap) <= cases && gap > seen.max(0.01) {
        gap = (gap / 2.0).max(seen);
    }
    Conclusion::CannotTell { more_cases: (cases_for(gap) - cases).max(1.0) as u64, gap }
}
