//! Trees, compared and edited without an index, at a cost that follows the change.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::{BStr, BString, ByteSlice, ByteVec};
use gix::objs::tree::EntryRef;

use crate::repo::lock;
use crate::{Context, Error, Kind, Oid, Repo, Result};

/// Folders nest no deeper than this in a tree that Espalier works with.
pub(crate) const DEEPEST: usize = 128;

/// What a path holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf {
    pub kind: Kind,
    pub id: Oid,
}

impl Leaf {
    /// Whether its object is a blob: a file or a symbolic link.
    pub fn is_blob(self) -> bool {
        !matches!(self.kind, Kind::Tree | Kind::Commit)
    }
}

/// One path that differs between two trees. Neither side is ever a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: BString,
    pub old: Option<Leaf>,
    pub new: Option<Leaf>,
}

fn leaf(entry: EntryRef) -> Leaf {
    Leaf { kind: entry.mode.kind(), id: entry.oid.into() }
}

pub(crate) fn join(folder: &BStr, name: &BStr) -> BString {
    let mut path = BString::new(Vec::with_capacity(folder.len() + name.len() + 1));
    if !folder.is_empty() {
        path.push_str(folder);
        path.push(b'/');
    }
    path.push_str(name);
    path
}

pub(crate) fn check_depth(folder: &BStr) -> Result<()> {
    match folder.find_iter("/").count() < DEEPEST {
        true => Ok(()),
        false => {
            Err(Error::failed(format_args!("read {folder}"), format_args!("folders nest more than {DEEPEST} deep")))
        }
    }
}

impl Repo {
    /// The names in one folder.
    pub fn entries(&self, tree: Oid) -> Result<BTreeMap<BString, Leaf>> {
        let reading = || format!("read the tree {tree}");
        let gix = self.gix();
        let object = gix.find_tree(tree).doing(reading)?;
        let entries = object.decode().doing(reading)?.entries;
        Ok(entries.into_iter().map(|entry| (entry.filename.to_owned(), leaf(entry))).collect())
    }

    /// Both sides of each name that differs between two folders. The names that they share cost no memory.
    fn unequal_entries(&self, old: Oid, new: Oid) -> Result<BTreeMap<BString, [Option<Leaf>; 2]>> {
        let gix = self.gix();
        let find = |tree: Oid| gix.find_tree(tree).doing(|| format!("read the tree {tree}"));
        let (old, new) = (find(old)?, find(new)?);
        let old = old.decode().doing(|| format!("read the tree {}", old.id))?.entries;
        let new = new.decode().doing(|| format!("read the tree {}", new.id))?.entries;
        let mut sides: BTreeMap<_, [_; 2]> = BTreeMap::new();
        for pair in itertools::merge_join_by(old, new, EntryRef::cmp) {
            let pair = <[_; 2]>::from(pair.left_and_right());
            if pair[0] != pair[1] {
                // Git sorts a folder apart from a file of the same name, so one name may come twice.
                for (side, entry) in pair.into_iter().enumerate().filter_map(|(side, it)| Some((side, it?))) {
                    sides.entry(entry.filename.to_owned()).or_default()[side] = Some(leaf(entry));
                }
            }
        }
        sides.retain(|_, [old, new]| old != new);
        Ok(sides)
    }

    /// What `tree` holds at `path`, which may be a folder.
    pub fn lookup(&self, tree: Oid, path: &BStr) -> Result<Option<Leaf>> {
        Ok(self.deepest(tree, path)?.filter(|(_, whole)| *whole).map(|(leaf, _)| leaf))
    }

