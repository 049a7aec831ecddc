//! Reading and writing objects, and getting them onto the disk before a ref names them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use gix::actor::Signature;
use gix::objs::{Kind, Write, WriteTo};

use crate::repo::lock;
use crate::{Context, Oid, Repo, Result};

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: Oid,
    pub tree: Oid,
    pub parents: Vec<Oid>,
    pub message: String,
    /// When it was committed, in seconds since 1970.
    pub time: i64,
}

/// Who is named on a commit, and its date.
#[derive(Clone, Copy)]
pub enum When {
    /// By the user, now.
    Now,
    /// By Espalier at this time, so that the same contents always give the same commit.
    Fixed(i64),
}

impl Repo {
    pub fn empty_tree(&self) -> Oid {
        Oid::empty_tree(self.0.hash)
    }

    pub fn has(&self, id: Oid) -> bool {
        self.gix().has_object(id)
    }

    pub fn blob(&self, id: Oid) -> Result<Vec<u8>> {
        Ok(self.gix().find_blob(id).doing(|| format!("read the file {id}"))?.take_data())
    }

    pub fn size(&self, id: Oid) -> Result<u64> {
        Ok(self.gix().find_header(id).doing(|| format!("read the object {id}"))?.size())
    }

    pub fn commit(&self, id: Oid) -> Result<Commit> {
        let reading = || format!("read the commit {id}");
        let gix = self.gix();
        let object = gix.find_commit(id).doing(reading)?;
        let commit = object.decode().doing(reading)?;
        let time = commit.time().map_or(0, |time| time.seconds);
        Ok(Commit {
            id,
            tree: commit.tree(),
            parents: commit.parents().collect(),
            message: commit.message.to_string(),
            time,
        })
    }

    /// The commit that a revision names, if it names one.
    pub fn resolve(&self, revision: &str) -> Option<Oid> {
        Some(self.gix().rev_parse_single(revision).ok()?.object().ok()?.peel_to_commit().ok()?.id)
    }

    pub fn write_blob(&self, bytes: &[u8]) -> Result<Oid> {
        self.write(Kind::Blob, bytes)
    }

    /// No hook runs and nothing is signed, so this never waits.
    pub fn write_commit(&self, tree: Oid, parents: &[Oid], message: &str, when: When) -> Result<Oid> {
        // Git takes the empty tree for granted, but `git fsck` does not.
        if tree.is_empty_tree() {
            self.write(Kind::Tree, &[])?;
        }
        let author = self.signature(when);
        let (parents, message) = (parents.into(), message.into());
        self.write_object(&gix::objs::Commit {
            tree,
            parents,
            committer: author.clone(),
            author,
            encoding: None,
            message,
            extra_headers: Vec::new(),
        })
    }

    pub(crate) fn signature(&self, when: When) -> Signature {
        let ours = |time| Signature { name: "Espalier".into(), email: "espalier@localhost".into(), time };
        match when {
            When::Fixed(seconds) => ours(gix::date::Time::new(seconds, 0)),
            When::Now => {
                let time = gix::date::Time::now_local_or_utc();
                let gix = self.gix();
                let user = gix.committer().and_then(Result::ok);
                user.map_or_else(
                    || ours(time),
                    |user| Signature { name: user.name.into(), email: user.email.into(), time },
                )
            }
        }
    }

    pub(crate) fn write_object(&self, object: &dyn WriteTo) -> Result<Oid> {
        let mut bytes = Vec::new();
        object.write_to(&mut bytes).doing(|| format!("encode a {}", object.kind()))?;
        self.write(object.kind(), &bytes)
    }

    pub(crate) fn write(&self, kind: Kind, bytes: &[u8]) -> Result<Oid> {
        let id = gix::objs::compute_hash(self.0.hash, kind, bytes).doing(|| format!("hash a {kind}"))?;
        self.store(id, |gix| gix.objects.write_buf_with_known_id(kind, bytes, id))
    }

