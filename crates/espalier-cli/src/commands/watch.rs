use std::fmt::Write;
use std::path::PathBuf;

use console::style;
use espalier_core::progress::State;
use espalier_core::text::{count, printable};
use espalier_engine::{PlanFile, Preview, Result, WatchOptions};
use serde_json::json;

use super::run::Jobs;
use super::{Exit, Session, project};
use crate::ui::progress::Display;
use crate::{signals, ui};

#[derive(clap::Args)]
pub struct Args {
    /// The workflow: Markdown with front matter
    workflow: PathBuf,
    /// Observe once, and end when that work is done
    #[arg(long)]
    once: bool,
    /// Only show what would start, and its prompt
    #[arg(short = 'n', long, conflicts_with = "console")]
    dry_run: bool,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    console: super::console::Beside,
    #[command(flatten)]
    cluster: super::cluster::Flags,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let project = project()?;
    let file = PlanFile::load(&project, &args.workflow)?;
    if args.dry_run {
        let previews = espalier_engine::preview(&project, &file, &signals::interrupt())?;
        session.print(&json!({"tasks": previews}), |_| render(&previews));
        return Ok(Exit::Success);
    }
    let project = project.with_cluster(args.cluster.connect()?);
    let options = WatchOptions { once: args.once, jobs: args.jobs.get(), interrupt: signals::interrupt() };
    args.console.around(session, || {
        let report = Display::new().follow(espalier_engine::watch(&project, &file, options))?;
        Ok(session.conclude(&report, State::is_done))
    })
}

fn render(previews: &[Preview]) -> String {
    let mut text = String::new();
    for Preview { entry, would_start, prompt } in previews {
        let verdict =
            if *would_start { style("would start".to_owned()).green() } else { style(entry.state.to_string()) };
        let title = entry.title.as_ref().map(|title| format!(" ({title})")).unwrap_or_default();
        _ = writeln!(text, "{} {}{title}", verdict.bold(), printable(&entry.id));
        let rows = [
            ("version", entry.version.clone()),
            ("why", entry.message.clone().filter(|_| !would_start).unwrap_or_default()),
            ("prompt", prompt.clone().unwrap_or_default()),
        ];
        _ = writeln!(text, "{}", ui::rows(&rows, 2));
    }
    let starting = previews.iter().filter(|preview| preview.would_start).count();
    text + &format!("The source reports {}, and {starting} would start now.\n", count(previews.len(), "item"))
}
