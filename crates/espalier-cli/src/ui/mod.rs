//! All that is printed. Results go to standard output, and the rest to standard error.
//! A closed pipe or terminal is no reason to stop working, so failed writes are ignored.

mod board;
pub mod errors;
pub mod figures;
pub mod progress;
pub mod receipt;
pub mod report;

use std::io::Write;

use console::{Style, style};
use espalier_core::progress::{Entry, State};
use espalier_core::text::printable;

/// The width of the word that starts each line of progress.
const WORD: usize = 11;

pub fn print(text: &str) {
    try_print(text);
}

/// False if nobody is reading any more.
pub fn try_print(text: &str) -> bool {
    std::io::stdout().lock().write_all(text.as_bytes()).is_ok()
}

pub fn print_json(value: &impl serde::Serialize) {
    print(&(inert_json(&serde_json::to_string_pretty(value).unwrap_or_default()) + "\n"));
}

/// JSON may hold some characters raw that steer a terminal.
pub fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                inert += &format!("\\u{:04x}", c as u32)
            }
            _ => inert.push(c),
        }
    }
    inert
}

/// One line on standard error.
pub fn hint(line: &str) {
    _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn warn(message: &str) {
    hint(&format!("{} {}", style("warning:").yellow().bold().for_stderr(), printable(message)));
}

fn colour(state: State) -> Style {
    match state {
        State::Verified | State::Landed => Style::new().green(),
        State::Quarantined | State::Blocked => Style::new().red(),
        State::Running | State::Draining => Style::new().cyan(),
        State::Cancelled | State::Skipped => Style::new().yellow(),
        State::Waiting | State::Ready => Style::new(),
    }
    .bold()
}

/// As in "smoke, caused by the work".
fn blame(entry: &Entry) -> Option<String> {
    Some(format!("{}, caused by the {}", entry.reason?, entry.cause?))
}

/// Text that may span lines, with all but the first indented by `width`.
fn hanging(text: &str, width: usize) -> String {
    let text = console::strip_ansi_codes(text);
    let lines: Vec<_> = printable(text.trim_end()).lines().map(str::to_owned).collect();
    lines.join(&format!("\n{:width$}", "")).lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

/// Labelled values, aligned. Empty values are left out.
pub fn rows(rows: &[(&str, String)], indent: usize) -> String {
    const LABEL: usize = 11;
    let row = |(label, value): &(&str, String)| {
        format!("{:indent$}{}{}\n", "", style(format!("{label:LABEL$}")).dim(), hanging(value, indent + LABEL))
    };
    rows.iter().filter(|(_, value)| !value.is_empty()).map(row).collect()
}
