//! The morning report: first what needs you, then what is ready to land, then the cost.

use std::collections::BTreeMap;
use std::fmt::Write;

use console::style;
use espalier_core::outcome::Reason;
use espalier_core::progress::{Entry, State};
use espalier_core::text::{abridged, count, printable, some_of};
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
    let mut plans: Vec<_> = report.plans.iter().collect();
    plans.sort_by_key(|plan| {
        if plan.trouble.is_some() { Some(0) } else { plan.tasks.iter().map(urgency).min().or(Some(u8::MAX)) }
    });
    let is_history = |plan: &&PlanReport| {
        report.plans.len() > 1
            && !plan.running
            && plan.trouble.is_none()
            && plan.tasks.iter().all(|it| it.next.is_none())
    };
    let (past, present): (Vec<_>, Vec<_>) = plans.into_iter().partition(is_history);
    let mut text: String = present.into_iter().map(plan).collect();
    if !past.is_empty() {
        let names: Vec<_> = past.iter().map(|plan| &plan.plan).collect();
        _ = writeln!(text, "\nNothing is left to do for {}.", some_of(&names, 5));
    }
    let usage: Usage = report.plans.iter().map(|plan| plan.usage).sum();
    let cost = if usage == Usage::default() { String::new() } else { format!(" Agents used {usage}.") };
    let done = report.tasks().filter(|entry| entry.state.is_done()).count();
    text + &format!("\n{done} of {} done.{cost}\n", count(report.tasks().count(), "task"))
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
    text
}

fn needs_person(entry: &Entry) -> bool {
    entry.reason == Some(Reason::NeedsPerson)
}

fn urgency(entry: &Entry) -> u8 {
    match entry.state {
        State::Running if needs_person(entry) => 0,
        State::Quarantined | State::Blocked => 0,
        State::Cancelled => 1,
        State::Verified => 2,
        State::Running | State::Draining => 3,
        State::Ready => 4,
        State::Waiting => 5,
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
    let is_busy = first.state == State::Running && !needs_person(first);
    if let Some(message) = first.message.as_ref().filter(|_| first.state != State::Skipped && !is_busy) {
        _ = write!(text, "\n{:INDENT$}{}", "", hanging(&abridged(message, MOST_LINES), INDENT));
    }
    if let Some(next) = first.next.as_ref().filter(|_| first.state != State::Waiting && !is_busy) {
        _ = write!(text, "\n{:INDENT$}{} {}", "", style("next:").cyan().bold(), printable(next));
        if let Some((retry, _)) = next.split_once(" --allow ") {
            _ = write!(text, "\n{:INDENT$}or, if that edit is not meant: {} --note '…'", "", printable(retry));
        }
    }
    text + "\n"
}
