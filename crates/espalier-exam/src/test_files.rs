//! Separates a change's tests from the rest of it, for the gates that run one without the other.

use std::collections::HashSet;

use bstr::BString;

use crate::config::Governor;
use crate::conventions::{BYSTANDERS, Deciding};
use crate::judges::Exam;
use crate::output::words;
use crate::reach::Reach;
use crate::rust;
use crate::tree::{Change, Edit, Kind, name_of, stem_of};

/// What one path holds in a tree that is put together for a gate.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub path: BString,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Base,
    Result,
    Text(String),
}

pub(crate) fn revise(edit: &Edit, source: Source) -> Revision {
    Revision { path: edit.path.clone(), source }
}

/// A Rust source file before and after.
pub(crate) struct Inline<'a> {
    pub edit: &'a Edit,
    pub old: rust::File,
    pub new: rust::File,
}

impl Exam {
    pub(crate) fn is_test(&self, path: &str) -> bool {
        self.tests.matches(path) || is_conftest(path) || self.any_reach(|reach| reach.tests.contains(path))
    }

    pub(crate) fn inline_tests<'a>(&self, change: &'a Change) -> Vec<Inline<'a>> {
        let is_source = |edit: &&Edit| {
            edit.name.ends_with(".rs") && !self.is_test(&edit.name) && ![edit.old, edit.new].contains(&Some(Kind::Link))
        };
        let read = |edit| {
            let (old, new) = change.texts(edit);
            Inline { edit, old: rust::File::new(old), new: rust::File::new(new) }
        };
        change.edits.iter().filter(is_source).filter(|_| !self.tests.is_empty()).map(read).collect()
    }

    /// Whether `command` only judges the text of files, so that mending a test's text is part of the work.
    pub fn only_lints(&self, command: &str) -> bool {
        self.reach(command).is_some_and(|reach| reach.lints && !reach.may_test)
    }

    /// Whether `command` asks for the builder's edits to the tests, and so cannot pass without them.
    pub fn wants_new_tests(&self, command: &str, change: &Change) -> bool {
        let Some(reach) = self.reach(command) else { return false };
        let edits = || change.edits.iter().filter(|edit| self.is_test(&edit.name) || edit.name.ends_with(".rs"));
        let is_inspected = |edit: &Edit| {
            reach.inspected.iter().any(|path| *path == edit.name || edit.name.starts_with(&format!("{path}/")))
        };
        let (old, new): (String, String) =
            edits().filter(|_| !reach.selectors.is_empty()).map(|edit| change.texts(edit)).unzip();
        self.names_new_tests(command, change)
            || edits().any(|edit| self.is_test(&edit.name) && is_inspected(edit))
            || reach
                .selectors
                .iter()
                .any(|name| new.contains(name) && !old.contains(name) && !self.base_tests_mention(change, name))
    }

    /// Whether every test file that `command` names is one that the builder added.
    pub fn names_new_tests(&self, command: &str, change: &Change) -> bool {
        self.reach(command).is_some_and(|reach| reach.names_only_new_tests(change))
    }

    fn base_tests_mention(&self, change: &Change, name: &str) -> bool {
        let mut tests = change.base.files("", usize::MAX).filter(|(path, _)| self.is_test(path));
        tests.any(|(path, _)| change.base.text(&path).is_some_and(|text| text.contains(name)))
    }

    /// The builder's tests and nothing else of its change, to lay over the base. Empty if it wrote none.
    pub fn new_tests(&self, change: &Change) -> Vec<Revision> {
        let tests = change.edits.iter().filter(|edit| self.is_test(&edit.name) && !BYSTANDERS.matches(&edit.name));
        let (written, deleted): (Vec<_>, Vec<_>) = tests.partition(|edit| edit.new.is_some());
        let mut revisions: Vec<_> = written.into_iter().map(|edit| revise(edit, Source::Result)).collect();
        let files = self.inline_tests(change);
        let before: HashSet<_> = files.iter().flat_map(|file| file.old.test_items()).collect();
        let has_new_tests = |file: &&Inline| file.new.test_items().iter().any(|item| !before.contains(item));
        // A new module comes with its tests alone, so it compiles only if they use nothing of it.
        let new_modules: Vec<_> =
            files.iter().filter(|file| file.edit.old.is_none()).filter_map(|file| module_of(&file.edit.name)).collect();
        let any_new_module_has_tests = files.iter().filter(has_new_tests).any(|file| file.edit.old.is_none());
        for file @ Inline { edit, old, new } in files.iter().filter(|file| file.edit.new.is_some()) {
            let is_added = |module: &&str| {
                any_new_module_has_tests && !old.modules().contains(module) && new_modules.iter().any(|it| it == module)
            };
            let declarations: String =
                new.modules().into_iter().filter(is_added).map(|module| format!("\n{module};\n")).collect();
            if has_new_tests(&file) || !declarations.is_empty() || any_new_module_has_tests && edit.old.is_none() {
                revisions.push(revise(edit, Source::Text(old.with_tests_of(new, &HashSet::new()) + &declarations)));
            }
        }
        // Left in place, a renamed test could clash with itself, and that would pass for a new failure.
        if !revisions.is_empty() {
            revisions.extend(deleted.into_iter().map(|edit| revise(edit, Source::Result)));
        }
        revisions
    }

    /// The words that the change brings to the tests, the names of new files among them.
    pub fn new_test_words(&self, change: &Change) -> HashSet<String> {
        let mut found = HashSet::new();
        for edit in change.edits.iter().filter(|edit| self.is_test(&edit.name) || edit.name.ends_with(".rs")) {
            let (old, new) = change.texts(edit);
            let known: HashSet<_> = words(&old).collect();
            found.extend(words(&new).filter(|word| !known.contains(word)).map(str::to_owned));
            found.extend(edit.old.is_none().then(|| stem_of(&edit.name).to_owned()));
        }
        found
    }

    /// Whether a test by this name or in this class was in a file that the change edited with leave.
    pub fn may_retire(&self, change: &Change) -> impl Fn(&str, &str) -> bool + use<> {
        let allowed = change.edits.iter().filter(|edit| edit.old.is_some() && self.allows(&edit.name));
        let files: Vec<_> = allowed.map(|edit| (stem_of(&edit.name).to_owned(), change.texts(edit).0)).collect();
        move |class, name| {
            let bare = crate::junit::bare_name(name);
            files
                .iter()
                .any(|(stem, text)| text.contains(bare) || words(class).chain(words(name)).any(|word| word == stem))
        }
    }
}

impl Reach {
    pub(crate) fn names_only_new_tests(&self, change: &Change) -> bool {
        let is_added = |path: &String| {
            change.base.kind(path.as_str().into()).is_none() && change.result.kind(path.as_str().into()).is_some()
        };
        !self.tests.is_empty() && self.tests.iter().all(is_added)
    }
}

pub(crate) fn is_conftest(path: &str) -> bool {
    name_of(path) == "conftest.py" && Governor::at(path).is_some_and(|it| matches!(it.deciding, Deciding::Conftest))
}

/// How the Rust file at `path` is declared, as in `mod parser`. A crate's root is not.
pub(crate) fn module_of(path: &str) -> Option<String> {
    match stem_of(path) {
        "lib" | "main" | "build" => None,
        "mod" => Some(format!("mod {}", name_of(crate::tree::folder_of(path)))),
        name => Some(format!("mod {name}")),
    }
}
