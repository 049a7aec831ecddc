//! One task as a document: what was asked, what was run, and what was not checked.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::Duration;

use console::style;
use espalier_core::receipt::{Evidence, Rung};
use espalier_core::text::{beginning, count, duration, headline, printable, some_of};
use espalier_core::usage::Usage;
use espalier_engine::Details;

use super::{blame, colour, hanging, rows};

fn short(id: &str) -> &str {
    &id[..id.floor_char_boundary(12)]
}

pub fn render(details: &Details) -> String {
    let entry = &details.entry;
    let why = blame(entry).map(|blame| format!(" ({blame})")).unwrap_or_default();
    let flaky = if details.flaky { ", with a flaky gate" } else { "" };
    let mut text = format!(
        "{} is {}{flaky}{why}\n\n",
        style(printable(&entry.id)).bold(),
        colour(entry.state).apply_to(entry.state)
    );
    let commit = entry.commit.as_deref().map(|commit| {
        let (branch, base) = (
            entry.branch.as_ref().map(|branch| format!(" ({branch})")),
            details.base.as_deref().map(|base| format!(", on {}", short(base))),
        );
        format!("{}{}{}", short(commit), branch.unwrap_or_default(), base.unwrap_or_default())
    });
    let effort = [
        (entry.attempts > 0).then(|| count(entry.attempts as usize, "attempt")),
        details.built_by.as_ref().map(|by| format!("built by {by}")),
        (details.usage.tokens() > details.usage.unpriced_tokens).then(|| format!("{} tokens", details.usage.tokens())),
        (details.usage != Usage::default()).then(|| details.usage.to_string()),
    ];
    let facts = [
        ("Work", beginning(&details.work, 600)),
        ("Oracle", details.done_when.clone().unwrap_or_default()),
        ("Wrote with", some_of(&details.tools_called, 20)),
        ("Proposed", entry.pull_request.clone().unwrap_or_default()),
        ("Misfire", details.misfire.clone().unwrap_or_default()),
        ("Claims", details.criteria.join("\n")),
        ("Judges", some_of(&details.judges, 20)),
        ("Commit", commit.unwrap_or_default()),
        ("Effort", effort.into_iter().flatten().collect::<Vec<_>>().join(", ")),
        (
            "Verified",
            details.verified_at.map(|time| time.strftime("%Y-%m-%d %H:%M UTC").to_string()).unwrap_or_default(),
        ),
    ];
    text += &rows(&facts, 2);
    text.push('\n');
    entry
        .message
        .iter()
        .for_each(|message| _ = write!(text, "{}\n  {}\n\n", style("What happened").bold(), hanging(message, 2)));
    text += &evidence("Evidence", &details.evidence, details.tree.as_deref());
    text += &list("Tried, to break it", &details.tried);
    text += &list("Not checked", &details.unchecked);
    next_steps(details)
        .iter()
        .for_each(|next| _ = writeln!(text, "{} {}", style("next:").cyan().bold(), printable(next)));
    details.diff.iter().for_each(|diff| text += &format!("\n{}", coloured(diff)));
    text.trim_end().to_owned() + "\n"
}

/// Whoever reads this has already taken the step `show`.
fn next_steps(details: &Details) -> Vec<String> {
    let Some(next) = &details.entry.next else { return Vec::new() };
    let of_this_task = next.strip_prefix("espalier show ").filter(|_| details.entry.state.is_failed());
    match (of_this_task, details.entry.attempts) {
        (None, _) => vec![next.clone()],
        (Some(_), 0) => {
            vec![format!("edit the plan, then espalier run {}", espalier_core::text::shell_word(&details.entry.plan))]
        }
        (Some(id), _) => {
            ["log", "retry --note '…'", "retry --from REV"].map(|command| format!("espalier {command} {id}")).into()
        }
    }
}

pub fn list(title: &str, items: &[String]) -> String {
    let lines: String = items.iter().map(|item| format!("  - {}\n", hanging(item, 4))).collect();
    if lines.is_empty() { lines } else { format!("{}\n{lines}\n", style(title).bold()) }
}

/// `result` is the tree that was judged.
pub fn evidence(title: &str, runs: &[Evidence], result: Option<&str>) -> String {
    if runs.is_empty() {
        return String::new();
    }
    let mut text = format!("{}\n", style(title).bold());
    let base = runs.iter().find(|run| run.gate == Rung::Baseline).map(|run| &run.tree);
    for run in runs {
        let status = run.exit_status.map_or_else(|| "killed".to_owned(), |status| format!("exit {status}"));
        let on = match run.gate {
            Rung::Baseline => "the base",
            Rung::Proof => "the builder's own folder",
            Rung::Work => "its starting point",
            Rung::OldTests => "the result with the base's tests",
            Rung::Knockout => "the base with the new tests",
            _ if result == Some(&run.tree) => "the result",
            _ if base == Some(&run.tree) => "the base",
            _ => "an earlier tree",
        };
        _ = writeln!(text, "  {:<10}{status:<9}{}", run.gate, headline(&run.command, 200));
        let took = duration(Duration::from_millis(run.duration_ms));
        let conditions = [
            run.result.clone(),
            Some(format!(
                "on {on} ({}), {took}, cache {}",
                &run.tree[..run.tree.floor_char_boundary(8)],
                run.conditions.cache
            )),
            run.conditions.stated.clone(),
        ];
        _ = writeln!(
            text,
            "{:21}{}",
            "",
            style(printable(&conditions.into_iter().flatten().collect::<Vec<_>>().join("; "))).dim()
        );
    }
    let places: BTreeSet<_> =
        runs.iter().map(|run| format!("{}, sandbox: {}", run.conditions.machine, run.conditions.sandbox)).collect();
    text + &format!("  {}\n\n", style(format!("Run on {}.", some_of(&Vec::from_iter(places), 5))).dim())
}

fn coloured(diff: &str) -> String {
    let line = |line: &str| match line.chars().next() {
        Some('+') => format!("{}\n", style(line).green()),
        Some('-') => format!("{}\n", style(line).red()),
        Some('@') => format!("{}\n", style(line).cyan()),
        _ => format!("{line}\n"),
    };
    printable(diff).lines().map(line).collect()
}
