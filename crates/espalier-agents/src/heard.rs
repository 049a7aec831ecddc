//! What a CLI has told of its turn, in terms that are the same for all of them.

use std::time::{Duration, Instant};

use espalier_core::outcome::Outage;
use espalier_core::text::beginning;
use espalier_core::usage::{Budget, Usage};

use crate::{End, Note};

/// What is known of a turn so far.
pub struct Heard<'a> {
    listener: &'a mut dyn FnMut(Note),
    /// How the CLI says that the turn ended.
    pub end: Option<End>,
    /// The turn cannot succeed, though the CLI would keep trying.
    pub hopeless: bool,
    /// The provider's trouble that the CLI is now retrying through.
    pub trouble: Option<Outage>,
    /// The CLI does not know the conversation that it was asked to resume.
    pub forgot: bool,
    /// While a tool runs, silence is not the model's.
    pub tools_running: usize,
    pub usage: Usage,
    /// What the conversation had used before this turn, and then what the CLI reports for all of it.
    pub reported: Usage,
    pub has_answered: bool,
    pub is_concluded: bool,
    last_progress: Instant,
}

impl<'a> Heard<'a> {
    pub fn new(listener: &'a mut dyn FnMut(Note), reported: Usage) -> Self {
        Self {
            listener,
            end: None,
            hopeless: false,
            trouble: None,
            forgot: false,
            tools_running: 0,
            usage: Usage::default(),
            reported,
            last_progress: Instant::now(),
            has_answered: false,
            is_concluded: false,
        }
    }

    pub fn note(&mut self, note: Note) {
        (self.listener)(note);
    }

    pub fn conversation(&mut self, id: &str) {
        self.note(Note::Conversation(id));
    }

    /// Ends the turn of a CLI that does not exit by itself. The first conclusion stands.
    pub fn conclude(&mut self, end: End) {
        if !std::mem::replace(&mut self.is_concluded, true) {
            self.end = Some(end);
        }
    }

    pub fn keep_within(&mut self, budget: Budget) {
        if self.end.is_none() && budget.left_after(self.usage).is_none() {
            self.conclude(End::OverBudget);
        }
    }

    /// Whether to stop the CLI, whose model may leave it waiting for `silence`.
    pub fn is_enough(&self, silence: Duration) -> bool {
        self.hopeless || self.is_concluded || self.tools_running == 0 && self.last_progress.elapsed() > silence
    }

    /// The silence so far is not the model's.
    pub fn excuse_silence(&mut self) {
        self.last_progress = Instant::now();
    }

    /// The model has answered, so whatever was wrong is over.
    pub fn progress(&mut self) {
        (self.last_progress, self.trouble, self.has_answered) = (Instant::now(), None, true);
    }

    pub fn say(&mut self, text: &str) {
        if !text.trim().is_empty() {
            (self.listener)(Note::Output(format!("{}\n", text.trim_end()).as_bytes()));
        }
    }

    pub fn act(&mut self, action: &str) {
        self.say(&format!("▸ {action}"));
        (self.listener)(Note::Activity(action));
    }

    pub fn tool_output(&mut self, text: &str) {
        // Cut between lines, so that no secret is cut in two and escapes redaction.
        let start = beginning(text, 4000);
        let whole_lines = if start.len() < text.trim_end().len() {
            start.rsplitn(3, '\n').nth(2).unwrap_or_default()
        } else {
            &start
        };
        let lines = whole_lines.lines().chain((whole_lines.len() < start.len()).then_some("…"));
        self.say(&lines.map(|line| format!("    {line}\n")).collect::<String>());
    }
}
