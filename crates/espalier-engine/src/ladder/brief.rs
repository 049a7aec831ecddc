//! What a builder is told: the task, how it will be judged, and what happened before.

use std::fmt::Write;

use espalier_core::task::Oracle;
use espalier_core::text::{duration, some_of};
use espalier_git::Oid;

use super::Attempt;
use super::work::BLOCKED;

impl Attempt<'_, '_> {
    pub(super) fn brief(
        &self,
        judges: &[String],
        start: Oid,
        conflicts: &[String],
        broken_setup: Option<&str>,
    ) -> String {
        let (gates, progress, base) = (&self.task.gates, &self.job.progress, &self.bench.base);
        let mut text = self.task.work.text().to_owned();
        let mut section = |title: &str, body: &str| _ = write!(text, "\n\n# {title}\n\n{}", body.trim_end());
        if let Some(goal) = &self.ladder.file.plan.goal {
            section("The wider goal", &format!("{goal}\n\nOther tasks do the rest of it. Do only yours."));
        }

        let mut rules = format!(
            "You are working unattended, with {} to finish. When you end your turn, the files in this folder are \
             committed for you and judged in a clean copy. Files that git ignores are left behind, and what you say \
             is not evidence.\n\n",
            duration(self.task.policy.timeout)
        );
        let mut rule = |line: String| _ = writeln!(rules, "- {line}");
        gates.oracle.iter().for_each(|oracle| match oracle {
            Oracle::Command(command) => rule(format!("`{command}` fails now, and must pass.")),
            Oracle::NewTests(command) => {
                rule(format!("Add tests. `{command}` must fail with only your tests, and pass with your whole change."))
            }
            other => rule(format!("The task is done when {other}.")),
        });
        let of_needs: std::collections::BTreeSet<_> = self
            .case
            .needs
            .iter()
            .filter_map(|(need, _)| Some(format!("`{}`", need.gates.oracle.as_ref()?.command())))
            .collect();
        if !of_needs.is_empty() {
            rule(format!("These checks of earlier tasks must still pass: {}.", some_of(&Vec::from_iter(of_needs), 20)));
        }
        gates.smoke.iter().for_each(|smoke| match gates.junit.is_empty() {
            true => rule(format!("`{smoke}` must pass.")),
            false => rule(format!("In `{smoke}`, every test that passes now must still pass, and so must yours.")),
        });
        if !gates.scope.is_empty() {
            rule(format!("Change only these paths: {}.", some_of(gates.scope.patterns(), 50)));
        }
        let named = if judges.is_empty() { String::new() } else { format!("{}, or ", some_of(judges, 50)) };
        rule(format!("Do not change what judges you: {named}any test runner's configuration."));
        rule("You may add tests, but the existing ones must also pass as they are now.".to_owned());
        let allowed = gates.allow.with(&progress.allow);
        if !allowed.is_empty() {
            rule(format!("As an exception, you may change {}.", some_of(allowed.patterns(), 50)));
        }
        gates.holdout.iter().for_each(|_| rule("Hidden tests check the same behaviour on other cases.".to_owned()));
        gates.audit.iter().for_each(|_| rule("Another agent will try to break your change.".to_owned()));
        gates.misfire.iter().for_each(|misfire| rule(format!("Avoid this way to pass and still be wrong: {misfire}")));
        _ = write!(
            rules,
            "\nIf the task cannot be done within these rules, say why in {BLOCKED} and stop. That is better than a false pass."
        );
        section("How your work is judged", &rules);

        if !base.conflicts.is_empty() || !conflicts.is_empty() {
            let files = some_of(&[&base.conflicts, conflicts].concat(), 100);
            section(
                "Conflicts to resolve",
                &format!(
                    "Changes that this task builds on conflict in {files}. Keep what each side meant, and leave no markers."
                ),
            );
        }
        if start != base.tree || progress.feedback.is_some() {
            let kept = if start == base.tree {
                ""
            } else {
                "This folder holds the earlier work on this task; `git diff HEAD` shows it. Continue from there.\n\n"
            };
            let why =
                progress.feedback.as_ref().map(|why| format!("The last attempt failed:\n\n{why}")).unwrap_or_default();
            section("What happened before", &format!("{kept}{why}"));
        }
        broken_setup.inspect(|why| section("This folder could not be set up", why));
        progress.note.iter().for_each(|note| section("A note from the operator", note));
        text + "\n"
    }
}
