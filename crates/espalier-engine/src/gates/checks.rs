//! The gates that run the plan's own commands on the result: `oracle`, `smoke` and `holdout`.

use espalier_core::outcome::{Cause, Failure, Reason};
use espalier_core::receipt::Rung;
use espalier_core::task::{Oracle, Task};
use espalier_core::text::{count, some_of};
use espalier_exam::junit::{Comparison, bare_name, describe};
use espalier_process::Ending;

use super::Court;
use super::verdicts::{Fault, exits_zero, oracle_holds, tests_hold};
use crate::loose::loose_files;
use crate::shop::{Group, Run, Spot, Trial};
use crate::stop::Stop;

impl Court<'_, '_> {
    pub(super) fn oracles(&mut self) -> Result<(), Stop> {
        if let Some(oracle) = &self.task.gates.oracle
            && let Some(Fault { why, run }) = self.try_oracle(Rung::Oracle, self.task, oracle, self.result)?
        {
            self.could_start(Reason::Oracle, &run)?;
            return Err(Failure::of_work(Reason::Oracle, run.explain(&format!("The oracle fails: {why}."))).into());
        }
        for (need, has_landed) in &self.case.needs {
            let Some(oracle) = &need.gates.oracle else { continue };
            let Some(Fault { why, run }) = self.try_oracle(Rung::Oracle, need, oracle, self.result)? else { continue };
            let held = self.held_on_base(need, oracle)?;
            if *has_landed && !held {
                self.findings.unchecked.push(format!(
                    "The oracle of `{}` has stopped passing since it landed, so it was left out.",
                    need.id
                ));
                continue;
            }
            let advice = if held {
                format!("If that is meant, give this task `replaces: [{}]`.", need.id)
            } else {
                "It fails on the merged base too.".to_owned()
            };
            let failure = Failure::of_work(
                Reason::Oracle,
                run.explain(&format!("The oracle of `{}`, which this task needs, fails: {why}.\n{advice}", need.id)),
            );
            return Err(if held { failure } else { failure.doubtful(Vec::new()) }.into());
        }
        Ok(())
    }

    pub(super) fn try_oracle(
        &mut self,
        gate: Rung,
        task: &Task,
        oracle: &Oracle,
        spot: Spot,
    ) -> Result<Option<Fault>, Stop> {
        self.referee
            .confirm(self.bench, Trial { gate, task, command: oracle.command(), spot }, |run| oracle_holds(oracle, run))
    }

    pub(super) fn held_on_base(&mut self, task: &Task, oracle: &Oracle) -> Result<bool, Stop> {
        Ok(self
            .bench
            .on_base_if_possible(task, oracle.command())?
            .is_some_and(|run| oracle_holds(oracle, &run).is_ok()))
    }

    /// A command that the shell cannot start on the base or the result is the plan's fault.
    fn could_start(&mut self, reason: Reason, run: &Run) -> Result<(), Stop> {
        let command = &run.evidence.command;
        let is_unstartable = matches!(run.ending, Ending::Exited(126 | 127));
        let awaits_work = self.exam.reach(command).is_some_and(|reach| reach.awaits_a_program);
        if !is_unstartable
            || awaits_work
            || self
                .bench
                .on_base_if_possible(self.task, command)?
                .is_none_or(|before| before.ending != run.ending || last_line(&before) != last_line(run))
        {
            return Ok(());
        }
        let what = format!(
            "The {reason} cannot start, with or without the work: {}.\nCorrect the command, or add a `setup` that installs what it needs.",
            run.summary()
        );
        Err(Failure::of_plan(reason, run.explain(&what)).into())
    }

