use console::style;
use espalier_core::text::printable;
use espalier_engine::{Error, Result};
use serde_json::json;

use super::{Exit, Session, TaskArgs};
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    of: TaskArgs,
    /// Only this attempt
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let (project, file) = session.open(args.of.plan.as_deref())?;
    let mut logs = espalier_engine::logs(&project, file.as_ref(), &args.of.task)?;
    logs.retain(|(attempt, _)| args.attempt.is_none_or(|wanted| wanted == *attempt));
    if logs.is_empty() {
        ui::hint(&format!(
            "There is no such transcript of `{}`: it has not run, or was cleaned.",
            printable(&args.of.task)
        ));
    }
    let mut attempts = Vec::new();
    for (attempt, path) in logs {
        let bytes =
            std::fs::read(&path).map_err(|error| Error::System(format!("cannot read {}: {error}", path.display())))?;
        let text = String::from_utf8_lossy(&bytes);
        if session.json {
            attempts.push(json!({"attempt": attempt, "transcript": text}));
            continue;
        }
        let line = |line: &str| {
            if line.starts_with("── ") { format!("{}\n", style(line).cyan()) } else { format!("{line}\n") }
        };
        // Tests print in colour, which would otherwise show as escapes.
        ui::print(&printable(&console::strip_ansi_codes(&text)).lines().map(line).collect::<String>());
        ui::print("\n");
    }
    if session.json {
        ui::print_json(&json!({"id": args.of.task, "attempts": attempts}));
    }
    Ok(Exit::Success)
}
