//! The ledger: history, attempts, pauses and operators' orders, in SQLite.
//! Git holds the results, so losing this loses none.

use std::collections::HashMap;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use espalier_core::event::{Attempt, Event};
use espalier_core::item::Item;
use espalier_core::plan::Plan;
use espalier_core::progress::Progress;
use espalier_core::reconciler::Order;
use espalier_core::task::Task;
use espalier_core::usage::Usage;
use espalier_git::Context;
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, TransactionBehavior, params};
use serde::Serialize;

use crate::{Error, PlanFile, Project, Result};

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

/// Starts the key of each experiment. No plan's key holds a dot.
pub const EXPERIMENT: &str = "eval.";

const PATIENCE: Duration = Duration::from_secs(5);
/// How long reports go on showing an item that its source has dropped.
const GONE_IS_SHOWN: jiff::SignedDuration = jiff::SignedDuration::from_hours(7 * 24);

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

pub enum Write {
    Item {
        plan: String,
        task: Arc<Task>,
    },
    /// An item that nothing was ever done about is not remembered.
    Gone {
        plan: String,
        id: String,
        is_memorable: bool,
    },
    Trouble {
        plan: String,
        trouble: Option<String>,
    },
    Call(Call),
    Attempt {
        plan: String,
        id: String,
        attempt: Box<Attempt>,
    },
    Plan {
        record: PlanRecord,
        json: String,
    },
    Progress {
        plan: String,
        id: String,
        progress: Box<Progress>,
    },
    Event {
        plan: String,
        event: Event,
    },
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
    /// All that is kept of an experiment, but its events.
    Forget {
        plan: String,
    },
    /// Orders for a conductor that has gone.
    DropOrders {
        plan: String,
    },
}

