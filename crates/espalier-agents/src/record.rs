//! Follows a file in which a CLI records a conversation, as JSON Lines.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::home::entries;
use crate::lines::Lines;
use crate::surroundings::open_plain;

/// How much is read at one look.
const PORTION: u64 = 16 << 20;

pub struct Record {
    file: File,
    lines: Lines,
}

impl Record {
    /// `None` unless `path` really lies in `home`, where an agent may have left links.
    pub fn open(home: &Path, path: &Path) -> Option<Self> {
        let (home, path) = (home.canonicalize().ok()?, path.canonicalize().ok()?);
        Some(Self { file: open_plain(&path).filter(|_| path.starts_with(home))?, lines: Lines::default() })
    }

    /// Gives `each` the entries that are new.
    pub fn read(&mut self, mut each: impl FnMut(&Value)) {
        let mut bytes = Vec::new();
        _ = (&self.file).take(PORTION).read_to_end(&mut bytes);
        self.lines.feed(&bytes, |entry| entry.iter().for_each(&mut each));
    }
}

pub fn newest_first(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let mut paths: Vec<_> = entries(&folder).map(|entry| entry.path()).collect();
    paths.sort();
    paths.into_iter().rev()
}
