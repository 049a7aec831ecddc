//! What a task is handed besides its files: variables and copies, and the secrets among them.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use bstr::ByteSlice;
use espalier_agents::{Env, Login};
use espalier_core::outcome::{Failure, Reason};
use espalier_core::secrets::{self, Secret};
use espalier_core::task::{AgentChoice, Task};
use espalier_core::version::digest_bytes;
use espalier_process::Command;

use super::Shop;
use crate::Project;
use crate::loose::{LooseFile, loose_files};

/// Who the user is, and where toolchains and certificates are. None of these is a secret.
const SAFE: [&str; 41] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "TZ",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "GOROOT",
    "GOPATH",
    "GOMODCACHE",
    "GOCACHE",
    "JAVA_HOME",
    "MAVEN_HOME",
    "GRADLE_USER_HOME",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "RBENV_ROOT",
    "NVM_DIR",
    "VOLTA_HOME",
    "PNPM_HOME",
    "BUN_INSTALL",
    "ASDF_DIR",
    "ASDF_DATA_DIR",
    "MISE_DATA_DIR",
    "DOTNET_ROOT",
    "SDKROOT",
    "DEVELOPER_DIR",
];

/// A login file also has short values under secret names, such as `"token_type": "Bearer"`.
const SHORTEST_TOKEN: usize = 16;

/// The safe part of the operator's environment.
pub fn base_env(operator: &Env) -> Env {
    let is_safe = |name: &OsStr| name.to_str().is_some_and(|name| SAFE.contains(&name) || name.starts_with("LC_"));
    let mut env: Env =
        operator.iter().filter(|(name, _)| is_safe(name)).map(|(name, value)| (name.clone(), value.clone())).collect();
    env.extend([("TERM", "dumb"), ("GIT_TERMINAL_PROMPT", "0")].map(|(name, value)| (name.into(), value.into())));
    env
}

/// The safe variables, with `espalier` first on PATH if that is the program that is running.
pub(super) fn work_env(project: &Project) -> Env {
    let mut env = base_env(&project.env);
    if let Some(program) = std::env::current_exe().ok().filter(|program| program.ends_with("espalier")) {
        let folder = project.home.join("bin").join(&digest_bytes(program.as_os_str().as_encoded_bytes())[..8]);
        // It fails if the link is there from an earlier run.
        _ = std::fs::create_dir_all(&folder)
            .and_then(|()| std::os::unix::fs::symlink(&program, folder.join("espalier")));
        let path = env.entry("PATH".into()).or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".into());
        *path = OsString::from_iter([folder.as_os_str(), ":".as_ref(), path]);
    }
    env
}

impl Shop<'_> {
    /// The variables that the plan asks for.
    pub(super) fn task_env(&self, task: &Task) -> Env {
        let value = |name: &String, set: &Option<String>| {
            set.as_ref().map(OsString::from).or_else(|| self.project.env.get(OsStr::new(name)).cloned())
        };
        task.surroundings.env.iter().filter_map(|(name, set)| Some((name.into(), value(name, set)?))).collect()
    }

    /// The agent's keys, but for any that the plan asks for itself.
    pub(super) fn withheld(&self, task: &Task, choice: &AgentChoice) -> Vec<String> {
        let names = self.footprint(choice).into_iter().flat_map(|footprint| footprint.env.keys());
        let keys = names.filter_map(|name| name.to_str()).filter(|name| secrets::is_secret_name(name));
        keys.filter(|name| !task.surroundings.env.contains_key(*name)).map(str::to_owned).collect()
    }

    /// What to do, if it is certain that `choice` would find no login when it works on `task`.
    pub fn signed_out(&self, task: &Task, choice: &AgentChoice) -> Option<String> {
        let (agent, footprint) = self.roster.get(&choice.name)?;
        let env = self.env.clone().into_iter().chain(footprint.env.clone()).chain(self.task_env(task)).collect();
        let launch = Command::as_operator(self.project.checkout().to_owned(), Duration::from_secs(30));
        if let Login::SignedOut(fix) = agent.login(Command { env, ..launch }) { Some(fix) } else { None }
    }

    pub(super) fn copies(&self, task: &Task) -> Result<Vec<LooseFile>, Failure> {
        let read = |path: &String| {
            loose_files(&self.project.checkout().join(path), path).map_err(|error| {
                Failure::of_plan(
                    Reason::Setup,
                    format!(
                        "`copy` cannot read {path} in the checkout: {error}.\nCreate it, or take it out of `copy`."
                    ),
                )
            })
        };
        Ok(task.surroundings.copy.iter().map(read).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    /// The secrets that `task` and its agents are handed.
    pub fn secrets(&self, task: &Task) -> Vec<Secret> {
        let own = self.task_env(task);
        let variables = own
            .iter()
            .chain(task.agents().filter_map(|choice| self.footprint(choice)).flat_map(|footprint| &footprint.env));
        let mut found: Vec<_> =
            variables.filter_map(|(name, value)| secrets::in_variable(name.to_str()?, value.to_str()?)).collect();
        for path in task.agents().filter_map(|choice| self.footprint(choice)?.login.as_ref()) {
            let tokens = secrets::in_file(&path.to_string_lossy(), &std::fs::read_to_string(path).unwrap_or_default());
            found.extend(tokens.into_iter().filter(|token| token.value.len() >= SHORTEST_TOKEN));
        }
        for file in self.copies(task).unwrap_or_default().iter().filter(|file| file.bytes.len() < 1 << 20) {
            found.extend(secrets::in_file(&file.path.to_str_lossy(), &file.bytes.to_str_lossy()));
        }
        found
    }
}
