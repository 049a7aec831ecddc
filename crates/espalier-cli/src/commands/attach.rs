use espalier_core::text::printable;
use espalier_engine::Result;

use super::{Exit, Session, TaskArgs};
use crate::ui;

pub fn run(session: &Session, args: TaskArgs) -> Result<Exit> {
    let (project, file) = session.open(args.plan.as_deref())?;
    let goes_on = espalier_engine::attach(&project, file.as_ref(), &args.task)?;
    let task = printable(&args.task);
    ui::hint(&if goes_on {
        format!("Detached from `{task}`, which goes on.")
    } else {
        format!("The agent's turn at `{task}` is over. `espalier status` says what became of it.")
    });
    Ok(Exit::Success)
}
