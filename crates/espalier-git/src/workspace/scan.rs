//! Finds where the disk has drifted from the record, reading no file's contents.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bstr::{BStr, BString, ByteSlice};
use rayon::prelude::*;
use rustix::fs::{AtFlags, Dir, Mode, OFlags, chmodat, fstat, openat, statat};
use rustix::io::Errno;

use super::record::{File, Folder, Id, Node, Stamp, Time};
use crate::tree::join;
use crate::{Context, Result};

pub enum Drift {
    /// A recorded file that is not known to be as recorded. `found` is what is there now.
    File { path: BString, file: File, found: Option<Stamp> },
    /// A recorded folder that is not there, or is no longer a folder.
    Folder { path: BString, found: Option<Stamp> },
    /// Something that the record does not have.
    Extra { path: BString, found: Stamp },
    /// Submodules have records of their own, so they always need a look.
    Submodule { path: BString, commit: Id, found: Option<Stamp> },
}

pub struct Scan {
    pub fence: Time,
    /// No process has run since the last scan, so settled folders can be passed over.
    pub undisturbed: bool,
}

impl Scan {
    pub fn folder(&self, parent: BorrowedFd, name: &BStr, path: &BStr, record: &mut Folder) -> Result<Vec<Drift>> {
        if self.undisturbed && record.settled {
            return Ok(Vec::new());
        }
        let reading = || format!("read the folder {path:?} of a workspace");
        let dir = match open_folder(parent, name) {
            Ok(dir) => dir,
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
                record.forget_stamps();
                return Ok(vec![Drift::Folder { path: path.to_owned(), found: look(parent, name).doing(reading)? }]);
            }
            Err(error) => return Err(error).doing(reading),
        };
        let mut drift = Vec::new();
        let mut folders = Vec::new();
        let mut extras = Vec::new();
        each_name(&dir, |name| extras.extend((!record.entries.contains_key(name)).then(|| name.to_owned())))
            .doing(reading)?;
        for name in extras.iter().filter(|name| !path.is_empty() || *name != ".git") {
            let found = look(dir.as_fd(), name.as_ref()).doing(reading)?;
            drift.extend(found.map(|found| Drift::Extra { path: join(path, name.as_ref()), found }));
        }
        for (name, node) in &mut record.entries {
            let (name, look) = (name.as_bstr(), || look(dir.as_fd(), name.as_ref()).doing(reading));
            match node {
                Node::Folder(folder) => folders.push((name, folder)),
                Node::Submodule(commit) => {
                    drift.push(Drift::Submodule { path: join(path, name), commit: *commit, found: look()? })
                }
                Node::File(file) => {
                    let found = look()?;
                    if found != file.stamp || found.is_none_or(|stamp| stamp.changed >= self.fence) {
                        drift.push(Drift::File { path: join(path, name), file: *file, found });
                    }
                }
            }
        }
        let below = folders
            .into_par_iter()
            .map(|(name, folder)| self.folder(dir.as_fd(), name, join(path, name).as_ref(), folder));
        drift.extend(below.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        record.settled = drift.is_empty();
        Ok(drift)
    }
}

/// Opens a folder without following a link, and gives back any permission that its owner lacks.
pub fn open_folder(parent: BorrowedFd, name: &BStr) -> rustix::io::Result<OwnedFd> {
    let open =
        || openat(parent, name.as_bytes(), OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    match open() {
        Ok(dir) if fstat(&dir)?.st_mode & 0o700 == 0o700 => Ok(dir),
        Ok(_) | Err(Errno::ACCESS) => {
            chmodat(parent, name.as_bytes(), Mode::from_raw_mode(0o755), AtFlags::empty()).and_then(|()| open())
        }
        Err(error) => Err(error),
    }
}

pub fn look(parent: BorrowedFd, name: &BStr) -> io::Result<Option<Stamp>> {
    match statat(parent, name.as_bytes(), AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) => Ok(Some(stat.into())),
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub fn each_name(dir: &OwnedFd, mut each: impl FnMut(&BStr)) -> io::Result<()> {
    for entry in Dir::new(dir.try_clone()?)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => each(name.as_bstr()),
        }
    }
    Ok(())
}
