use std::path::PathBuf;

use clap::CommandFactory;
use espalier_engine::{Error, Result};

use super::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// Where they go; it is made if it is missing
    dir: PathBuf,
}

pub fn run(Args { dir }: Args) -> Result<Exit> {
    let written = std::fs::create_dir_all(&dir).and_then(|()| clap_mangen::generate_to(crate::Cli::command(), &dir));
    written.map_err(|error| {
        Error::usage(format!("cannot write to {}: {error}", dir.display()), "name a folder that you may write to")
    })?;
    Ok(Exit::Success)
}
