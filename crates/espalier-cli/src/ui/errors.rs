//! Errors, each with its cause and the next step.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use console::style;
use espalier_core::plan::Fault;
use espalier_core::text::{count, printable};
use espalier_engine::Error;
use serde_json::json;

use super::{hint, print_json};

pub fn show(error: &Error, as_json: bool) {
    let faults = if let Error::Invalid(faults) = error { &faults[..] } else { &[] };
    if as_json {
        print_json(&json!({"error": {"message": error.to_string(), "next": error.next_step(), "faults": faults}}));
    }
    if faults.is_empty() {
        hint(&format!("{} {}", style("error:").red().bold().for_stderr(), printable(&error.to_string())));
        hint(&format!("{} {}", style(" next:").cyan().bold().for_stderr(), printable(error.next_step())));
    } else {
        faults.iter().for_each(|fault| hint(&(render(fault) + "\n")));
        hint(&format!("Found {}. Nothing ran.", count(faults.len(), "fault")));
    }
}

fn render(fault: &Fault) -> String {
    let offset =
        |column: usize| fault.excerpt.char_indices().nth(column - 1).map_or(fault.excerpt.len(), |(offset, _)| offset);
    let span = AnnotationKind::Primary.span(offset(fault.column)..offset(fault.column + fault.width));
    let snippet = Snippet::source(&fault.excerpt).line_start(fault.line).path(printable(&fault.file)).annotation(span);
    let report =
        Level::ERROR.primary_title(&fault.message).element(snippet).element(Level::HELP.message(printable(&fault.fix)));
    if console::colors_enabled_stderr() { Renderer::styled() } else { Renderer::plain() }.render(&[report])
}
