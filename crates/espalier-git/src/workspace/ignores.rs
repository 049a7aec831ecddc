//! What git would ignore in a workspace: its `.gitignore` files, and the user's own lists.
//! The workspace's `info/exclude` is the builder's to write, so it does not count.

use std::collections::HashMap;

use bstr::{BStr, BString, ByteSlice};
use gix::glob::pattern::Case;
use gix::ignore::Search;

use super::disk::Disk;
use crate::Repo;
use crate::tree::join;

/// Made by tools and never source, whatever `.gitignore` says. Committed, some could stand in for
/// a test or its runner.
pub const BY_PRODUCTS: [&str; 3] = ["__pycache__", "node_modules", ".DS_Store"];

/// Folders that hold one of these say themselves that they are a cache or a Python environment.
const TAGS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

pub struct Ignores<'a> {
    repo: &'a Repo,
    disk: &'a Disk,
    /// Each folder's `.gitignore`, and whether the folder is itself ignored.
    folders: HashMap<BString, (Search, bool)>,
}

impl<'a> Ignores<'a> {
    pub fn new(repo: &'a Repo, disk: &'a Disk) -> Self {
        Self { repo, disk, folders: HashMap::new() }
    }

    /// Whether the untracked `path` is ignored.
    pub fn covers(&mut self, path: &BStr, is_folder: bool) -> bool {
        let name = path.rsplit_str("/").next().unwrap_or_default();
        BY_PRODUCTS.iter().any(|known| known.as_bytes() == name)
            || self.listed(path, is_folder)
            || is_folder
                && TAGS.iter().any(|tag| self.disk.look(join(path, tag.as_bytes().as_bstr()).as_ref()).is_some())
    }

    /// Whether a new file in `folder` would be ignored, as with `build/*`.
    pub fn covers_contents(&mut self, folder: &BStr) -> bool {
        self.listed(join(folder, "\u{1}".into()).as_ref(), false)
    }

    fn listed(&mut self, path: &BStr, is_folder: bool) -> bool {
        let starts: Vec<_> = [0].into_iter().chain(path.find_iter("/").map(|slash| slash + 1)).collect();
        let folder_before = |start: usize| &path[..start.saturating_sub(1)];
        if self.load(folder_before(starts[starts.len() - 1])) {
            return true;
        }
        let own = starts.iter().rev().map(|start| (&self.folders[folder_before(*start)].0, &path[*start..]));
        let mut lists = own.chain([(&self.repo.habits().ignores, path)]);
        let verdict =
            lists.find_map(|(list, rest)| list.pattern_matching_relative_path(rest, Some(is_folder), Case::Sensitive));
        verdict.is_some_and(|found| !found.pattern.is_negative())
    }

    /// Reads the lists of `folder` and all above it. True if the folder is ignored.
    fn load(&mut self, folder: &BStr) -> bool {
        if let Some((_, ignored)) = self.folders.get(folder) {
            return *ignored;
        }
        let ignored = !folder.is_empty() && self.listed(folder, true);
        let mut list = Search::default();
        if let Some(bytes) = self.disk.read(join(folder, ".gitignore".into()).as_ref(), 16 << 20) {
            _ = list.add_patterns_buffer(&bytes, ".gitignore", None, Default::default());
        }
        self.folders.insert(folder.to_owned(), (list, ignored));
        ignored
    }
}
