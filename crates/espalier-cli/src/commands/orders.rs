//! `retry`, `skip` and `cancel`, which differ only in their order.

use espalier_core::progress::State;
use espalier_core::reconciler::Order;
use espalier_engine::Result;

use super::{Exit, Session, TaskArgs};
use crate::signals;
use crate::ui::progress::Display;

#[derive(clap::Args)]
pub struct Retry {
    #[command(flatten)]
    of: TaskArgs,
    /// Tell the agent this
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Accept the last attempt's edit to this path from the root, and judge that work again with no agent
    #[arg(long, value_name = "PATH")]
    allow: Vec<String>,
    /// Judge this commit as the task's work, with no agent
    #[arg(long, value_name = "REV")]
    from: Option<String>,
}

pub fn retry(session: &Session, Retry { of, note, allow, from }: Retry) -> Result<Exit> {
    give(session, &of, Order::Retry { id: of.task.clone(), note, allow, from }, State::is_proven)
}

pub fn skip(session: &Session, of: TaskArgs) -> Result<Exit> {
    give(session, &of, Order::Skip { id: of.task.clone() }, State::is_done)
}

pub fn cancel(session: &Session, of: TaskArgs) -> Result<Exit> {
    give(session, &of, Order::Cancel { id: of.task.clone() }, |state| state == State::Cancelled)
}

fn give(session: &Session, of: &TaskArgs, order: Order, good: fn(State) -> bool) -> Result<Exit> {
    let (project, file) = session.open(of.plan.as_deref())?;
    let mut display = Display::new();
    let report = espalier_engine::operate(&project, file.as_ref(), order, &signals::interrupt(), &mut |event| {
        display.show(event)
    })?;
    drop(display);
    Ok(session.conclude(&report, good))
}
