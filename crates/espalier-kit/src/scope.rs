//! A repository or a home folder, and the one name that each file has in it.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use crate::{Agent, Error, Result};

/// As many as Linux follows.
const MOST_LINKS: u32 = 40;

pub struct Scope {
    pub(crate) root: PathBuf,
    pub(crate) is_user: bool,
    pub(crate) moved_homes: BTreeMap<Agent, PathBuf>,
}

impl Scope {
    /// The checkout that holds `folder`.
    pub fn repository(folder: &Path) -> Result<Self> {
        let folder = real(folder)?;
        let Some(root) = folder.ancestors().find(|folder| folder.join(".git").exists()) else {
            let fix = "run this inside one, or pass `--user` for all of your projects";
            return Err(Error::refused(format!("{} is not in a git repository", folder.display()), fix));
        };
        if home().is_ok_and(|home| home == root) {
            let why = "this repository is your home folder, where the kit would apply to all of your projects";
            return Err(Error::refused(why, "pass `--user` if you mean that"));
        }
        Ok(Self { root: root.to_owned(), is_user: false, moved_homes: BTreeMap::new() })
    }

    /// The user's own settings, which apply to every project.
    pub fn user() -> Result<Self> {
        let moved = |agent: Agent| Some((agent, std::path::absolute(env::var_os(agent.home_variable())?).ok()?));
        Ok(Self { root: home()?, is_user: true, moved_homes: Agent::ALL.into_iter().filter_map(moved).collect() })
    }

    /// The name of the file that `path` leads to: from the root, and with no link in it.
    /// A repository may be a stranger's, so there a file outside the checkout has no name.
    pub(crate) fn name(&self, path: impl AsRef<Path>) -> Result<Option<String>> {
        let shown = path.as_ref().display().to_string();
        let target = follow(self.root.clone(), path.as_ref(), &mut 0);
        let target = target.ok_or_else(|| Error::in_file(&shown, "leads into a loop of symbolic links"))?;
        let name = target.strip_prefix(&self.root).unwrap_or(&target);
        if !self.is_user && !stays_inside(name) {
            return Ok(None);
        }
        let name = name.to_str().ok_or_else(|| Error::in_file(&shown, "leads to a name that is not UTF-8"))?;
        Ok(Some(name.to_owned()))
    }
}

/// Whether `path`, as it is written, stays below the folder that it starts from and out of git's own files.
pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| match part {
        Component::Normal(name) => !name.eq_ignore_ascii_case(".git"),
        other => other == Component::CurDir,
    })
}

/// Unlike `canonicalize`, this also finds where a file would be if it existed.
fn follow(mut place: PathBuf, path: &Path, links: &mut u32) -> Option<PathBuf> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = place.pop(),
            _ => place.push(part),
        }
        if let Ok(target) = fs::read_link(&place) {
            *links += 1;
            if *links > MOST_LINKS {
                return None;
            }
            place.pop();
            place = follow(place, &target, links)?;
        }
    }
    Some(place)
}

fn home() -> Result<PathBuf> {
    real(&env::home_dir().ok_or_else(|| Error::refused("cannot tell where your home folder is", "set HOME"))?)
}

fn real(folder: &Path) -> Result<PathBuf> {
    let missing = |error| Error::refused(format!("cannot find {}: {error}", folder.display()), "create that folder");
    folder.canonicalize().map_err(missing)
}
