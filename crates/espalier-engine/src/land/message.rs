//! The message of a landed commit.

use std::fmt::Write;

use espalier_core::task::Work;
use espalier_core::text::{beginning, headline, printable};

use crate::archive::subject;
use crate::base::Step;
use crate::landed;

pub fn of(step: &Step) -> String {
    let mut body = String::new();
    for task in step.members.iter().map(|proof| proof.task()).filter(|task| task.work != Work::Join) {
        let (title, work) = (subject(task), beginning(task.work.text().trim(), 2000));
        if let Some(item) = task.item() {
            // Its prompt holds a tracker's text, in which a forge would find mentions and keywords.
            _ = write!(body, "For {}\n\n", headline(item.text("url").unwrap_or(&item.id), 300));
        } else if step.members.len() > 1 {
            _ = write!(body, "{}: {work}\n\n", task.id);
        } else if !title.ends_with(work.trim_end_matches('.')) {
            _ = write!(body, "{work}\n\n");
        }
        task.gates
            .oracle
            .iter()
            .for_each(|oracle| _ = write!(body, "Verified: {}.\n\n", headline(&oracle.to_string(), 400)));
    }
    // No text of a task may pass for one of our trailers.
    let quote = |line: &str| {
        if line.trim_start().starts_with("Espalier-") { format!("> {line}\n") } else { format!("{line}\n") }
    };
    let mut message =
        format!("{}\n\n{}", subject(step.last().task()), printable(&body).lines().map(quote).collect::<String>());
    for proof in step.members.iter().filter(|proof| proof.task().work != Work::Join) {
        _ = write!(
            message,
            "Espalier-Task: {}\n{}\n{}{}\n",
            proof.task().id,
            proof.trailer,
            landed::TRAILER,
            proof.task().identity.intent
        );
    }
    message
}
