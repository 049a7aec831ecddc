//! Workspaces that outlive their users. Each is a numbered folder, held by a file lock.

use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use crate::repo::lock;
use crate::{Context, Error, Repo, Result, Workspace, remove_all};

/// Names unfinished work in a workspace. While it is there, nobody else takes or removes it.
const CLAIM: &str = "claim";

/// The workspaces of one repository, in groups that never share one.
pub struct Pool {
    repo: Repo,
    root: PathBuf,
    /// Workspaces that this process holds and is not using, by group.
    free: Mutex<HashMap<String, Vec<Slot>>>,
}

struct Slot {
    group: String,
    folder: PathBuf,
    lock: Arc<File>,
    workspace: Workspace,
    last_user: String,
}

impl Slot {
    /// A cache folder may be emptied at any time, and a lock that has been removed keeps nobody out.
    fn is_in_place(&self) -> bool {
        self.folder.is_dir() && self.lock.metadata().is_ok_and(|lock| lock.nlink() > 0)
    }
}

/// One user's hold on a workspace.
pub struct Lease<'a> {
    pool: &'a Pool,
    slot: Option<Slot>,
    claimed: bool,
}

impl Pool {
    pub fn new(repo: &Repo, root: PathBuf) -> Self {
        Self { repo: repo.clone(), root, free: Mutex::default() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Takes a workspace of `group`: if it can, the one that `user` had last.
    pub fn lease(&self, group: &str, user: &str) -> Result<Lease<'_>> {
        let mut free = lock(&self.free);
        let slots = free.entry(group.to_owned()).or_default();
        let reused =
            slots.iter().rposition(|slot| slot.last_user == user).map(|at| slots.remove(at)).or_else(|| slots.pop());
        drop(free);
        let mut slot = reused.filter(Slot::is_in_place).map_or_else(|| self.take_from_disk(group), Ok)?;
        // While it lay idle, a person or a cache cleaner may have been at its files.
        slot.workspace.enter();
        user.clone_into(&mut slot.last_user);
        Ok(Lease { pool: self, slot: Some(slot), claimed: false })
    }

    fn take_from_disk(&self, group: &str) -> Result<Slot> {
        let mut number = 0;
        loop {
            let folder = self.root.join(format!("{group}-{number}"));
            if let Some(lock) = try_hold(&folder).doing(|| format!("create a workspace in {}", self.root.display()))?
                && !folder.join(CLAIM).exists()
            {
                return self.open(group, folder, lock);
            }
            number += 1;
        }
    }

    fn open(&self, group: &str, folder: PathBuf, lock: File) -> Result<Slot> {
        // Workspaces hold copies of secrets.
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .doing(|| format!("create {}", folder.display()))?;
        _ = lock.set_modified(SystemTime::now());
        let workspace = Workspace::open(&self.repo, folder.join("work"), folder.clone())?;
        Ok(Slot { group: group.to_owned(), folder, lock: Arc::new(lock), workspace, last_user: String::new() })
    }

    /// The workspaces whose claim is `ours`, each with that claim. The caller knows that the claim's
    /// owner is dead, but its processes may take a moment to follow.
    pub fn abandoned(&self, ours: impl Fn(&[u8]) -> bool) -> Result<Vec<(Lease<'_>, Vec<u8>)>> {
        let mut found = Vec::new();
        for folder in folders_in(&self.root) {
            let Some(claim) = fs::read(folder.join(CLAIM)).ok().filter(|claim| ours(claim)) else { continue };
            let deadline = Instant::now() + Duration::from_secs(30);
            let lock = loop {
                match try_hold(&folder).doing(|| format!("lock {}", folder.display()))? {
                    Some(lock) => break lock,
                    None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
                    None => {
                        return Err(Error::failed(
                            format_args!("recover {}", folder.display()),
                            "a process of an earlier run is still alive in it",
                        ));
                    }
                }
            };
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let slot = self.open(name.rsplit_once('-').map_or("", |(group, _)| group), folder, lock)?;
            found.push((Lease { pool: self, slot: Some(slot), claimed: true }, claim));
        }
        Ok(found)
    }

    /// Saves the records of this process's workspaces, and lets others have them.
    pub fn release(&self) {
        let slots: Vec<_> = lock(&self.free).drain().flat_map(|(_, slots)| slots).collect();
        // The end of a watch waits on the kernel, so they all wait together.
        std::thread::scope(|scope| {
            for slot in slots {
                // A record is only a cache.
                _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                    _ = slot.workspace.save();
                    drop(slot);
                });
            }
        });
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.release();
    }
}

