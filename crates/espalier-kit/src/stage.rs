//! The files as they will be, in memory.

use std::collections::BTreeMap;
use std::path::Path;

use crate::{Result, disk, text};

pub struct Stage<'a> {
    root: &'a Path,
    files: BTreeMap<String, Staged>,
}

/// `None` is no file.
pub struct Staged {
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
}

impl<'a> Stage<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, files: BTreeMap::new() }
    }

    pub fn file(&mut self, name: &str) -> Result<&mut Staged> {
        use std::collections::btree_map::Entry;
        match self.files.entry(name.to_owned()) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(new) => {
                let before = disk::read(&self.root.join(name), name)?;
                Ok(new.insert(Staged { after: before.clone(), before }))
            }
        }
    }

    /// Every file that was looked at.
    pub fn files(&self) -> impl Iterator<Item = (&String, &Staged)> {
        self.files.iter()
    }
}

impl Staged {
    pub fn content(&self) -> &[u8] {
        self.after.as_deref().unwrap_or_default()
    }

    pub fn line_break(&self) -> &'static str {
        text::line_break(self.before.as_deref().unwrap_or_default())
    }

    /// Makes `new` the whole content, saved the way this file is.
    pub fn set_text(&mut self, new: &str) {
        let same = self.before.clone().filter(|before| text::canonical(before) == new.as_bytes());
        self.after = Some(same.unwrap_or_else(|| new.replace('\n', self.line_break()).into_bytes()));
    }

    /// Whether this holds no more than the installer starts a file with.
    pub fn is_bare(&self) -> bool {
        let content = text::split_bom(self.content()).1.trim_ascii();
        content.is_empty() || content == crate::hosts::IMPORT.as_bytes()
    }
}
