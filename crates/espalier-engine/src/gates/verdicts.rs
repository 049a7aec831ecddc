//! What a run means for each kind of check, and the rule for checks that are flaky.

use std::collections::{HashMap, HashSet};

use espalier_core::task::Oracle;
use espalier_exam::junit::{Comparison, Report};
use espalier_exam::output::last_number;
use espalier_process::Ending;

use crate::shop::{Bench, Run, Trial};
use crate::stop::Stop;

/// `Err` says what is wrong, as a clause.
pub type Verdict = Result<(), String>;

pub fn exits_zero(run: &Run) -> Verdict {
    if run.passed() { Ok(()) } else { Err(run.summary()) }
}

pub fn oracle_holds(oracle: &Oracle, run: &Run) -> Verdict {
    exits_zero(run)?;
    let Oracle::Measure(measure) = oracle else { return Ok(()) };
    match last_number(&run.stdout) {
        Ok(value) if measure.admits(value) => Ok(()),
        Ok(value) => Err(format!("it measures {value}, and must be {}", measure.bounds())),
        Err(Some(unclear)) => Err(format!("it printed `{unclear}` last, which is not plainly a number")),
        Err(None) => Err("it printed no number on standard output".to_owned()),
    }
}

/// Judges a smoke test by test. `retire` takes out of the comparison the tests that may go.
pub fn tests_hold(
    run: &Run,
    on_base: &Run,
    own_words: &HashSet<String>,
    retire: impl FnOnce(&mut Comparison),
) -> Verdict {
    let report = run.report.as_ref().map_err(|why| format!("{}, and {why}", run.summary()))?;
    let none = Report::default();
    let before = on_base.report.as_deref().unwrap_or(&none);
    let mut comparison = report.against(before, own_words);
    retire(&mut comparison);
    comparison.fault().map_or(Ok(()), Err)?;
    // Red tests excuse a bad exit status only if there are some, and others that pass.
    let is_excused = before.has_passes() && report.has_failures() && matches!(run.ending, Ending::Exited(_));
    if is_excused { Ok(()) } else { exits_zero(run) }
}

/// Runs checks, each at most once if it passes.
#[derive(Default)]
pub struct Referee {
    passed: HashMap<String, Run>,
    /// The commands that both failed and passed on one tree.
    pub flaky: Vec<String>,
}

/// A check that failed, with its last run.
pub struct Fault {
    pub why: String,
    pub run: Run,
}

impl Referee {
    pub fn confirm(
        &mut self,
        bench: &mut Bench,
        trial: Trial,
        judge: impl FnMut(&Run) -> Verdict,
    ) -> Result<Option<Fault>, Stop> {
        let identity = bench.identity(trial);
        self.confirm_with(identity, trial.command, || bench.run(trial), judge)
    }

    /// A failure is run once more; if that passes, a third run decides.
    pub fn confirm_with(
        &mut self,
        identity: String,
        command: &str,
        mut run: impl FnMut() -> Result<Run, Stop>,
        mut judge: impl FnMut(&Run) -> Verdict,
    ) -> Result<Option<Fault>, Stop> {
        if self.passed.get(&identity).is_some_and(|earlier| judge(earlier).is_ok()) {
            return Ok(None);
        }
        let mut once = || run().map(|run| (judge(&run), run));
        let mut last = once()?;
        if last.0.is_err() {
            last = once()?;
            if last.0.is_ok() {
                self.flaky.push(command.to_owned());
                last = once()?;
                last.0 = last.0.map_err(|why| format!("{why}, in two runs of three (it is flaky)"));
            }
        }
        Ok(match last {
            (Ok(()), run) => {
                self.passed.insert(identity, run);
                None
            }
            (Err(why), run) => Some(Fault { why, run }),
        })
    }
}
