use espalier_engine::Result;

use super::{Exit, Session, TaskArgs};
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    of: TaskArgs,
    /// Also print its change
    #[arg(long)]
    diff: bool,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let (project, file) = session.open(args.of.plan.as_deref())?;
    session.print(&espalier_engine::show(&project, file.as_ref(), &args.of.task, args.diff)?, ui::receipt::render);
    Ok(Exit::Success)
}
