use std::path::PathBuf;

use espalier_core::plan::schema::MOST_JOBS;
use espalier_core::progress::State;
use espalier_engine::{LandOptions, PlanFile, Project, Report, Result, RunOptions};

use super::{Exit, Session, is_landed};
use crate::signals;
use crate::ui::progress::Display;

#[derive(clap::Args)]
pub struct Args {
    /// The plan file
    #[arg(default_value = "plan.yaml")]
    plan: PathBuf,
    /// Run only these tasks, and what they need
    #[arg(value_name = "TASK")]
    tasks: Vec<String>,
    #[command(flatten)]
    jobs: Jobs,
    /// Land what passes on the current branch
    #[arg(long)]
    land: bool,
    #[command(flatten)]
    console: super::console::Beside,
    #[command(flatten)]
    cluster: super::cluster::Flags,
}

#[derive(clap::Args)]
pub struct Jobs {
    /// How many tasks run at once [default: the file's `jobs`, or 4]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST_JOBS.into()))]
    jobs: Option<u32>,
}

impl Jobs {
    pub fn get(&self) -> Option<usize> {
        self.jobs.map(|jobs| jobs as usize)
    }
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let project = super::project()?;
    let file = PlanFile::load(&project, &args.plan)?;
    let project = project.with_cluster(args.cluster.connect()?);
    args.console.around(session, || {
        let report = run_plan(&project, &file, args.tasks, args.jobs.get(), args.land)?;
        Ok(session.conclude(&report, if args.land { is_landed } else { State::is_done }))
    })
}

pub fn run_plan(
    project: &Project,
    file: &PlanFile,
    tasks: Vec<String>,
    jobs: Option<usize>,
    land: bool,
) -> Result<Report> {
    let options = RunOptions { tasks, jobs, interrupt: signals::interrupt() };
    let mut display = Display::new();
    let report = display.follow(espalier_engine::run_plan(project, file, options.clone()))?;
    if !land || report.interrupted {
        return Ok(report);
    }
    // The user may have switched branches during the run.
    let onto = report.plans.first().map(|plan| plan.target.clone()).filter(|target| target != "HEAD");
    let options = LandOptions { onto, tasks: options.tasks, as_pull_request: false, interrupt: options.interrupt };
    Ok(report.followed_by(espalier_engine::land(project, Some(file), &options, &mut |event| display.show(event))?))
}
