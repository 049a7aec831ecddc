//! Refs: read, and changed durably with no hook running.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use gix::lock::acquire::Fail;
use gix::refs::FullName;
use gix::refs::transaction::{PreviousValue, RefEdit};

use crate::repo::lock;
use crate::{Context, Listing, Oid, Repo, Result, When};

/// How long to wait for another git process to let go of a lock.
pub(crate) const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE: Fail = Fail::AfterDurationWithBackoff(LOCK_PATIENCE);

/// What a ref must be for a change to go ahead.
#[derive(Clone, Copy)]
pub enum Expect {
    Anything,
    Exactly(Option<Oid>),
}

/// Names the refs that this process has locked, so that its locks can be told from git's own if it
/// is killed. The file is itself locked for as long as the process lives.
pub(crate) struct Journal {
    file: File,
    path: std::path::PathBuf,
    names: Vec<String>,
}

impl Repo {
    pub fn read_ref(&self, name: &str) -> Result<Option<Oid>> {
        let gix = self.gix();
        match gix.try_find_reference(name).doing(|| format!("read {name}"))? {
            Some(found) if found.name().as_bstr() == name => {
                Ok(found.try_id().map(|id| id.detach()).or_else(|| self.resolve(name)))
            }
            _ => Ok(None),
        }
    }

    /// The refs in `folder`, which ends in a slash, by their full names.
    pub fn refs_in(&self, folder: &str) -> Result<Vec<(String, Oid)>> {
        let listing = Listing::of(self, folder)?;
        Ok(listing.names_from("").filter_map(|name| Some((format!("{folder}{name}"), listing.get(name)?))).collect())
    }

    /// The full name of the checked-out branch, or `HEAD` if there is none.
    pub fn current_branch(&self) -> Result<String> {
        let name = self.gix().head_name().doing(|| "read HEAD")?;
        Ok(name.map_or_else(|| "HEAD".to_owned(), |name| name.as_bstr().to_string()))
    }

    /// Points `name` at `id`. The objects are on the disk before the ref changes.
    pub fn set_ref(&self, name: &str, id: Oid, expect: Expect) -> Result<()> {
        self.edit_refs(&[name], |name| RefEdit::update(name, id, expect.into(), "espalier"))
    }

    /// Like `set_ref`, and the change itself survives a power cut.
    pub fn set_ref_durably(&self, name: &str, id: Oid, expect: Expect) -> Result<()> {
        self.set_ref(name, id, expect)?;
        let path = self.common_dir().join(name);
        // A folder that has gone was emptied by `git pack-refs`, which syncs its own file.
        let folder = path.parent().and_then(|folder| File::open(folder).ok());
        folder.map_or(Ok(()), |folder| folder.sync_all()).doing(|| format!("flush {name} to the disk"))
    }

    pub fn delete_refs(&self, names: &[&str], expect: Expect) -> Result<()> {
        // Each ref takes an open file while it is locked.
        names.chunks(256).try_for_each(|batch| self.edit_refs(batch, |name| RefEdit::delete(name, expect.into())))
    }

    fn edit_refs(&self, names: &[&str], edit: impl Fn(FullName) -> RefEdit) -> Result<()> {
        let updating = || format!("update {}", names[0]);
        let edits = names
            .iter()
            .map(|name| FullName::try_from(*name).map(&edit))
            .collect::<Result<Vec<_>, _>>()
            .doing(updating)?;
        self.note(|noted| noted.extend(names.iter().map(|name| name.to_string())))?;
        let gix = self.gix();
        let attempt = || {
            let prepared = gix.refs.transaction().prepare(edits.clone(), PATIENCE, PATIENCE).doing(updating)?;
            self.sync(&self.common_dir().join(format!("{}.lock", names[0])))?;
            let (committer, mut time) = (self.signature(When::Now), Default::default());
            prepared.commit(committer.to_ref(&mut time)).doing(updating)
        };
        // `git pack-refs` removes empty folders, perhaps the very one that this goes into.
        let done = attempt().or_else(|_| attempt());
        self.note(|noted| noted.retain(|name| !names.contains(&name.as_str())))?;
        done.map(drop)
    }

    fn note(&self, change: impl FnOnce(&mut Vec<String>)) -> Result<()> {
        let folder = self.own_dir().join("journals");
        let writing = || format!("write in {}", folder.display());
        let mut slot = lock(&self.0.journal);
        let journal = match &mut *slot {
            Some(journal) => journal,
            None => {
                fs::create_dir_all(&folder).doing(writing)?;
                self.remove_dead_locks(&folder);
                let free = |number: usize| {
                    let path = folder.join(number.to_string());
                    File::options()
                        .write(true)
                        .create(true)
                        .truncate(false)
                        .open(&path)
                        .map(|file| file.try_lock().is_ok().then_some((file, path)))
                        .transpose()
                };
                let (file, path) =
                    (0..10_000).find_map(free).unwrap_or(Err(std::io::ErrorKind::WouldBlock.into())).doing(writing)?;
                slot.insert(Journal { file, path, names: Vec::new() })
            }
        };
        change(&mut journal.names);
        // An empty line ends the list, so the file never has to shrink.
        let text: String = journal.names.iter().flat_map(|name| [name, "\n"]).chain(["\n"]).collect();
        journal.file.write_all_at(text.as_bytes(), 0).doing(|| format!("write {}", journal.path.display()))
    }

    /// Removes the lock files that a killed Espalier left. A lock that it did not take is left alone.
    fn remove_dead_locks(&self, journals: &std::path::Path) {
        let remove = |journal: fs::DirEntry| -> std::io::Result<()> {
            let file = File::options().write(true).open(journal.path())?;
            file.try_lock()?;
            let noted = file.metadata()?.modified()?;
            let text = fs::read_to_string(journal.path())?;
            let names: Vec<_> = text.lines().take_while(|name| name.starts_with("refs/")).collect();
            for name in names.iter().chain(names.first().map(|_| &"packed-refs")) {
                let path = self.common_dir().join(format!("{name}.lock"));
                let taken = path.metadata().and_then(|found| found.modified());
                if taken.is_ok_and(|taken| taken <= noted + Duration::from_secs(10)) {
                    fs::remove_file(path)?;
                }
            }
            file.write_all_at(b"\n", 0)
        };
        journals.read_dir().into_iter().flatten().flatten().for_each(|journal| _ = remove(journal));
    }
}

impl From<Expect> for PreviousValue {
    fn from(expect: Expect) -> Self {
        match expect {
            Expect::Anything => Self::Any,
            Expect::Exactly(None) => Self::MustNotExist,
            Expect::Exactly(Some(id)) => Self::MustExistAndMatch(id.into()),
        }
    }
}
