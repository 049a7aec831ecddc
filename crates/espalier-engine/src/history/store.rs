//! The ledger's tables of runs and climbs. They are filled as events are written, so no report reads the events through.

use espalier_core::event::{Event, Kind};
use espalier_core::progress::State;
use espalier_core::receipt::Rung;
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params};

use super::climb::{Climb, Mark, mark};
use super::run::{Run, is_a_failure};
use crate::Result;
use crate::ledger::{Ledger, json, parsed};

const MOST_NOTES: u32 = 200;

/// Takes in the event that has just been stored as `number`.
pub fn index(db: &Connection, plan: &str, number: i64, event: &Event) -> rusqlite::Result<usize> {
    let run = |sql: &str, params: &[&dyn ToSql]| db.prepare_cached(sql)?.execute(params);
    let Event { time, task, kind, .. } = event;
    let start_climb = |id: &str, number: u32, marks: &[Mark]| {
        run("REPLACE INTO climbs VALUES (?, ?, ?, ?)", params![plan, id, number, json(&marks)])
    };
    match (task, kind) {
        (_, Kind::RunStarted { .. }) => {
            run("DELETE FROM climbs WHERE plan = ?", params![plan])?;
            run("INSERT INTO runs (plan, run) VALUES (?, '{}')", params![plan])?;
            update_run(db, plan, event)
        }
        (_, Kind::RunEnded { .. }) => {
            update_run(db, plan, event)?;
            // A conductor that only took an order, or found all done, is no run to look back on.
            let sql = "DELETE FROM runs WHERE number = (SELECT max(number) FROM runs WHERE plan = ?)
                AND run ->> 'attempts' = 0 AND NOT EXISTS (SELECT 1 FROM notes WHERE notes.run = number)";
            run(sql, params![plan])
        }
        (Some(id), Kind::State { entry }) if entry.state == State::Running => {
            start_climb(id, entry.attempts + 1, &[Mark(Rung::Base, *time, 0)])
        }
        (_, Kind::State { entry }) if is_a_failure(entry.state) => update_run(db, plan, event),
        (Some(id), Kind::Rung { .. } | Kind::Evidence { .. }) => {
            let mut known = db.prepare_cached("SELECT number, marks FROM climbs WHERE plan = ? AND id = ?")?;
            let known = known.query_row([plan, id], |row| Ok((row.get(0)?, parsed(row, 1)?))).optional()?;
            let (number, mut marks) = known.unwrap_or_else(|| (1, Vec::new()));
            mark(&mut marks, kind);
            start_climb(id, if let Kind::Rung { attempt, .. } = kind { *attempt } else { number }, &marks)
        }
        (Some(id), Kind::Attempt { .. }) => {
            run("DELETE FROM climbs WHERE plan = ? AND id = ?", params![plan, id])?;
            update_run(db, plan, event)
        }
        (_, Kind::Paused { .. } | Kind::Observed { .. } | Kind::Notice { .. } | Kind::Warning { .. }) => {
            let sql = "INSERT INTO notes SELECT number, ?2 FROM runs
                WHERE number = (SELECT max(number) FROM runs WHERE plan = ?1) AND run ->> 'ended' IS NULL";
            run(sql, params![plan, number])
        }
        _ => Ok(0),
    }
}

fn update_run(db: &Connection, plan: &str, event: &Event) -> rusqlite::Result<usize> {
    let mut latest = db.prepare_cached("SELECT number, run FROM runs WHERE plan = ? ORDER BY number DESC LIMIT 1")?;
    let Some(mut run) = latest.query_row([plan], read_run).optional()? else { return Ok(0) };
    run.hear(event.time, &event.kind);
    db.prepare_cached("UPDATE runs SET run = ? WHERE number = ?")?.execute(params![json(&run), run.number])
}

fn read_run(row: &Row) -> rusqlite::Result<Run> {
    Ok(Run { number: row.get(0)?, ..parsed(row, 1)? })
}

fn read_climb(row: &Row) -> rusqlite::Result<Climb> {
    Ok(Climb::finished(parsed(row, 0)?, &parsed::<Vec<_>>(row, 1)?))
}

pub fn last_event(ledger: &Ledger) -> Result<i64> {
    let last: Vec<_> = ledger.rows("SELECT coalesce(max(number), 0) FROM events", [], |row| row.get(0))?;
    Ok(last.first().copied().unwrap_or(0))
}

/// After a crash these are the attempts that it cut off, so they mean something only while the plan runs.
pub fn under_way(ledger: &Ledger, plan: &str) -> Result<Vec<(String, Climb)>> {
    ledger.rows("SELECT id, number, marks FROM climbs WHERE plan = ?", [plan], |row| {
        Ok((row.get(0)?, Climb::under_way(row.get(1)?, &parsed::<Vec<_>>(row, 2)?)))
    })
}

/// Latest first.
pub fn of_task(ledger: &Ledger, plan: &str, id: &str, most: u32) -> Result<Vec<Climb>> {
    let sql =
        "SELECT attempt, coalesce(marks, '[]') FROM attempts WHERE plan = ? AND id = ? ORDER BY rowid DESC LIMIT ?";
    ledger.rows(sql, params![plan, id, most], read_climb)
}

pub fn of_run(ledger: &Ledger, run: i64, most: u32) -> Result<Vec<(String, Climb)>> {
    let sql = "SELECT attempt, coalesce(marks, '[]'), id FROM attempts WHERE run = ? ORDER BY rowid DESC LIMIT ?";
    ledger.rows(sql, params![run, most], |row| Ok((row.get(2)?, read_climb(row)?)))
}

pub fn runs(ledger: &Ledger, plan: &str, before: i64, most: u32) -> Result<Vec<Run>> {
    let sql = "SELECT number, run FROM runs WHERE plan = ? AND number < ? ORDER BY number DESC LIMIT ?";
    ledger.rows(sql, params![plan, before, most], read_run)
}

/// Latest first.
pub fn notes(ledger: &Ledger, run: i64) -> Result<Vec<serde_json::Value>> {
    let sql = "SELECT events.event FROM notes JOIN events ON number = notes.event WHERE run = ?
        ORDER BY notes.event DESC LIMIT ?";
    ledger.rows(sql, params![run, MOST_NOTES], |row| parsed(row, 0))
}
