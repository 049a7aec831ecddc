use std::path::{Path, PathBuf};

use espalier_core::plan::schema::MOST_JOBS;
use espalier_core::progress::State;
use espalier_engine::{LandOptions, PlanFile, Project, Report, Result, RunOptions};

use super::{Exit, Session, is_landed};
use crate::signals;
use crate::ui::progress::Display;

#[derive(clap::Args)]
pub struct Args {
    /// The plan file
    plan: PathBuf,
    /// Run only these tasks, and what they need
    #[arg(value_name = "TASK")]
    tasks: Vec<String>,
    /// How many tasks run at once [default: the plan's `jobs`, or 4]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST_JOBS.into()))]
    jobs: Option<u32>,
    /// Land what passes on the current branch
    #[arg(long)]
    land: bool,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let project = Project::open(Path::new("."))?;
    let file = PlanFile::load(&project, &args.plan)?;
    let report = run_plan(&project, &file, args.tasks, args.jobs, args.land)?;
    Ok(session.conclude(&report, if args.land { is_landed } else { State::is_done }))
}

pub fn run_plan(
    project: &Project,
    file: &PlanFile,
    tasks: Vec<String>,
    jobs: Option<u32>,
    land: bool,
) -> Result<Report> {
    let options = RunOptions { tasks, jobs: jobs.map(|jobs| jobs as usize), interrupt: signals::interrupt() };
    let mut display = Display::new();
    let report = espalier_engine::run(project, file, &options, &mut |event| display.show(event))?;
    if !land || report.interrupted {
        return Ok(report);
    }
    // The user may have switched branches during the run.
    let onto = report.plans.first().map(|plan| plan.target.clone()).filter(|target| target != "HEAD");
    let options = LandOptions { onto, tasks: options.tasks, interrupt: options.interrupt };
    espalier_engine::land(project, Some(file), &options, &mut |event| display.show(event))
}
