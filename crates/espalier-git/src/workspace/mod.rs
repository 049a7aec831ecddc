//! A private folder that can be moved to any tree by writing only the difference, and turned back
//! into a tree whatever was done in it.

mod checkout;
mod disk;
mod filters;
mod gitdir;
mod ignores;
mod index;
mod record;
mod scan;
mod seal;
mod sentry;
mod taint;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::CWD;

pub use self::checkout::Checkout;
pub use self::disk::remove_all;
use self::disk::{Disk, Ground, make_folder};
pub(crate) use self::filters::Habits;
use self::gitdir::GitDir;
pub(crate) use self::gitdir::Template;
pub(crate) use self::ignores::BY_PRODUCTS;
use self::record::Record;
use self::scan::{Drift, Scan};
pub use self::seal::{Fixtures, KEPT_ASIDE, LARGEST_FILE, Sealed};
use self::sentry::{Heard, Sentry};
use crate::{Context, Kind, Oid, Past, Repo, Result};

/// Starts a saved record. Any other start, as from another version, reads as no record.
const RECORD_FORMAT: &[u8] = b"espalier record 2\n";

/// Watching has a price of its own, so it starts once scans have had this many entries to look at.
const WORTH_WATCHING: usize = 4_000;

pub struct Workspace {
    repo: Repo,
    disk: Disk,
    ground: Ground,
    /// A folder of ours on the same file system, for the record and for reading the clock.
    office: PathBuf,
    record: Record,
    git_dir: GitDir,
    submodules: BTreeMap<BString, Workspace>,
    /// No process has run here since the last scan.
    undisturbed: bool,
    sentry: Option<Sentry>,
    /// How many entries were scanned with no sentry.
    scanned: usize,
}

impl Workspace {
    /// `root` holds the files. `office` lies outside it, where the work cannot reach.
    pub fn open(repo: &Repo, root: PathBuf, office: PathBuf) -> Result<Self> {
        std::fs::create_dir_all(&office).doing(|| format!("create {}", office.display()))?;
        let saved = std::fs::read(office.join("record")).unwrap_or_default();
        let record = saved.strip_prefix(RECORD_FORMAT).and_then(|bytes| postcard::from_bytes(bytes).ok());
        let (boot, mut record): (Vec<u8>, Record) = record.unwrap_or_default();
        if boot != boot_id() {
            // After a power cut a file can keep its stamp and lose its contents.
            record.fence = 0;
        }
        Ok(Self {
            repo: repo.clone(),
            disk: Disk { root },
            ground: Ground::at(&office.join("probe"))?,
            office,
            record,
            git_dir: GitDir::default(),
            submodules: BTreeMap::new(),
            undisturbed: false,
            sentry: None,
            scanned: 0,
        })
    }

    /// Saves the record, so that the next process to use this workspace starts warm.
    pub fn save(&self) -> Result<()> {
        self.submodules.values().try_for_each(Self::save)?;
        let (draft, path) = (self.office.join("record.new"), self.office.join("record"));
        let bytes = postcard::to_extend(&(boot_id(), &self.record), RECORD_FORMAT.to_vec())
            .doing(|| "encode a workspace's record")?;
        // Renaming over a file would make ext4 flush, which a cache does not need.
        _ = std::fs::remove_file(&path);
        std::fs::write(&draft, bytes)
            .and_then(|()| std::fs::rename(&draft, &path))
            .doing(|| format!("write {}", path.display()))
    }

    /// The folder, for a process to run in. From here on anything in it may change.
    pub fn enter(&mut self) -> &Path {
        self.undisturbed = false;
        self.submodules.values_mut().for_each(|submodule| _ = submodule.enter());
        &self.disk.root
    }

    /// Up to `most` bytes of the regular file at `path`.
    pub fn read(&self, path: &str, most: u64) -> Option<Vec<u8>> {
        self.disk.read(path.into(), most)
    }

    /// Writes a file that is no part of the tree, over whatever is in its way.
    pub fn put(&mut self, path: &BStr, bytes: &[u8], executable: bool) -> Result<()> {
        self.enter();
        if self.disk.read(path, bytes.len() as u64 + 1).is_some_and(|found| found == bytes) {
            return Ok(());
        }
        self.disk.make_folders(path.rsplit_once_str("/").map_or("".into(), |(folder, _)| folder.as_bstr()))?;
        self.disk.remove(path)?;
        self.disk.create(path, if executable { Kind::BlobExecutable } else { Kind::Blob }, bytes).map(drop)
    }

