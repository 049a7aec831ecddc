use std::path::PathBuf;

use espalier_engine::{LandOptions, Result};

use super::{Exit, Session, is_landed};
use crate::signals;
use crate::ui::progress::Display;

#[derive(clap::Args)]
pub struct Args {
    /// The plan file, or a task of the latest plan that has it [default: every plan with verified tasks]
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

pub fn run(session: &Session, mut args: Args) -> Result<Exit> {
    let is_a_task = |path: &mut PathBuf| !path.exists() && path.extension().is_none();
    let task = args.plan.take_if(is_a_task).map(|id| id.to_string_lossy().into_owned());
    let (project, mut file) = session.open(args.plan.as_deref())?;
    if let Some(id) = task {
        file = Some(espalier_engine::plan_with(&project, &id)?);
        args.tasks.push(id);
    }
    let options =
        LandOptions { onto: args.onto, tasks: args.tasks, as_pull_request: args.pr, interrupt: signals::interrupt() };
    let mut display = Display::new();
    let report = espalier_engine::land(&project, file.as_ref(), &options, &mut |event| display.show(event))?;
    drop(display);
    let are_proposed = args.pr
        && report.tasks().all(|task| is_landed(task.state) || task.pull_request.is_some() && task.reason.is_none());
    Ok(session.conclude(&report, |state| are_proposed || is_landed(state)))
}
