//! Checks that this machine is fit for an unattended run.

use std::path::Path;
use std::time::Duration;

use espalier_agents::{Env, Login};
use espalier_core::text::headline;
use espalier_process::{Command, Ending, Stream, sandbox_on_offer};
use serde::Serialize;

use crate::ledger::Ledger;
use crate::project::espalier_home;
use crate::shop::base_env;
use crate::{Error, PlanFile, Project};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub name: String,
    pub health: Health,
    pub message: String,
}

type Diagnosis = (Health, String);

fn problem(error: &Error) -> Diagnosis {
    (Health::Problem, format!("{error}; {}", error.next_step()))
}

/// Looks at the machine, and at the repository that holds `folder` if there is one.
pub fn doctor(folder: &Path) -> Vec<Finding> {
    let env: Env = std::env::vars_os().collect();
    let mut findings = vec![("git".to_owned(), git()), ("repository".to_owned(), repository(folder))];
    findings.extend([("sandbox".to_owned(), sandbox()), ("workspaces".to_owned(), workspaces(&env))]);
    findings.extend(espalier_agents::roster(&Default::default()).into_iter().map(|(name, agent)| {
        let diagnosis = cli(&name, &*agent, &env);
        (name, diagnosis)
    }));
    findings.push(("tmux".to_owned(), tmux(&env)));
    findings.into_iter().map(|(name, (health, message))| Finding { name, health, message }).collect()
}

fn version(program: &str, flag: &str, launch: Command) -> Result<String, String> {
    let mut printed = Vec::new();
    let ask = Command { argv: vec![program.into(), flag.into()], ..launch };
    let exit = ask.run(b"", &mut |stream, bytes: &[u8]| printed.extend(bytes.iter().filter(|_| stream == Stream::Out)));
    match exit.map_err(|error| format!("cannot be started: {error}"))?.ending {
        Ending::Exited(0) => Ok(headline(&String::from_utf8_lossy(&printed), 80)),
        ending => Err(format!("{flag} {ending}")),
    }
}

fn launch() -> Command {
    Command::as_operator("/".into(), Duration::from_secs(30))
}

fn git() -> Diagnosis {
    const OLDEST: [u32; 2] = [2, 36];
    match version("git", "--version", launch()) {
        Ok(said) if said.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok()).ge(OLDEST) => (Health::Ok, said),
        Ok(said) => (
            Health::Warning,
            format!(
                "{said} is older than {}.{}, so a landing may not survive a power cut; upgrade it",
                OLDEST[0], OLDEST[1]
            ),
        ),
        Err(why) => (Health::Problem, format!("git {why}; install it, and put it on PATH")),
    }
}

/// Few plans need it, so its absence is no warning.
fn tmux(operator: &Env) -> Diagnosis {
    const OLDEST: [u32; 2] = [3, 2];
    if which::which_in("tmux", operator.get(std::ffi::OsStr::new("PATH")), "/").is_err() {
        return (Health::Ok, "`tmux` is not on PATH; only agents with `tmux` need it".to_owned());
    }
    let is_recent = |said: &str| said.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u32>).ge(OLDEST);
    match version("tmux", "-V", launch()) {
        Ok(said) if is_recent(&said) => (Health::Ok, said),
        Ok(said) => (Health::Warning, format!("{said} is too old for agents with `tmux`; install 3.2 or later")),
        Err(why) => (Health::Warning, format!("tmux {why}; install it again")),
    }
}

fn repository(folder: &Path) -> Diagnosis {
    let project = match Project::open(folder) {
        Ok(project) => project,
        Err(error) if error.to_string().starts_with("cannot open a git repository") => {
            return (Health::Warning, problem(&error).1);
        }
        Err(error) => return problem(&error),
    };
    let settings = project.checkout().join("espalier.yaml");
    let loaded = if settings.exists() { PlanFile::load(&project, &settings).map(drop) } else { Ok(()) };
    match loaded.and_then(|()| Ledger::open(&project)) {
        Ok(ledger) => ledger.warning.map_or_else(
            || (Health::Ok, project.checkout().display().to_string()),
            |warning| (Health::Warning, warning),
        ),
        Err(error) => problem(&error),
    }
}

fn sandbox() -> Diagnosis {
    match sandbox_on_offer() {
        Some(name) => (Health::Ok, name.to_owned()),
        None => (
            Health::Warning,
            "none, so work can write outside its workspace; use Linux 5.19 or later with Landlock, or a container"
                .to_owned(),
        ),
    }
}

fn workspaces(env: &Env) -> Diagnosis {
    let home = match espalier_home() {
        Ok(home) => home,
        Err(error) => return problem(&error),
    };
    let usable = std::fs::create_dir_all(&home).and_then(|()| {
        Ok(rustix::fs::access(&home, rustix::fs::Access::WRITE_OK).and_then(|()| rustix::fs::statvfs(&home))?)
    });
    match usable.map(|disk| disk.f_bavail as f64 * disk.f_frsize as f64 / 1e9) {
        Ok(free) if free >= 2.0 => match crate::trim::chosen_limit(env) {
            Ok(_) => (Health::Ok, format!("{}, with {free:.0} GB free", home.display())),
            Err(why) => (Health::Warning, why),
        },
        Ok(free) => (
            Health::Warning,
            format!(
                "{} has only {free:.1} GB free; run `espalier clean`, or move it with ESPALIER_HOME",
                home.display()
            ),
        ),
        Err(error) => (
            Health::Problem,
            format!("cannot write {}: {error}; set ESPALIER_HOME to a folder that you can", home.display()),
        ),
    }
}

/// Asks in the environment that the agent would have, where a login may look different.
fn cli(name: &str, agent: &dyn espalier_agents::Agent, operator: &Env) -> Diagnosis {
    if let Err(lack) = agent.find(operator) {
        return (Health::Warning, lack);
    }
    let launch =
        Command { env: base_env(operator).into_iter().chain(agent.footprint(operator).env).collect(), ..launch() };
    match (version(name, "--version", launch.clone()), agent.login(launch)) {
        (Err(why), _) => (Health::Problem, format!("{name} {why}; install it again")),
        (Ok(version), Login::SignedIn) => (Health::Ok, format!("{version}, signed in")),
        (Ok(_), Login::SignedOut(fix)) => (Health::Problem, fix),
        (Ok(version), Login::Unknown) => (
            Health::Warning,
            format!("{version}, with no login that it can confirm; unless it uses a provider's key, sign in to it"),
        ),
    }
}