    /// Until the next checkout, its git directory has only the objects and tags of `past`, which is
    /// that of `head`, and what `tree` adds to them.
    pub fn keep_to(&mut self, past: &Past, head: Oid, tree: Oid) -> Result<()> {
        let alternates = [past.objects.as_os_str().as_bytes(), b"\n"].concat();
        self.put(".git/objects/info/alternates".into(), &alternates, false)?;
        self.put(".git/packed-refs".into(), &past.tags, false)?;
        let known = self.repo.commit(head)?.tree;
        if tree == known { Ok(()) } else { self.repo.pack(&[tree], Some(known), &self.disk.root.join(".git/objects")) }
    }

    pub fn remove(&mut self, path: &str) -> Result<()> {
        self.enter();
        self.disk.remove(path.into())
    }

    /// Everything but folders at `path`, or up to `depth` folders below it.
    pub fn files_at(&self, path: &str, depth: usize) -> Vec<String> {
        let is_folder = path.is_empty() || self.disk.look(path.into()).is_some_and(|found| found.is_folder());
        if !is_folder {
            return self.disk.look(path.into()).map(|_| path.to_owned()).into_iter().collect();
        }
        let entries = self.disk.list(path.into()).unwrap_or_default().into_iter();
        let below = |(path, found): (BString, record::Stamp)| match found.is_folder() {
            true if depth == 0 || path.ends_with(b".git") || path.ends_with(b"node_modules") => Vec::new(),
            true => self.files_at(&path.to_string(), depth - 1),
            false => vec![path.to_string()],
        };
        entries.flat_map(below).collect()
    }

    /// Has the kernel report changes from now on, where it can. Large workspaces do so by themselves.
    pub fn watch(&mut self) {
        self.sentry = self.sentry.take().or_else(Sentry::new);
    }

    fn scan(&mut self) -> Result<Vec<Drift>> {
        make_folder(&self.disk.root)?;
        let undisturbed = std::mem::take(&mut self.undisturbed);
        match self.sentry.as_ref().map(Sentry::listen) {
            Some(Heard::Only(folders)) => folders.iter().for_each(|path| self.record.root.unsettle(path.as_ref())),
            Some(Heard::Anything) => self.record.root.unsettle_all(),
            None if undisturbed => {}
            None => {
                self.scanned += self.record.root.size();
                if self.scanned >= WORTH_WATCHING {
                    self.watch();
                }
            }
        }
        let scan = Scan { fence: self.record.fence, ground: self.ground, undisturbed, sentry: self.sentry.as_ref() };
        scan.folder(CWD, self.disk.root.as_os_str().as_bytes().as_bstr(), "".into(), &mut self.record.root)
    }

    /// Notes that every stamp is true as of now.
    fn set_fence(&mut self) -> Result<()> {
        let path = self.office.join("clock");
        let read_clock = || -> std::io::Result<_> {
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
            // Where the kernel can give a precise time, it does so to a file that was written and
            // looked at within the present tick.
            file.write_all_at(b".", 0)?;
            file.metadata()?;
            file.write_all_at(b".", 0)?;
            Ok(record::Stamp::from(rustix::fs::fstat(&file)?).changed)
        };
        self.record.fence = read_clock().doing(|| format!("write {}", path.display()))?;
        self.undisturbed = true;
        Ok(())
    }

    /// The workspace inside the submodule at `path`, unless the user has not fetched that submodule.
    fn submodule(&mut self, path: &BStr) -> Result<Option<&mut Self>> {
        if !self.submodules.contains_key(path) {
            let Some(repo) = self.repo.submodule(path) else { return Ok(None) };
            let name = gix::objs::compute_hash(repo.0.hash, gix::objs::Kind::Blob, path).doing(|| "hash a path")?;
            let inner = Self::open(&repo, self.disk.path(path), self.office.join(format!("submodule-{name}")))?;
            self.submodules.insert(path.to_owned(), inner);
        }
        Ok(self.submodules.get_mut(path))
    }
}

fn boot_id() -> Vec<u8> {
    std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// Splits `items` between the cores, but keeps a small job in one piece.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&[T]) -> Result<Vec<R>> + Sync + Send) -> Result<Vec<R>> {
    use rayon::prelude::*;
    let share = items.len().div_ceil(rayon::current_num_threads()).max(32);
    Ok(items.par_chunks(share).map(work).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}
