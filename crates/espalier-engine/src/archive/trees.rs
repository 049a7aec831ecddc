//! Every attempt's tree, as one commit on its base under `refs/espalier/work/`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use espalier_core::names;
use espalier_core::task::{Task, Work};
use espalier_core::text::headline;
use espalier_git::{Expect, Oid, Repo, When};
use serde::{Deserialize, Serialize};

use crate::{Result, lock};

/// The trees of one plan's tasks.
pub struct Trees {
    repo: Repo,
    folder: String,
    /// For each task's key, its commits by number.
    known: Mutex<HashMap<String, BTreeMap<u32, Oid>>>,
}

/// What a commit's message says of the attempt that made it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub task: String,
    pub subject: String,
    /// Zero for a tree that no attempt at this version built.
    pub attempt: u32,
    /// Whether the work came to its own end, and so is fit to be judged.
    pub finished: bool,
    pub work: String,
    pub version: String,
}

#[derive(Clone, Debug)]
pub struct Kept {
    pub commit: Oid,
    pub tree: Oid,
    pub base: Oid,
    pub label: Label,
}

/// The first line of a task's commits.
pub fn subject(task: &Task) -> String {
    if let Some(title) = task.item().and_then(|item| item.text("title")) {
        return headline(title, 72);
    }
    let what = match &task.work {
        Work::Prompt(prompt) => prompt.trim_start_matches(['#', ' ', '\n']).to_owned(),
        Work::Run(command) => format!("run {}", command.trim_start()),
        Work::Join => "join its needs".to_owned(),
    };
    let sentence = what.split_once(". ").map_or(&*what, |(first, _)| first);
    headline(&format!("{}: {sentence}", task.id), 72).trim_end_matches('.').to_owned()
}

impl Label {
    pub const TRAILER: &str = "Espalier-Attempt: ";

    pub fn new(task: &Task, attempt: u32, finished: bool) -> Self {
        let (work, version) = (task.identity.work.clone(), task.identity.version.clone());
        Self { task: task.id.clone(), subject: subject(task), attempt, finished, work, version }
    }

    /// The tree is named so that this line tells the commit from all others, even after a rebase.
    fn message(&self, tree: Oid) -> String {
        let Self { task, subject, attempt, work, version, .. } = self;
        let (end, tree) = (if self.finished { "finished" } else { "unfinished" }, tree.to_hex_with_len(12));
        format!(
            "{subject}\n\nEspalier-Task: {task}\n{}{attempt} {end} work {work} version {version} tree {tree}\n",
            Self::TRAILER
        )
    }

    fn read(message: &str) -> Option<Self> {
        let trailer = |name: &str| message.lines().rev().find_map(|line| line.strip_prefix(name));
        let [attempt, end, "work", work, "version", version, ..] =
            trailer(Self::TRAILER)?.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Self {
            task: trailer("Espalier-Task: ")?.to_owned(),
            subject: message.lines().next()?.to_owned(),
            attempt: attempt.parse().ok()?,
            finished: end == "finished",
            work: work.to_owned(),
            version: version.to_owned(),
        })
    }
}

impl Trees {
    pub const ROOT: &str = "refs/espalier/work/";

    pub fn open(repo: &Repo, plan_key: &str) -> Result<Self> {
        let folder = format!("{}{plan_key}/", Self::ROOT);
        let mut known: HashMap<_, BTreeMap<_, _>> = HashMap::new();
        for (name, commit) in repo.refs_in(&folder)? {
            if let Some((key, Ok(number))) =
                name[folder.len()..].split_once('.').map(|(key, number)| (key, number.parse()))
            {
                known.entry(key.to_owned()).or_default().insert(number, commit);
            }
        }
        Ok(Self { repo: repo.clone(), folder, known: Mutex::new(known) })
    }

    /// The commits of a task, newest first.
    pub fn commits(&self, id: &str) -> Vec<Oid> {
        lock(&self.known)
            .get(&names::key(id))
            .map(|commits| commits.values().rev().copied().collect())
            .unwrap_or_default()
    }

    pub fn read(repo: &Repo, commit: Oid) -> Option<Kept> {
        let found = repo.commit(commit).ok()?;
        Some(Kept { commit, tree: found.tree, base: *found.parents.first()?, label: Label::read(&found.message)? })
    }

    /// The newest tree that was built for the task's present work.
    pub fn latest(&self, task: &Task) -> Option<Kept> {
        let mut kept = self.commits(&task.id).into_iter().filter_map(|commit| Self::read(&self.repo, commit));
        kept.find(|kept| kept.label.work == task.identity.work)
    }

    pub fn keep(&self, tree: Oid, base: Oid, label: Label) -> Result<Kept> {
        let commit = self.repo.write_commit(tree, &[base], &label.message(tree), When::Now)?;
        self.hold(&label.task, commit)?;
        Ok(Kept { commit, tree, base, label })
    }

    /// Makes `commit` the task's newest tree.
    pub fn hold(&self, id: &str, commit: Oid) -> Result<()> {
        let key = names::key(id);
        let last = lock(&self.known)
            .get(&key)
            .and_then(|commits| commits.last_key_value().map(|(number, last)| (*number, *last)));
        if last.is_some_and(|(_, last)| last == commit) {
            return Ok(());
        }
        let number = last.map_or(1, |(number, _)| number + 1);
        self.repo.set_ref(&format!("{}{key}.{number}", self.folder), commit, Expect::Exactly(None))?;
        lock(&self.known).entry(key).or_default().insert(number, commit);
        Ok(())
    }

    /// Keeps a base that no branch holds safe from `git gc`.
    pub fn pin(&self, id: &str, base: Oid) -> Result<()> {
        Ok(self.repo.set_ref(&format!("{}{}.base", self.folder, names::key(id)), base, Expect::Anything)?)
    }
}
