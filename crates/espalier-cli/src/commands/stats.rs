use std::path::PathBuf;

use espalier_engine::Result;
use serde_json::json;

use super::{Exit, Session};
use crate::ui::figures;

#[derive(clap::Args)]
pub struct Args {
    /// Only this plan or workflow [default: all that have been run]
    plan: Option<PathBuf>,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let (project, file) = session.open(args.plan.as_deref())?;
    let agents = espalier_engine::stats(&project, file.as_ref())?;
    session.print(&json!({"agents": agents}), |_| figures::stats(&agents));
    Ok(Exit::Success)
}
