use console::style;
use espalier_core::text::printable;
use espalier_engine::{Result, Verification};

use super::{Exit, Session};
use crate::{signals, ui};

#[derive(clap::Args)]
pub struct Args {
    /// A task's branch, or a commit that `land` made
    #[arg(value_name = "REV")]
    revision: String,
    /// Run its gates again, which runs the commands that the receipt names
    #[arg(long)]
    rerun: bool,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let (project, _) = session.open(None)?;
    let (interrupt, mut display) = (signals::interrupt(), ui::progress::Display::new());
    let verification =
        espalier_engine::verify(&project, &args.revision, args.rerun.then_some(&interrupt), &mut |event| {
            display.show(event)
        })?;
    drop(display);
    session.print(&verification, render);
    Ok(if interrupt.is_cancelled() { Exit::Interrupted } else { Exit::of(verification.verified) })
}

fn render(verification: &Verification) -> String {
    let mut text = verification.receipt.iter().map(|receipt| ui::receipt::render(receipt) + "\n").collect::<String>();
    text += &ui::receipt::evidence(
        "Run again",
        &verification.rerun,
        verification.receipt.as_ref().and_then(|it| it.tree.as_deref()),
    );
    text += &ui::receipt::list("Not run again", &verification.not_rerun);
    let verdict = if verification.verified { style("verified").green() } else { style("not verified").red() };
    format!(
        "{}\n\n{} is {}. {}\n",
        text.trim_end(),
        &verification.commit[..12],
        verdict.bold(),
        printable(&verification.message)
    )
    .trim_start()
    .to_owned()
}
