//! Separates a change's tests from the rest of it, for the gates that run one without the other.

use std::collections::HashSet;

use bstr::BString;

use crate::config::Governor;
use crate::conventions::{BYSTANDERS, Deciding, ECOSYSTEMS};
use crate::judges::Exam;
use crate::output::words;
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

/// How to put the base's tests back over a result.
#[derive(Debug, Default)]
pub struct OldTests {
    /// The files whose tests were edited or deleted, or that can sway other tests.
    pub edited: Vec<String>,
    pub put_back: Vec<Revision>,
    /// Takes away the other new tests, which may lean on edits to the old ones.
    pub take_away: Vec<Revision>,
    /// Source files that were deleted with their tests, which therefore cannot be put back.
    pub lost: Vec<String>,
}

fn revise(edit: &Edit, source: Source) -> Revision {
    Revision { path: edit.path.clone(), source }
}

/// A Rust source file before and after.
struct Inline<'a> {
    edit: &'a Edit,
    old: rust::File,
    new: rust::File,
}

impl Exam {
    fn is_test(&self, path: &str) -> bool {
        self.tests.matches(path) || is_conftest(path) || self.any_reach(|reach| reach.tests.contains(path))
    }

    fn inline_tests<'a>(&self, change: &'a Change) -> Vec<Inline<'a>> {
        let is_source = |edit: &&Edit| {
            edit.name.ends_with(".rs") && !self.is_test(&edit.name) && ![edit.old, edit.new].contains(&Some(Kind::Link))
        };
        let read = |edit| {
            let (old, new) = change.texts(edit);
            Inline { edit, old: rust::File::new(old), new: rust::File::new(new) }
        };
        change.edits.iter().filter(is_source).filter(|_| !self.tests.is_empty()).map(read).collect()
    }

    pub fn old_tests(&self, change: &Change) -> OldTests {
        let mut plan = OldTests::default();
        let tests = change
            .edits
            .iter()
            .filter(|edit| self.is_test(&edit.name) && !self.allows(&edit.name) && !BYSTANDERS.matches(&edit.name));
        for edit in tests {
            if edit.old.is_some() || reaches_other_tests(change, edit) {
                plan.edited.push(edit.name.clone());
                plan.put_back.push(revise(edit, Source::Base));
            } else if !self.any_reach(|reach| reach.tests.contains(&edit.name)) {
                plan.take_away.push(revise(edit, Source::Base));
            }
        }
        self.old_inline_tests(change, &mut plan);
        plan
    }

    fn old_inline_tests(&self, change: &Change, plan: &mut OldTests) {
        let files = self.inline_tests(change);
        let declared: HashSet<_> = files.iter().flat_map(|file| file.new.modules()).collect();
        // A test that moved, word for word, to a file that is compiled has lost nothing.
        let is_compiled = |file: &&Inline| {
            file.edit.old.is_some() || module_of(&file.edit.name).is_none_or(|module| declared.contains(&*module))
        };
        let arrivals = |file: &Inline| {
            let before = file.old.tests();
            file.new.tests().into_iter().filter(move |test| !before.contains(test))
        };
        let mut moved: Vec<_> = files.iter().filter(is_compiled).flat_map(arrivals).collect();
        let test_files = change.edits.iter().filter(|edit| edit.name.ends_with(".rs") && self.is_test(&edit.name));
        let moved_to_test_files: Vec<_> =
            test_files.flat_map(|edit| rust::File::new(change.texts(edit).1).tests()).collect();
        moved.extend(moved_to_test_files);
        for Inline { edit, old, new } in files.iter().filter(|file| !self.allows(&file.edit.name)) {
            let stayed: Vec<_> = old.tests().into_iter().filter(|test| !moved.contains(test)).collect();
            let differs =
                old.test_items() != new.test_items() && (!old.test_items().is_empty() || new.has_test_doubles());
            let revision = match (edit.old, edit.new) {
                (Some(_), Some(_)) if differs => revise(edit, Source::Text(new.with_tests_of(old, &moved))),
                (Some(_), None) if !stayed.is_empty() => {
                    // The file was renamed if a new one has tests of the same names.
                    let shared = |file: &&Inline| {
                        file.new.test_names().iter().filter(|name| old.test_names().contains(name)).count()
                    };
                    let heirs = files.iter().filter(|file| file.edit.old.is_none()).filter(is_compiled);
                    let Some(heir) = heirs.filter(|file| shared(file) > 0).max_by_key(shared) else {
                        plan.lost.push(edit.name.clone());
                        continue;
                    };
                    revise(heir.edit, Source::Text(heir.new.with_tests_of(old, &[])))
                }
                _ => continue,
            };
            plan.edited.push(edit.name.clone());
            plan.put_back.push(revision);
        }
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
        let is_added = |path: &String| change.edits.iter().any(|edit| edit.name == *path && edit.old.is_none());
        self.reach(command).is_some_and(|reach| !reach.tests.is_empty() && reach.tests.iter().all(is_added))
    }

    fn base_tests_mention(&self, change: &Change, name: &str) -> bool {
        let mut tests = change.base.files("", usize::MAX).filter(|(path, _)| self.is_test(path));
        tests.any(|(path, _)| change.base.text(&path).is_some_and(|text| text.contains(name)))
    }

    /// The builder's tests and nothing else of its change, to lay over the base. Empty if it wrote none.
    pub fn new_tests(&self, change: &Change) -> Vec<Revision> {
        let tests = change.edits.iter().filter(|edit| self.is_test(&edit.name) && !BYSTANDERS.matches(&edit.name));
        let mut revisions: Vec<_> =
            tests.filter(|edit| edit.new.is_some()).map(|edit| revise(edit, Source::Result)).collect();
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
                revisions.push(revise(edit, Source::Text(old.with_tests_of(new, &[]) + &declarations)));
            }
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
            files.iter().any(|(stem, text)| text.contains(bare) || words(class).any(|word| word == stem))
        }
    }
}

