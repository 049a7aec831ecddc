//! The ledger: history, attempts, pauses and operators' orders, in SQLite.
//! Git holds the results, so losing this loses none.

use std::collections::HashMap;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use espalier_core::event::Event;
use espalier_core::plan::Plan;
use espalier_core::progress::Progress;
use espalier_core::reconciler::Order;
use espalier_git::Context;
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, TransactionBehavior, params};
use serde::Serialize;

use crate::{Error, PlanFile, Project, Result};

/// Step `n` takes a ledger from format `n` to `n + 1`. Released steps never change.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE plans (key TEXT PRIMARY KEY, path BLOB NOT NULL, target TEXT NOT NULL, used_at INTEGER NOT NULL, plan TEXT NOT NULL);
    CREATE TABLE tasks (plan TEXT NOT NULL, id TEXT NOT NULL, progress TEXT NOT NULL, notified TEXT, PRIMARY KEY (plan, id));
    CREATE TABLE events (number INTEGER PRIMARY KEY, task TEXT, event TEXT NOT NULL);
    CREATE TABLE pauses (vendor TEXT PRIMARY KEY, until INTEGER NOT NULL);
    CREATE TABLE orders (number INTEGER PRIMARY KEY AUTOINCREMENT, plan TEXT NOT NULL, text TEXT NOT NULL, answer TEXT);
"];

const PATIENCE: Duration = Duration::from_secs(5);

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

pub enum Write {
    Plan {
        record: PlanRecord,
        json: String,
    },
    Progress {
        plan: String,
        id: String,
        progress: Box<Progress>,
    },
    Event(Event),
    Pause {
        vendor: String,
        until: Timestamp,
    },
    Notified {
        plan: String,
        id: String,
        mark: String,
    },
    /// An empty `refusal` means that the order was carried out.
    Answer {
        order: i64,
        refusal: String,
    },
    /// Orders for a conductor that has gone.
    DropOrders {
        plan: String,
    },
}

impl Write {
    pub fn plan(file: &PlanFile, target: &str) -> Self {
        let tasks = file.plan.tasks.iter().map(|task| Arc::new(task.without_secrets())).collect();
        let record = PlanRecord { key: file.key.clone(), path: file.path.clone(), target: target.to_owned() };
        Self::Plan { record, json: json(&Plan { tasks, ..file.plan.clone() }) }
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

impl Ledger {
    pub fn open(project: &Project) -> Result<Self> {
        let folder = project.repo.own_dir();
        std::fs::create_dir_all(&folder).doing(|| format!("create {}", folder.display()))?;
        let path = folder.join("ledger.sqlite");
        let mut warning = None;
        let (db, format) = match connect(&path) {
            Err(error)
                if matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)) =>
            {
                let aside = folder.join(format!("damaged-{}.sqlite", Timestamp::now().as_second()));
                std::fs::rename(&path, &aside).doing(|| format!("move {} aside", path.display()))?;
                for journal in ["-wal", "-shm"] {
                    _ = std::fs::rename(
                        format!("{}{journal}", path.display()),
                        format!("{}{journal}", aside.display()),
                    );
                }
                warning = Some(format!(
                    "The ledger was damaged, and is now {}. Verified work is safe in git.",
                    aside.display()
                ));
                connect(&path)?
            }
            connected => connected?,
        };
        if format > MIGRATIONS.len() {
            return Err(Error::usage(
                format!("{} is in format {format}, from a newer Espalier", path.display()),
                "upgrade Espalier",
            ));
        }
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
        self.backlog.iter().try_for_each(|write| apply(&transaction, write).map(drop))?;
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

    fn rows<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<C> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    /// The plans that have been run, latest first.
    pub fn plans(&self) -> Result<Vec<PlanRecord>> {
        self.rows("SELECT key, path, target FROM plans ORDER BY used_at DESC", [], |row| {
            Ok(PlanRecord {
                key: row.get(0)?,
                path: std::ffi::OsString::from_vec(row.get(1)?).into(),
                target: row.get(2)?,
            })
        })
    }

    pub fn plan(&self, key: &str) -> Result<Plan> {
        Ok(self.db.query_row("SELECT plan FROM plans WHERE key = ?", [key], |row| parsed(row, 0))?)
    }

    pub fn progress(&self, plan: &str) -> Result<HashMap<String, Progress>> {
        self.rows("SELECT id, progress FROM tasks WHERE plan = ?", [plan], |row| Ok((row.get(0)?, parsed(row, 1)?)))
    }

    pub fn progress_of(&self, plan: &str, id: &str) -> Result<Option<Progress>> {
        Ok(self
            .db
            .query_row("SELECT progress FROM tasks WHERE plan = ? AND id = ?", [plan, id], |row| parsed(row, 0))
            .optional()?)
    }

    /// For each task, the mark of the last entry that `notify` took.
    pub fn notified(&self, plan: &str) -> Result<HashMap<String, String>> {
        self.rows("SELECT id, notified FROM tasks WHERE plan = ? AND notified IS NOT NULL", [plan], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })
    }

