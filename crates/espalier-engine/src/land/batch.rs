//! Finds the largest part of a batch that passes together, by bisection.

use std::collections::{HashMap, HashSet};

use espalier_core::outcome::{Cause, Failure, Reason};
use espalier_core::receipt::Rung;
use espalier_core::reconciler::builds_on;
use espalier_core::task::{Task, Work};
use espalier_core::text::some_of;
use espalier_exam::Exam;
use espalier_exam::junit::{Comparison, describe};
use espalier_git::{Expect, Oid, When};

use super::message;
use crate::archive::Proof;
use crate::base::Step;
use crate::gates::verdicts::{Fault, Referee, exits_zero, oracle_holds, tests_hold};
use crate::git_tree::GitTree;
use crate::shop::{Bench, Spot, Trial};
use crate::stop::Stop;

pub enum Rejection {
    /// Its proof does not hold on the new tip, so it must be done again there.
    Redo(Failure),
    /// Something else is in the way, and its proof stands.
    Held(Failure),
}

pub struct Batch<'a, 'b> {
    bench: &'a mut Bench<'b>,
    /// As the plan has them, secrets included.
    tasks: HashMap<&'a str, &'a Task>,
    tip: Option<Oid>,
    branch: &'a str,
    referee: Referee,
    /// The steps so far, each with the commit and tree that it leads to.
    stack: Vec<(Step, Option<Oid>, Oid)>,
    rejections: HashMap<String, Rejection>,
}

