//! Makes a workspace hold exactly one tree, plus what is meant to stay.

use std::collections::BTreeSet;

use bstr::{BStr, BString, ByteSlice};

use super::disk::remove_all;
use super::filters::{Converter, Filters};
use super::ignores::Ignores;
use super::record::{File, Node, Stamp};
use super::scan::Drift;
use super::{Workspace, disk::Disk, in_parallel};
use crate::{Error, Oid, Result};

#[derive(Clone, Copy)]
pub struct Checkout<'a> {
    /// The commit at which HEAD is detached.
    pub head: Oid,
    /// The files, which need not be those of `head`.
    pub tree: Oid,
    /// The tree whose `.gitattributes` apply.
    pub attributes: Oid,
    /// Which paths to keep warm, provided that git ignores them.
    pub cache: &'a (dyn Fn(&str) -> bool + Sync),
    /// Which untracked paths to keep in any case, and which folders may keep a mode of their own.
    pub keep: &'a (dyn Fn(&BStr) -> bool + Sync),
}

impl Workspace {
    /// Returns the paths that were kept.
    pub fn check_out(&mut self, wanted: Checkout) -> Result<BTreeSet<BString>> {
        let filters = Filters::of(&self.repo, wanted.attributes)?;
        if std::mem::replace(&mut self.record.filters, filters.fingerprint()) != self.record.filters {
            self.record.root.forget_stamps();
        }
        let mut dropped = Vec::new();
        let retargeted = self.record.root.retarget(&self.repo, wanted.tree, "".into(), &mut dropped);
        // Left for the sweep below, a file of the last tree could pass for part of a cache.
        for path in dropped {
            self.submodules.remove(&path);
            self.disk.remove(path.as_ref())?;
        }
        retargeted?;

        let (mut files, mut extras, mut submodules) = (Vec::new(), Vec::new(), Vec::new());
        let mut kept = BTreeSet::new();
        for drift in self.scan()? {
            match drift {
                Drift::File { path, file, found } => files.push((path, file, found)),
                Drift::Extra { path, found } => extras.push((path, found)),
                Drift::Submodule { path, commit, .. } => submodules.push((path, commit.0)),
                Drift::Mode { path } if (wanted.keep)(path.as_ref()) => _ = kept.insert(path),
                Drift::Mode { path } => self.disk.set_mode(path.as_ref(), self.ground.folder_mode)?,
                Drift::Folder { path, .. } => {
                    let mut made = BString::default();
                    let mut missing = Vec::new();
                    self.record.root.get(path.as_ref()).inspect(|folder| {
                        folder.visit(path.as_ref(), &mut |path, node| match node {
                            Node::File(file) => missing.push((path.to_owned(), *file, None)),
                            Node::Submodule(commit) => submodules.push((path.to_owned(), commit.0)),
                            Node::Folder(_) => {}
                        })
                    });
                    for (folder, _) in missing.iter().filter_map(|(path, ..)| path.rsplit_once_str("/")) {
                        if made != folder {
                            self.disk.make_folders(folder.as_bstr())?;
                            made = folder.into();
                        }
                    }
                    files.extend(missing);
                }
            }
        }
        let stamps = in_parallel(&files, |share| {
            let mut converter = filters.converter()?;
            share
                .iter()
                .map(|(path, file, found)| restore(&self.disk, &mut converter, path.as_ref(), file, *found))
                .collect()
        })?;
        for ((path, file, _), stamp) in files.iter().zip(stamps) {
            self.record.root.set_stamp(path.as_ref(), stamp);
            if file.stamp != Some(stamp) {
                self.git_dir.forget_index();
            }
        }

        let mut sweep = Sweep { wanted, disk: &self.disk, ignores: Ignores::new(&self.repo, &self.disk), kept };
        extras.iter().try_for_each(|(path, found)| sweep.extra(path.as_ref(), *found, 0))?;
        let mut kept = sweep.kept;
        for (path, commit) in submodules {
            kept.extend(self.check_out_submodule(path.as_ref(), commit, wanted)?);
        }
        self.git_dir.reset(&self.repo, &self.disk, wanted.head, &self.record.root, self.record.fence)?;
        self.set_fence()?;
        Ok(kept)
    }

    fn check_out_submodule(&mut self, path: &BStr, commit: Oid, outer: Checkout) -> Result<Vec<BString>> {
        self.disk.make_folders(path)?;
        let Some(inner) = self.submodule(path)? else {
            // As in the user's checkout, a submodule that was never fetched is an empty folder. Files that
            // were fetched into it may be kept, but its `.git` points into a git directory that is reset.
            let inside = self.disk.list(path)?.into_iter().map(|(path, _)| path);
            let (kept, strays): (Vec<_>, Vec<_>) =
                inside.partition(|path| (outer.keep)(path.as_ref()) && !path.ends_with(b"/.git"));
            strays.iter().try_for_each(|stray| self.disk.remove(stray.as_ref()))?;
            return Ok(kept);
        };
        let missing = |_| {
            Error::failed(
                format_args!("check out the submodule {path}"),
                format_args!("it lacks {commit}; run `git submodule update`"),
            )
        };
        let tree = inner.repo.commit(commit).map_err(missing)?.tree;
        let outside = |inside: &BStr| crate::tree::join(path, inside);
        let (cache, keep) = (
            |inside: &str| (outer.cache)(&format!("{path}/{inside}")),
            |inside: &BStr| (outer.keep)(outside(inside).as_ref()),
        );
        let kept = inner.check_out(Checkout { head: commit, tree, attributes: tree, cache: &cache, keep: &keep })?;
        Ok(kept.iter().map(|inside| outside(inside.as_ref())).collect())
    }
}

fn restore(disk: &Disk, converter: &mut Converter, path: &BStr, file: &File, found: Option<Stamp>) -> Result<Stamp> {
    let bytes = converter.render(path, file.leaf())?;
    if let Some(found) = found {
        if file.stamp == Some(found) && disk.contents(path, found).is_ok_and(|contents| contents == bytes) {
            return Ok(found);
        }
        remove_all(&disk.path(path))?;
    }
    disk.create(path, file.leaf().kind, &bytes)
}

/// Removes what the tree does not have.
struct Sweep<'a> {
    wanted: Checkout<'a>,
    disk: &'a Disk,
    ignores: Ignores<'a>,
    kept: BTreeSet<BString>,
}

impl Sweep<'_> {
    /// How far into an ignored folder a cache such as `.next/cache` is looked for.
    const DEEPEST: usize = 2;

    fn extra(&mut self, path: &BStr, found: Stamp, depth: usize) -> Result<()> {
        let mut ignored =
            || self.ignores.covers(path, found.is_folder()) || found.is_folder() && self.ignores.covers_contents(path);
        if (self.wanted.keep)(path) || (self.wanted.cache)(&path.to_str_lossy()) && ignored() {
            self.kept.insert(path.to_owned());
            return Ok(());
        }
        if found.is_folder() && depth < Self::DEEPEST && ignored() {
            let before = self.kept.len();
            self.disk.list(path)?.iter().try_for_each(|(path, found)| self.extra(path.as_ref(), *found, depth + 1))?;
            if self.kept.len() > before {
                return Ok(());
            }
        }
        remove_all(&self.disk.path(path))
    }
}
