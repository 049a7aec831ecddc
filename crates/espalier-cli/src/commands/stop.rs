use std::path::PathBuf;

use espalier_core::text::some_of;
use espalier_engine::Result;
use serde_json::json;

use super::{Exit, Session};

#[derive(clap::Args)]
pub struct Args {
    /// The plan file [default: every plan that is running]
    plan: Option<PathBuf>,
    /// Seal the work in progress and end at once
    #[arg(long)]
    now: bool,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let (project, file) = session.open(args.plan.as_deref())?;
    let stopped = espalier_engine::stop(&project, file.as_ref(), args.now)?;
    session.print(&json!({"stopped": stopped}), |_| match (stopped.is_empty(), args.now) {
        (true, _) => "Nothing is running.\n".to_owned(),
        (false, true) => format!(
            "Stopped {}. The work so far is kept, and `espalier run` continues from it.\n",
            some_of(&stopped, 10)
        ),
        (false, false) => format!(
            "{} will stop once its running tasks finish. `espalier stop --now` does not wait.\n",
            some_of(&stopped, 10)
        ),
    });
    Ok(Exit::Success)
}
