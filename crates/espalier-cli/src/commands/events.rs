use std::io::Write;

use espalier_engine::Result;

use super::{Exit, Session};

#[derive(clap::Args)]
pub struct Args {
    /// Only the events of this task
    task: Option<String>,
    /// Keep printing for as long as a plan is running
    #[arg(short, long)]
    follow: bool,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let (project, _) = session.open(None)?;
    let mut out = std::io::stdout().lock();
    espalier_engine::events(&project, args.task.as_deref(), args.follow, &mut |json| {
        writeln!(out, "{}", crate::ui::inert_json(json)).is_ok()
    })?;
    Ok(Exit::Success)
}
