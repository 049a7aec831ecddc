//! One file a command.

mod attach;
mod check;
mod clean;
mod cluster;
mod completions;
mod console;
mod demo;
mod doctor;
mod eval;
mod events;
mod init;
mod install;
mod land;
mod log;
mod man;
mod mcp;
mod one_task;
mod orders;
mod proof;
mod run;
mod schema;
mod show;
mod skill;
mod stats;
mod status;
mod stop;
mod tool;
mod verify;
mod watch;

use std::path::{Path, PathBuf};

use espalier_core::progress::State;
use espalier_engine::{Error, PlanFile, Project, Report, Result};

use crate::ui;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a small repository and run a plan in it, with no agent CLI and no key
    Demo(demo::Args),
    /// Look at this repository, and write espalier.yaml and a starter plan
    Init,
    /// Validate a plan or a workflow, and print its order and judges
    #[command(after_help = examples(&["check plan.yaml --baseline", "check plan.yaml --graph > plan.mmd"]))]
    Check(check::Args),
    /// Run a plan until nothing can move; running it again continues
    #[command(after_help = examples(&["run plan.yaml --jobs 8 --land", "run plan.yaml export"]))]
    Run(run::Args),
    /// Run one task, with no plan file
    #[command(after_help = examples(&["do 'Fix the crash on empty input' --oracle 'pytest tests/test_empty.py' --land"]))]
    Do(one_task::Args),
    /// Keep agents working on what a tracker or a command reports
    #[command(after_help = examples(&["watch WORKFLOW.md --dry-run", "watch WORKFLOW.md"]))]
    Watch(watch::Args),
    /// Report what needs you, what is ready to land, and the cost
    Status(status::Args),
    /// Print one task's receipt, or why it has none
    #[command(after_help = examples(&["show export --diff"]))]
    Show(show::Args),
    /// Print one task's transcript
    #[command(after_help = examples(&["log export --follow"]))]
    Log(log::Args),
    /// Serve the web console: the plan as a live graph, transcripts, receipts and past runs
    #[command(after_help = examples(&["console --port 7000", "run plan.yaml --console"]))]
    Console(console::Args),
    /// Watch an agent that runs in tmux, or step in
    #[command(after_help = examples(&["attach export"]))]
    Attach(TaskArgs),
    /// Print the event stream as JSON Lines
    Events(events::Args),
    /// Land verified tasks on the current branch
    #[command(after_help = examples(&["land", "land plan.yaml --pr"]))]
    Land(land::Args),
    /// Give a task fresh attempts, accept an edit, or take a fix made by hand
    #[command(after_help = examples(&["retry export --note 'Use the csv module.'", "retry export --allow tests/test_format.py", "retry export --from my-fix"]))]
    Retry(orders::Retry),
    /// Say that a task was done elsewhere, and release its dependents
    Skip(TaskArgs),
    /// Give up on a task; its work is kept
    Cancel(TaskArgs),
    /// Let running tasks finish, and start no more
    Stop(stop::Args),
    /// Check a published commit against its receipt
    #[command(after_help = examples(&["verify node/export --rerun"]))]
    Verify(verify::Args),
    /// Tell a better prompt or model from luck, by trying variants on the same tasks
    #[command(after_help = examples(&["eval plan.yaml --variant sonnet.yaml opus.yaml --trials 3", "eval WORKFLOW.md --from-history --variant now.yaml terse.yaml"]))]
    Eval(eval::Args),
    /// Report pass rates, costs and failures of past runs, by agent and model
    Stats(stats::Args),
    /// For agents: prove that work is done, step by step
    #[command(subcommand)]
    #[command(after_help = examples(&["proof start --oracle 'make check' --misfire 'Only ASCII is handled.'", "proof run --conditions 'clean build'", "proof break --conditions 'Greek input' -- sh try-greek.sh", "proof verdict --unchecked 'Windows.'"]))]
    Proof(proof::Step),
    /// For agents: call one of this attempt's tools
    #[command(after_help = examples(&["tool comment '{\"body\": \"Looking into it.\"}'"]))]
    Tool(tool::Args),
    /// For agents: serve the proof steps and this attempt's tools over MCP, on standard input and output
    Mcp,
    /// Give your own agent CLIs the proof loop: two skills, an index of rules and a hook
    Install(install::Args),
    /// Take out what `install` added, and keep what you edited
    Uninstall(install::Args),
    /// Build a skill from its manifest
    #[command(subcommand)]
    Skill(skill::Command),
    /// Take attempts from a cluster
    Worker(cluster::Args),
    /// Check git, the sandbox, the agent CLIs and their logins
    Doctor,
    /// Remove idle workspaces, and what landed tasks left behind
    Clean(clean::Args),
    /// Print the JSON Schema of plans
    Schema(schema::Args),
    /// Print completions for a shell
    #[command(after_help = examples(&["completions bash > ~/.local/share/bash-completion/completions/espalier"]))]
    Completions(completions::Args),
    /// Write the man pages into a folder
    #[command(after_help = examples(&["man ~/.local/share/man/man1"]))]
    Man(man::Args),
}

