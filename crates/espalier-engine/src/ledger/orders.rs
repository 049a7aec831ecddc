//! Orders reach a live conductor through the ledger, and its answers come back that way.

use std::time::Duration;

use espalier_core::reconciler::Order;
use rusqlite::{OptionalExtension, params};

use super::{Ledger, json, parsed};
use crate::{Error, Project, Result};

pub const POLL: Duration = Duration::from_millis(50);
const MOST_POLLS: usize = 1200;

impl Ledger {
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
    fn answer(&self, order: i64) -> Result<Option<Option<String>>> {
        Ok(self.db.query_row("SELECT answer FROM orders WHERE number = ?", [order], |row| row.get(0)).optional()?)
    }

    /// False if the conductor went away without taking the order.
    pub fn deliver(&self, project: &Project, plan_key: &str, order: &Order) -> Result<bool> {
        let number = self.submit(plan_key, order)?;
        for _ in 0..MOST_POLLS {
            let is_running = project.is_running(plan_key);
            match self.answer(number)? {
                Some(Some(refusal)) if refusal.is_empty() => return Ok(true),
                Some(Some(refusal)) => return Err(Error::refusal(&refusal)),
                Some(None) if is_running => std::thread::sleep(POLL),
                _ => return Ok(false),
            }
        }
        Err(Error::usage(
            "the running plan has not answered for a minute",
            "if it was suspended, resume it; the order is waiting for it",
        ))
    }
}
