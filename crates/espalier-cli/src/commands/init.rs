use console::style;
use espalier_engine::{Initialised, Result};

use super::{Exit, Session, project};

pub fn run(session: &Session) -> Result<Exit> {
    session.print(&espalier_engine::init(&project()?)?, render);
    Ok(Exit::Success)
}

fn render(done: &Initialised) -> String {
    let line = |word: &str, text: &str| format!("{} {text}\n", style(format!("{word:>11}")).bold());
    let mut text =
        done.project.map(|kind| line("recognised", &format!("a project that uses {kind}"))).unwrap_or_default();
    text.extend(done.written.iter().map(|name| line("wrote", name)));
    text.extend(done.kept.iter().map(|name| line("kept", &format!("{name}, which was already there"))));
    text.extend(done.notes.iter().map(|note| line("note", note)));
    text + &format!(
        "\n{} put your own tasks in plan.yaml, then\n  espalier check plan.yaml --baseline\n  espalier run plan.yaml\n",
        style("next:").cyan().bold()
    )
}