/// The lock lies beside the folder, so that it outlives the folder's removal.
fn try_hold(folder: &Path) -> std::io::Result<Option<File>> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = File::options().write(true).create(true).truncate(false).open(folder.with_added_extension("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

fn folders_in(root: &Path) -> Vec<PathBuf> {
    let entries = root.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()).collect()
}

impl Lease<'_> {
    fn slot(&self) -> &Slot {
        self.slot.as_ref().expect("present until dropped")
    }

    /// Whoever holds this file keeps others out of the workspace.
    pub fn lock(&self) -> Arc<File> {
        self.slot().lock.clone()
    }

    /// A folder for temporary files, emptied of whatever was in it.
    pub fn fresh_tmp(&self) -> Result<PathBuf> {
        let tmp = self.slot().folder.join("tmp");
        if !tmp.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            remove_all(&tmp)?;
            fs::create_dir(&tmp).doing(|| format!("create {}", tmp.display()))?;
        }
        Ok(tmp)
    }

    /// Marks the workspace as holding work that must be sealed before anything else happens to it.
    pub fn claim(&mut self, claim: &[u8]) -> Result<()> {
        let path = self.slot().folder.join(CLAIM);
        let draft = path.with_extension("new");
        fs::write(&draft, claim)
            .and_then(|()| fs::rename(&draft, &path))
            .doing(|| format!("write {}", path.display()))?;
        self.claimed = true;
        Ok(())
    }

    /// The work is safe in git.
    pub fn unclaim(&mut self) -> Result<()> {
        remove_all(&self.slot().folder.join(CLAIM))?;
        self.claimed = false;
        Ok(())
    }
}

impl Deref for Lease<'_> {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.slot().workspace
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Workspace {
        &mut self.slot.as_mut().expect("present until dropped").workspace
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // A workspace that is still claimed waits on the disk for recovery.
        if let Some(slot) = self.slot.take().filter(|_| !self.claimed) {
            lock(&self.pool.free).entry(slot.group.clone()).or_default().push(slot);
        }
    }
}

/// A workspace that nobody was using when it was listed.
pub struct Idle {
    pub folder: PathBuf,
    pub last_used: SystemTime,
}

impl Idle {
    /// The idle workspaces of the pool at `root`.
    pub fn in_pool(root: &Path) -> Vec<Self> {
        let idle =
            |folder: PathBuf| Some(Self { last_used: hold_idle(&folder)?.metadata().ok()?.modified().ok()?, folder });
        folders_in(root).into_iter().filter_map(idle).collect()
    }

    /// The space that it takes on the disk.
    pub fn bytes(&self) -> u64 {
        let (mut bytes, mut folders) = (0, vec![self.folder.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let Ok(found) = entry.metadata() else { continue };
                bytes += found.blocks() * 512;
                folders.extend(found.is_dir().then(|| entry.path()));
            }
        }
        bytes
    }

    /// False if someone has taken it meanwhile.
    pub fn remove(&self) -> Result<bool> {
        hold_idle(&self.folder).map_or(Ok(false), |_lock| remove_all(&self.folder).map(|()| true))
    }
}

fn hold_idle(folder: &Path) -> Option<File> {
    try_hold(folder).ok()?.filter(|_| !folder.join(CLAIM).exists())
}
