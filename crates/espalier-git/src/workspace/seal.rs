//! Turns what is on the disk into a tree. The workspace's own git directory has no say in it.

use bstr::{BStr, BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::disk::Disk;
use super::filters::{Converter, Filters, Stored};
use super::ignores::Ignores;
use super::record::{File, Stamp, check_name};
use super::scan::Drift;
use super::{Workspace, in_parallel};
use crate::tree::check_depth;
use crate::{Expect, Kind, Leaf, Oid, Repo, Result, When};

/// Checking a file out takes its size in memory.
pub const LARGEST_FILE: u64 = 512 << 20;

/// The refs that hold what a seal could not take.
pub const KEPT_ASIDE: &str = "refs/espalier/edits/";

pub struct Sealed {
    pub tree: Oid,
    /// What the tree could not take, each with the reason.
    pub left_out: Vec<String>,
}

/// Untracked files that were there before the work began. They are sealed only if it changes them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fixtures(Vec<(BString, Stamp)>);

/// A file that may need storing.
struct Candidate {
    path: BString,
    found: Stamp,
    before: Option<File>,
}

impl Candidate {
    fn store(&self, disk: &Disk, converter: &mut Converter) -> Result<Stored> {
        let (path, found) = (self.path.as_bstr(), self.found);
        // Filters need not round-trip, so a file that is just as a checkout writes it has not changed.
        if let Some(file) = self.before.filter(|file| file.stamp.is_none_or(|stamp| stamp.size == found.size))
            && (found.kind() == Some(Kind::Link)) == file.link
            && let Ok(written) = converter.render(path, file.leaf())
            && written.len() as u64 == found.size
            && disk.contents(path, found).is_ok_and(|contents| contents == written)
        {
            return Ok(Stored::Blob(file.id.0));
        }
        converter.store(disk, path, found, self.before.map(|file| file.id.0))
    }
}

/// Collects the new files that git would add.
struct Gather<'a> {
    disk: &'a Disk,
    ignores: Ignores<'a>,
    excluded: &'a dyn Fn(&str) -> bool,
    candidates: Vec<Candidate>,
    left_out: Vec<String>,
}

impl Gather<'_> {
    fn add(&mut self, path: BString, found: Stamp) -> Result<()> {
        let name = path.rsplit_str("/").next().unwrap_or_default().as_bstr();
        // A scaffolder's nested `.git` goes, and the files beside it stay.
        if name == ".git"
            || (self.excluded)(&path.to_str_lossy())
            || self.ignores.covers(path.as_ref(), found.is_folder())
        {
            return Ok(());
        }
        if let Err(error) = check_name(name, found.kind() == Some(Kind::Link)).and_then(|()| check_depth(path.as_ref()))
        {
            self.left_out.push(error.to_string());
        } else if path.len() > 3000 {
            self.left_out.push(format!("a path that starts with {:?} is over 3000 bytes long", path[..60].as_bstr()));
        } else if found.is_folder() {
            self.disk.list(path.as_ref())?.into_iter().try_for_each(|(path, found)| self.add(path, found))?;
        } else if found.kind().is_some() {
            self.candidates.push(Candidate { path, found, before: None });
        }
        Ok(())
    }
}

