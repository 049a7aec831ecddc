//! The variables, programs and files around an agent's CLI.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::{Env, Turn};

const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

/// The operator's proxy variables, and those whose names start with one of `prefixes`.
pub fn pass_through(operator: &Env, prefixes: &[&str]) -> Env {
    let wanted =
        |name: &str| PROXIES.contains(&&*name.to_uppercase()) || prefixes.iter().any(|prefix| name.starts_with(prefix));
    operator
        .iter()
        .filter(|(name, _)| name.to_str().is_some_and(wanted))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

pub fn variable(env: &Env, name: &str) -> Option<PathBuf> {
    env.get(std::ffi::OsStr::new(name)).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub fn on_path(program: &str, package: &str, operator: &Env) -> Result<(), String> {
    let found = which::which_in(program, variable(operator, "PATH"), "/");
    found.map(drop).map_err(|_| {
        format!("`{program}` is not on PATH; install it with `npm install -g {package}`, or choose another `agent`")
    })
}

/// The turn's temporary folder.
pub fn scratch(turn: &Turn) -> PathBuf {
    variable(&turn.launch.env, "TMPDIR").unwrap_or_else(std::env::temp_dir)
}

/// A file for the model's shell to read before each command, which unsets the CLI's keys if `condition` holds.
pub fn withholding(turn: &Turn, condition: &str) -> io::Result<PathBuf> {
    let mut preamble = tempfile::NamedTempFile::new_in(scratch(turn))?;
    turn.withheld.iter().try_for_each(|name| writeln!(preamble, "if {condition}; then unset {name}; fi"))?;
    Ok(preamble.keep()?.1)
}

/// Opens a file that an agent could have replaced with a link or a pipe.
pub fn open_plain(path: &Path) -> Option<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    file.metadata().ok()?.is_file().then_some(file)
}
