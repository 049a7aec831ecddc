//! Receipts as the text of a pull request. All that a plan, tracker or agent wrote is set as code,
//! so that it can mention nobody, close nothing and run no command of the forge.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use espalier_core::receipt::{Evidence, Receipt, Rung};
use espalier_core::text::{count, duration, headline};

use crate::archive::Proof;

/// GitHub takes 65,536 characters.
const LONGEST: usize = 60_000;

/// `site` is the forge that will show it.
pub fn of(proofs: &[Arc<Proof>], site: &str) -> String {
    let mut text = String::new();
    for item in proofs.iter().filter_map(|proof| proof.task().item()) {
        let is_plain =
            |url: &&str| url.starts_with("http") && !url.contains(|c: char| c.is_whitespace() || "<>".contains(c));
        // The forge would take another server's issue number for one of its own.
        let closes = item.closes.as_ref().filter(|reference| !reference.contains('#') || item.lies_under(site));
        match (closes, item.text("url").filter(is_plain)) {
            (Some(reference), _) => _ = write!(text, "Closes {reference}\n\n"),
            (None, Some(url)) => _ = write!(text, "For <{url}>\n\n"),
            (None, None) => {}
        }
    }
    text += "Espalier ran these checks itself, on a clean copy that the builder never had.\n";
    for (shown, proof) in proofs.iter().enumerate() {
        let section = section(&proof.receipt);
        if text.len() + section.len() > LONGEST {
            _ = write!(
                text,
                "\nFor {} there is no room here; see `espalier show`.\n",
                count(proofs.len() - shown, "more task")
            );
            break;
        }
        text += &section;
    }
    text
}

fn section(receipt: &Receipt) -> String {
    let mut text = format!("\n### Receipt for {}\n\n", code(&receipt.task.id));
    let by = receipt.built_by.as_ref().map(|by| format!(", built by {}", code(by))).unwrap_or_default();
    _ = writeln!(
        text,
        "Verified after {}{by}, as tree {}.",
        count(receipt.attempts as usize, "attempt"),
        code(&receipt.tree)
    );
    receipt.task.done_when().inspect(|oracle| _ = write!(text, "\n**Oracle:** {}\n", code(oracle)));
    receipt.task.gates.misfire.iter().for_each(|misfire| _ = write!(text, "\n**Misfire:** {}\n", code(misfire)));
    let runs: Vec<_> = receipt.evidence.iter().filter(|run| run.gate != Rung::Setup).take(40).collect();
    if !runs.is_empty() {
        text += "\n| step | command | result | time |\n|---|---|---|---|\n";
        runs.into_iter().for_each(|run| text += &row(run));
    }
    for (title, lines) in [("Tried, to break it", &receipt.tried), ("Not checked", &receipt.unchecked)] {
        if !lines.is_empty() {
            _ = write!(text, "\n**{title}**\n\n");
            lines.iter().take(30).for_each(|line| _ = writeln!(text, "- {}", code(line)));
        }
    }
    text
}

fn row(run: &Evidence) -> String {
    let cell = |text: &str| code(text).replace('|', r"\|");
    let status = run.exit_status.map_or_else(|| "killed".to_owned(), |status| format!("exit {status}"));
    let result = run.result.as_ref().map(|result| format!(", {}", cell(result))).unwrap_or_default();
    let time = duration(Duration::from_millis(run.duration_ms));
    format!("| {} | {} | {status}{result} | {time} |\n", run.gate, cell(&run.command))
}

/// One line as a Markdown code span.
fn code(text: &str) -> String {
    let line = headline(&text.replace('\n', " "), 400);
    let fence = "`".repeat(line.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let pad = if line.contains('`') { " " } else { "" };
    format!("{fence}{pad}{line}{pad}{fence}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_text_escapes_its_span() {
        assert_eq!(super::code("a `b` ``\n/merge @all"), "``` a `b` `` /merge @all ```");
    }
}
