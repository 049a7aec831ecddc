use std::path::PathBuf;

use espalier_core::text::printable;
use espalier_engine::Result;
use espalier_kit::skill::{self, Built};

use super::install::from_kit;
use super::{Exit, Session};
use crate::ui;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compile DIR/skill.json and its steps into DIR/SKILL.md
    Build {
        /// The skill's folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Write nothing, and exit 1 if SKILL.md is out of date or there is a warning
        #[arg(long)]
        check: bool,
    },
}

pub fn run(session: &Session, Command::Build { folder, check }: Command) -> Result<Exit> {
    let built = skill::build(&folder, check).map_err(from_kit)?;
    built.warnings.iter().for_each(|warning| ui::warn(warning));
    session.print(&built, |Built { path, was_stale, context, .. }| {
        let path = printable(path);
        match (was_stale, check) {
            (true, true) => format!("{path} is out of date. Build it again without `--check`.\n"),
            (true, false) => format!("Built {path}. It adds {context} characters to every turn's context.\n"),
            (false, _) => format!("{path} is up to date.\n"),
        }
    });
    Ok(Exit::of(!check || !built.was_stale && built.warnings.is_empty()))
}
