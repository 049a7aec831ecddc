use std::path::PathBuf;

use espalier_engine::{LandOptions, Result};

use super::{Exit, Session, is_landed};
use crate::signals;
use crate::ui::progress::Display;

#[derive(clap::Args)]
pub struct Args {
    /// The plan file [default: every plan with verified tasks]
    plan: Option<PathBuf>,
    /// Land only these tasks, and what they need
    #[arg(value_name = "TASK")]
    tasks: Vec<String>,
    /// Land on this branch instead
    #[arg(long, value_name = "BRANCH")]
    onto: Option<String>,
    /// Open a pull request for the forge's branch of that name, and move no branch here
    #[arg(long)]
    pr: bool,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let (project, file) = session.open(args.plan.as_deref())?;
    let options =
        LandOptions { onto: args.onto, tasks: args.tasks, as_pull_request: args.pr, interrupt: signals::interrupt() };
    let mut display = Display::new();
    let report = espalier_engine::land(&project, file.as_ref(), &options, &mut |event| display.show(event))?;
    drop(display);
    let are_proposed = args.pr
        && report.tasks().all(|task| is_landed(task.state) || task.pull_request.is_some() && task.reason.is_none());
    Ok(session.conclude(&report, |state| are_proposed || is_landed(state)))
}
