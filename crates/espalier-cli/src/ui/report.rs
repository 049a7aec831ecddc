//! The morning report: first what needs you, then what is ready to land, then the cost.

use std::collections::BTreeMap;
use std::fmt::Write;

use console::style;
use espalier_core::progress::{Entry, State};
use espalier_core::text::{count, printable, some_of};
use espalier_core::usage::Usage;
use espalier_engine::{PlanReport, Report};
use jiff::tz::TimeZone;

use super::{blame, colour, hanging};

/// `show` has the rest of a message, and `--json` the rest of a list.
const MOST_LINES: usize = 12;
const MOST_NAMES: usize = 30;

pub fn render(report: &Report) -> String {
    if report.plans.is_empty() {
        return "No plan has been run here yet. Start with `espalier run PLAN`, or try `espalier demo`.\n".to_owned();
    }
    report.plans.iter().map(plan).collect()
}

fn plan(plan: &PlanReport) -> String {
    let goal =
        plan.goal.as_ref().map(|goal| format!(": {}", espalier_core::text::headline(goal, 80))).unwrap_or_default();
    let mut text = format!(
        "\n{}{goal} (on {}{})\n",
        style(printable(&plan.plan)).bold(),
        printable(&plan.target),
        if plan.running { ", running" } else { "" }
    );
    plan.trouble
        .iter()
        .for_each(|trouble| _ = writeln!(text, "{} {}", style("    warning").yellow().bold(), hanging(trouble, 12)));
    // Tasks with the same news share an item, so that one outage is one message.
    let mut groups: BTreeMap<_, Vec<&Entry>> = BTreeMap::new();
    let mut first_seen = BTreeMap::new();
    for entry in &plan.tasks {
        let news =
            (entry.state, entry.message.as_deref().filter(|_| entry.state != State::Skipped), &entry.pull_request);
        let order = first_seen.len();
        groups.entry((urgency(entry), *first_seen.entry(news).or_insert(order))).or_default().push(entry);
    }
    groups.values().for_each(|entries| text += &item(entries));
    for (vendor, until) in &plan.paused {
        _ = writeln!(
            text,
            "{} {} until {}",
            style("     paused").yellow().bold(),
            printable(vendor),
            until.to_zoned_datetime(TimeZone::system()).strftime("%a %H:%M")
        );
    }
    let done = plan.tasks.iter().filter(|entry| entry.state.is_done()).count();
    let cost = if plan.usage == Usage::default() { String::new() } else { format!(" Agents used {}.", plan.usage) };
    text + &format!("\n{done} of {} done.{cost}\n", count(plan.tasks.len(), "task"))
}

fn urgency(entry: &Entry) -> u8 {
    match entry.state {
        State::Quarantined | State::Blocked => 0,
        State::Cancelled => 1,
        State::Running | State::Draining => 2,
        State::Ready => 3,
        State::Waiting => 4,
        State::Verified => 5,
        State::Skipped => 6,
        State::Landed => 7,
    }
}

fn item(entries: &[&Entry]) -> String {
    const INDENT: usize = 12;
    let first = entries[0];
    let names = some_of(&entries.iter().map(|entry| &entry.id).collect::<Vec<_>>(), MOST_NAMES);
    let mut text = format!("{} {names}", colour(first.state).apply_to(format!("{:>11}", first.state)));
    if let ([_], Some(title)) = (entries, &first.title) {
        _ = write!(text, ": {title}");
    }
    first.pull_request.iter().for_each(|url| _ = write!(text, "\n{:INDENT$}{}", "", printable(url)));
    if let Some(blame) = blame(first).filter(|_| first.state.is_failed() && first.state != State::Cancelled) {
        let attempts = Some(first.attempts)
            .filter(|spent| *spent > 0 && entries.len() == 1)
            .map(|spent| format!(", after {}", count(spent as usize, "attempt")));
        _ = write!(text, " {}", style(format!("({blame}{})", attempts.unwrap_or_default())).dim());
    }
    if let Some(message) = first.message.as_ref().filter(|_| !matches!(first.state, State::Skipped | State::Running)) {
        _ = write!(text, "\n{:INDENT$}{}", "", hanging(&abridged(message), INDENT));
    }
    if let Some(next) = first.next.as_ref().filter(|_| first.state != State::Waiting && first.state != State::Running) {
        _ = write!(text, "\n{:INDENT$}{} {}", "", style("next:").cyan().bold(), printable(next));
    }
    text + "\n"
}

/// The start of a message says what happened, and the end of any output says why.
fn abridged(message: &str) -> String {
    let lines: Vec<_> = message.lines().collect();
    if lines.len() <= MOST_LINES {
        return message.to_owned();
    }
    [&lines[..MOST_LINES / 3], &["…"], &lines[lines.len() - MOST_LINES * 2 / 3..]].concat().join("\n")
}
