//! The gates, in order. They judge one commit against its base, in workspaces that its builder never had.

mod audit;
mod baseline;
mod checks;
mod scans;
mod tests;
pub mod verdicts;

use espalier_core::outcome::Failure;
use espalier_core::proof::Claim;
use espalier_core::task::{Oracle, Task, Work};
use espalier_core::text::some_of;
use espalier_core::usage::Budget;
use espalier_exam::{Change, Exam, OldTests};

pub use self::baseline::baseline;
use self::verdicts::Referee;
use crate::git_tree::GitTree;
use crate::shop::{Bench, Spot};
use crate::stop::Stop;

/// What is to be judged, and by what.
pub struct Case<'a> {
    pub task: &'a Task,
    /// The needs whose oracles must still pass, each with whether it has landed.
    pub needs: Vec<(&'a Task, bool)>,
    /// The plan's path, if it is in the repository.
    pub plan: Option<&'a str>,
    /// What an operator has accepted.
    pub allowed: &'a [String],
    /// What an auditor may spend. `None` leaves the audit out.
    pub audit_budget: Option<Result<Budget, Failure>>,
    /// The builder's proof loop, if it had one, or why that fails the `proof` gate.
    pub proof: Result<Option<Claim>, Failure>,
}

impl Case<'_> {
    pub fn exam(&self, base: &GitTree) -> Exam {
        Exam::new(
            self.task,
            &self.needs.iter().map(|(need, _)| *need).collect::<Vec<_>>(),
            base,
            self.plan,
            self.allowed,
        )
    }
}

/// What the gates learnt of work that passed.
#[derive(Default)]
pub struct Findings {
    pub judges: Vec<String>,
    pub tried: Vec<String>,
    pub unchecked: Vec<String>,
    pub retired_tests: Vec<String>,
    pub flaky: bool,
}

struct Court<'c, 'b> {
    bench: &'c mut Bench<'b>,
    case: &'c Case<'c>,
    task: &'c Task,
    result: Spot,
    trees: [&'c GitTree<'c>; 2],
    change: Change<'c>,
    exam: Exam,
    old_tests: OldTests,
    referee: Referee,
    findings: Findings,
}

pub fn judge(bench: &mut Bench, case: &Case, result: Spot) -> Result<Findings, Stop> {
    let repo = &bench.shop.project.repo;
    let (base_tree, result_tree) = (GitTree::new(repo, bench.base.tree), GitTree::new(repo, result.tree));
    let (change, exam) = (base_tree.change_to(&result_tree)?, case.exam(&base_tree));
    let old_tests = exam.old_tests(&change);
    let findings = Findings { judges: exam.judges(&base_tree, 0), ..Findings::default() };
    let mut court = Court {
        bench,
        case,
        task: case.task,
        result,
        trees: [&base_tree, &result_tree],
        change,
        exam,
        old_tests,
        referee: Referee::default(),
        findings,
    };
    let verdict = court.sit();
    court.trees.iter().try_for_each(|tree| tree.was_readable())?;
    verdict?;
    court.bench.vouch()?;

    let Court { mut findings, referee, exam, change, .. } = court;
    let own = exam.own_exam(&change);
    if !own.is_empty() {
        findings.unchecked.push(format!("The builder wrote part of its own exam: {}.", some_of(&own, 10)));
    }
    let allowed: Vec<_> = change.edits.iter().map(|edit| &edit.name).filter(|name| exam.allows(name)).collect();
    if !allowed.is_empty() {
        findings.unchecked.push(format!("Edits to {} were allowed, so they were not checked.", some_of(&allowed, 10)));
    }
    for command in &referee.flaky {
        let gap = format!("`{command}` is flaky: it passed two runs of three, and why it failed once was not checked.");
        findings.unchecked.push(gap);
    }
    findings.flaky = !referee.flaky.is_empty();
    Ok(findings)
}

impl Court<'_, '_> {
    fn sit(&mut self) -> Result<(), Stop> {
        self.something_changed()?;
        self.markers()?;
        self.scope()?;
        self.tamper()?;
        self.run_on_base_first()?;
        self.oracles()?;
        self.smoke()?;
        self.old_tests()?;
        self.awareness()?;
        self.knockout()?;
        self.holdout()?;
        self.case.proof.clone()?;
        self.audit()
    }

    /// Later gates compare with these runs. Made now, they need no cache cleansed of the work.
    fn run_on_base_first(&mut self) -> Result<(), Stop> {
        let gates = &self.task.gates;
        let smoke = gates.smoke.as_deref().filter(|_| !gates.junit.is_empty());
        let tests =
            gates.oracle.as_ref().filter(|it| matches!(it, Oracle::NewTests(_)) && self.task.work != Work::Join);
        for command in smoke.into_iter().chain(tests.map(Oracle::command)) {
            self.bench.on_base_if_possible(self.task, command)?;
        }
        Ok(())
    }

    /// The hunks of `paths`, for a message.
    fn hunks(&self, paths: &[String]) -> String {
        let patch =
            self.bench.shop.project.repo.patch(self.bench.base.tree, self.result.tree, &paths[..paths.len().min(20)]);
        let patch = self.bench.log.redactor().text(&String::from_utf8_lossy(&patch.unwrap_or_default()));
        let lines = patch.lines().filter(|line| !line.starts_with("diff --git ") && !line.starts_with("index "));
        espalier_core::text::beginning(&lines.collect::<Vec<_>>().join("\n"), 3000)
    }
}