impl Write {
    pub fn plan(file: &PlanFile, target: &str) -> Self {
        let record = PlanRecord { key: file.key.clone(), path: file.path.clone(), target: target.to_owned() };
        Self::Plan { record, json: json(&file.plan.without_secrets()) }
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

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

impl Ledger {
    pub fn open(project: &Project) -> Result<Self> {
        Self::open_searching(project, Search::Present)
    }

    pub fn open_searching(project: &Project, search: Search) -> Result<Self> {
        let folder = project.repo.own_dir();
        std::fs::create_dir_all(&folder).doing(|| format!("create {}", folder.display()))?;
        let path = folder.join("ledger.sqlite");
        let mut warning = None;
        let (db, format) = match connect(&path, search) {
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
                connect(&path, search)?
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

    pub fn rows<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<C> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    /// The plans that have been run, latest first.
    pub fn plans(&self) -> Result<Vec<PlanRecord>> {
        self.records(false)
    }

    /// The experiments, latest first. Each is a plan whose tasks are trials.
    pub fn experiments(&self) -> Result<Vec<PlanRecord>> {
        self.records(true)
    }

    fn records(&self, of_experiments: bool) -> Result<Vec<PlanRecord>> {
        let sql = "SELECT key, path, target FROM plans WHERE (instr(key, ?) = 1) = ? ORDER BY used_at DESC";
        self.rows(sql, params![EXPERIMENT, of_experiments], |row| {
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

    /// What was last wrong with a workflow's source or file, if anything still is.
    pub fn trouble(&self, plan: &str) -> Result<Option<String>> {
        Ok(self.db.query_row("SELECT trouble FROM plans WHERE key = ?", [plan], |row| row.get(0)).optional()?.flatten())
    }

    /// A workflow's items, each with whether it has lately gone.
    pub fn items(&self, plan: &str) -> Result<Vec<(Item, bool)>> {
        let sql = "SELECT item, gone_at IS NOT NULL FROM items WHERE plan = ?1 AND coalesce(gone_at, ?2) >= ?2 ORDER BY rowid";
        self.rows(sql, params![plan, (Timestamp::now() - GONE_IS_SHOWN).as_second()], |row| {
            Ok((parsed(row, 0)?, row.get(1)?))
        })
    }

    pub fn calls(&self, version: &str) -> Result<Vec<Call>> {
        self.rows("SELECT key, tool, is_write, answer FROM calls WHERE version = ? ORDER BY rowid", [version], |row| {
            Ok(Call {
                version: version.to_owned(),
                key: row.get(0)?,
                tool: row.get(1)?,
                is_write: row.get(2)?,
                answer: row.get(3)?,
            })
        })
    }

    /// Oldest first, each with its task's id.
    pub fn attempts(&self, plan: &str) -> Result<Vec<(String, Attempt)>> {
        let sql = "SELECT id, attempt FROM attempts WHERE plan = ? ORDER BY rowid";
        self.rows(sql, [plan], |row| Ok((row.get(0)?, parsed(row, 1)?)))
    }

    pub fn spent_since(&self, plan: &str, since: Timestamp) -> Result<Usage> {
        let sql = "SELECT attempt FROM attempts WHERE plan = ? AND ended > ?";
        let attempts: Vec<Attempt> = self.rows(sql, params![plan, since.as_second()], |row| parsed(row, 0))?;
        let unwritten = self.backlog.iter().filter_map(|write| match write {
            Write::Attempt { attempt, .. } if attempt.ended > since => Some(&**attempt),
            _ => None,
        });
        Ok(attempts.iter().chain(unwritten).map(|attempt| attempt.usage).sum())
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

pub fn parsed<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let unreadable = |error: serde_json::Error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into())
    };
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(unreadable)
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

fn apply(db: &Connection, write: &Write) -> rusqlite::Result<usize> {
    let run = |sql: &str, params: &[&dyn rusqlite::ToSql]| db.prepare_cached(sql)?.execute(params);
    match write {
        Write::Item { plan, task } => run(
            "INSERT INTO items VALUES (?1, ?2, ?3, NULL) ON CONFLICT DO UPDATE SET item = ?3, gone_at = NULL",
            params![plan, task.id, json(&task.item())],
        ),
        Write::Gone { plan, id, is_memorable: true } => {
            run("UPDATE items SET gone_at = unixepoch() WHERE plan = ? AND id = ?", params![plan, id])
        }
        Write::Gone { plan, id, .. } => run("DELETE FROM items WHERE plan = ? AND id = ?", params![plan, id]),
        Write::Trouble { plan, trouble } => run("UPDATE plans SET trouble = ? WHERE key = ?", params![trouble, plan]),
        Write::Call(Call { version, key, tool, is_write, answer }) => {
            run("REPLACE INTO calls VALUES (?, ?, ?, ?, ?)", params![version, key, tool, is_write, answer])
        }
        Write::Attempt { plan, id, attempt } => run(
            "INSERT INTO attempts VALUES (?1, ?2, ?3, ?4, (SELECT max(number) FROM runs WHERE plan = ?1),
                (SELECT marks FROM climbs WHERE plan = ?1 AND id = ?2))",
            params![plan, id, attempt.ended.as_second(), json(attempt)],
        ),
        Write::Plan { record, json } => run(
            "INSERT INTO plans VALUES (?1, ?2, ?3, ?4, ?5, NULL) ON CONFLICT DO UPDATE SET target = ?3, used_at = ?4, plan = ?5",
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
        Write::Event { plan, event } => {
            run("INSERT INTO events (task, event) VALUES (?, ?)", params![event.task, json(event)])?;
            crate::history::index(db, plan, db.last_insert_rowid(), event)
        }
        Write::Pause { vendor, until } => {
            run("REPLACE INTO pauses VALUES (?, ?)", params![vendor, until.as_millisecond()])
        }
        Write::Notified { plan, id, mark } => {
            run("UPDATE tasks SET notified = ? WHERE plan = ? AND id = ?", params![mark, plan, id])
        }
        Write::Answer { order, refusal } => {
            run("UPDATE orders SET answer = ? WHERE number = ?", params![refusal, order])
        }
        Write::Forget { plan } => {
            let versions = "SELECT progress ->> '$.identity.version' FROM tasks WHERE plan = ?";
            run(&format!("DELETE FROM calls WHERE version IN ({versions})"), params![plan])?;
            run("DELETE FROM notes WHERE run IN (SELECT number FROM runs WHERE plan = ?)", params![plan])?;
            for table in ["tasks", "attempts", "climbs", "runs", "orders"] {
                run(&format!("DELETE FROM {table} WHERE plan = ?"), params![plan])?;
            }
            run("DELETE FROM plans WHERE key = ?", params![plan])
        }
        Write::DropOrders { plan } => run("DELETE FROM orders WHERE plan = ? AND answer IS NULL", params![plan]),
    }
}
