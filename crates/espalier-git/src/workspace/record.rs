//! Our own record of the files in a workspace. It mirrors one tree, and remembers what each file
//! looked like on the disk when it was known to match.
//!
//! The record is only ever a cache: an old or missing one costs time, never correctness.

use std::collections::BTreeMap;

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

use crate::tree::{check_depth, join};
use crate::{Error, Kind, Leaf, Oid, Repo, Result};

/// Nanoseconds since 1970, by the file system's clock.
pub type Time = i64;

/// A write to a file changes its ctime, and no program can set that back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub changed: Time,
    pub modified: Time,
    pub size: u64,
    pub mode: u32,
    pub links: u32,
}

impl From<Stat> for Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
    fn from(stat: Stat) -> Self {
        let time = |seconds: i64, nanos: i64| seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
        Self {
            inode: stat.st_ino as u64,
            changed: time(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            modified: time(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            size: stat.st_size as u64,
            mode: stat.st_mode as u32,
            links: stat.st_nlink as u32,
        }
    }
}

impl Stamp {
    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    pub fn is_folder(&self) -> bool {
        self.file_type() == FileType::Directory
    }

    /// What git would call this, if it can hold it at all.
    pub fn kind(&self) -> Option<Kind> {
        match self.file_type() {
            FileType::RegularFile if self.mode & 0o100 != 0 => Some(Kind::BlobExecutable),
            FileType::RegularFile => Some(Kind::Blob),
            FileType::Symlink => Some(Kind::Link),
            _ => None,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    pub root: Folder,
    /// When the disk was last looked at. A file that changed in that same clock tick could have
    /// changed again without showing it, so its contents are compared.
    pub fence: Time,
    /// The attributes and settings under which the files were written.
    pub filters: Vec<u8>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Folder {
    pub tree: Option<Id>,
    pub entries: BTreeMap<BString, Node>,
    /// The last scan found all below here as recorded, and the record has not changed since.
    #[serde(skip)]
    pub settled: bool,
    /// The folder's inode, if the sentry watches it and all below it.
    #[serde(skip)]
    pub watched: Option<u64>,
    /// The sentry has named this very folder since it was last read.
    #[serde(skip)]
    pub was_touched: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Node {
    File(File),
    Folder(Folder),
    Submodule(Id),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct File {
    pub id: Id,
    pub link: bool,
    pub executable: bool,
    pub stamp: Option<Stamp>,
    /// Whether the sentry watches the file that has this stamp.
    #[serde(skip)]
    pub is_watched: bool,
    /// It may have been written in a way that its stamp does not show.
    #[serde(skip)]
    pub is_in_doubt: bool,
}

impl File {
    pub fn leaf(&self) -> Leaf {
        let plain = if self.executable { Kind::BlobExecutable } else { Kind::Blob };
        Leaf { kind: if self.link { Kind::Link } else { plain }, id: self.id.0 }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Id(pub Oid);

impl Serialize for Id {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0.as_bytes())
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Oid::try_from(<&[u8]>::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

/// Refuses names such as `..` and `.git`, which a tree from elsewhere could hold.
pub fn check_name(name: &BStr, is_link: bool) -> Result<()> {
    use gix::validate::path::component::{Mode, Options};
    let options = Options { protect_windows: false, protect_hfs: true, protect_ntfs: false };
    gix::validate::path::component(name, is_link.then_some(Mode::Symlink), options)
        .map(drop)
        .map_err(|_| Error::failed(format_args!("use the name {name:?}"), "git does not allow it"))
}

impl Folder {
    /// Makes the record mirror `tree`, keeping the stamps of files that stay the same.
    /// What the tree no longer has goes into `dropped`.
    pub fn retarget(&mut self, repo: &Repo, tree: Oid, path: &BStr, dropped: &mut Vec<BString>) -> Result<()> {
        if self.tree == Some(Id(tree)) {
            return Ok(());
        }
        check_depth(path)?;
        let wanted = repo.entries(tree)?;
        (self.tree, self.settled) = (None, false);
        let stays = |name: &BString, node: &Node| {
            wanted.get(name).is_some_and(|leaf| match node {
                Node::File(_) => leaf.is_blob(),
                Node::Folder(_) => leaf.kind == Kind::Tree,
                Node::Submodule(_) => leaf.kind == Kind::Commit,
            })
        };
        for (name, node) in self.entries.extract_if(.., |name, node| !stays(name, node)) {
            node.visit(join(path, name.as_ref()).as_ref(), &mut |path, _| dropped.push(path.to_owned()));
        }
        for (name, leaf) in wanted {
            match self.entries.get_mut(&name) {
                Some(Node::File(file)) if file.leaf() == leaf => {}
                Some(Node::Folder(folder)) if folder.tree == Some(Id(leaf.id)) => {}
                Some(Node::Folder(folder)) => {
                    folder.retarget(repo, leaf.id, join(path, name.as_ref()).as_ref(), dropped)?
                }
                _ => {
                    check_name(name.as_ref(), leaf.kind == Kind::Link)?;
                    let node = match leaf.kind {
                        Kind::Commit => Node::Submodule(Id(leaf.id)),
                        Kind::Tree => {
                            let mut folder = Self::default();
                            folder.retarget(repo, leaf.id, join(path, name.as_ref()).as_ref(), dropped)?;
                            Node::Folder(folder)
                        }
                        kind => Node::File(File {
                            id: Id(leaf.id),
                            link: kind == Kind::Link,
                            executable: kind == Kind::BlobExecutable,
                            stamp: None,
                            is_watched: false,
                            is_in_doubt: false,
                        }),
                    };
                    self.entries.insert(name, node);
                }
            }
        }
        self.tree = Some(Id(tree));
        Ok(())
    }

    pub fn get(&self, path: &BStr) -> Option<&Node> {
        match path.split_once_str("/") {
            None => self.entries.get(path),
            Some((name, rest)) => match self.entries.get(name.as_bstr())? {
                Node::Folder(folder) => folder.get(rest.as_bstr()),
                _ => None,
            },
        }
    }

    pub fn set_stamp(&mut self, path: &BStr, stamp: Stamp) {
        let (name, rest) = path.split_once_str("/").unwrap_or((path, b""));
        match self.entries.get_mut(name.as_bstr()) {
            Some(Node::Folder(folder)) => folder.set_stamp(rest.as_bstr(), stamp),
            Some(Node::File(file)) => {
                *file = File { stamp: Some(stamp), is_watched: false, is_in_doubt: false, ..*file }
            }
            _ => {}
        }
    }

    /// Has the next scan look at the folder at `path`.
    pub fn unsettle(&mut self, path: &BStr) {
        self.settled = false;
        self.was_touched |= path.is_empty();
        let (name, rest) = path.split_once_str("/").unwrap_or((path, b""));
        if let Some(Node::Folder(folder)) = self.entries.get_mut(name.as_bstr()) {
            folder.unsettle(rest.as_bstr());
        }
    }

    pub fn unsettle_all(&mut self) {
        (self.settled, self.watched) = (false, None);
        for node in self.entries.values_mut() {
            if let Node::Folder(folder) = node {
                folder.unsettle_all();
            }
        }
    }

    pub fn size(&self) -> usize {
        self.entries.values().map(|node| if let Node::Folder(folder) = node { 1 + folder.size() } else { 1 }).sum()
    }

    pub fn forget_stamps(&mut self) {
        self.settled = false;
        for node in self.entries.values_mut() {
            match node {
                Node::Folder(folder) => folder.forget_stamps(),
                Node::File(file) => file.stamp = None,
                Node::Submodule(_) => {}
            }
        }
    }

    /// Calls `each` for every file and submodule below.
    pub fn visit(&self, path: &BStr, each: &mut impl FnMut(&BStr, &Node)) {
        self.entries.iter().for_each(|(name, node)| node.visit(join(path, name.as_ref()).as_ref(), each));
    }
}

impl Node {
    pub fn visit(&self, path: &BStr, each: &mut impl FnMut(&BStr, &Node)) {
        match self {
            Self::Folder(folder) => folder.visit(path, each),
            leaf => each(path, leaf),
        }
    }
}
