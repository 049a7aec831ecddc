//! Fetches and pushes with the `git` program, as the operator. None of the user's branches moves.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use espalier_core::text::ending;
use espalier_git::Oid;
use espalier_process::{Cancel, Command, Ending, Stream, Tail};

use crate::project::MIRROR;
use crate::{Forge, Project, Trouble, lock};

const TIME_LIMIT: Duration = Duration::from_mins(15);

pub struct Remote {
    name: String,
    /// Whose token git may use.
    forge: Option<Arc<dyn Forge>>,
    cancel: Cancel,
    /// Two fetches of one ref would fight over its lock.
    fetching: Mutex<()>,
}

/// Each remote's name and URL, with `origin` first.
pub fn remotes(project: &Project) -> Vec<(String, String)> {
    let listed = git(launch(project), &["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
    let remote = |line: &str| {
        let (key, url) = line.split_once(' ')?;
        Some((key.strip_prefix("remote.")?.strip_suffix(".url")?.to_owned(), url.to_owned()))
    };
    let mut remotes: Vec<_> = listed.lines().filter_map(remote).collect();
    remotes.sort_by_key(|(name, _)| name != "origin");
    remotes
}

/// Lets git pack and prune a repository of Espalier's own, if it thinks that worth while.
pub fn collect_garbage(project: &Project) {
    _ = git(launch(project), &["-c", "gc.autoDetach=false", "gc", "--auto", "--quiet"]);
}

fn launch(project: &Project) -> Command {
    let mut launch = Command::as_operator(project.checkout().to_owned(), TIME_LIMIT);
    launch
        .env
        .retain(|name, _| !["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"].iter().any(|inherited| name == inherited));
    launch.env.extend([("GIT_TERMINAL_PROMPT", "0"), ("LC_ALL", "C")].map(|(name, value)| (name.into(), value.into())));
    launch
}

fn git(mut launch: Command, arguments: &[&str]) -> Result<String, String> {
    // A receipt may come to name what is fetched, so that must be on the disk.
    let settings = ["core.hooksPath=/dev/null", "core.fsync=committed", "maintenance.auto=false", "push.gpgSign=false"];
    let fixed = ["git"].into_iter().chain(settings.into_iter().flat_map(|setting| ["-c", setting]));
    launch.argv = fixed.chain(arguments.iter().copied()).map(Into::into).collect();
    let (mut out, mut errors) = (Tail::new(1 << 20), Tail::new(4 << 10));
    let exit = launch
        .run(b"", &mut |stream, bytes: &[u8]| if stream == Stream::Out { &mut out } else { &mut errors }.push(bytes));
    match exit.map_err(|error| format!("git cannot start: {error}"))?.ending {
        Ending::Exited(0) => Ok(out.text()),
        how => Err(format!("`git {}` {how}: {}", arguments[0], ending(&errors.text(), 1500))),
    }
}

impl Remote {
    pub fn new(name: String, forge: Option<Arc<dyn Forge>>, cancel: &Cancel) -> Self {
        Self { name, forge, cancel: cancel.clone(), fetching: Mutex::default() }
    }

    fn git(&self, project: &Project, arguments: &[&str]) -> Result<String, String> {
        let mut launch = Command { cancel: self.cancel.clone(), ..launch(project) };
        // In the environment, where no other user's `ps` can see it.
        if let Some((url, authorization)) = self.forge.as_ref().and_then(|forge| forge.git_authorization()) {
            let count = std::ffi::OsString::from("GIT_CONFIG_COUNT");
            let given: usize = launch.env.get(&count).and_then(|count| count.to_str()?.parse().ok()).unwrap_or(0);
            // The empty value drops any header that the checkout sets, as a CI checkout does.
            for (at, value) in (given..).zip([String::new(), format!("Authorization: {authorization}")]) {
                launch.env.insert(format!("GIT_CONFIG_KEY_{at}").into(), format!("http.{url}.extraHeader").into());
                launch.env.insert(format!("GIT_CONFIG_VALUE_{at}").into(), value.into());
            }
            launch.env.insert(count, (given + 2).to_string().into());
        }
        git(launch, arguments)
    }

    pub fn mirror(name: &str) -> String {
        format!("{MIRROR}{}", name.trim_start_matches("refs/"))
    }

    /// Where the remote's ref `name` is now, if it has one.
    pub fn fetch(&self, project: &Project, name: &str) -> Result<Option<Oid>, Trouble> {
        if !name.starts_with("refs/") || name.contains([':', '*']) {
            return Err(format!("`{name}` is not a ref").into());
        }
        let (mirror, _turn) = (Self::mirror(name), lock(&self.fetching));
        let flags = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap="];
        match self.git(project, &[&flags[..], &["--", &self.name, &format!("+{name}:{mirror}")]].concat()) {
            Err(said) if said.contains("couldn't find remote ref") => Ok(None),
            Err(said) => Err(said.into()),
            Ok(_) => Ok(project.repo.read_ref(&mirror).map_err(|error| error.to_string())?),
        }
    }

    /// The tip of a branch that must be there.
    pub fn fetch_branch(&self, project: &Project, branch: &str) -> Result<Oid, Trouble> {
        let missing =
            || format!("the remote `{}` has no branch `{branch}`; push it, or switch to one that it has", self.name);
        Ok(self.fetch(project, &format!("refs/heads/{branch}"))?.ok_or_else(missing)?)
    }

    /// Moves the remote's `branch` to `commit`, only if it is still at `expected`.
    pub fn push(&self, project: &Project, branch: &str, expected: Option<Oid>, commit: Oid) -> Result<(), Trouble> {
        // Git LFS uploads from a hook, and hooks are off.
        if project.repo.common_dir().join("lfs/objects").is_dir() {
            self.git(project, &["lfs", "push", &self.name, &commit.to_string()])?;
        }
        let lease =
            format!("--force-with-lease=refs/heads/{branch}:{}", expected.map(|id| id.to_string()).unwrap_or_default());
        self.push_refs(project, &[&lease], &[format!("{commit}:refs/heads/{branch}")])
    }

    pub fn push_refs(&self, project: &Project, flags: &[&str], refspecs: &[String]) -> Result<(), Trouble> {
        let fixed = ["push", "--quiet", "--no-follow-tags", "--no-recurse-submodules"];
        let refspecs: Vec<_> = refspecs.iter().map(String::as_str).collect();
        Ok(self.git(project, &[&fixed[..], flags, &["--", &self.name], &refspecs].concat()).map(drop)?)
    }
}