    pub fn pauses(&self, now: Timestamp) -> Result<Vec<(String, Timestamp)>> {
        self.rows("SELECT vendor, until FROM pauses WHERE until > ?", [now.as_millisecond()], |row| {
            Ok((row.get(0)?, Timestamp::from_millisecond(row.get(1)?).unwrap_or(now)))
        })
    }

    /// The next batch of events after number `after`, as JSON.
    pub fn events(&self, after: i64, task: Option<&str>) -> Result<Vec<(i64, String)>> {
        let sql = "SELECT number, event FROM events WHERE number > ?1 AND (?2 IS NULL OR task = ?2) ORDER BY number LIMIT 1000";
        self.rows(sql, params![after, task], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Leaves an order for the conductor of `plan`, and returns its number.
    pub fn submit(&self, plan: &str, order: &Order) -> Result<i64> {
        self.db.execute("INSERT INTO orders (plan, text) VALUES (?, ?)", [plan, &json(order)])?;
        Ok(self.db.last_insert_rowid())
    }

    pub fn orders(&self, plan: &str, after: i64) -> Result<Vec<(i64, Order)>> {
        let sql = "SELECT number, text FROM orders WHERE plan = ? AND number > ? AND answer IS NULL ORDER BY number";
        self.rows(sql, params![plan, after], |row| Ok((row.get(0)?, parsed(row, 1)?)))
    }

    /// `None` if the order was dropped, and `Some(None)` while it waits.
    pub fn answer(&self, order: i64) -> Result<Option<Option<String>>> {
        Ok(self.db.query_row("SELECT answer FROM orders WHERE number = ?", [order], |row| row.get(0)).optional()?)
    }
}

fn parsed<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let unreadable = |error: serde_json::Error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into())
    };
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(unreadable)
}

/// Also returns the format that the file is in.
fn connect(path: &Path) -> rusqlite::Result<(Connection, usize)> {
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
    look_for_damage(&db)?;
    Ok((db, format))
}

/// Events grow without end, so of them only the place where the next one goes is read.
fn look_for_damage(db: &Connection) -> rusqlite::Result<()> {
    db.query_row("SELECT max(number) FROM events", [], |_| Ok(())).optional()?;
    let faults = "SELECT 1 FROM sqlite_schema AS it, pragma_quick_check(it.name)
        WHERE it.type = 'table' AND it.name != 'events' AND quick_check != 'ok'";
    match db.prepare(faults)?.exists([])? {
        true => Err(rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT), None)),
        false => Ok(()),
    }
}

fn apply(db: &Connection, write: &Write) -> rusqlite::Result<usize> {
    let run = |sql: &str, params: &[&dyn rusqlite::ToSql]| db.prepare_cached(sql)?.execute(params);
    match write {
        Write::Plan { record, json } => run(
            "REPLACE INTO plans VALUES (?, ?, ?, ?, ?)",
            params![
                record.key,
                record.path.as_os_str().as_encoded_bytes(),
                record.target,
                Timestamp::now().as_microsecond(),
                json
            ],
        ),
        Write::Progress { plan, id, progress } => run(
            "INSERT INTO tasks (plan, id, progress) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET progress = excluded.progress",
            params![plan, id, json(progress)],
        ),
        Write::Event(event) => run("INSERT INTO events (task, event) VALUES (?, ?)", params![event.task, json(event)]),
        Write::Pause { vendor, until } => {
            run("REPLACE INTO pauses VALUES (?, ?)", params![vendor, until.as_millisecond()])
        }
        Write::Notified { plan, id, mark } => {
            run("UPDATE tasks SET notified = ? WHERE plan = ? AND id = ?", params![mark, plan, id])
        }
        Write::Answer { order, refusal } => {
            run("UPDATE orders SET answer = ? WHERE number = ?", params![refusal, order])
        }
        Write::DropOrders { plan } => run("DELETE FROM orders WHERE plan = ? AND answer IS NULL", params![plan]),
    }
}
