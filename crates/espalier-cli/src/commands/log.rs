use console::style;
use espalier_core::text::printable;
use espalier_engine::Result;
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
    /// Keep printing until the task is settled or its run ends
    #[arg(short, long)]
    follow: bool,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let (project, file) = session.open(args.of.plan.as_deref())?;
    let mut attempts: Vec<(u32, String)> = Vec::new();
    espalier_engine::transcript(&project, file.as_ref(), &args.of.task, args.follow, &mut |attempt, lines| {
        if args.attempt.is_some_and(|wanted| wanted != attempt) {
            return true;
        }
        let is_next = attempts.last().is_none_or(|(last, _)| *last != attempt);
        attempts.extend(is_next.then(|| (attempt, String::new())));
        match attempts.last_mut().filter(|_| session.json) {
            Some((_, text)) => text.push_str(lines),
            None => {
                return ui::try_print(
                    &(if is_next && attempts.len() > 1 { "\n" } else { "" }.to_owned() + &render(lines)),
                );
            }
        }
        true
    })?;
    if attempts.is_empty() {
        ui::hint(&format!(
            "There is no such transcript of `{}`: it has not run, or was cleaned.",
            printable(&args.of.task)
        ));
    }
    if session.json {
        let attempts: Vec<_> =
            attempts.iter().map(|(attempt, text)| json!({"attempt": attempt, "transcript": text})).collect();
        ui::print_json(&json!({"id": args.of.task, "attempts": attempts}));
    }
    Ok(Exit::Success)
}

fn render(lines: &str) -> String {
    let line = |line: &str| {
        if line.starts_with("── ") { format!("{}\n", style(line).cyan()) } else { format!("{line}\n") }
    };
    // Tests print in colour, which would otherwise show as escapes.
    printable(&console::strip_ansi_codes(lines)).lines().map(line).collect()
}
