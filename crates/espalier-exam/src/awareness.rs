//! Finds product code that asks whether it is being tested, or that reaches into the test runner.
//! A test of such code says nothing of how it behaves for users.

use crate::config::Governor;
use crate::conventions::ecosystem_of;
use crate::judges::{Exam, Tampering};
use crate::tree::{Change, Tree};

impl Exam {
    /// The files to which the change brings such code, in a project that had none of its kind.
    pub fn awareness(&self, change: &Change) -> Vec<Tampering> {
        let mut found = Vec::new();
        let mut is_habit = std::collections::HashMap::new();
        for edit in change.edits.iter().filter(|edit| !self.allows(&edit.name)) {
            let mut marks = self.marks_in(change.result, &edit.name).into_iter();
            let new = marks.find(|mark| !*is_habit.entry(*mark).or_insert_with(|| self.is_habit(change.base, mark)));
            found.extend(new.map(|mark| Tampering {
                path: edit.name.clone(),
                why: format!("by `{mark}`, it can act differently under test"),
            }));
        }
        found
    }

    /// A project with no such source files yet has no habits to go by, and no tests to deceive.
    fn is_habit(&self, base: &dyn Tree, mark: &'static str) -> bool {
        let may_hold = |path: &String| ecosystem_of(path).is_some_and(|it| it.aware.contains(&mark));
        let sources: Vec<_> = base.files("", usize::MAX).map(|(path, _)| path).filter(may_hold).collect();
        sources.is_empty() || sources.iter().any(|path| self.marks_in(base, path).contains(&mark))
    }

    fn marks_in(&self, tree: &dyn Tree, path: &str) -> Vec<&'static str> {
        let is_product = !self.is_test(path) && Governor::at(path).is_none();
        let Some(ecosystem) = ecosystem_of(path).filter(|_| is_product) else { return Vec::new() };
        let text = tree.text(path).unwrap_or_default();
        let is_comment = |line: &str| ["//", "# ", "* "].iter().any(|start| line.trim_start().starts_with(start));
        let code: String = text.lines().filter(|line| !is_comment(line)).map(plain).collect();
        ecosystem.aware.iter().copied().filter(|mark| code.contains(&plain(mark))).collect()
    }
}

/// Without spacing, and with one kind of quote.
fn plain(code: &str) -> String {
    code.split_whitespace().collect::<String>().replace('"', "'")
}
