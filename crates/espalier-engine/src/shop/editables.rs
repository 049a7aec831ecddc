//! Python environments in which the user's checkout is installed (`pip install -e .`). Left alone,
//! a gate would import the checkout's code instead of the work, and pass or fail for that.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use espalier_agents::Env;

use crate::Project;
use crate::project::paths_in;

const VARIABLE: &str = "PYTHONPATH";

/// The folders of the repository from which the user's environments import.
pub struct Editables {
    checkouts: Vec<PathBuf>,
    folders: BTreeSet<PathBuf>,
}

impl Editables {
    pub fn find(project: &Project) -> Self {
        let mut checkouts = project.repo.worktrees();
        // One worktree may lie within another.
        checkouts.sort_by_key(|path| std::cmp::Reverse(path.as_os_str().len()));
        let mut editables = Self { checkouts, folders: BTreeSet::new() };
        let pointers = site_packages(project).into_iter().flat_map(|folder| named_in(&folder, is_pointer));
        for text in pointers.filter_map(|file| std::fs::read_to_string(file).ok()) {
            let inside = import_roots(&text).into_iter().filter_map(|path| editables.inside(&path));
            editables.folders.extend(inside.collect::<Vec<_>>());
        }
        editables
    }

    fn inside(&self, path: &Path) -> Option<PathBuf> {
        let path = Some(path).filter(|path| path.is_absolute())?.canonicalize().ok()?;
        self.checkouts.iter().find_map(|checkout| path.strip_prefix(checkout).ok()).map(Path::to_owned)
    }

    /// Has Python look in `workspace` for whatever it would have taken from the checkout.
    pub fn redirect(&self, env: &mut Env, workspace: &Path) {
        let given = env.get(OsStr::new(VARIABLE)).cloned();
        let mut paths = Vec::new();
        for path in given.iter().flat_map(std::env::split_paths) {
            paths.extend(self.inside(&path).map(|inner| workspace.join(inner)));
            paths.push(path);
        }
        paths.extend(self.folders.iter().map(|inner| workspace.join(inner)));
        if let Some(joined) = std::env::join_paths(paths).ok().filter(|joined| !joined.is_empty()) {
            env.insert(OsString::from(VARIABLE), joined);
        }
    }
}

/// Those of each Python that PATH leads to, of the user, and of the checkout's own environments.
fn site_packages(project: &Project) -> BTreeSet<PathBuf> {
    let mut prefixes = BTreeSet::from([".venv", "venv"].map(|name| project.checkout().join(name)));
    prefixes.extend(project.user_home().map(|home| home.join(".local")));
    for folder in project.env.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths) {
        let Some(above) = folder.parent() else { continue };
        prefixes.insert(above.to_owned());
        if folder.ends_with("shims") {
            // Of pyenv, and of asdf or mise.
            prefixes.extend(["versions", "installs/python"].iter().flat_map(|it| named_in(&above.join(it), |_| true)));
        }
    }
    // What lies in /usr/lib belongs to the system's package manager.
    prefixes.retain(|prefix| prefix != Path::new("/usr") && prefix != Path::new("/"));
    let versions = prefixes.iter().flat_map(|prefix| named_in(&prefix.join("lib"), |name| name.starts_with("python")));
    versions.flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.join(name))).collect()
}

fn named_in(folder: &Path, is_wanted: fn(&str) -> bool) -> Vec<PathBuf> {
    let mut paths = paths_in(folder);
    paths.retain(|path| path.file_name().and_then(OsStr::to_str).is_some_and(is_wanted));
    paths
}

fn is_pointer(name: &str) -> bool {
    name.ends_with(".pth") || name.starts_with('_') && name.contains("editable") && name.ends_with(".py")
}

/// A `.pth` file has an import root on each line. An import hook quotes the paths of modules and packages.
fn import_roots(text: &str) -> Vec<PathBuf> {
    let lines = text.lines().map(str::trim_end).filter(|line| line.starts_with('/')).map(Path::new);
    let quoted = text.split(['\'', '"']).skip(1).filter(|part| part.starts_with('/'));
    let modules = quoted.filter_map(|module| Path::new(module.trim_end_matches("/__init__.py")).parent());
    lines.chain(modules).map(Path::to_owned).collect()
}