fn examples(arguments: &[&str]) -> String {
    arguments.iter().fold("Examples:".to_owned(), |text, arguments| format!("{text}\n  espalier {arguments}"))
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Exit> {
        match self {
            Self::Demo(args) => demo::run(session, args),
            Self::Init => init::run(session),
            Self::Completions(args) => Ok(completions::run(args)),
            Self::Man(args) => man::run(args),
            Self::Check(args) => check::run(session, args),
            Self::Run(args) => run::run(session, args),
            Self::Do(args) => one_task::run(session, args),
            Self::Watch(args) => watch::run(session, args),
            Self::Proof(step) => proof::run(session, step),
            Self::Tool(args) => tool::run(session, args),
            Self::Mcp => mcp::run(),
            Self::Status(args) => status::run(session, args),
            Self::Show(args) => show::run(session, args),
            Self::Log(args) => log::run(session, args),
            Self::Console(args) => console::run(session, args),
            Self::Attach(args) => attach::run(session, args),
            Self::Events(args) => events::run(session, args),
            Self::Land(args) => land::run(session, args),
            Self::Retry(args) => orders::retry(session, args),
            Self::Skip(args) => orders::skip(session, args),
            Self::Cancel(args) => orders::cancel(session, args),
            Self::Stop(args) => stop::run(session, args),
            Self::Verify(args) => verify::run(session, args),
            Self::Eval(args) => eval::run(session, args),
            Self::Stats(args) => stats::run(session, args),
            Self::Install(args) => install::install(session, args),
            Self::Uninstall(args) => install::uninstall(session, args),
            Self::Skill(command) => skill::run(session, command),
            Self::Worker(args) => cluster::run(args),
            Self::Doctor => Ok(doctor::run(session)),
            Self::Clean(args) => clean::run(session, args),
            Self::Schema(args) => Ok(schema::run(args)),
        }
    }
}

/// Names one task.
#[derive(clap::Args)]
pub struct TaskArgs {
    /// The task's id
    task: String,
    /// The plan that has it [default: the latest that does]
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Success = 0,
    Unfinished = 1,
    BadUsage = 2,
    AlreadyRunning = 3,
    Interrupted = 130,
}

impl Exit {
    pub fn of(success: bool) -> Self {
        if success { Self::Success } else { Self::Unfinished }
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error {
            Error::Invalid(_) | Error::Usage { .. } => Self::BadUsage,
            Error::AlreadyRunning { .. } => Self::AlreadyRunning,
            Error::System(_) => Self::Unfinished,
        }
    }
}

/// The repository here.
fn project() -> Result<Project> {
    let services = espalier_sources::services().into_iter();
    Ok(services.fold(Project::open(Path::new("."))?, |project, (name, service)| project.with_service(name, service)))
}

pub struct Session {
    pub json: bool,
}

impl Session {
    /// The repository here, and the plan at `path` if one is named.
    fn open(&self, path: Option<&Path>) -> Result<(Project, Option<PlanFile>)> {
        let project = project()?;
        let file = path.map(|path| PlanFile::load(&project, path)).transpose()?;
        Ok((project, file))
    }

    /// Prints `value` as JSON, or else as `text` puts it.
    fn print<T: serde::Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) {
        if self.json { ui::print_json(value) } else { ui::print(&text(value)) }
    }

    /// Prints a report. It is a success if every task has reached a state that is `good`.
    fn conclude(&self, report: &Report, good: impl Fn(State) -> bool) -> Exit {
        if self.json {
            ui::print_json(&report.to_json())
        } else {
            ui::print(&ui::report::render(report))
        }
        let is_good =
            report.tasks().all(|task| good(task.state)) && report.plans.iter().all(|plan| plan.trouble.is_none());
        if report.interrupted { Exit::Interrupted } else { Exit::of(is_good) }
    }
}

fn is_landed(state: State) -> bool {
    matches!(state, State::Landed | State::Skipped)
}
