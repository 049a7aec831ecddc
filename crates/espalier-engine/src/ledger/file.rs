//! The ledger's file: its tables, its format, and what is done when it is damaged.

use std::path::{Path, PathBuf};
use std::time::Duration;

use espalier_git::Context;
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};

use crate::{Error, Result};

/// Step `n` takes a ledger from format `n` to `n + 1`. Released steps never change.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE plans (key TEXT PRIMARY KEY, path BLOB NOT NULL, target TEXT NOT NULL, used_at INTEGER NOT NULL, plan TEXT NOT NULL, trouble TEXT);
    CREATE TABLE items (plan TEXT NOT NULL, id TEXT NOT NULL, item TEXT NOT NULL, gone_at INTEGER, PRIMARY KEY (plan, id));
    CREATE TABLE calls (version TEXT NOT NULL, key TEXT NOT NULL, tool TEXT NOT NULL, is_write INTEGER NOT NULL, answer TEXT NOT NULL, PRIMARY KEY (version, key));
    CREATE TABLE attempts (plan TEXT NOT NULL, id TEXT NOT NULL, ended INTEGER NOT NULL, attempt TEXT NOT NULL, run INTEGER, marks TEXT);
    CREATE INDEX attempts_by_time ON attempts (plan, ended);
    CREATE INDEX attempts_by_task ON attempts (plan, id);
    CREATE INDEX attempts_by_run ON attempts (run);
    CREATE TABLE climbs (plan TEXT NOT NULL, id TEXT NOT NULL, number INTEGER NOT NULL, marks TEXT NOT NULL, PRIMARY KEY (plan, id));
    CREATE TABLE runs (number INTEGER PRIMARY KEY AUTOINCREMENT, plan TEXT NOT NULL, run TEXT NOT NULL);
    CREATE INDEX runs_by_plan ON runs (plan);
    CREATE TABLE notes (run INTEGER NOT NULL, event INTEGER NOT NULL, PRIMARY KEY (run, event)) WITHOUT ROWID;
    CREATE TABLE tasks (plan TEXT NOT NULL, id TEXT NOT NULL, progress TEXT NOT NULL, notified TEXT, PRIMARY KEY (plan, id));
    CREATE TABLE events (number INTEGER PRIMARY KEY, task TEXT, event TEXT NOT NULL);
    CREATE TABLE pauses (vendor TEXT PRIMARY KEY, until INTEGER NOT NULL);
    CREATE TABLE orders (number INTEGER PRIMARY KEY AUTOINCREMENT, plan TEXT NOT NULL, text TEXT NOT NULL, answer TEXT);
"];

pub const PATIENCE: Duration = Duration::from_secs(5);

/// How much of the file is searched for damage when it is opened.
#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    /// For a small read that is repeated all the time.
    Nothing,
    /// All but history, which grows without end.
    Present,
    /// For whoever adds to history, as damage there would refuse every write.
    History,
}

/// Opens the ledger in `folder`. A damaged one is put aside, and then there is a warning too.
pub fn open(folder: &Path, search: Search) -> Result<(Connection, Option<String>)> {
    std::fs::create_dir_all(folder).doing(|| format!("create {}", folder.display()))?;
    let path = folder.join("ledger.sqlite");
    let mut warning = None;
    let (db, format) = match connect(&path, search) {
        Err(error)
            if matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)) =>
        {
            let aside = put_aside(&path)?;
            warning =
                Some(format!("The ledger was damaged, and is now {}. Verified work is safe in git.", aside.display()));
            connect(&path, search)?
        }
        connected => connected?,
    };
    if format > MIGRATIONS.len() {
        let why = format!("{} is in format {format}, from a newer Espalier", path.display());
        return Err(Error::usage(why, "upgrade Espalier"));
    }
    Ok((db, warning))
}

fn put_aside(path: &Path) -> Result<PathBuf> {
    let aside = path.with_file_name(format!("damaged-{}.sqlite", Timestamp::now().as_second()));
    std::fs::rename(path, &aside).doing(|| format!("move {} aside", path.display()))?;
    for journal in ["sqlite-wal", "sqlite-shm"] {
        _ = std::fs::rename(path.with_extension(journal), aside.with_extension(journal));
    }
    Ok(aside)
}

/// Also returns the format that the file is in.
fn connect(path: &Path, search: Search) -> rusqlite::Result<(Connection, usize)> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(PATIENCE)?;
    let format = |db: &Connection| {
        db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map(|format| format as usize)
    };
    if format(&db)? < MIGRATIONS.len() {
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have got here first.
        for (done, step) in MIGRATIONS.iter().enumerate().skip(format(&transaction)?) {
            transaction.execute_batch(step)?;
            transaction.pragma_update(None, "user_version", done as u32 + 1)?;
        }
        transaction.commit()?;
    }
    // Changing the journal does not wait for other processes; whoever is next will manage it.
    _ = db.pragma_update(None, "journal_mode", "wal");
    // A power cut may lose the last writes, which start-up then repairs from git.
    db.pragma_update(None, "synchronous", "normal")?;
    let format = format(&db)?;
    if search != Search::Nothing {
        look_for_damage(&db, search)?;
    }
    Ok((db, format))
}

/// Events are only ever appended, so of them only the place where the next one goes is read.
fn look_for_damage(db: &Connection, search: Search) -> rusqlite::Result<()> {
    db.query_row("SELECT max(number) FROM events", [], |_| Ok(())).optional()?;
    let faults = "WITH searched AS MATERIALIZED (SELECT name FROM sqlite_schema
            WHERE type = 'table' AND name != 'events' AND (? OR name NOT IN ('attempts', 'runs', 'notes')))
        SELECT 1 FROM searched AS it, pragma_quick_check(it.name) WHERE quick_check != 'ok'";
    match db.prepare(faults)?.exists([search == Search::History])? {
        true => Err(rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT), None)),
        false => Ok(()),
    }
}
