//! Lets the exam's rules read git trees, and builds the trees that they ask for.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use bstr::{BStr, BString, ByteSlice};
use espalier_exam::{Change, Edit, Kind, Revision, Source, Tree};
use espalier_git::{Leaf, Oid, Repo};

use crate::Result;

pub struct GitTree<'a> {
    repo: &'a Repo,
    pub id: Oid,
    folders: RefCell<HashMap<Oid, Rc<BTreeMap<BString, Leaf>>>>,
    /// The rules take a file that cannot be read for one that is absent, so the error waits here.
    error: RefCell<Option<espalier_git::Error>>,
}

fn kind(leaf: Leaf) -> Kind {
    match leaf.kind {
        espalier_git::Kind::Tree => Kind::Folder,
        espalier_git::Kind::Blob => Kind::File,
        espalier_git::Kind::BlobExecutable => Kind::Executable,
        espalier_git::Kind::Link => Kind::Link,
        espalier_git::Kind::Commit => Kind::Submodule,
    }
}

impl<'a> GitTree<'a> {
    pub fn new(repo: &'a Repo, id: Oid) -> Self {
        Self { repo, id, folders: RefCell::default(), error: RefCell::default() }
    }

    /// Fails if anything that was asked for could not be read. No verdict stands without this.
    pub fn was_readable(&self) -> Result<()> {
        self.error.take().map_or(Ok(()), |error| Err(error.into()))
    }

    fn noting<T>(&self, result: espalier_git::Result<T>) -> Option<T> {
        result.map_err(|error| self.error.replace(Some(error))).ok()
    }

    fn entries(&self, folder: Leaf) -> Option<Rc<BTreeMap<BString, Leaf>>> {
        (folder.kind == espalier_git::Kind::Tree).then_some(())?;
        let known = self.folders.borrow().get(&folder.id).cloned();
        let entries = known.or_else(|| self.noting(self.repo.entries(folder.id)).map(Rc::new))?;
        self.folders.borrow_mut().insert(folder.id, entries.clone());
        Some(entries)
    }

    fn leaf(&self, path: &BStr) -> Option<Leaf> {
        let mut names = path.split_str("/").filter(|name| !name.is_empty());
        names.try_fold(Leaf { kind: espalier_git::Kind::Tree, id: self.id }, |folder, name| {
            self.entries(folder)?.get(name.as_bstr()).copied()
        })
    }

    pub fn change_to(&'a self, result: &'a Self) -> Result<Change<'a>> {
        let edit = |change: espalier_git::Change| Edit {
            name: change.path.to_string(),
            path: change.path,
            old: change.old.map(kind),
            new: change.new.map(kind),
        };
        Ok(Change { base: self, result, edits: self.repo.diff(self.id, result.id)?.into_iter().map(edit).collect() })
    }

    /// This tree with `revisions`, which draw on `base` and `result`.
    pub fn revised<'r>(
        &self,
        revisions: impl IntoIterator<Item = &'r Revision>,
        base: &Self,
        result: &Self,
    ) -> Result<Oid> {
        let edit = |Revision { path, source }: &Revision| {
            let leaf = match source {
                Source::Base => base.leaf(path.as_ref()),
                Source::Result => result.leaf(path.as_ref()),
                Source::Text(text) => {
                    Some(Leaf { kind: espalier_git::Kind::Blob, id: self.repo.write_blob(text.as_bytes())? })
                }
            };
            Ok((path.clone(), leaf.filter(|leaf| leaf.kind != espalier_git::Kind::Tree)))
        };
        Ok(self.repo.edit(self.id, revisions.into_iter().map(edit).collect::<Result<Vec<_>>>()?)?)
    }
}

impl Tree for GitTree<'_> {
    fn kind(&self, path: &BStr) -> Option<Kind> {
        self.leaf(path).map(kind)
    }

    fn read(&self, path: &BStr) -> Option<Vec<u8>> {
        self.noting(self.repo.blob(self.leaf(path).filter(|leaf| leaf.is_blob())?.id))
    }

    fn list(&self, folder: &BStr) -> Vec<(BString, Kind)> {
        let entries = self.leaf(folder).and_then(|folder| self.entries(folder)).unwrap_or_default();
        entries.iter().map(|(name, leaf)| (name.clone(), kind(*leaf))).collect()
    }
}
