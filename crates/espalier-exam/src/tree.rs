//! Trees and changes, as the rules see them.

use bstr::{BStr, BString, ByteSlice};
use espalier_core::text::without_bom;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Executable,
    Link,
    Folder,
    Submodule,
}

/// Paths run from the root, which is the empty path.
pub trait Tree {
    fn kind(&self, path: &BStr) -> Option<Kind>;
    /// A file's bytes, or a link's target.
    fn read(&self, path: &BStr) -> Option<Vec<u8>>;
    /// The names in a folder.
    fn list(&self, folder: &BStr) -> Vec<(BString, Kind)>;
}

impl dyn Tree + '_ {
    pub(crate) fn has_file(&self, path: &str) -> bool {
        self.kind(path.into()).is_some_and(|kind| kind != Kind::Folder)
    }

    pub(crate) fn text(&self, path: impl AsRef<[u8]>) -> Option<String> {
        let bytes = self.read(path.as_ref().as_bstr())?;
        Some(without_bom(&bytes.to_str_lossy()).replace("\r\n", "\n"))
    }

    /// The files up to `depth` folders below `folder`, nearest first.
    pub(crate) fn files(&self, folder: &str, depth: usize) -> impl Iterator<Item = (String, Kind)> {
        let mut queue = std::collections::VecDeque::from([(folder.to_owned(), Kind::Folder, 0)]);
        std::iter::from_fn(move || {
            loop {
                match queue.pop_front()? {
                    (path, Kind::Folder, level) if level <= depth => {
                        let entries = self.list(path.as_str().into()).into_iter();
                        queue.extend(entries.map(|(name, kind)| (join(&path, &name.to_str_lossy()), kind, level + 1)));
                    }
                    (_, Kind::Folder, _) => {}
                    (path, kind, _) => return Some((path, kind)),
                }
            }
        })
    }
}

/// One path that the work changed.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: BString,
    /// `path` as text, for patterns and messages.
    pub name: String,
    pub old: Option<Kind>,
    pub new: Option<Kind>,
}

pub struct Change<'a> {
    pub base: &'a dyn Tree,
    pub result: &'a dyn Tree,
    pub edits: Vec<Edit>,
}

impl Change<'_> {
    /// The file before and after, with nothing for a side that does not exist.
    pub(crate) fn texts(&self, edit: &Edit) -> (String, String) {
        (self.base.text(&edit.path).unwrap_or_default(), self.result.text(&edit.path).unwrap_or_default())
    }
}

pub(crate) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

pub(crate) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(crate) fn name_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub(crate) fn stem_of(path: &str) -> &str {
    name_of(path).split('.').next().unwrap_or_default()
}

/// Where `path` leads from `folder`, unless that is outside the tree.
pub(crate) fn resolve(folder: &str, path: &str) -> Option<String> {
    let (start, path) = path.strip_prefix(ROOT).map_or((folder, path), |rest| ("", rest.trim_start_matches('/')));
    if path.starts_with(['/', '~']) {
        return None;
    }
    let mut parts = Vec::new();
    for part in start.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

/// Stands for the workspace's absolute path, which no command can know beforehand.
pub(crate) const ROOT: &str = "/<workspace>";