impl Workspace {
    /// The untracked files that are here now, and that a seal would take.
    pub fn fixtures(&mut self) -> Result<Fixtures> {
        let drift = self.scan()?;
        let mut gather = self.gather(&|_| false);
        for drift in drift {
            if let Drift::Extra { path, found } = drift {
                gather.add(path, found)?;
            }
        }
        let mut found: Vec<_> = gather.candidates.into_iter().map(|it| (it.path, it.found)).collect();
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Fixtures(found))
    }

    fn gather<'a>(&'a self, excluded: &'a dyn Fn(&str) -> bool) -> Gather<'a> {
        Gather {
            disk: &self.disk,
            ignores: Ignores::new(&self.repo, &self.disk),
            excluded,
            candidates: Vec::new(),
            left_out: Vec::new(),
        }
    }

    /// Seals the files, which were those of `start` when the work began. Filters follow the tree
    /// `attributes`. New paths that are `excluded` are left out without a word.
    pub fn seal(
        &mut self,
        start: Oid,
        attributes: Oid,
        fixtures: &Fixtures,
        excluded: &dyn Fn(&str) -> bool,
    ) -> Result<Sealed> {
        let filters = Filters::of(&self.repo, attributes)?;
        self.record.root.retarget(&self.repo, start, "".into(), &mut Vec::new())?;
        let drift = self.scan()?;
        let mut gather = self.gather(excluded);
        let mut edits = Vec::new();
        let mut submodules = Vec::new();
        for drift in drift {
            match drift {
                Drift::File { path, file, found: Some(found) } if found.kind().is_some() => {
                    gather.candidates.push(Candidate { path, found, before: Some(file) });
                }
                Drift::Submodule { path, commit, found: Some(found) } if found.is_folder() => {
                    submodules.push((path, commit.0))
                }
                Drift::File { path, found, .. }
                | Drift::Folder { path, found }
                | Drift::Submodule { path, found, .. } => {
                    edits.push((path.clone(), None));
                    found.map_or(Ok(()), |found| gather.add(path, found))?;
                }
                Drift::Extra { path, found } => gather.add(path, found)?,
                Drift::Mode { .. } => {}
            }
        }
        let Gather { mut candidates, mut left_out, .. } = gather;
        let is_fixture = |it: &Candidate| {
            fixtures.0.binary_search_by(|(path, _)| path.cmp(&it.path)).is_ok_and(|at| fixtures.0[at].1 == it.found)
        };
        candidates.retain(|candidate| !is_fixture(candidate));
        let too_large = candidates.extract_if(.., |it| it.found.size > LARGEST_FILE && it.before.is_none());
        left_out.extend(too_large.map(|it| format!("{:?} is larger than {} MB", it.path, LARGEST_FILE >> 20)));

        let stored = in_parallel(&candidates, |share| {
            let mut converter = filters.converter()?;
            share.iter().map(|candidate| candidate.store(&self.disk, &mut converter)).collect()
        })?;
        let (mut unfiltered, mut first_fault) = (Vec::new(), None);
        for (Candidate { path, found, before }, stored) in candidates.into_iter().zip(stored) {
            let leaf = |id| Some(Leaf { kind: found.kind().unwrap_or(Kind::Blob), id });
            match stored {
                Stored::Blob(id) if leaf(id) == before.map(|file| file.leaf()) => {}
                Stored::Blob(id) => edits.push((path, leaf(id))),
                Stored::Unfiltered { raw, why } => {
                    unfiltered.push((path, leaf(raw)));
                    first_fault.get_or_insert(why);
                }
            }
        }
        // Its filter may be there to encrypt a file, so without it the file goes on no branch.
        if let Some(why) = first_fault {
            let tree = self.repo.edit(self.repo.empty_tree(), unfiltered)?;
            let name = keep_aside(&self.repo, tree, &[], "Files that git's filters rejected\n")?;
            left_out.push(format!("Espalier {why}; what the filters rejected is kept as {name}"));
        }
        for (path, pinned) in submodules {
            match self.seal_submodule(path.as_ref(), pinned)? {
                Ok(commit) => {
                    edits.extend((commit != pinned).then_some((path, Some(Leaf { kind: Kind::Commit, id: commit }))))
                }
                Err(why) => left_out.push(why),
            }
        }

        let tree = self.repo.edit(start, edits)?;
        // What the work touched gets no stamp, so the next checkout writes it afresh: it may be
        // read-only, a hard link, or not as a filter would write it.
        self.record.root.retarget(&self.repo, tree, "".into(), &mut Vec::new())?;
        self.set_fence()?;
        Ok(Sealed { tree, left_out })
    }

    /// The commit that the submodule is at, or why no commit of it has these files.
    fn seal_submodule(&mut self, path: &BStr, pinned: Oid) -> Result<Result<Oid, String>> {
        let is_empty = self.disk.list(path)?.is_empty();
        let Some(inner) = self.submodule(path)?.filter(|_| !is_empty) else { return Ok(Ok(pinned)) };
        let start = inner.repo.commit(pinned)?.tree;
        let sealed = inner.seal(start, start, &Fixtures::default(), &|_| false)?.tree;
        let head = inner.read(".git/HEAD", 100).and_then(|text| Oid::from_hex(text.trim()).ok());
        let moved_to =
            head.and_then(|head| inner.repo.commit(head).ok()).filter(|head| head.id != pinned && head.tree == sealed);
        if let Some(commit) = moved_to.map(|head| head.id).or((sealed == start).then_some(pinned)) {
            return Ok(Ok(commit));
        }
        let name = keep_aside(&inner.repo, sealed, &[pinned], "Edits made inside the submodule\n")?;
        Ok(Err(format!(
            "edits inside the submodule {path:?} belong to its own repository, where they are kept as {name}"
        )))
    }
}

/// Holds on to what cannot be part of the sealed tree. Returns the name of its ref.
fn keep_aside(repo: &Repo, tree: Oid, parents: &[Oid], message: &str) -> Result<String> {
    let name = format!("{KEPT_ASIDE}{}", tree.to_hex_with_len(12));
    repo.set_ref(&name, repo.write_commit(tree, parents, message, When::Now)?, Expect::Anything)?;
    Ok(name)
}
