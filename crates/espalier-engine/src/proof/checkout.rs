//! The proof loop in a person's own checkout. Its record is in a folder that ignores itself, since
//! an agent's own sandbox may let it write nowhere else.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use espalier_core::proof::{Claim, FORMAT};
use espalier_core::secrets;
use espalier_git::Snapshot;
use espalier_process::{Cancel, Command, Redactor};
use serde::{Deserialize, Serialize};

use super::hook::Holds;
use super::{Prover, Workplace};
use crate::desk::{AttemptTools, Toolbox};
use crate::{Error, Result, lock};

const FOLDER: &str = ".espalier/proof";
const TIME_LIMIT: Duration = Duration::from_mins(30);

/// The proof steps for `folder`: its attempt's, under a conductor that asks for them, or else its checkout's.
pub fn proof_tools(folder: &Path, cancel: &Cancel) -> Result<Box<dyn Toolbox + Send>> {
    let has_steps =
        |tools: &AttemptTools| tools.list().is_ok_and(|specs| specs.iter().any(|it| it.name == "proof_start"));
    if let Some(tools) = AttemptTools::here().filter(has_steps) {
        return Ok(Box::new(tools));
    }
    let outside =
        || Error::usage("a proof is about a git checkout, and this is none", "run `git init`, or go into one");
    let store = Store::around(folder).ok_or_else(outside)?;
    let variables =
        std::env::vars_os().filter_map(|(name, value)| secrets::in_variable(name.to_str()?, value.to_str()?));
    let redactor = Redactor::new(variables.map(|secret| secret.value));
    Ok(Box::new(Prover(Checkout { store, cancel: cancel.clone(), redactor, last: Mutex::default() })))
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    format: u32,
    pub claim: Option<Claim>,
    pub holds: Holds,
}

pub(super) struct Store {
    pub root: PathBuf,
}

impl Store {
    pub fn around(folder: &Path) -> Option<Self> {
        let folder = std::path::absolute(folder).ok()?;
        Some(Self { root: folder.ancestors().find(|above| above.join(".git").exists())?.to_owned() })
    }

    fn file(&self) -> PathBuf {
        self.root.join(FOLDER).join("proof.json")
    }

    pub fn read(&self) -> Result<Record, String> {
        let unusable = |why: &dyn std::fmt::Display| {
            format!("{} cannot be read: {why}. Remove it to start afresh.", self.file().display())
        };
        let record: Record = match fs::read(self.file()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Record::default(),
            read => {
                serde_json::from_slice(&read.map_err(|error| unusable(&error))?).map_err(|error| unusable(&error))?
            }
        };
        if record.format > FORMAT { Err(unusable(&"it is from a newer Espalier")) } else { Ok(record) }
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Record) -> Result<T, String>) -> Result<T, String> {
        let folder = self.root.join(FOLDER);
        let unwritable = |error: io::Error| format!("{} cannot be written: {error}.", folder.display());
        // The checkout's own folder is always there to lock, so a mere look creates nothing.
        let turn = File::open(&self.root).and_then(|root| root.lock().map(|()| root)).map_err(unwritable)?;
        let mut record = self.read()?;
        let before = serde_json::json!(record);
        let result = change(&mut record)?;
        if serde_json::json!(record) != before {
            let replace = |path: PathBuf, text: &str| {
                let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
                draft.write_all(text.as_bytes()).and_then(|()| Ok(draft.persist(path).map(drop)?))
            };
            let json = format!("{:#}\n", serde_json::json!(Record { format: FORMAT, ..record }));
            fs::create_dir_all(&folder)
                .and_then(|()| replace(folder.join(".gitignore"), "*\n"))
                .and_then(|()| replace(self.file(), &json))
                .map_err(unwritable)?;
        }
        drop(turn);
        Ok(result)
    }

    pub fn snapshot(&self) -> Result<Snapshot, String> {
        Snapshot::take(&self.root).map_err(|error| format!("Espalier {error}."))
    }
}

struct Checkout {
    store: Store,
    cancel: Cancel,
    redactor: Redactor,
    last: Mutex<Option<Snapshot>>,
}

impl Workplace for Checkout {
    fn with_claim<T>(&self, change: impl FnOnce(&mut Option<Claim>) -> Result<T, String>) -> Result<T, String> {
        self.store.change(|record| {
            let before = record.claim.clone();
            let result = change(&mut record.claim)?;
            if record.claim != before {
                record.holds.note_step();
            }
            Ok(result)
        })
    }

    fn tree(&self) -> Result<String, String> {
        Ok(lock(&self.last).insert(self.store.snapshot()?).tree.to_string())
    }

    fn changes(&self) -> Result<Vec<String>, String> {
        let now = self.store.snapshot()?;
        Ok(lock(&self.last)
            .as_ref()
            .filter(|it| it.tree != now.tree)
            .map(|it| now.changed_since(it))
            .unwrap_or_default())
    }

    fn launch(&self) -> Result<Command, String> {
        Ok(Command { cancel: self.cancel.clone(), ..Command::as_operator(self.store.root.clone(), TIME_LIMIT) })
    }

    fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    fn first_tree(&self) -> Option<&str> {
        None
    }
}
