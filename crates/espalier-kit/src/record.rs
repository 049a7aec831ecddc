//! What is ours. It is meant to be committed, so it says nothing of one machine and is not trusted blindly.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::scope::stays_inside;
use crate::{Agent, Error, Result, Scope, block, hook, text};

pub const FOLDER: &str = ".espalier";
pub const FILE: &str = ".espalier/installed.json";
const FORMAT: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub agents: BTreeSet<Agent>,
    pub files: BTreeMap<String, Entry>,
    /// Those that we made.
    pub folders: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub part: Part,
    /// Of our part, in its canonical form.
    pub sha256: String,
    /// Whether we made the file.
    pub created: bool,
    /// While a change is under way: what else our part may be.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub in_flux: BTreeSet<String>,
}

/// Which part of a file is ours.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Whole,
    Index(block::Origin),
    Hook(hook::Origin),
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    #[serde(flatten)]
    record: T,
}

impl Entry {
    pub fn new(part: Part, sha256: String, created: bool) -> Self {
        Self { part, sha256, created, in_flux: BTreeSet::new() }
    }

    pub fn matches(&self, sha256: &str) -> bool {
        self.sha256 == sha256 || self.in_flux.contains(sha256)
    }
}

impl Record {
    pub fn parse(bytes: &[u8], scope: &Scope) -> Result<Self> {
        let bytes = text::canonical(bytes);
        let broken = |error| unusable(format!("is not an install record: {error}"));
        let Stored { format, .. } = serde_json::from_slice::<Stored<()>>(&bytes).map_err(broken)?;
        if format != FORMAT {
            let why = format!("{FILE} has format {format}, and this Espalier reads format {FORMAT}");
            return Err(Error::refused(why, "upgrade Espalier; nothing was changed"));
        }
        let Stored::<Self> { record, .. } = serde_json::from_slice(&bytes).map_err(broken)?;
        let strays = |name: &&String| !scope.is_user && !stays_inside(Path::new(name));
        match record.files.keys().chain(&record.folders).find(strays) {
            Some(name) => Err(unusable(format!("names {name}, which is outside the checkout"))),
            None => Ok(record),
        }
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string_pretty(&Stored { format: FORMAT, record: self }).expect("its keys are text") + "\n"
    }

    /// A record that is true at every moment on the way from `self` to `next`.
    pub fn towards(&self, next: &Self) -> Self {
        let mut between = self.clone();
        between.agents.extend(&next.agents);
        between.folders.extend(next.folders.iter().cloned());
        between.files.extend(next.files.clone());
        for (name, entry) in &mut between.files {
            let old = self.files.get(name);
            if old != next.files.get(name) {
                entry.in_flux.insert(old.map_or(&entry.sha256, |old| &old.sha256).clone());
                entry.in_flux.extend(old.into_iter().flat_map(|old| old.in_flux.clone()));
            }
        }
        between
    }
}

pub fn unusable(fault: String) -> Error {
    Error::refused(format!("{FILE} {fault}"), "restore it from git, or delete it to start afresh; nothing was changed")
}
