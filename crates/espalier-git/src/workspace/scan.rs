//! Finds where the disk has drifted from the record, reading no file's contents.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bstr::{BStr, BString, ByteSlice};
use rayon::prelude::*;
use rustix::fs::{AtFlags, Dir, Mode, OFlags, chmodat, fstat, openat, statat};
use rustix::io::Errno;

use super::disk::Ground;
use super::record::{File, Folder, Id, Node, Stamp, Time};
use super::sentry::Sentry;
use crate::tree::join;
use crate::{Context, Result};

/// A folder with fewer entries below it is not shared out between threads.
const SMALL: usize = 300;

pub enum Drift {
    /// A recorded file that is not known to be as recorded. `found` is what is there now.
    File { path: BString, file: File, found: Option<Stamp> },
    /// A recorded folder that is not there, or is no longer a folder.
    Folder { path: BString, found: Option<Stamp> },
    /// A recorded folder whose mode is not that of a new one.
    Mode { path: BString },
    /// Something that the record does not have.
    Extra { path: BString, found: Stamp },
    /// Submodules have records of their own, so they always need a look.
    Submodule { path: BString, commit: Id, found: Option<Stamp> },
}

pub struct Scan<'a> {
    pub fence: Time,
    pub ground: Ground,
    /// No process has run since the last scan, so settled folders can be passed over.
    pub undisturbed: bool,
    /// Is shown each thing before the scan looks at it, so that no change falls between the two.
    pub sentry: Option<&'a Sentry>,
}

impl Scan<'_> {
    /// Whether the folder is known to be as recorded. Had a watched one changed, it would not be settled.
    fn passes_over(&self, parent: BorrowedFd, name: &BStr, record: &Folder) -> bool {
        let is_in_place = |inode| look(parent, name).is_ok_and(|found| found.is_some_and(|it| it.inode == inode));
        record.settled && (self.undisturbed || record.watched.is_some_and(is_in_place))
    }

    pub fn folder(&self, parent: BorrowedFd, name: &BStr, path: &BStr, record: &mut Folder) -> Result<Vec<Drift>> {
        if self.passes_over(parent, name, record) {
            return Ok(Vec::new());
        }
        self.read(parent, name, path, record)
    }

    fn read(&self, parent: BorrowedFd, name: &BStr, path: &BStr, record: &mut Folder) -> Result<Vec<Drift>> {
        let may_be_written = std::mem::take(&mut record.was_touched) || record.watched.is_none();
        let is_in_doubt = self.ground.hides_writes && !self.undisturbed && may_be_written;
        (record.settled, record.watched) = (false, None);
        let reading = || format!("read the folder {path:?} of a workspace");
        let dir = match open_folder(parent, name) {
            Ok(dir) => dir,
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
                record.forget_stamps();
                return Ok(vec![Drift::Folder { path: path.to_owned(), found: look(parent, name).doing(reading)? }]);
            }
            Err(error) => return Err(error).doing(reading),
        };
        let mut sentry = self.sentry.filter(|sentry| sentry.watch_folder(dir.as_fd(), path));
        let own = Stamp::from(fstat(&dir).doing(reading)?);
        let mut drift =
            Vec::from_iter((own.mode != self.ground.folder_mode).then(|| Drift::Mode { path: path.to_owned() }));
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
                Node::Folder(folder) if self.passes_over(dir.as_fd(), name, folder) => {}
                Node::Folder(folder) => folders.push((name, folder)),
                Node::Submodule(commit) => {
                    drift.push(Drift::Submodule { path: join(path, name), commit: *commit, found: look()? })
                }
                Node::File(file) => {
                    file.is_watched = file.is_watched || sentry.is_some_and(|it| it.watch_file(dir.as_fd(), name));
                    sentry = sentry.filter(|_| file.is_watched);
                    file.is_in_doubt |= is_in_doubt;
                    let found = look()?;
                    if file.is_in_doubt || found != file.stamp || found.is_none_or(|stamp| stamp.changed >= self.fence)
                    {
                        drift.push(Drift::File { path: join(path, name), file: *file, found });
                    }
                }
            }
        }
        // Waking other threads costs more than following one change down.
        let is_small =
            folders.iter().all(|(_, folder)| self.undisturbed || folder.watched.is_some() || folder.size() < SMALL);
        let read =
            |(name, folder): (&BStr, &mut Folder)| self.read(dir.as_fd(), name, join(path, name).as_ref(), folder);
        let below: Result<Vec<_>> = if is_small {
            folders.into_iter().map(read).collect()
        } else {
            folders.into_par_iter().map(read).collect()
        };
        drift.extend(below?.into_iter().flatten());
        record.settled = drift.is_empty();
        let is_watched = |node: &Node| !matches!(node, Node::Folder(Folder { watched: None, .. }));
        if sentry.is_some() && record.entries.values().all(is_watched) {
            record.watched = Some(own.inode);
        }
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
