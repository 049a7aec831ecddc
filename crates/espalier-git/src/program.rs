//! What only the `git` program does right: touching the user's checkout, and showing a diff.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use bstr::ByteSlice;

use crate::refs::LOCK_PATIENCE;
use crate::{Context, Error, Expect, Oid, Repo, Result};

/// How an attempt to move a branch went.
#[derive(Debug, PartialEq)]
pub enum Advance {
    Done,
    /// The branch is no longer where it was.
    Overtaken,
    /// Git would not touch the checkout, and said this.
    Refused(String),
}

pub(crate) fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    for inherited in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
        git.env_remove(inherited);
    }
    git.current_dir(folder).env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null());
    git.args(["--no-pager", "--literal-pathspecs", "-c", "core.hooksPath=/dev/null", "-c", "maintenance.auto=false"]);
    git
}

fn output(command: &mut Command) -> Result<Output> {
    command.output().doing(|| "run `git`, which must be on PATH")
}

pub(crate) fn stdout(command: &mut Command) -> Result<Vec<u8>> {
    let done = output(command)?;
    if done.status.success() { Ok(done.stdout) } else { Err(Error::failed("run git", done.stderr.trim().as_bstr())) }
}

impl Repo {
    pub fn init(folder: &Path) -> Result<Self> {
        stdout(git(folder).args(["init", "--quiet", "--initial-branch=main"]))?;
        Self::discover(folder)
    }

    /// The patch from `old` to `new`, for `paths` or else for everything.
    pub fn patch(&self, old: Oid, new: Oid, paths: &[String]) -> Result<Vec<u8>> {
        let mut diff = git(self.checkout());
        diff.args(["diff-tree", "-p", "-M", "--no-color", "--no-ext-diff", "--no-textconv"]);
        stdout(diff.args([old, new].map(|id| id.to_string())).arg("--").args(paths))
    }

    /// Whether any file of `commit` holds `text`.
    pub fn mentions(&self, commit: Oid, text: &str) -> Result<bool> {
        // On standard input, where no other user's `ps` can see it.
        let (reader, mut writer) = std::io::pipe().doing(|| "search the repository")?;
        std::io::Write::write_all(&mut writer, &text.as_bytes()[..text.len().min(4000)])
            .doing(|| "search the repository")?;
        drop(writer);
        Ok(output(git(self.checkout()).args(["grep", "-qF", "-f", "-"]).arg(commit.to_string()).stdin(reader))?
            .status
            .success())
    }

    /// The files in the checkout that are changed or untracked.
    pub fn uncommitted(&self) -> Result<Vec<String>> {
        let listed =
            stdout(git(self.checkout()).args(["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames"]))?;
        Ok(listed.split_str("\0").filter_map(|entry| Some(entry.get(3..)?.to_str_lossy().into_owned())).collect())
    }

    /// Editors run `git status` all the time, so a lock is often held for a moment.
    fn await_locks(&self, branch: &str) -> Result<()> {
        let locks = [self.git_dir().join("index"), self.git_dir().join("HEAD"), self.common_dir().join(branch)]
            .map(|path| path.with_added_extension("lock"));
        let deadline = Instant::now() + LOCK_PATIENCE;
        while let Some(held) = locks.iter().find(|lock| lock.exists()) {
            if Instant::now() > deadline {
                return Err(Error::failed("update the checkout", format_args!("{} is held", held.display())));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Fails unless the checkout's disk has room for the files that change, and for git's own.
    fn check_room(&self, from: Option<Oid>, to: Oid) -> Result<()> {
        const SPARE: u64 = 1 << 20;
        let Ok(disk) = rustix::fs::statvfs(self.checkout()) else { return Ok(()) };
        let old = from.map_or(Ok(self.empty_tree()), |from| self.commit(from).map(|it| it.tree))?;
        let mut needed = SPARE + self.git_dir().join("index").metadata().map_or(0, |index| index.len());
        for leaf in self.diff(old, self.commit(to)?.tree)?.iter().filter_map(|change| change.new) {
            needed += if leaf.is_blob() { self.size(leaf.id)? + 4096 } else { 0 };
        }
        // Some network file systems report no size at all.
        if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < needed {
            return Err(Error::failed("update the checkout", "its disk is full"));
        }
        Ok(())
    }

    /// Moves `branch` forward by compare-and-swap. Where it is checked out, the files follow as they
    /// would for `git merge --ff-only`. Git holds `lock`, and finishes even if this process is killed.
    pub fn advance(&self, branch: &str, from: Option<Oid>, to: Oid, lock: &File) -> Result<Advance> {
        let overtaken = || Ok(self.read_ref(branch)? != from);
        if overtaken()? {
            return Ok(Advance::Overtaken);
        }
        let Some(folder) = self.worktree_on(branch) else {
            return match self.set_ref_durably(branch, to, Expect::Exactly(from)) {
                Err(_) if overtaken()? => Ok(Advance::Overtaken),
                moved => moved.map(|()| Advance::Done),
            };
        };
        let holder = Self::discover(&folder)?;
        if holder.current_branch()? != branch {
            return Ok(Advance::Refused(format!("{branch} is being rebased in {}", folder.display())));
        }
        // Git changes the files first, so a merge that failed later would leave them changed.
        holder.await_locks(branch)?;
        holder.check_room(from, to)?;
        // A file and not a pipe, as writing to a dead conductor's pipe would kill git halfway.
        let said = self.own_dir().join("merge.log");
        let mut merge = git(&folder);
        merge.args([
            "-c",
            "core.fsync=reference",
            "-c",
            "submodule.recurse=false",
            "merge",
            "--ff-only",
            "--quiet",
            "--no-squash",
        ]);
        merge.args(["--no-autostash", "--no-verify-signatures", "--no-overwrite-ignore"]).arg(to.to_string());
        merge.stdin(lock.try_clone().doing(|| "share the landing lock")?).stdout(Stdio::null()).process_group(0);
        merge.stderr(File::create(&said).doing(|| format!("write {}", said.display()))?);
        Ok(if output(&mut merge)?.status.success() {
            Advance::Done
        } else if overtaken()? {
            Advance::Overtaken
        } else {
            Advance::Refused(std::fs::read(&said).unwrap_or_default().trim().to_str_lossy().into_owned())
        })
    }
}
