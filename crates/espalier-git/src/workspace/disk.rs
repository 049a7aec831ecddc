//! Reading and writing inside a workspace. Its contents are a stranger's, so no link is followed.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::{CWD, FileType};

use super::record::Stamp;
use super::scan::{each_name, look, open_folder};
use crate::tree::join;
use crate::{Context, Kind, Result};

/// How the file system under a workspace behaves.
#[derive(Clone, Copy)]
pub struct Ground {
    /// What a new folder gets.
    pub folder_mode: u32,
    /// On tmpfs, a write through a memory mapping can leave a file's stamp as it was.
    pub hides_writes: bool,
}

impl Ground {
    /// `probe` is a path that is ours to use.
    pub fn at(probe: &Path) -> Result<Self> {
        remove_all(probe)?;
        let try_out = || -> io::Result<Self> {
            fs::create_dir(probe)?;
            #[cfg(target_os = "linux")]
            let hides_writes = rustix::fs::statfs(probe)?.f_type == libc::TMPFS_MAGIC as rustix::fs::FsWord;
            #[cfg(not(target_os = "linux"))]
            let hides_writes = false;
            Ok(Self { folder_mode: probe.metadata()?.permissions().mode(), hides_writes })
        };
        try_out().doing(|| format!("create {}", probe.display()))
    }
}

#[derive(Clone)]
pub struct Disk {
    pub root: PathBuf,
}

impl Disk {
    pub fn path(&self, path: &BStr) -> PathBuf {
        self.root.join(std::ffi::OsStr::from_bytes(path))
    }

    fn open_folder(&self, path: &BStr) -> io::Result<OwnedFd> {
        let root = open_folder(CWD, self.root.as_os_str().as_bytes().as_bstr())?;
        let mut names = path.split_str("/").filter(|name| !name.is_empty());
        Ok(names.try_fold(root, |parent, name| open_folder(parent.as_fd(), name.as_bstr()))?)
    }

    /// What is at `path`, if only real folders lead to it.
    pub fn look(&self, path: &BStr) -> Option<Stamp> {
        let (folder, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
        look(self.open_folder(folder.as_bstr()).ok()?.as_fd(), name.as_bstr()).ok()?
    }

    /// The paths in `folder`, with what each is.
    pub fn list(&self, folder: &BStr) -> Result<Vec<(BString, Stamp)>> {
        let list = || -> io::Result<_> {
            let (dir, mut names) = (self.open_folder(folder)?, Vec::new());
            each_name(&dir, |name| names.push(name.to_owned()))?;
            let found = names
                .iter()
                .map(|name| Ok(look(dir.as_fd(), name.as_ref())?.map(|stamp| (join(folder, name.as_ref()), stamp))));
            found.filter_map(io::Result::transpose).collect()
        };
        list().doing(|| format!("list {}", self.path(folder).display()))
    }

    /// Opens a file that a scan found to be a regular one.
    pub fn open(&self, path: &BStr, found: Stamp) -> io::Result<File> {
        if found.mode & 0o400 == 0 {
            fs::set_permissions(self.path(path), fs::Permissions::from_mode(found.mode | 0o400))?;
        }
        File::open(self.path(path))
    }

    /// The bytes of a file, or the target of a link.
    pub fn contents(&self, path: &BStr, found: Stamp) -> io::Result<Vec<u8>> {
        if found.kind() == Some(Kind::Link) {
            return Ok(fs::read_link(self.path(path))?.into_os_string().into_vec());
        }
        let mut bytes = Vec::new();
        self.open(path, found)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Up to `most` bytes of the regular file at `path`.
    pub fn read(&self, path: &BStr, most: u64) -> Option<Vec<u8>> {
        let found = self.look(path).filter(|found| found.file_type() == FileType::RegularFile)?;
        let mut bytes = Vec::new();
        self.open(path, found).ok()?.take(most).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// Makes `path` and all above it real folders, replacing whatever else is there.
    pub fn make_folders(&self, path: &BStr) -> Result<()> {
        let mut ends = path.find_iter("/").chain([path.len()]).filter(|end| *end > 0);
        ends.try_for_each(|end| make_folder(&self.path(&path[..end])))
    }

    /// Creates a file or link where nothing is, in a folder that is known to be real.
    pub fn create(&self, path: &BStr, kind: Kind, bytes: &[u8]) -> Result<Stamp> {
        let path = self.path(path);
        let create = || -> io::Result<Stamp> {
            if kind == Kind::Link {
                std::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(bytes), &path)?;
                return Ok(rustix::fs::lstat(&path)?.into());
            }
            let mode = if kind == Kind::BlobExecutable { 0o777 } else { 0o666 };
            let mut file = File::options().write(true).create_new(true).mode(mode).open(&path)?;
            file.write_all(bytes)?;
            // The file system's clock ticks coarsely, and what was just built from the old file may
            // carry the current tick. The precise clock is ahead of it.
            file.set_modified(SystemTime::now())?;
            Ok(rustix::fs::fstat(&file)?.into())
        };
        create().doing(|| format!("write {}", path.display()))
    }

    /// For a folder that a scan found to be a real one.
    pub fn set_mode(&self, path: &BStr, mode: u32) -> Result<()> {
        let path = self.path(path);
        fs::set_permissions(&path, fs::Permissions::from_mode(mode))
            .doing(|| format!("set the mode of {}", path.display()))
    }

    pub fn remove(&self, path: &BStr) -> Result<()> {
        self.look(path).map_or(Ok(()), |_| remove_all(&self.path(path)))
    }
}

/// Makes `path` a real folder, replacing whatever else is there.
pub fn make_folder(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return Ok(());
    }
    remove_all(path)?;
    fs::create_dir(path).doing(|| format!("create {}", path.display()))
}

/// Removes whatever is at `path`, read-only folders included.
pub fn remove_all(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            unlock_folders(path);
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    };
    removed.doing(|| format!("remove {}", path.display()))
}

fn unlock_folders(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        folders.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
}
