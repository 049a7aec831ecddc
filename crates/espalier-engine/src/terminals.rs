//! The agents that a person can join now. Each has a notice in the git directory, where no work can
//! read or write, and the notice holds only while its conductor has a lock on the file beside it.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use espalier_agents::Terminal;
use espalier_core::progress::{Progress, State};
use espalier_core::task::Task;
use espalier_core::text::shell_word;
use espalier_git::Context;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::project::paths_in;
use crate::{Error, Project, Result};

#[derive(Serialize, Deserialize)]
struct Posting {
    task: String,
    version: String,
    terminal: Terminal,
    waiting: Option<String>,
}

fn folder(project: &Project) -> PathBuf {
    project.repo.own_dir().join("terminals")
}

/// The conductor's side. The notice is taken down when this is dropped.
pub(crate) struct Notice<'a> {
    project: &'a Project,
    task: &'a Task,
    posted: Option<(NamedTempFile, Posting)>,
}

impl<'a> Notice<'a> {
    pub fn new(project: &'a Project, task: &'a Task) -> Self {
        Self { project, task, posted: None }
    }

    pub fn post(&mut self, terminal: &Terminal) -> io::Result<()> {
        self.take_down();
        fs::create_dir_all(folder(self.project))?;
        let lock = tempfile::Builder::new().prefix("").tempfile_in(folder(self.project))?;
        lock.as_file().lock()?;
        let (task, version) = (self.task.id.clone(), self.task.version().to_owned());
        self.posted = Some((lock, Posting { task, version, terminal: terminal.clone(), waiting: None }));
        self.wait(None)
    }

    pub fn wait(&mut self, why: Option<String>) -> io::Result<()> {
        let Some((lock, posting)) = &mut self.posted else { return Ok(()) };
        posting.waiting = why;
        let draft = lock.path().with_extension("draft");
        fs::write(&draft, serde_json::to_vec(posting)?)?;
        fs::rename(draft, lock.path().with_extension("json"))
    }

    fn take_down(&mut self) {
        _ = self.posted.take().map(|(lock, _)| fs::remove_file(lock.path().with_extension("json")));
    }
}

impl Drop for Notice<'_> {
    fn drop(&mut self) {
        self.take_down();
    }
}

fn holds(notice: &Path) -> bool {
    File::open(notice.with_extension("")).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

/// The notices that hold.
pub(crate) struct Terminals(Vec<(PathBuf, Posting)>);

impl Terminals {
    pub fn read(project: &Project) -> Self {
        let paths = paths_in(&folder(project)).into_iter();
        let mut found = Vec::new();
        for path in paths.filter(|path| path.extension().is_some_and(|it| it == "json")) {
            if !holds(&path) {
                _ = (fs::remove_file(&path), fs::remove_file(path.with_extension("")));
            } else if let Ok(posting) = serde_json::from_slice(&fs::read(&path).unwrap_or_default()) {
                found.push((path, posting));
            }
        }
        Self(found)
    }

    fn of(&self, task: &Task, progress: &Progress) -> Option<&(PathBuf, Posting)> {
        let is_current = |it: &Posting| it.version == task.version() || progress.state == State::Draining;
        self.0.iter().find(|(_, it)| it.task == task.id && is_current(it))
    }

    pub fn why_waiting(&self, task: &Task, progress: &Progress) -> Option<&str> {
        self.of(task, progress)?.1.waiting.as_deref()
    }

    /// Joins this process's terminal to the task's agent. Returns whether its turn goes on afterwards.
    pub fn attach(&self, project: &Project, task: &Task, progress: &Progress) -> Result<bool> {
        let id = &task.id;
        let Some((path, posting)) = self.of(task, progress) else {
            return Err(Error::usage(
                format!("`{id}` has no agent in tmux now"),
                format!("attach while an agent with `tmux` works on it, or read `espalier log {}`", shell_word(id)),
            ));
        };
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            return Err(Error::usage("`attach` needs a terminal", "run it in one, with no pipe; over ssh, pass -t"));
        }
        Ok(posting.terminal.attach(&project.env, &|| holds(path)).doing(|| format!("attach to `{id}`"))?)
    }
}
