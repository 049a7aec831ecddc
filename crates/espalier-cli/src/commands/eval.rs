use std::path::PathBuf;

use espalier_engine::{EvalOptions, Experiment, PlanFile, Result};

use super::run::Jobs;
use super::{Exit, Session};
use crate::ui::figures;
use crate::ui::progress::Display;
use crate::{signals, ui};

#[derive(clap::Args)]
pub struct Args {
    /// The plan whose tasks are the cases; with --from-history it may be a workflow
    plan: PathBuf,
    /// A YAML file with any of agent, proof, attempts, before and after; an empty one is the plan as it is
    #[arg(long = "variant", value_name = "FILE", required = true, num_args = 1..)]
    variants: Vec<PathBuf>,
    /// How often each case is tried under each variant
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    trials: u32,
    /// Take the cases from past receipts, each on the base that it had
    #[arg(long)]
    from_history: bool,
    /// Try only these tasks
    #[arg(long = "task", value_name = "ID", num_args = 1..)]
    tasks: Vec<String>,
    /// Discard this experiment's trials, and start again from the current commit
    #[arg(long)]
    fresh: bool,
    /// Only say what would run, and the most that it may spend
    #[arg(short = 'n', long)]
    dry_run: bool,
    #[command(flatten)]
    jobs: Jobs,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let project = super::project()?;
    let file = PlanFile::load(&project, &args.plan)?;
    let Args { variants, trials, from_history, tasks, fresh, .. } = args;
    let options = EvalOptions { variants, trials, from_history, tasks, fresh, jobs: args.jobs.get() };
    let experiment = Experiment::prepare(&project, &file, &options)?;
    if args.dry_run {
        session.print(&experiment.outlook, |it| figures::outlook(it) + &figures::left_out(&it.left_out));
        return Ok(Exit::Success);
    }
    ui::hint(figures::outlook(&experiment.outlook).trim_end());
    let mut display = Display::new();
    let (evaluation, interrupted) = experiment.run(&signals::interrupt(), &mut |event| display.show(event))?;
    drop(display);
    session.print(&evaluation, figures::evaluation);
    Ok(if interrupted { Exit::Interrupted } else { Exit::of(evaluation.is_complete()) })
}
