//! Faults in a file, each with its place and a fix.

use std::collections::BTreeSet;

use serde::Serialize;

/// No reader gets further than this.
const MOST: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: usize,
    pub line: usize,
    pub column: usize,
    pub width: usize,
}

impl Place {
    pub fn start_of(file: usize) -> Self {
        Self { file, line: 1, column: 1, width: 1 }
    }

    pub fn of(file: usize, span: &granit_parser::Span) -> Self {
        let width =
            if span.end.line() == span.start.line() { span.end.col().saturating_sub(span.start.col()) } else { 1 };
        Self { file, line: span.start.line().max(1), column: span.start.col() + 1, width: width.max(1) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fault {
    pub file: String,
    /// Counted from 1, as is `column`, which counts characters.
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub fix: String,
    #[serde(skip)]
    pub width: usize,
    /// The text of the line.
    #[serde(skip)]
    pub excerpt: String,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}:{}: {}; {}", self.file, self.line, self.column, self.message, self.fix)
    }
}

/// The faults found so far, in the order of their places and each only once.
#[derive(Default)]
pub struct Faults(BTreeSet<(Place, String, String)>);

impl Faults {
    pub fn add(&mut self, place: Place, message: impl Into<String>, fix: impl Into<String>) {
        if !self.is_full() {
            self.0.insert((place, message.into(), fix.into()));
        }
    }

    /// Adds a fault and returns `None`, so that a reader can do both in one expression.
    pub fn give_up<T>(&mut self, place: Place, message: impl Into<String>, fix: impl Into<String>) -> Option<T> {
        self.add(place, message, fix);
        None
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `value`, unless there are faults in `files`.
    pub fn or<T>(self, files: &[&super::File], value: T) -> Result<T, Vec<Fault>> {
        if self.is_empty() { Ok(value) } else { Err(self.locate(files)) }
    }

    fn locate(self, files: &[&super::File]) -> Vec<Fault> {
        let lines: Vec<Vec<&str>> = files.iter().map(|file| file.body().lines().collect()).collect();
        let locate = |(place, message, fix): (Place, String, String)| {
            let line = lines[place.file].get(place.line - 1).copied().unwrap_or_default();
            Fault {
                file: files[place.file].name.clone(),
                line: place.line,
                column: place.column,
                width: place.width,
                excerpt: line[..line.floor_char_boundary(1000)].to_owned(),
                message: crate::text::headline(&message, 400),
                fix,
            }
        };
        self.0.into_iter().map(locate).collect()
    }
}
