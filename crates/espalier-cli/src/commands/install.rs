use std::collections::BTreeSet;
use std::path::Path;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use console::style;
use espalier_core::text::printable;
use espalier_engine::{Error, Result};
use espalier_kit::{Action, Agent, Report, Scope};

use super::{Exit, Session};

#[derive(clap::Args)]
pub struct Args {
    /// Work on your own settings, for every project, instead of this repository's
    #[arg(long)]
    user: bool,
    /// Which agent CLIs, with commas between [default: those that have the kit, or else those in use]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = agent_parser())]
    agent: Vec<Agent>,
    /// Only show the diff
    #[arg(short = 'n', long)]
    dry_run: bool,
}

fn agent_parser() -> impl TypedValueParser<Value = Agent> {
    let named = |name: String| Agent::ALL.into_iter().find(|agent| agent.name() == name).ok_or("no such agent");
    PossibleValuesParser::new(Agent::ALL.map(Agent::name)).try_map(named)
}

pub fn install(session: &Session, args: Args) -> Result<Exit> {
    run(session, args, espalier_kit::install)
}

pub fn uninstall(session: &Session, args: Args) -> Result<Exit> {
    run(session, args, espalier_kit::uninstall)
}

fn run(session: &Session, args: Args, job: fn(&Scope, &[Agent], bool) -> espalier_kit::Result<Report>) -> Result<Exit> {
    let scope = if args.user { Scope::user() } else { Scope::repository(Path::new(".")) };
    let report = scope.and_then(|scope| job(&scope, &args.agent, args.dry_run)).map_err(from_kit)?;
    session.print(&report, render);
    Ok(Exit::Success)
}

pub fn from_kit(error: espalier_kit::Error) -> Error {
    match error {
        espalier_kit::Error::Refused { why, fix } => Error::Usage { why, fix },
        espalier_kit::Error::Failed(why) => Error::System(why),
    }
}

fn render(report: &Report) -> String {
    let mut text = String::new();
    if report.dry_run {
        text.extend(report.changes.iter().map(|change| paint(&change.diff) + "\n"));
    }
    for change in &report.changes {
        let verb = match change.action {
            Action::Create => style("create").green(),
            Action::Update => style("update").cyan(),
            Action::Remove => style("remove").red(),
        };
        text += &format!("  {verb}  {}\n", printable(&change.path));
    }
    for kept in &report.kept {
        text += &format!("  {}    {}: {}\n", style("keep").yellow(), printable(&kept.path), kept.why);
    }
    if !text.is_empty() {
        text.push('\n');
    }
    text += &format!("{}\n", printable(&conclusion(report)));
    if let Some(characters) = report.context {
        text += &format!("It adds {characters} characters to every turn's context.\n");
    }
    text.extend(report.notes.iter().map(|note| format!("{}\n", printable(note))));
    text
}

fn conclusion(Report { root, agents, changes, dry_run, .. }: &Report) -> String {
    let names = |agents: &BTreeSet<Agent>| agents.iter().map(|agent| agent.name()).collect::<Vec<_>>().join(", ");
    match (agents.is_empty(), changes.is_empty(), dry_run) {
        (true, true, _) => format!("The kit is not installed in {root}."),
        (true, false, true) => format!("Nothing was changed. This would remove the kit from {root}."),
        (true, false, false) => format!("The kit is removed from {root}."),
        (false, true, _) => format!("Nothing to change: {root} has the kit for {}.", names(agents)),
        (false, false, true) => format!("Nothing was changed. {root} would have the kit for {}.", names(agents)),
        (false, false, false) => format!("{root} now has the kit for {}.", names(agents)),
    }
}

fn paint(diff: &str) -> String {
    let painted = |line: &str| match line.chars().next() {
        Some('+') => format!("{}\n", style(line).green()),
        Some('-') => format!("{}\n", style(line).red()),
        _ => format!("{line}\n"),
    };
    printable(diff).lines().map(painted).collect()
}
