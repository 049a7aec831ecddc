//! What the ledger is asked.

use std::collections::HashMap;
use std::os::unix::ffi::OsStringExt;

use espalier_core::event::Attempt;
use espalier_core::item::Item;
use espalier_core::plan::Plan;
use espalier_core::progress::Progress;
use espalier_core::usage::Usage;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Params, Row, params};

use super::{Call, EXPERIMENT, Ledger, PlanRecord, Write, parsed};
use crate::Result;

/// How long reports go on showing an item that its source has dropped.
const GONE_IS_SHOWN: jiff::SignedDuration = jiff::SignedDuration::from_hours(7 * 24);

impl Ledger {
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
}
