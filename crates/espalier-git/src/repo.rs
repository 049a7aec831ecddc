//! Opening a repository, and sharing it between threads.

use std::collections::HashMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bstr::{BStr, BString, ByteSlice};

use crate::workspace::{Habits, Template};
use crate::{Context, Error, Oid, Result, refs};

/// A repository. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Repo(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    gix: gix::ThreadSafeRepository,
    /// Handles keep their caches warm, so they are reused.
    idle: Mutex<Vec<gix::Repository>>,
    checkout: PathBuf,
    git_dir: PathBuf,
    common_dir: PathBuf,
    pub hash: gix::hash::Kind,
    /// As of when the repository was opened.
    pub last_repack: Option<std::time::SystemTime>,
    /// Loose objects that may not have reached the disk yet.
    pub unsynced: Mutex<Vec<Oid>>,
    /// Held while they are being made durable.
    pub syncing: Mutex<()>,
    pub journal: Mutex<Option<refs::Journal>>,
    /// The `.gitattributes` files below each tree.
    pub attribute_files: Mutex<HashMap<Oid, AttributeFiles>>,
    pub habits: OnceLock<Habits>,
    pub template: OnceLock<Template>,
}

pub(crate) struct Handle<'a> {
    gix: Option<gix::Repository>,
    home: &'a Shared,
}

/// A panic elsewhere leaves these caches and queues valid.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Repo {
    /// Opens the repository that holds `folder`.
    pub fn discover(folder: &Path) -> Result<Self> {
        let unusable = |why: String, fix: &str| Error::Unusable { why, fix: fix.to_owned() };
        let gix = gix::discover(folder).map_err(|error| {
            let why = format!("cannot open a git repository at {}: {}", folder.display(), error.probable_cause());
            unusable(why, "run this inside a repository, name one with `-C DIR`, or start one with `git init`")
        })?;
        // Its settings would be passed over, and with them any filter that encrypts a file.
        if gix.git_dir_trust() != gix::sec::Trust::Full {
            return Err(unusable(
                "this repository belongs to another user".into(),
                "if you trust it, run `git config --global --add safe.directory FOLDER`",
            ));
        }
        let config = gix.config_snapshot();
        if config.string("extensions.refStorage").is_some_and(|storage| storage != "files") {
            return Err(unusable(
                "this repository keeps its refs in a reftable".into(),
                "convert it with `git refs migrate --ref-format=files`",
            ));
        }
        let promises = |remote: gix::config::file::SectionRef| remote.value("promisor").is_some_and(|it| it == "true");
        if config.string("extensions.partialClone").is_some()
            || config.plumbing().sections_by_name("remote").into_iter().flatten().any(promises)
        {
            return Err(unusable(
                "this is a partial clone, so files may be missing from it".into(),
                "use a clone made without `--filter`; a shallow one will do",
            ));
        }
        if gix.workdir().is_none() {
            return Err(unusable("this repository has no checkout".into(), "run this in a clone or a worktree of it"));
        }
        Self::new(gix)
    }

    /// The repository of the submodule at `path`, if the user has fetched it.
    pub(crate) fn submodule(&self, path: &BStr) -> Option<Self> {
        let folder = self.checkout().join(path.to_path().ok()?);
        folder.join(".git").exists().then(|| Self::new(gix::open(&folder).ok()?).ok())?
    }

    fn new(mut gix: gix::Repository) -> Result<Self> {
        gix.make_paths_absolute().doing(|| "find the repository's folder")?;
        let real = |path: &Path| path.canonicalize().doing(|| format!("find {}", path.display()));
        Ok(Self(Arc::new(Shared {
            checkout: real(gix.workdir().unwrap_or(gix.git_dir()))?,
            git_dir: real(gix.git_dir())?,
            common_dir: real(gix.common_dir())?,
            hash: gix.object_hash(),
            last_repack: crate::objects::last_repack(gix.common_dir()),
            gix: gix.into_sync(),
            idle: Mutex::default(),
            unsynced: Mutex::default(),
            syncing: Mutex::default(),
            journal: Mutex::default(),
            attribute_files: Mutex::default(),
            habits: OnceLock::new(),
            template: OnceLock::new(),
        })))
    }

    /// The root of the user's checkout.
    pub fn checkout(&self) -> &Path {
        &self.0.checkout
    }

    /// The checkout's own git directory, which differs from the common one in a linked worktree.
    pub fn git_dir(&self) -> &Path {
        &self.0.git_dir
    }

    pub fn common_dir(&self) -> &Path {
        &self.0.common_dir
    }

    /// Where Espalier keeps its own files inside the git directory.
    pub fn own_dir(&self) -> PathBuf {
        self.common_dir().join("espalier")
    }

    pub(crate) fn gix(&self) -> Handle<'_> {
        let idle = lock(&self.0.idle).pop();
        let gix = idle.unwrap_or_else(|| {
            let mut gix = self.0.gix.to_thread_local();
            gix.object_cache_size(2 << 20);
            gix
        });
        Handle { gix: Some(gix), home: &self.0 }
    }
}

impl Deref for Handle<'_> {
    type Target = gix::Repository;

    fn deref(&self) -> &gix::Repository {
        self.gix.as_ref().expect("present until dropped")
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        const MOST_IDLE: usize = 8;
        let mut idle = lock(&self.home.idle);
        if idle.len() < MOST_IDLE {
            idle.extend(self.gix.take());
        }
    }
}

type AttributeFiles = Arc<[(BString, Oid)]>;
