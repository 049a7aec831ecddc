use std::path::PathBuf;

use espalier_core::progress::State;
use espalier_engine::Result;

use super::{Exit, Session};

#[derive(clap::Args)]
pub struct Args {
    /// The plan file [default: every plan that has been run]
    plan: Option<PathBuf>,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let (project, file) = session.open(args.plan.as_deref())?;
    Ok(session.conclude(&espalier_engine::status(&project, file.as_ref())?, State::is_done))
}
