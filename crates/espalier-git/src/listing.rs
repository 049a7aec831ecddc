//! The names of many refs, of which few will be wanted. Each is read when it is first asked for.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::OnceLock;

use crate::{Context, Oid, Repo, Result};

#[derive(Clone)]
pub struct Listing {
    repo: Repo,
    folder: String,
    /// By their names within the folder.
    refs: BTreeMap<String, OnceLock<Option<Oid>>>,
}

impl Listing {
    /// `folder` ends in a slash.
    pub fn of(repo: &Repo, folder: &str) -> Result<Self> {
        let listing = || format!("list {folder}");
        let mut refs = BTreeMap::new();
        // Loose refs come first, as `git pack-refs` may move one meanwhile.
        let mut unlisted = vec![String::new()];
        while let Some(below) = unlisted.pop() {
            let entries = match repo.common_dir().join(folder).join(&below).read_dir() {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => continue,
                entries => entries.doing(listing)?,
            };
            for entry in entries {
                let entry = entry.doing(listing)?;
                let name = format!("{below}{}", entry.file_name().to_string_lossy());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    unlisted.push(name + "/");
                } else if !name.ends_with(".lock") {
                    refs.insert(name, OnceLock::new());
                }
            }
        }
        if let Some(packed) = repo.gix().refs.cached_packed_buffer().doing(listing)? {
            for found in packed.iter_prefixed(folder.into()).doing(listing)?.flatten() {
                let name = String::from_utf8_lossy(&found.name.as_bstr()[folder.len()..]).into_owned();
                refs.entry(name).or_insert_with(|| Some(found.target()).into());
            }
        }
        Ok(Self { repo: repo.clone(), folder: folder.to_owned(), refs })
    }

    /// `None` too for a ref that cannot be read, as that names nothing.
    pub fn get(&self, name: &str) -> Option<Oid> {
        *self.refs.get(name)?.get_or_init(|| self.repo.read_ref(&format!("{}{name}", self.folder)).ok()?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.refs.contains_key(name)
    }

    pub fn is_empty(&self) -> bool {
        self.refs.is_empty()
    }

    pub fn names_from<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let names = self.refs.range(prefix.to_owned()..).map(|(name, _)| name.as_str());
        names.take_while(move |name| name.starts_with(prefix))
    }

    /// Notes a change that was made to the repository.
    pub fn note(&mut self, name: &str, id: Option<Oid>) {
        match id {
            Some(id) => self.refs.insert(name.to_owned(), Some(id).into()),
            None => self.refs.remove(name),
        };
    }
}
