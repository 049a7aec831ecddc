//! Applies the change between two trees to a third, in memory.

use std::collections::BTreeMap;

use bstr::{BStr, BString, ByteSlice};
use gix::merge::blob::builtin_driver::text::Labels;
use gix::merge::tree::TreatAsUnresolved;

use crate::{Change, Context, Leaf, Oid, Repo, Result};

/// Ends every conflict marker that Espalier writes, which tells them from a file's own.
pub const CONFLICT_LABEL: &str = "(espalier)";

/// The change from one tree to another.
#[derive(Clone, Copy, Debug)]
pub struct Patch {
    pub from: Oid,
    pub to: Oid,
}

#[derive(Debug)]
pub struct Applied {
    /// Holds conflict markers where text files conflict.
    pub tree: Oid,
    pub conflicts: Vec<String>,
}

type Edit = (BString, Option<Leaf>);

impl Repo {
    /// `name` labels the patch's side of any conflict.
    pub fn apply(&self, patch: Patch, onto: Oid, name: &str) -> Result<Applied> {
        if patch.from == onto {
            return Ok(Applied { tree: patch.to, conflicts: Vec::new() });
        }
        match self.plain_edits(patch, self.diff(patch.from, patch.to)?, onto)? {
            Some(edits) => Ok(Applied { tree: self.edit(onto, edits)?, conflicts: Vec::new() }),
            None => {
                let (applied, objects) = self.merge(patch, onto, name)?;
                objects
                    .iter()
                    .flat_map(|objects| objects.values())
                    .try_for_each(|(kind, bytes)| self.write(*kind, bytes).map(drop))?;
                Ok(applied)
            }
        }
    }

    /// As applying each in turn, but patches that leave each other alone share one write of the trees.
    pub fn apply_all<'n>(&self, patches: impl IntoIterator<Item = (Patch, &'n str)>, onto: Oid) -> Result<Applied> {
        let (mut tree, mut unwritten, mut conflicts) = (onto, BTreeMap::new(), Vec::new());
        for (patch, name) in patches {
            // A removal may empty a folder, which bears on where later patches put new files.
            let stands_alone = |change: &Change| change.new.is_some() && !overlaps(&unwritten, change.path.as_ref());
            if patch.from != tree
                && let changes = self.diff(patch.from, patch.to)?
                && changes.iter().all(stands_alone)
                && let Some(edits) = self.plain_edits(patch, changes, tree)?
            {
                unwritten.extend(edits);
            } else {
                let applied = self.apply(patch, self.edit(tree, std::mem::take(&mut unwritten))?, name)?;
                tree = applied.tree;
                conflicts.extend(applied.conflicts);
            }
        }
        conflicts.sort();
        conflicts.dedup();
        Ok(Applied { tree: self.edit(tree, unwritten)?, conflicts })
    }

    /// Whether `tree` already has all of `patch`. Nothing is written.
    pub fn contains(&self, tree: Oid, patch: Patch) -> Result<bool> {
        if let Some(edits) = self.plain_edits(patch, self.diff(patch.from, patch.to)?, tree)? {
            return Ok(edits.is_empty());
        }
        let (applied, _) = self.merge(patch, tree, "")?;
        Ok(applied.conflicts.is_empty() && applied.tree == tree)
    }

    /// The edits that make the `changes` of `patch`, if none of their files has changed in any other way.
    fn plain_edits(&self, patch: Patch, changes: Vec<Change>, onto: Oid) -> Result<Option<Vec<Edit>>> {
        let mut edits = Vec::new();
        for change in changes {
            let found = match self.deepest(onto, change.path.as_ref())? {
                Some((_, false)) => return Ok(None),
                found => found.map(|(leaf, _)| leaf),
            };
            if found != change.old && found != change.new {
                return Ok(None);
            }
            // A new file whose folder has gone may belong wherever that folder was moved to.
            if let (None, Some((folder, _))) = (found, change.path.rsplit_once_str("/"))
                && self.lookup(onto, folder.as_bstr())?.is_none()
                && self.lookup(patch.from, folder.as_bstr())?.is_some()
                && change.new.is_some()
            {
                return Ok(None);
            }
            edits.extend((found != change.new).then_some((change.path, change.new)));
        }
        Ok(Some(edits))
    }

    fn merge(&self, patch: Patch, onto: Oid, name: &str) -> Result<(Applied, Option<gix::odb::memory::Storage>)> {
        let merging = || "merge two changes";
        let mut gix = self.gix().clone().with_object_memory();
        let [ancestor, current, other] =
            ["common ancestor", "base so far", name].map(|side| format!("{side} {CONFLICT_LABEL}"));
        let labels = Labels {
            ancestor: Some(ancestor.as_str().into()),
            current: Some(current.as_str().into()),
            other: Some(other.as_str().into()),
        };
        let applied = {
            let options = gix.tree_merge_options().doing(merging)?;
            let mut outcome = gix.merge_trees(patch.from, onto, patch.to, labels, options).doing(merging)?;
            let unresolved =
                outcome.conflicts.iter().filter(|conflict| conflict.is_unresolved(TreatAsUnresolved::git()));
            let mut conflicts: Vec<_> =
                unresolved.flat_map(|it| [it.ours.location().to_string(), it.theirs.location().to_string()]).collect();
            conflicts.sort();
            conflicts.dedup();
            Applied { tree: outcome.tree.write().doing(merging)?.detach(), conflicts }
        };
        Ok((applied, gix.objects.take_object_memory()))
    }
}

/// Whether any of `edits` is at `path`, in place of one of its folders, or below it.
fn overlaps(edits: &BTreeMap<BString, Option<Leaf>>, path: &BStr) -> bool {
    let folder = BString::from([path.as_bytes(), b"/"].concat());
    folder.find_iter("/").any(|end| edits.contains_key(folder[..end].as_bstr()))
        || edits.range::<BString, _>(&folder..).next().is_some_and(|(below, _)| below.starts_with(&folder))
}
