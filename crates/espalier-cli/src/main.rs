//! The `espalier` binary: arguments, terminal output and wiring. All rules are in the engine.

mod commands;
#[cfg(test)]
mod reference;
mod signals;
mod ui;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use espalier_engine::{Error, Heap, Result};

use crate::commands::{Command, Exit, Session};

#[global_allocator]
static HEAP: Heap = Heap;

/// Runs coding agents unattended, and lands only what was proven.
#[derive(Parser)]
#[command(
    name = "espalier",
    version,
    after_help = "\
Examples:
  espalier demo                        see a whole run, with no agent CLI and no key
  espalier init                        write settings and a starter plan for this repository
  espalier run plan.yaml --land        run a plan, and land what passes
  espalier do 'Fix the crash' --oracle 'pytest tests/test_crash.py'

Exit codes: 0 all is verified, landed or valid; 1 something is not; 2 bad usage or an invalid file;
3 the plan is already running; 130 interrupted."
)]
struct Cli {
    /// Run as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    directory: Option<PathBuf>,
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let session = Session { json: cli.json };
    let exit = start(cli, &session).unwrap_or_else(|error| {
        ui::errors::show(&error, session.json);
        Exit::from(&error)
    });
    ExitCode::from(exit as u8)
}

fn start(cli: Cli, session: &Session) -> Result<Exit> {
    if let Some(directory) = &cli.directory {
        let unusable = |error| {
            Error::usage(format!("cannot enter {}: {error}", directory.display()), "give `-C` a folder that exists")
        };
        std::env::set_current_dir(directory).map_err(unusable)?;
    }
    espalier_engine::raise_open_file_limit();
    cli.command.run(session)
}
