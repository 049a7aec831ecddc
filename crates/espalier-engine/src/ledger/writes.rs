//! Each change that the ledger takes, as a value that can wait in its backlog.

use std::sync::Arc;

use espalier_core::event::{Attempt, Event};
use espalier_core::progress::Progress;
use espalier_core::task::Task;
use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::{Call, PlanRecord, json};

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

pub fn apply(db: &Connection, write: &Write) -> rusqlite::Result<usize> {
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
