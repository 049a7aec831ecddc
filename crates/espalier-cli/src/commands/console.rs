use std::io::IsTerminal;
use std::time::Duration;

use espalier_console::Console;
use espalier_engine::Result;

use super::{Exit, Session, project};
use crate::{signals, ui};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Listen on this port; 0 takes any that is free [default: the same for a checkout each time]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

/// `--console`, for a command that runs tasks.
#[derive(clap::Args)]
pub struct Beside {
    /// Serve the web console too, and print its URL
    #[arg(long)]
    console: bool,
    /// The console's port
    #[arg(long, value_name = "N", requires = "console")]
    port: Option<u16>,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let _console = start(session, args.port)?;
    wait_for_a_signal("The console is open. Ctrl-C closes it.");
    Ok(Exit::Interrupted)
}

impl Beside {
    /// Runs `command`, with a console if one was asked for. A person at a terminal keeps it afterwards.
    pub fn around(&self, session: &Session, command: impl FnOnce() -> Result<Exit>) -> Result<Exit> {
        if !self.console {
            return command();
        }
        let console = start(session, self.port)?;
        let exit = command()?;
        let is_watched = std::io::stdin().is_terminal() && std::io::stdout().is_terminal() && !session.json;
        if is_watched && !signals::interrupt().is_cancelled() {
            wait_for_a_signal(&format!("The console is still open at {}\nCtrl-C closes it.", console.url()));
        }
        Ok(exit)
    }
}

fn start(session: &Session, port: Option<u16>) -> Result<Console> {
    // From the moment that it can begin an action, a signal must leave time to seal its work.
    signals::interrupt();
    let console = Console::start(project, port)?;
    if session.json {
        ui::hint(console.url());
    } else {
        ui::print(&format!("{}\n", console.url()));
    }
    Ok(console)
}

fn wait_for_a_signal(hint: &str) {
    ui::hint(hint);
    while !signals::interrupt().is_cancelled() {
        std::thread::sleep(Duration::from_millis(100));
    }
}