    /// What is at `path` (true), or else the file that stands where one of its folders would (false).
    pub(crate) fn deepest(&self, tree: Oid, path: &BStr) -> Result<Option<(Leaf, bool)>> {
        let gix = self.gix();
        let mut at = Leaf { kind: Kind::Tree, id: tree };
        for name in path.split_str("/") {
            if at.kind != Kind::Tree {
                return Ok(Some((at, false)));
            }
            let folder = gix.find_tree(at.id).doing(|| format!("read the tree {}", at.id))?;
            let Some(entry) = folder.iter().flatten().find(|entry| entry.filename() == name) else { return Ok(None) };
            at = Leaf { kind: entry.mode().kind(), id: entry.object_id() };
        }
        Ok(Some((at, true)))
    }

    /// Every path that differs. A rename is a deletion and an addition.
    pub fn diff(&self, old: Oid, new: Oid) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.diff_below("".into(), old, new, &mut changes)?;
        Ok(changes)
    }

    fn diff_below(&self, folder: &BStr, old: Oid, new: Oid, changes: &mut Vec<Change>) -> Result<()> {
        if old == new {
            return Ok(());
        }
        check_depth(folder)?;
        for (name, sides) in self.unequal_entries(old, new)? {
            let path = join(folder, name.as_ref());
            let [old, new] =
                sides.map(|side| side.filter(|leaf| leaf.kind == Kind::Tree).map_or(self.empty_tree(), |leaf| leaf.id));
            self.diff_below(path.as_ref(), old, new, changes)?;
            let [old, new] = sides.map(|side| side.filter(|leaf| leaf.kind != Kind::Tree));
            changes.extend((old != new).then_some(Change { path, old, new }));
        }
        Ok(())
    }

    /// Every file of `tree`.
    pub fn files(&self, tree: Oid) -> Result<Vec<(BString, Leaf)>> {
        Ok(self
            .diff(self.empty_tree(), tree)?
            .into_iter()
            .filter_map(|change| Some((change.path, change.new?)))
            .collect())
    }

    /// `tree` with each path set, or removed for `None`.
    pub fn edit(&self, tree: Oid, edits: impl IntoIterator<Item = (BString, Option<Leaf>)>) -> Result<Oid> {
        let editing = || format!("edit the tree {tree}");
        let gix = self.gix();
        let mut editor = gix.edit_tree(tree).doing(editing)?.detach();
        // Removals go first, so that a file can take the place of a folder and the other way round.
        let (removals, additions): (Vec<_>, Vec<_>) = edits.into_iter().partition(|(_, leaf)| leaf.is_none());
        if removals.is_empty() && additions.is_empty() {
            return Ok(tree);
        }
        for (path, leaf) in removals.iter().chain(&additions) {
            let names = path.split_str("/").map(ByteSlice::as_bstr);
            match leaf {
                Some(leaf) => editor.upsert(names, leaf.kind, leaf.id),
                None => editor.remove(names),
            }
            .doing(editing)?;
        }
        editor.write(|tree| self.write_object(tree).map_err(gix::Error::from_error)).doing(editing)
    }

    pub fn attribute_texts(&self, tree: Oid) -> Result<Vec<Vec<u8>>> {
        self.attribute_files(tree, 0)?.iter().map(|(_, id)| self.blob(*id)).collect()
    }

    /// The `.gitattributes` files of `tree`. Subtrees that were seen before cost nothing.
    pub(crate) fn attribute_files(&self, tree: Oid, depth: usize) -> Result<Arc<[(BString, Oid)]>> {
        if let Some(known) = lock(&self.0.attribute_files).get(&tree) {
            return Ok(known.clone());
        }
        let mut found = Vec::new();
        for (name, leaf) in self.entries(tree)? {
            match leaf.kind {
                Kind::Tree if depth < DEEPEST => {
                    found.extend(
                        self.attribute_files(leaf.id, depth + 1)?
                            .iter()
                            .map(|(path, id)| (join(name.as_ref(), path.as_ref()), *id)),
                    );
                }
                Kind::Blob | Kind::BlobExecutable if name == ".gitattributes" => found.push((name, leaf.id)),
                _ => {}
            }
        }
        Ok(lock(&self.0.attribute_files).entry(tree).or_insert(found.into()).clone())
    }
}
