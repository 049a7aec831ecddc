//! Takes back what code that turned out to be untrustworthy did to a workspace's caches.

use std::path::PathBuf;

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::CWD;

use super::Workspace;
use super::disk::{Disk, remove_all};
use super::record::{Stamp, Time};
use super::scan::{Drift, look};
use crate::{Context, Result};

/// Caches whose tools build again whatever is missing. An installer may not notice a missing file.
const MENDS_ITSELF: [&str; 1] = ["target"];

impl Workspace {
    /// Its ctime is when the first doubtful process began. It outlives a crash.
    fn taint_mark(&self) -> PathBuf {
        self.office.join("tainted")
    }

    /// Says that what runs here from now on is not yet known to be sound.
    pub fn taint(&mut self) -> Result<()> {
        let mark = self.taint_mark();
        match std::fs::File::create_new(&mark) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
            made => made.map(drop).doing(|| format!("write {}", mark.display())),
        }
    }

    /// Accepts all that has run here.
    pub fn vouch(&mut self) -> Result<()> {
        remove_all(&self.taint_mark())
    }

    /// Removes every untracked thing that has changed since the workspace was tainted. True if it was.
    pub fn cleanse(&mut self) -> Result<bool> {
        let mark = self.taint_mark();
        let found = look(CWD, mark.as_os_str().as_encoded_bytes().as_bstr());
        let Some(since) = found.doing(|| format!("read {}", mark.display()))? else { return Ok(false) };
        self.purge(since.changed)?;
        self.vouch().map(|()| true)
    }

    fn purge(&mut self, since: Time) -> Result<()> {
        for drift in self.scan()? {
            match drift {
                Drift::Extra { path, found } => {
                    let changed = changed_below(&self.disk, path.as_ref(), found, since);
                    let mends_itself =
                        MENDS_ITSELF.iter().any(|name| path.rsplit_str("/").next() == Some(name.as_bytes()));
                    match changed {
                        Ok(changed) if mends_itself || changed.is_empty() => {
                            let mut files = changed.iter().filter(|(_, found)| !found.is_folder());
                            files.try_for_each(|(path, _)| remove_all(&self.disk.path(path.as_ref())))?
                        }
                        _ => self.disk.remove(path.as_ref())?,
                    }
                }
                Drift::Submodule { path, found: Some(found), .. } if found.is_folder() => {
                    self.submodule(path.as_ref())?.map_or(Ok(()), |inner| inner.purge(since))?
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn changed_below(disk: &Disk, path: &BStr, found: Stamp, since: Time) -> Result<Vec<(BString, Stamp)>> {
    let (mut changed, mut unseen) = (Vec::new(), vec![(path.to_owned(), found)]);
    while let Some((path, found)) = unseen.pop() {
        if found.is_folder() {
            unseen.extend(disk.list(path.as_ref())?);
        }
        changed.extend((found.changed >= since).then_some((path, found)));
    }
    Ok(changed)
}
