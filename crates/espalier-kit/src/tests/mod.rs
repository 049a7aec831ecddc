//! The installer on real folders. Commands, and the real CLIs, are tested with the binary.

mod indexes;
mod promises;
mod records;
mod round_trip;
mod settings;
mod skills;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use bstr::BString;
use serde_json::Value;

use crate::Agent::{Claude, Codex, Gemini};
use crate::block::{BEGIN, END};
use crate::contents::{Contents, Starter};
use crate::disk::Step;
use crate::installer::Installer;
use crate::{Agent, Error, Report, Scope, record};

const SETTINGS: &str = ".claude/settings.json";
const SKILL: &str = ".claude/skills/espalier-proof/SKILL.md";

/// Another version of the kit, in which every part differs.
const OLDER: Contents = Contents {
    skills: &[("espalier-proof", "An older text.\n"), ("espalier-retired", "No longer shipped.\n")],
    starters: &[
        Starter { file: "tests.md", extensions: &[], text: "---\nwhen: testing\n---\nOlder.\n" },
        Starter { file: "retired.md", extensions: &[], text: "---\nwhen: never\n---\nOlder.\n" },
    ],
    hook_command: "espalier proof hook --older",
};

#[derive(Debug, PartialEq)]
enum Thing {
    File(BString, u32),
    Folder(u32),
    Link(PathBuf),
}

/// A checkout, in a folder that has room beside it.
struct Repo {
    scope: Scope,
    folder: tempfile::TempDir,
}

impl Repo {
    fn with(files: &[(&str, &str)]) -> Self {
        // In memory, where there is such a place, thousands of `fsync`s cost nothing.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        fs::create_dir_all(folder.path().join("repo/.git")).unwrap();
        let repo = Self { scope: Scope::repository(&folder.path().join("repo")).unwrap(), folder };
        files.iter().for_each(|(name, text)| repo.write(name, text));
        repo
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scope.root.join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn link(&self, name: &str, target: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        symlink(target, self.path(name)).unwrap();
    }

    #[track_caller]
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        crate::hook::Settings::parse(self.read(name).as_bytes()).unwrap().value()
    }

    #[track_caller]
    fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{from:?} is not in {text}");
        self.write(name, text.replacen(from, to, 1));
    }

    fn append(&self, name: &str, more: &str) {
        self.write(name, self.read(name) + more);
    }

    #[track_caller]
    fn install(&self, agents: &[Agent]) -> Report {
        crate::install(&self.scope, agents, false).unwrap()
    }

    #[track_caller]
    fn uninstall(&self) -> Report {
        crate::uninstall(&self.scope, &[], false).unwrap()
    }

    fn steps(&self, contents: &Contents, agents: &[Agent]) -> Vec<Step> {
        Installer::open(&self.scope, contents).unwrap().prepare(agents.iter().copied().collect()).unwrap().1
    }

    fn install_older(&self, agents: &[Agent]) {
        self.steps(&OLDER, agents).iter().for_each(|step| step.take().unwrap());
    }

    /// Checks that `job` is refused with `words`, and changes nothing.
    #[track_caller]
    fn refuses(&self, job: fn(&Scope, &[Agent], bool) -> crate::Result<Report>, words: &str) {
        let before = self.snapshot();
        let error = job(&self.scope, &Agent::ALL, false).unwrap_err();
        assert!(matches!(&error, Error::Refused { why, .. } if why.contains(words)), "{words:?} is not in {error:?}");
        assert_eq!(self.snapshot(), before);
    }

    /// All that is in the checkout and beside it.
    fn snapshot(&self) -> BTreeMap<PathBuf, Thing> {
        let describe = |path: &Path| {
            let found = path.symlink_metadata().unwrap();
            match found.permissions().mode() {
                _ if found.is_symlink() => Thing::Link(path.read_link().unwrap()),
                mode if found.is_dir() => Thing::Folder(mode),
                mode => Thing::File(fs::read(path).unwrap().into(), mode),
            }
        };
        let walk = ignore::WalkBuilder::new(self.folder.path()).standard_filters(false).build().map(Result::unwrap);
        walk.map(|entry| (entry.path().strip_prefix(self.folder.path()).unwrap().into(), describe(entry.path())))
            .collect()
    }
}

fn kept(report: &Report) -> Vec<&str> {
    let mut paths: Vec<_> = report.kept.iter().map(|kept| kept.path.as_str()).collect();
    paths.sort_unstable();
    paths
}
