//! How far a pass rate could be from the rate on other cases of the same kind.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// The chance of being wrong that intervals and comparisons allow themselves.
pub const RISK: f64 = 0.05;

/// The trials of one case under one variant.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub passed: u32,
    pub trials: u32,
    /// Further trials in which the agent gave up or ran out of money. They are in no rate.
    pub withdrawn: u32,
}

impl Tally {
    pub fn rate(self) -> Option<f64> {
        (self.trials > 0).then(|| f64::from(self.passed) / f64::from(self.trials))
    }
}

/// Wilson's score interval, at 95%, for a rate seen in `size` independent trials.
pub fn wilson(rate: f64, size: f64) -> [f64; 2] {
    let z = Normal::standard().inverse_cdf(1.0 - RISK / 2.0);
    let middle = rate + z * z / (2.0 * size);
    let reach = z * (rate * (1.0 - rate) / size + z * z / (4.0 * size * size)).sqrt();
    let [low, high] = [middle - reach, middle + reach].map(|end| end / (1.0 + z * z / size));
    [low.clamp(0.0, rate), high.clamp(rate, 1.0)]
}

/// The 95% interval for the pass rate over all `cases`. With one trial a case it is Wilson's.
pub fn of_cases(cases: &[Tally]) -> [f64; 2] {
    let cases: Vec<_> = cases.iter().copied().filter(|case| case.trials > 0).collect();
    if cases.is_empty() {
        return [0.0, 1.0];
    }
    let trials: f64 = cases.iter().map(|case| f64::from(case.trials)).sum();
    let rate = cases.iter().map(|case| f64::from(case.passed)).sum::<f64>() / trials;
    wilson(rate, effective_size(&cases, rate, trials))
}

/// How many independent trials these are worth: between one a case, if each case always ends the
/// same way, and all of them. The method is that of Korn and Graubard (1998) for clustered samples.
fn effective_size(cases: &[Tally], rate: f64, trials: f64) -> f64 {
    let count = cases.len() as f64;
    // With one case, or one outcome, nothing shows how alike a case's trials are.
    let Some(student) = StudentsT::new(0.0, 1.0, count - 1.0).ok().filter(|_| rate > 0.0 && rate < 1.0) else {
        return count;
    };
    let surprise = |case: &Tally| (f64::from(case.passed) - rate * f64::from(case.trials)).powi(2);
    let variance = count / (count - 1.0) * cases.iter().map(surprise).sum::<f64>() / (trials * trials);
    let level = 1.0 - RISK / 2.0;
    let for_few_cases = (Normal::standard().inverse_cdf(level) / student.inverse_cdf(level)).powi(2);
    (rate * (1.0 - rate) / variance * for_few_cases).clamp(count, trials)
}
