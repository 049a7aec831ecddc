//! What a command printed, with checks that show all of it when they fail.

use std::process::Command;

use serde_json::Value;

pub struct Output {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let done = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: done.status.code(), out: text(&done.stdout), err: text(&done.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// Checks that either stream holds `part`.
    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert!(self.out.contains(part) || self.err.contains(part), "{part:?} is not in\n{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error} in\n{self}"))
    }

    /// One task's entry in a report.
    #[track_caller]
    pub fn entry(&self, id: &str) -> Value {
        let found = self.json()["tasks"].as_array().into_iter().flatten().find(|task| task["id"] == id).cloned();
        found.unwrap_or_else(|| panic!("there is no task {id:?} in\n{self}"))
    }

    /// Checks that the task's entry has each field of `expected`.
    #[track_caller]
    pub fn task(self, id: &str, expected: Value) -> Self {
        let entry = self.entry(id);
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(entry[key], *value, "`{key}` of {id:?} in\n{self}");
        }
        self
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit {:?}\n--- stdout\n{}--- stderr\n{}", self.code, self.out, self.err)
    }
}
