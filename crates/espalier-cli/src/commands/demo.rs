use std::path::{Path, PathBuf};

use console::style;
use espalier_core::progress::State;
use espalier_core::text::{printable, shell_word};
use espalier_engine::{Error, PlanFile, Project, Result};

use super::run::run_plan;
use super::{Exit, Session};
use crate::ui;

macro_rules! files {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("../../demo/", $path)))),*] };
}

const FILES: [(&str, &str); 7] =
    files!["README.md", "plan.yaml", "agent.sh", "text.sh", "checks/slug.sh", "checks/words.sh", "checks/median.sh"];

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder [default: a new one among the temporary files]
    dir: Option<PathBuf>,
    #[command(flatten)]
    console: super::console::Beside,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let dir = enter_empty_folder(args.dir)?;
    let project = Project::create(&dir, &FILES)?;
    args.console.around(session, || play(session, &project, &dir))
}

fn play(session: &Session, project: &Project, dir: &Path) -> Result<Exit> {
    ui::hint(&format!(
        "Made a small repository in {}. Its agents are scripted; all else is real.",
        printable(&dir.to_string_lossy())
    ));
    let report = run_plan(project, &PlanFile::load(project, Path::new("plan.yaml"))?, Vec::new(), None, true)?;
    let exit = session.conclude(&report, |state| matches!(state, State::Landed | State::Quarantined | State::Waiting));
    let as_scripted = report.tasks().filter(|task| task.state == State::Landed).count() == 3;
    if exit == Exit::Success && as_scripted && !session.json {
        ui::print(&what_next(dir));
    }
    Ok(if exit == Exit::Success { Exit::of(as_scripted) } else { exit })
}

fn enter_empty_folder(chosen: Option<PathBuf>) -> Result<PathBuf> {
    let unusable =
        |why: String| Error::usage(format!("cannot make the demo: {why}"), "name a folder that is new or empty");
    let made = match chosen {
        Some(dir) if dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) => {
            return Err(unusable(format!("{} is not empty", dir.display())));
        }
        Some(dir) => std::fs::create_dir_all(&dir).map(|()| dir),
        None => tempfile::Builder::new().prefix("espalier-demo-").tempdir().map(tempfile::TempDir::keep),
    };
    made.and_then(std::env::set_current_dir)
        .and_then(|()| std::env::current_dir())
        .map_err(|error| unusable(error.to_string()))
}

fn what_next(dir: &Path) -> String {
    // Under `cargo run` the program is not on PATH yet.
    let program =
        std::env::current_exe().ok().filter(|_| std::env::args().next().is_some_and(|name| name.contains('/')));
    let alias = program
        .map(|program| format!("  alias espalier={}\n", shell_word(&program.to_string_lossy())))
        .unwrap_or_default();
    format!(
        "
{}
`words` failed once, was told why, and passed. The agent for `median` edited its own check, so it
was quarantined and `summary` waits. The rest has landed on main.

{}
{alias}  cd {}
  git log --stat                     one commit for each landed task
  espalier show words                its receipt, with what was not checked
  espalier show median --diff        the edit that was caught
  espalier retry median --note 'Fix median() itself.'
  espalier run plan.yaml --land      finish the plan
",
        style("What happened").bold(),
        style("What to try").bold(),
        printable(&shell_word(&dir.to_string_lossy())),
    )
}