    /// Stores the first `size` bytes of a file, without holding them in memory.
    pub(crate) fn write_file(&self, file: &File, size: u64) -> Result<Oid> {
        (&mut &*file).rewind().doing(|| "read a file")?;
        let (mut progress, never) = (gix::utils::progress::Discard, false.into());
        let id = gix::objs::compute_stream_hash(self.0.hash, Kind::Blob, &mut &*file, size, &mut progress, &never)
            .doing(|| "hash a file")?;
        self.store(id, |gix| {
            (&mut &*file).rewind().map_err(gix::Error::from_error)?;
            // Work that is still running may change the file. An object must fit its length and name even so.
            let written = gix.objects.write_stream(Kind::Blob, size, &mut file.chain(io::repeat(0)).take(size))?;
            let changed = || gix::Error::from_error(io::Error::other("a file changed while it was read; try again"));
            if written == id { Ok(id) } else { Err(changed()) }
        })
    }

    fn store(&self, id: Oid, write: impl Fn(&gix::Repository) -> gix::Result<Oid>) -> Result<Oid> {
        let gix = self.gix();
        let path = self.loose_path(id);
        match path.metadata() {
            // A power cut can leave an empty file where an object was on its way to the disk.
            Ok(found) if found.len() == 0 => _ = std::fs::remove_file(&path),
            // `git gc` spares what is recent. Whoever wrote it may have died before flushing it.
            Ok(_) => {
                _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
                lock(&self.0.unsynced).push(id);
                return Ok(id);
            }
            Err(_) if !id.is_empty_tree() && gix.objects.exists_without_refresh(&id) && !self.was_repacked() => {
                return Ok(id);
            }
            Err(_) => {}
        }
        // `git gc` removes empty object folders, perhaps the very one that this goes into.
        write(&gix)
            .or_else(|_| write(&gix))
            .doing(|| format!("write to {}", self.common_dir().join("objects").display()))?;
        lock(&self.0.unsynced).push(id);
        Ok(id)
    }

    /// If so, an index that is still in memory may list objects that have been pruned.
    fn was_repacked(&self) -> bool {
        last_repack(self.common_dir()) != self.0.last_repack
    }

    fn loose_path(&self, id: Oid) -> std::path::PathBuf {
        let hex = id.to_string();
        self.common_dir().join("objects").join(&hex[..2]).join(&hex[2..])
    }

    /// Returns once every object written so far, and the file `also`, would survive a power cut.
    pub(crate) fn sync(&self, also: &Path) -> Result<()> {
        let _turn = lock(&self.0.syncing);
        let ids = std::mem::take(&mut *lock(&self.0.unsynced));
        let mut files: Vec<_> = ids.iter().map(|id| self.loose_path(*id)).collect();
        let folders: BTreeSet<_> = files.iter().filter_map(|path| Some(path.parent()?.to_owned())).collect();
        files.push(also.to_owned());
        files.extend(folders);
        sync_together(&files)
            .inspect_err(|_| lock(&self.0.unsynced).extend(ids))
            .doing(|| "flush new objects to the disk")
    }
}

pub(crate) fn last_repack(common_dir: &Path) -> Option<SystemTime> {
    common_dir.join("objects/pack").metadata().ok()?.modified().ok()
}

/// Waits for many files at once, so that they share a journal commit and a flush of the disk's cache.
fn sync_together(paths: &[std::path::PathBuf]) -> io::Result<()> {
    const WAITERS: usize = 6;
    let next = AtomicUsize::new(0);
    let take_turns = || {
        while let Some(path) = paths.get(next.fetch_add(1, Ordering::Relaxed)) {
            match File::open(path) {
                // An object that has gone was packed by `git gc`, which syncs its packs.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => rustix::fs::fsync(file?)?,
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, take_turns).ok();
        let others: Vec<_> = (1..paths.len().min(WAITERS)).filter_map(start).collect();
        let own = take_turns();
        others.into_iter().map(|other| other.join().unwrap_or(Err(io::ErrorKind::Other.into()))).fold(own, Result::and)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_has_grown_since_it_was_measured_makes_a_sound_object() {
        let folder = tempfile::tempdir().unwrap();
        let (repo, log) = (Repo::init(folder.path()).unwrap(), folder.path().join("log"));
        std::fs::write(&log, "one\ntwo\n").unwrap();
        let id = repo.write_file(&File::open(log).unwrap(), 4).unwrap();
        assert_eq!(repo.blob(id).unwrap(), b"one\n");
    }
}
