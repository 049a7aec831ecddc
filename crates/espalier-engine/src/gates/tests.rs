//! The gates that take the builder's tests apart from its code: `old_tests` and `knockout`.

use std::collections::HashSet;

use espalier_core::outcome::{Failure, Reason};
use espalier_core::receipt::Rung;
use espalier_core::task::{Oracle, Work};
use espalier_core::text::some_of;
use espalier_exam::Revision;
use espalier_exam::output::{mentions_coverage, words};

use super::Court;
use super::verdicts::Fault;
use crate::shop::{Run, Spot, Trial};
use crate::stop::Stop;

impl Court<'_, '_> {
    pub(super) fn old_tests(&mut self) -> Result<(), Stop> {
        let (edited, lost) = (self.old_tests.edited.clone(), self.old_tests.lost.clone());
        if !lost.is_empty() {
            let message = format!(
                "The work drops or rewrites tests in {}, which cannot be put back.\n{}",
                some_of(&lost, 5),
                self.hunks(&lost)
            );
            return Err(Failure::of_work(Reason::OldTests, message).doubtful(lost).into());
        }
        // In a conflict, the base's version of a test is full of markers.
        let conflicts = self.bench.base.conflicts.clone();
        let put_back: Vec<_> =
            self.old_tests.put_back.iter().filter(|it| !conflicts.contains(&it.path.to_string())).cloned().collect();
        if put_back.len() < self.old_tests.put_back.len() {
            self.findings
                .unchecked
                .push("Test files had conflicts, so how the builder resolved them was not checked.".to_owned());
        }
        if put_back.is_empty() {
            return Ok(());
        }
        let Some(Fault { why, run }) = self.try_each_way(&put_back)? else {
            self.findings
                .tried
                .push(format!("It also passed with the base's tests put back in {}.", some_of(&edited, 10)));
            if !self.old_tests.rewritten.is_empty() {
                self.findings.unchecked.push(format!(
                    "Existing tests were rewritten or removed in {}. The old ones still pass, but whether what is left is as strict was not checked.",
                    some_of(&self.old_tests.rewritten, 10)
                ));
            }
            return Ok(());
        };
        let what = format!(
            "It passes only with its own edits to the tests in {}. With those put back, {why}.\n{}\n",
            some_of(&edited, 5),
            self.hunks(&edited)
        );
        Err(Failure::of_work(Reason::OldTests, run.explain(&what)).doubtful(edited).into())
    }

    /// Runs the old tests alone and, if the gates' commands may need the new ones too, beside those.
    fn try_each_way(&mut self, put_back: &[Revision]) -> Result<Option<Fault>, Stop> {
        let [base, result] = self.trees;
        let alone = result.revised(put_back.iter().chain(&self.old_tests.take_away), base, result)?;
        let Some(fault) = self.try_old_tests(alone)? else { return Ok(None) };
        let wants_coverage = mentions_coverage(&fault.run.output);
        let copies = self.old_tests.copies.iter().filter(|_| wants_coverage);
        let together = result.revised(put_back.iter().chain(copies), base, result)?;
        let passes = together != alone && self.try_old_tests(together)?.is_none();
        Ok((!passes).then_some(fault))
    }

    fn try_old_tests(&mut self, tree: espalier_git::Oid) -> Result<Option<Fault>, Stop> {
        let spot = Spot { tree, ..self.result };
        for task in [self.task].into_iter().chain(self.case.needs.iter().map(|(need, _)| *need)) {
            let (Some(oracle), is_own) = (&task.gates.oracle, task.id == self.task.id) else { continue };
            if self.exam.only_lints(oracle.command()) {
                continue;
            }
            // Coverage is meant to come of the new tests. The old ones must only pass.
            let unmeasured = Oracle::Command(oracle.command().to_owned());
            let measures_coverage = matches!(oracle, Oracle::Measure(_)) && mentions_coverage(oracle.command());
            let oracle = if measures_coverage { &unmeasured } else { oracle };
            if is_own && self.exam.wants_new_tests(oracle.command(), &self.change) {
                let note = "The oracle asks for the builder's own tests, so it was not run with the base's.".to_owned();
                self.findings.unchecked.extend((!self.findings.unchecked.contains(&note)).then_some(note));
            } else if let Some(fault) = self.try_oracle(Rung::OldTests, task, oracle, spot)?
                && (is_own || self.held_on_base(task, oracle)?)
            {
                return Ok(Some(fault));
            }
        }
        let runs_old_tests =
            |smoke: &&str| !self.exam.names_new_tests(smoke, &self.change) && !self.exam.only_lints(smoke);
        match self.task.gates.smoke.as_deref().filter(runs_old_tests) {
            Some(smoke) => self.try_smoke(Rung::OldTests, smoke, spot, false),
            None => Ok(None),
        }
    }

    pub(super) fn knockout(&mut self) -> Result<(), Stop> {
        let Some(Oracle::NewTests(command)) = self.task.gates.oracle.as_ref().filter(|_| self.task.work != Work::Join)
        else {
            return Ok(());
        };
        let fail = |message: &str| Err(Failure::of_work(Reason::Knockout, message).into());
        let [base, result] = self.trees;
        let tree = base.revised(&self.exam.new_tests(&self.change), base, result)?;
        if tree == base.id {
            return fail("The work adds no test. Add one that fails without the change and passes with it.");
        }
        let alone = match self.bench.run(Trial {
            gate: Rung::Knockout,
            task: self.task,
            command,
            spot: Spot { tree, ..self.bench.base_spot() },
        }) {
            Err(Stop::Failed(failure)) if failure.reason == Reason::Setup => {
                self.findings.unchecked.push(
                    "The base cannot be set up without the change, so the new tests were not seen to fail.".to_owned(),
                );
                return Ok(());
            }
            run => run?,
        };
        if alone.passed() {
            return fail(&format!(
                "The new tests pass without the rest of the change, so they prove nothing: {} on the base plus just those tests.",
                alone.summary()
            ));
        }
        if let Some(before) = self.bench.on_base_if_possible(self.task, command)?.filter(|before| !before.passed()) {
            match fails_anew(&alone, &before, &self.exam.new_test_words(&self.change)) {
                Some(false) => return fail("Without the rest of the change, nothing fails that did not fail before. The new tests prove nothing."),
                Some(true) if alone.report.is_ok() => {}
                _ => self.findings.unchecked.push("The oracle was already red on the base, and no JUnit report shows that a new test is what fails there.".to_owned()),
            }
        }
        self.findings.tried.push("Its tests were run without the rest of its change, and failed.".to_owned());
        Ok(())
    }
}

/// Whether something fails in `alone` that did not in `before`, which failed too. `None` if neither
/// a report nor the output tells.
fn fails_anew(alone: &Run, before: &Run, own_words: &HashSet<String>) -> Option<bool> {
    if let (Ok(now), Ok(was)) = (&alone.report, &before.report) {
        return Some(now.new_failures(was).next().is_some());
    }
    let known: HashSet<_> = words(&before.output).collect();
    let names_new_test = words(&alone.output).any(|word| own_words.contains(word) && !known.contains(word));
    // With no tests at all, a runner may fail and report nothing.
    if alone.report.as_ref().is_ok_and(|report| report.has_failures()) {
        return names_new_test.then_some(true);
    }
    (!alone.output.trim().is_empty()).then_some(names_new_test || alone.ending != before.ending)
}
