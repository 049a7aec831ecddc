//! Every read and write. A file is replaced whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::{Error, Result, Scope, text};

const LARGEST_FILE: u64 = 16 << 20;

/// The file at `path`, if there is one. Messages call it `name`.
pub fn read(path: &Path, name: &str) -> Result<Option<Vec<u8>>> {
    let unreadable = |error| Error::in_file(name, format!("cannot be read: {error}"));
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(unreadable(error)),
        Ok(found) if !found.is_file() => Err(Error::in_file(name, "is not a file")),
        Ok(found) if found.len() > LARGEST_FILE => {
            Err(Error::in_file(name, format!("is larger than {} MiB", LARGEST_FILE >> 20)))
        }
        Ok(_) => fs::read(path).map(Some).map_err(unreadable),
    }
}

/// The same, as canonical text.
pub fn read_text(path: &Path, name: &str) -> Result<Option<String>> {
    let decode = |bytes: Vec<u8>| String::from_utf8(text::canonical(&bytes));
    read(path, name)?.map(decode).transpose().map_err(|_| Error::in_file(name, "is not UTF-8 text"))
}

/// Keeps two installers apart, where the file system has locks.
pub fn wait_for_turn(scope: &Scope) -> Option<File> {
    File::open(&scope.root).ok().filter(|folder| folder.lock().is_ok())
}

/// Where a file's next content is written first. The name is fixed, so that a later run finds what a kill left.
pub fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("espalier-draft")
}

#[derive(Debug)]
pub enum Step {
    Write(PathBuf, Vec<u8>),
    Remove(PathBuf),
    /// Removes a folder if it is empty.
    Prune(PathBuf),
}

impl Step {
    /// Refuses a step that is sure to be denied.
    pub fn check(&self) -> Result<()> {
        let (Self::Write(path, _) | Self::Remove(path)) = self else { return Ok(()) };
        let Some(folder) = path.ancestors().skip(1).find(|folder| folder.exists()) else { return Ok(()) };
        rustix::fs::access(folder, Access::WRITE_OK).map_err(|error| {
            let why = format!("cannot change {}: {error}", path.display());
            Error::refused(why, format!("make {} writable; nothing was changed", folder.display()))
        })
    }

    pub fn take(&self) -> Result<()> {
        let (path, outcome) = match self {
            Self::Write(path, bytes) => (path, replace(path, bytes).inspect_err(|_| _ = remove(&draft_of(path)))),
            Self::Remove(path) => (path, remove(path)),
            Self::Prune(folder) => {
                _ = fs::remove_dir(folder);
                return Ok(());
            }
        };
        outcome.map_err(|error| Error::Failed(format!("cannot change {}: {error}", path.display())))
    }
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let (draft, old) = (draft_of(path), fs::metadata(path).ok());
    remove(&draft)?;
    // Settings may hold keys, so a draft of them is private until it has their mode.
    let mode = if old.is_some() { 0o600 } else { 0o666 };
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
    file.write_all(bytes)?;
    if let Some(old) = old {
        // Only root may give a file away.
        _ = fchown(&file, Some(old.uid()), Some(old.gid()));
        file.set_permissions(old.permissions())?;
    }
    file.sync_all()?;
    fs::rename(draft, path)
}