impl<'a, 'b> Batch<'a, 'b> {
    pub fn new(bench: &'a mut Bench<'b>, tasks: &[&'a Task], tip: Option<Oid>, branch: &'a str) -> Self {
        let tasks = tasks.iter().map(|task| (&*task.id, *task)).collect();
        Self { bench, tasks, tip, branch, referee: Referee::default(), stack: Vec::new(), rejections: HashMap::new() }
    }

    /// Returns the commit that the branch can move to, and the tasks that it leaves out.
    pub fn sift(mut self, mut pending: Vec<Step>) -> Result<(Option<Oid>, HashMap<String, Rejection>), Stop> {
        loop {
            let mut good = self.stack.len();
            pending.into_iter().try_for_each(|step| self.push(step))?;
            let mut bad = self.stack.len();
            if let Some(head) = self.top().0.filter(|_| bad > good) {
                // The checks may take long enough for `git gc` to come by.
                self.bench.shop.project.repo.set_ref("refs/espalier/landing", head, Expect::Anything)?;
            }
            let Some(mut failure) = (if bad > good { self.check(bad)? } else { None }) else {
                return Ok((self.top().0, self.rejections));
            };
            while bad - good > 1 {
                let middle = good.midpoint(bad);
                match self.check(middle)? {
                    Some(earlier) => (bad, failure) = (middle, earlier),
                    None => good = middle,
                }
            }
            pending = self.stack.drain(good..).map(|(step, ..)| step).collect();
            let culprit = pending.remove(0);
            let is_held = failure.reason == Reason::Smoke && self.branch_is_to_blame(culprit.last())?;
            if is_held {
                let advice = format!(
                    "The smoke already fails on {}, with no task's work. Mend that, then land again.\n",
                    self.branch
                );
                failure = Failure::new(
                    Cause::Operator,
                    Reason::Smoke,
                    advice + failure.message.split_once('\n').map_or("", |(_, rest)| rest),
                );
            }
            self.reject(&culprit, failure, is_held);
        }
    }

    fn top(&self) -> (Option<Oid>, Oid) {
        self.stack.last().map_or((self.tip, self.bench.base.tree), |(_, commit, tree)| (*commit, *tree))
    }

    fn push(&mut self, step: Step) -> Result<(), Stop> {
        let needs = step.members.iter().flat_map(|proof| &proof.task().needs);
        if let Some((need, rejection)) = needs.into_iter().find_map(|need| self.rejections.get_key_value(need)) {
            let (Rejection::Redo(cause) | Rejection::Held(cause)) = rejection;
            let failure = builds_on(need, cause);
            self.reject(&step, failure, matches!(rejection, Rejection::Held(_)));
            return Ok(());
        }
        let (repo, (parent, onto)) = (&self.bench.shop.project.repo, self.top());
        let applied = repo.apply(step.patch, onto, &step.last().task().id)?;
        if !applied.conflicts.is_empty() {
            let message =
                format!("It conflicts with what is now on {}, in {}.", self.branch, some_of(&applied.conflicts, 10));
            self.reject(&step, Failure::of_work(Reason::Conflict, message), false);
            return Ok(());
        }
        // A task whose change is already there still gets its commit, which is what marks it as landed.
        let is_join = step.members.iter().all(|proof| proof.task().work == Work::Join);
        let commit = if is_join {
            parent
        } else {
            Some(repo.write_commit(applied.tree, parent.as_slice(), &message::of(&step), When::Now)?)
        };
        self.stack.push((step, commit, applied.tree));
        Ok(())
    }

    fn reject(&mut self, step: &Step, failure: Failure, is_held: bool) {
        let rejection = || if is_held { Rejection::Held(failure.clone()) } else { Rejection::Redo(failure.clone()) };
        self.rejections.extend(step.members.iter().map(|proof| (proof.task().id.clone(), rejection())));
    }

    /// Runs the oracles and smokes of the first `count` steps on their result.
    fn check(&mut self, count: usize) -> Result<Option<Failure>, Stop> {
        let (_, commit, tree) = self.stack[count - 1];
        let spot = Spot { head: commit.unwrap_or(self.bench.base.commit), tree };
        let proofs: Vec<_> = self.stack[..count].iter().flat_map(|(step, ..)| step.members.clone()).collect();
        let tasks: Vec<&Task> = proofs.iter().filter_map(|proof| self.tasks.get(&*proof.task().id).copied()).collect();
        let needed: HashSet<_> = tasks.iter().flat_map(|task| &task.needs).collect();
        let outgrown =
            tasks.iter().filter(|task| !task.binds_dependents() && needed.contains(&task.id)).map(|task| &task.id);
        let replaced: HashSet<_> = tasks.iter().flat_map(|task| &task.gates.replaces).chain(outgrown).collect();
        let retired: HashSet<_> = proofs.iter().flat_map(|proof| &proof.receipt.retired_tests).collect();
        let branch = self.branch;
        let failure = |reason, task: &Task, Fault { why, run }| {
            let what = format!("With this task on {branch}, the {reason} of `{}` fails: {why}.", task.id);
            Ok(Some(Failure::of_work(reason, run.explain(&what))))
        };
        let mut check = || {
            for (task, oracle) in tasks
                .iter()
                .filter(|task| !replaced.contains(&task.id))
                .filter_map(|task| Some((*task, task.gates.oracle.as_ref()?)))
            {
                let trial = Trial { gate: Rung::Oracle, task, command: oracle.command(), spot };
                if let Some(fault) = self.referee.confirm(self.bench, trial, |run| oracle_holds(oracle, run))? {
                    return failure(Reason::Oracle, task, fault);
                }
            }
            let mut seen = HashSet::new();
            for (task, command) in tasks.iter().filter_map(|task| Some((*task, task.gates.smoke.as_deref()?))) {
                let trial = Trial { gate: Rung::Smoke, task, command, spot };
                if seen.insert(self.bench.identity(trial))
                    && let Some(fault) = self.smoke(trial, &retired)?
                {
                    return failure(Reason::Smoke, task, fault);
                }
            }
            Ok(None)
        };
        match check() {
            Err(Stop::Failed(failure)) if failure.cause == Cause::Work => Ok(Some(failure)),
            checked => checked,
        }
    }

    fn smoke(&mut self, trial: Trial, retired: &HashSet<&String>) -> Result<Option<Fault>, Stop> {
        let on_tip = if trial.task.gates.junit.is_empty() {
            None
        } else {
            self.bench.on_base_if_possible(trial.task, trial.command)?
        };
        let Some(on_tip) = on_tip else { return self.referee.confirm(self.bench, trial, exits_zero) };
        let repo = &self.bench.shop.project.repo;
        let (before, after) = (GitTree::new(repo, self.bench.base.tree), GitTree::new(repo, trial.spot.tree));
        let own_words = Exam::new(trial.task, &[], &before, None, &[]).new_test_words(&before.change_to(&after)?);
        let retire = |comparison: &mut Comparison| _ = comparison.retire(|test| retired.contains(&describe(test)));
        self.referee.confirm(self.bench, trial, |run| tests_hold(run, &on_tip, &own_words, retire))
    }

    /// Whether the task's smoke passed where it was built, and fails on the branch without it.
    fn branch_is_to_blame(&mut self, proof: &Proof) -> Result<bool, Stop> {
        let Some(task) = self.tasks.get(&*proof.task().id).copied().filter(|task| task.gates.junit.is_empty()) else {
            return Ok(false);
        };
        let Some(command) = &task.gates.smoke else { return Ok(false) };
        if proof.tip == self.bench.base.tip
            || self.bench.on_base_if_possible(task, command)?.is_none_or(|run| run.passed())
        {
            return Ok(false);
        }
        let then = Spot { head: proof.tip, tree: proof.whole_change(&self.bench.shop.project.repo)?.from };
        match self.bench.run(Trial { gate: Rung::Baseline, task, command, spot: then }) {
            Err(Stop::Failed(failure)) if failure.reason == Reason::Setup => Ok(false),
            run => Ok(run?.passed()),
        }
    }
}