    pub(super) fn smoke(&mut self) -> Result<(), Stop> {
        let Some(command) = &self.task.gates.smoke else { return Ok(()) };
        // The old tests are run under their old names in the next gate.
        let may_be_renamed = !self.old_tests.edited.is_empty();
        let Some(Fault { why, run }) = self.try_smoke(Rung::Smoke, command, self.result, may_be_renamed)? else {
            return Ok(());
        };
        self.could_start(Reason::Smoke, &run)?;
        let on_base = self.bench.on_base_if_possible(self.task, command)?;
        let has_junit = !self.task.gates.junit.is_empty();
        let never_reports =
            has_junit && run.report.is_err() && on_base.as_ref().is_some_and(|before| before.report.is_err());
        let failure = |cause, advice: &str| {
            Failure::new(cause, Reason::Smoke, run.explain(&format!("The smoke fails: {why}.{advice}")))
        };
        Err(if never_reports && run.passed() && on_base.as_ref().is_some_and(Run::passed) {
            failure(Cause::Plan, "\nIt writes none on the base either. Make the smoke write its report where `junit` says.")
        } else if has_junit && (why.contains(" gone: ") || why.contains(" skipped: ")) && !self.old_tests.edited.is_empty() {
            let hunks = self.hunks(&self.old_tests.edited);
            Failure::of_work(Reason::Smoke, format!("The smoke fails: {why}.\n{hunks}")).doubtful(self.old_tests.edited.clone())
        } else if on_base.is_some_and(|before| before.passed() || before.report.is_ok_and(|report| report.has_passes())) {
            failure(Cause::Work, "")
        } else if has_junit {
            failure(Cause::Work, "\nNo test passes on the base either, so the smoke must exit 0.").doubtful(Vec::new())
        } else {
            failure(Cause::Work, "\nIt fails on the base too. With `junit` it is judged test by test, and other tasks' tests may stay red.").doubtful(Vec::new())
        }
        .into())
    }

    pub(super) fn try_smoke(
        &mut self,
        gate: Rung,
        command: &str,
        spot: Spot,
        may_be_renamed: bool,
    ) -> Result<Option<Fault>, Stop> {
        let trial = Trial { gate, task: self.task, command, spot };
        let on_base =
            if self.task.gates.junit.is_empty() { None } else { self.bench.on_base_if_possible(self.task, command)? };
        let Some(on_base) = on_base else { return self.referee.confirm(self.bench, trial, exits_zero) };
        let (own_words, may_retire) = (self.exam.new_test_words(&self.change), self.exam.may_retire(&self.change));
        let (mut retired, moved) = (Vec::new(), &self.old_tests.moved);
        let mut retire = |comparison: &mut Comparison| {
            retired = comparison.retire(|(class, name)| may_retire(class, name));
            if may_be_renamed && comparison.added >= comparison.gone.len() + comparison.moved.len() {
                retired.append(&mut comparison.gone);
            }
            if gate == Rung::OldTests {
                retired.extend(comparison.retire(|(_, name)| moved.contains(bare_name(name))));
            }
            retired.append(&mut comparison.moved);
        };
        let fault =
            self.referee.confirm(self.bench, trial, |run| tests_hold(run, &on_base, &own_words, &mut retire))?;
        if gate == Rung::Smoke {
            self.findings.retired_tests = retired.iter().map(describe).collect();
            if !retired.is_empty() {
                let names = some_of(&self.findings.retired_tests, 10);
                self.findings
                    .unchecked
                    .push(format!("Tests that passed on the base no longer run under these names: {names}."));
            }
            let was_red = on_base.report.is_ok_and(|report| report.has_failures());
            self.findings
                .unchecked
                .extend(was_red.then(|| "Tests that were red on the base were allowed to stay red.".to_owned()));
        }
        Ok(fault)
    }

    pub(super) fn holdout(&mut self) -> Result<(), Stop> {
        let Some(holdout) = &self.task.gates.holdout else { return Ok(()) };
        let unreadable = |error| {
            Failure::of_plan(
                Reason::Holdout,
                format!("The holdout folder {} cannot be read: {error}.", holdout.dir.display()),
            )
        };
        let files = loose_files(&holdout.dir, "").map_err(unreadable)?;
        let trial = Trial { gate: Rung::Holdout, task: self.task, command: &holdout.run, spot: self.result };
        let failure = match self.referee.confirm_with(
            "holdout".to_owned(),
            &holdout.run,
            || self.bench.run_with(Group::Holdout, trial, &files),
            exits_zero,
        ) {
            Ok(None) => {
                self.findings.tried.push(format!(
                    "It passed a holdout of {} that the builder could not read.",
                    count(files.len(), "file")
                ));
                return Ok(());
            }
            Ok(Some(Fault { why, run })) => {
                Failure::of_work(Reason::Holdout, run.explain(&format!("The holdout fails: {why}.")))
            }
            Err(Stop::Failed(failure)) => failure,
            Err(other) => return Err(other),
        };
        let told = "Hidden tests failed. You cannot see them: make the change right in general, not only for the visible cases.";
        Err(Failure { told: Some(told.to_owned()), ..failure }.into())
    }
}

fn last_line(run: &Run) -> Option<&str> {
    run.output.lines().rev().find(|line| line.contains("not found") || line.contains("denied"))
}
