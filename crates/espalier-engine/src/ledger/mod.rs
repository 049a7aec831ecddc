//! The ledger: history, attempts, pauses and operators' orders, in SQLite.
//! Git holds the results, so losing this loses none.

mod file;
mod orders;
mod reads;
mod writes;

use std::path::PathBuf;
use std::time::Duration;

use rusqlite::{Connection, Row, TransactionBehavior};
use serde::Serialize;

use self::file::PATIENCE;
pub use self::file::Search;
pub use self::orders::POLL;
pub use self::writes::Write;
use crate::{Project, Result};

/// Starts the key of each experiment. No plan's key holds a dot.
pub const EXPERIMENT: &str = "eval.";

pub struct Ledger {
    db: Connection,
    /// Writes that the database has not taken yet, oldest first.
    backlog: Vec<Write>,
    /// Set if the file was damaged and had to be put aside.
    pub warning: Option<String>,
}

pub struct PlanRecord {
    pub key: String,
    pub path: PathBuf,
    /// The full name of the branch that it builds on.
    pub target: String,
}

/// A call of a tool that succeeded.
#[derive(Clone)]
pub struct Call {
    pub version: String,
    pub key: String,
    pub tool: String,
    pub is_write: bool,
    pub answer: String,
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

impl Ledger {
    pub fn open(project: &Project) -> Result<Self> {
        Self::open_searching(project, Search::Present)
    }

    pub fn open_searching(project: &Project, search: Search) -> Result<Self> {
        let (db, warning) = file::open(&project.repo.own_dir(), search)?;
        Ok(Self { db, backlog: Vec::new(), warning })
    }

    pub fn queue(&mut self, write: Write) {
        self.backlog.push(write);
    }

    /// Writes the whole backlog or none of it. What fails stays queued.
    pub fn flush(&mut self) -> Result<()> {
        if self.backlog.is_empty() {
            return Ok(());
        }
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for write in &self.backlog {
            writes::apply(&transaction, write)?;
        }
        transaction.commit()?;
        self.backlog.clear();
        Ok(())
    }

    /// Like `flush`, but it waits only briefly for another writer.
    pub fn try_flush(&mut self) -> Result<()> {
        self.db.busy_timeout(Duration::from_millis(100))?;
        let flushed = self.flush();
        self.db.busy_timeout(PATIENCE)?;
        flushed
    }
}

pub fn parsed<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let unreadable = |error: serde_json::Error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into())
    };
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(unreadable)
}
