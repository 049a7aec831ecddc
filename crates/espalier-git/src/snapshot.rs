//! The tree that a checkout would be if all of it were committed now. Nothing is written anywhere.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};
use gix::index::entry::{Flags, Mode};
use gix::objs::WriteTo;
use rayon::prelude::*;

use crate::program::{git, stdout};
use crate::workspace::BY_PRODUCTS;
use crate::{Context, Kind, Leaf, Oid, Result};

pub struct Snapshot {
    pub tree: Oid,
    /// In git's order.
    files: Vec<(BString, Leaf)>,
}

impl Snapshot {
    /// Git's index only saves hashing. Unlike git, this trusts an entry only if its ctime agrees to
    /// the nanosecond, whatever flags it has.
    pub fn take(root: &Path) -> Result<Self> {
        let untracked = || stdout(git(root).args(["ls-files", "-z", "--others", "--exclude-standard"]));
        let (untracked, tracked) = std::thread::scope(|scope| {
            let listing = scope.spawn(untracked);
            let tracked = tracked(root);
            (listing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), tracked)
        });
        let (untracked, (hash, mut files)) = (untracked?, tracked?);
        let is_by_product =
            |path: &[u8]| path.split_str("/").any(|name| BY_PRODUCTS.iter().any(|it| it.as_bytes() == name));
        let new: Vec<_> = untracked.split_str("\0").filter(|path| !path.is_empty() && !is_by_product(path)).collect();
        let hashed = new.into_par_iter().filter_map(|path| {
            let path = path.strip_suffix(b"/").unwrap_or(path).as_bstr();
            let found = root.join(std::ffi::OsStr::from_bytes(path)).symlink_metadata().ok()?;
            Some(read(root, path, &found, hash).transpose()?.map(|leaf| (path.to_owned(), leaf)))
        });
        files.extend(hashed.collect::<Result<Vec<_>>>()?);
        files.sort_by(|a, b| a.0.cmp(&b.0));
        files.dedup_by(|a, b| a.0 == b.0);
        Ok(Self { tree: hash_folder(&files, 0, hash)?, files })
    }

    pub fn changed_since(&self, earlier: &Self) -> Vec<String> {
        let mut before: BTreeMap<_, _> = earlier.files.iter().map(|(path, leaf)| (path, leaf)).collect();
        let differing = self.files.iter().filter(|(path, leaf)| before.remove(path) != Some(leaf));
        let changed: Vec<_> = differing.map(|(path, _)| path).collect();
        changed.into_iter().chain(before.into_keys()).map(ToString::to_string).collect()
    }
}

fn tracked(root: &Path) -> Result<(gix::hash::Kind, Vec<(BString, Leaf)>)> {
    let said = stdout(git(root).args(["rev-parse", "--show-object-format", "--git-path", "index"]))?;
    let (format, path) = said.trim_end().split_once_str("\n").unwrap_or_default();
    let hash = if format == b"sha256" { gix::hash::Kind::Sha256 } else { gix::hash::Kind::Sha1 };
    let path = root.join(std::ffi::OsStr::from_bytes(path));
    let written = path.metadata().map_or((0, 0), |index| (index.mtime(), index.mtime_nsec()));
    let index = gix::index::File::at_or_default(&path, hash, true, Default::default()).doing(|| "read git's index")?;
    let leaf = |entry: &gix::index::Entry| {
        let (path, stat) = (entry.path(&index), entry.stat);
        let as_recorded = entry.mode.to_tree_entry_mode().map(|mode| Leaf { kind: mode.kind(), id: entry.id });
        let leaf = match root.join(std::ffi::OsStr::from_bytes(path)).symlink_metadata() {
            Err(_) => as_recorded.filter(|_| entry.flags.contains(Flags::SKIP_WORKTREE)),
            Ok(found) if found.is_dir() && entry.mode != Mode::COMMIT => None,
            Ok(found) => {
                let changed = (found.ctime(), found.ctime_nsec());
                let is_same = changed == (stat.ctime.secs.into(), stat.ctime.nsecs.into())
                    && (found.ino() as u32, found.len() as u32) == (stat.ino, stat.size);
                match is_same && changed < written && !found.is_dir() && !entry.flags.contains(Flags::INTENT_TO_ADD) {
                    true => as_recorded,
                    false => read(root, path, &found, hash)?.or(as_recorded.filter(|_| found.is_dir())),
                }
            }
        };
        Ok(leaf.map(|leaf| (path.trim_end_with(|c| c == '/').into(), leaf)))
    };
    Ok((hash, index.entries().par_iter().filter_map(|entry| leaf(entry).transpose()).collect::<Result<_>>()?))
}

/// A repository inside this one stands as its own snapshot.
fn read(root: &Path, path: &BStr, found: &Metadata, hash: gix::hash::Kind) -> Result<Option<Leaf>> {
    let (place, reading) = (root.join(std::ffi::OsStr::from_bytes(path)), || format!("read {path}"));
    let blob = gix::objs::Kind::Blob;
    Ok(if found.is_symlink() {
        let target = place.read_link().doing(reading)?;
        Some(Leaf {
            kind: Kind::Link,
            id: gix::objs::compute_hash(hash, blob, target.as_os_str().as_bytes()).doing(reading)?,
        })
    } else if found.is_file() {
        let (mut file, mut progress) = (File::open(&place).doing(reading)?, gix::utils::progress::Discard);
        let id = gix::objs::compute_stream_hash(hash, blob, &mut file, found.len(), &mut progress, &false.into());
        Some(Leaf {
            kind: if found.mode() & 0o100 == 0 { Kind::Blob } else { Kind::BlobExecutable },
            id: id.doing(reading)?,
        })
    } else if found.is_dir() && place.join(".git").exists() {
        let inner = Snapshot::take(&place)?.tree;
        Some(Leaf { kind: Kind::Commit, id: gix::objs::compute_hash(hash, blob, inner.as_bytes()).doing(reading)? })
    } else {
        None
    })
}

/// `files` share their first `depth` bytes, which name the folder.
fn hash_folder(mut files: &[(BString, Leaf)], depth: usize, hash: gix::hash::Kind) -> Result<Oid> {
    let mut tree = gix::objs::Tree::empty();
    while let Some((path, leaf)) = files.first() {
        let (name, leaf, count) = match path[depth..].find_byte(b'/') {
            None => (&path[depth..], *leaf, 1),
            Some(length) => {
                let folder = &path[..=depth + length];
                crate::tree::check_depth(folder.as_bstr())?;
                let count = files.partition_point(|(path, _)| path.starts_with(folder));
                let id = hash_folder(&files[..count], folder.len(), hash)?;
                (&path[depth..depth + length], Leaf { kind: Kind::Tree, id }, count)
            }
        };
        tree.entries.push(gix::objs::tree::Entry { mode: leaf.kind.into(), filename: name.into(), oid: leaf.id });
        files = &files[count..];
    }
    tree.entries.sort();
    let mut bytes = Vec::new();
    tree.write_to(&mut bytes).doing(|| "encode a tree")?;
    gix::objs::compute_hash(hash, gix::objs::Kind::Tree, &bytes).doing(|| "hash a tree")
}
