use espalier_core::text::{printable, some_of};
use espalier_engine::{Cleaning, Removal, Result};

use super::{Exit, Session};

#[derive(clap::Args)]
pub struct Args {
    /// Only say what would be removed
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Also discard the work of tasks that are not verified; this cannot be undone
    #[arg(long)]
    unlanded: bool,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let (project, _) = session.open(None)?;
    session.print(&espalier_engine::clean(&project, args.unlanded, args.dry_run)?, render);
    Ok(Exit::Success)
}

fn render(cleaning: &Cleaning) -> String {
    let verb = if cleaning.dry_run { "Would remove" } else { "Removed" };
    let line = |Removal { kind, name, bytes }: &Removal| {
        let size = bytes.map(|bytes| format!(" ({})", indicatif::DecimalBytes(bytes)));
        format!("{verb} {kind} {}{}\n", printable(name), size.unwrap_or_default())
    };
    let mut text: String = cleaning.removed.iter().map(line).collect();
    if text.is_empty() {
        text += "There is nothing to remove.\n";
    }
    if !cleaning.kept.is_empty() {
        text += &format!("Kept {}.\n", some_of(&cleaning.kept, 10));
    }
    text
}