fn is_conftest(path: &str) -> bool {
    name_of(path) == "conftest.py" && Governor::at(path).is_some_and(|it| matches!(it.deciding, Deciding::Conftest))
}

/// How the Rust file at `path` is declared, as in `mod parser`. A crate's root is not.
fn module_of(path: &str) -> Option<String> {
    match stem_of(path) {
        "lib" | "main" | "build" => None,
        "mod" => Some(format!("mod {}", name_of(crate::tree::folder_of(path)))),
        name => Some(format!("mod {name}")),
    }
}

/// Whether a new test file does something that existing tests could feel.
fn reaches_other_tests(change: &Change, edit: &Edit) -> bool {
    let text = change.result.text(&edit.path).unwrap_or_default();
    let extension = edit.name.rsplit('.').next().unwrap_or_default();
    let mut marks = ECOSYSTEMS
        .iter()
        .filter(|ecosystem| ecosystem.sources.contains(&extension))
        .flat_map(|ecosystem| ecosystem.reaching);
    // At the top level of a Python module, `other.name = …` runs before any test does.
    let patches = |line: &str| {
        line.starts_with(char::is_alphabetic)
            && (line.ends_with(".start()")
                || line.split_once('=').is_some_and(|(target, _)| target.contains('.') && !target.contains('(')))
    };
    let is_ambient = is_conftest(&edit.name)
        || edit.name.contains("__mocks__/")
        || name_of(&edit.name) == "__init__.py" && !text.trim().is_empty();
    let has_old_tests = || {
        change
            .base
            .files("", usize::MAX)
            .any(|(path, _)| crate::conventions::TESTS.matches(&path) && path.ends_with(extension))
    };
    (is_ambient || marks.any(|mark| text.contains(mark)) || extension == "py" && text.lines().any(patches))
        && has_old_tests()
}
