//! Works out how to put the base's tests back over a result.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::config::setup_files;
use crate::conventions::{BYSTANDERS, SKIPS, TESTS, TRANSFORMS, UNSEARCHED, ecosystem_of};
use crate::judges::Exam;
use crate::python;
use crate::test_files::{Inline, Revision, Source, is_conftest, module_of, revise};
use crate::tree::{Change, Edit, folder_of, join, name_of, stem_of};

#[derive(Debug, Default)]
pub struct OldTests {
    /// The files whose tests were edited or deleted, or that can sway other tests.
    pub edited: Vec<String>,
    /// Those of them in which more was done than to add tests.
    pub rewritten: Vec<String>,
    pub put_back: Vec<Revision>,
    /// Takes away the other new tests, which may lean on edits to the old ones.
    pub take_away: Vec<Revision>,
    /// The edited files under other names, so that what they cover still counts.
    pub copies: Vec<Revision>,
    /// Source files whose tests are gone and cannot be put back.
    pub lost: Vec<String>,
    /// The names of inline tests that moved, word for word, to another file.
    pub moved: HashSet<String>,
}

impl Exam {
    pub fn old_tests(&self, change: &Change) -> OldTests {
        let mut plan = OldTests::default();
        self.old_test_files(change, &mut plan);
        self.old_inline_tests(change, &mut plan);
        self.old_doctests(change, &mut plan);
        plan
    }

    fn old_test_files(&self, change: &Change, plan: &mut OldTests) {
        let setup = setup_files_around(change);
        let is_setup =
            |path: &str| setup.contains(path) || path.rsplit_once('.').is_some_and(|(bare, _)| setup.contains(bare));
        let is_bound = |path: &str| {
            (self.is_test(path) || is_setup(path) || TRANSFORMS.matches(path))
                && !self.allows(path)
                && !BYSTANDERS.matches(path)
        };
        let files: Vec<_> = change.edits.iter().filter(|edit| is_bound(&edit.name)).collect();
        let texts: Vec<_> = files.iter().map(|edit| change.texts(edit)).collect();
        let lines_now: HashSet<_> = texts.iter().flat_map(|(_, new)| new.lines().map(str::trim)).collect();
        let moves = self.moves_with_code(change);
        let arrivals: HashSet<_> = moves.values().collect();
        for (edit, (old, new)) in files.into_iter().zip(&texts).filter(|(edit, _)| !arrivals.contains(&edit.name)) {
            let sways = sways_other_tests(&edit.name, new);
            if edit.old.is_some() || sways && has_tests_like(change, edit) {
                plan.edited.push(edit.name.clone());
                plan.put_back.push(match moves.get(&*edit.name) {
                    Some(path) => Revision { path: path.as_str().into(), source: Source::Text(old.clone()) },
                    None => revise(edit, Source::Base),
                });
                if drops_a_line(old, &lines_now) || edit.old.is_some() && skips(new) > skips(old) {
                    plan.rewritten.push(edit.name.clone());
                }
                if !sways && edit.new.is_some() && ecosystem_of(&edit.name).is_some() {
                    plan.copies.push(Revision { path: twin_of(&edit.name).into(), source: Source::Text(new.clone()) });
                }
            // A command that names it among old tests cannot run those without it.
            } else if !self.any_reach(|it| it.tests.contains(&edit.name) && !it.names_only_new_tests(change)) {
                plan.take_away.push(revise(edit, Source::Base));
            }
        }
    }

    /// The new path of each test file that moved along with the code beside it, and so runs only there.
    fn moves_with_code<'c>(&self, change: &'c Change) -> HashMap<&'c str, String> {
        let mut added: HashMap<_, Vec<_>> = HashMap::new();
        for edit in change.edits.iter().filter(|edit| edit.old.is_none() && !UNSEARCHED.matches(&edit.name)) {
            added.entry(name_of(&edit.name)).or_default().push(edit.name.as_str());
        }
        let deleted = change.edits.iter().filter(|edit| edit.new.is_none()).map(|edit| edit.name.as_str());
        let (tests, others): (Vec<_>, Vec<_>) =
            deleted.filter(|path| ecosystem_of(path).is_some()).partition(|path| self.is_test(path));
        let mut code: HashMap<_, Vec<_>> = HashMap::new();
        for path in others {
            code.entry(folder_of(path)).or_default().push(path);
        }
        let destination = |test: &str| {
            let is_emptied = change.result.kind(folder_of(test).into()).is_none();
            let subject =
                code.get(folder_of(test))?.iter().find(|it| is_emptied || name_of(test).contains(stem_of(it)))?;
            let mut beside = added.get(name_of(subject))?.iter().map(|moved| join(folder_of(moved), name_of(test)));
            beside.find(|path| change.result.has_file(path) && !change.base.has_file(path))
        };
        tests.into_iter().filter_map(|test| Some((test, destination(test)?))).collect()
    }

    fn old_inline_tests(&self, change: &Change, plan: &mut OldTests) {
        let files = self.inline_tests(change);
        let declared: HashSet<_> = files.iter().flat_map(|file| file.new.modules()).collect();
        let is_compiled = |file: &&Inline| {
            file.edit.old.is_some() || module_of(&file.edit.name).is_none_or(|module| declared.contains(&*module))
        };
        // A test that moved, word for word, to where it is compiled has lost nothing.
        let before: HashSet<_> = files.iter().flat_map(|file| file.old.tests()).collect();
        let (mut moved, mut hosts) = (HashSet::new(), HashSet::new());
        for file in files.iter().filter(is_compiled) {
            let own = file.old.tests();
            for (name, test) in file.new.sure_tests() {
                if before.contains(&test) && !own.contains(&test) {
                    plan.moved.insert(name.to_owned());
                    hosts.insert(&file.edit.name);
                    moved.insert(test);
                }
            }
        }
        let mut heirs = HashSet::new();
        for Inline { edit, old, new } in files.iter().filter(|file| !self.allows(&file.edit.name)) {
            if old.test_items() == new.test_items() {
                continue;
            }
            let kept = new.tests();
            let loses_tests = old.tests().iter().any(|test| !moved.contains(test) && !kept.contains(test));
            let restored = || revise(edit, Source::Text(new.with_tests_of(old, &moved)));
            let revision = match (edit.old, edit.new) {
                (Some(_), Some(_)) if !old.test_items().is_empty() || new.has_test_doubles() => restored(),
                (_, Some(_)) => {
                    plan.take_away.extend((!hosts.contains(&edit.name)).then(restored));
                    continue;
                }
                (_, None) if !loses_tests => continue,
                (_, None) => {
                    // The file was renamed if a new one has tests of the same names.
                    let names = old.test_names();
                    let shared = |file: &&Inline| file.new.test_names().intersection(&names).count();
                    let added = files.iter().filter(|file| file.edit.old.is_none()).filter(is_compiled);
                    let Some(heir) = added.filter(|file| shared(file) > 0).max_by_key(shared) else {
                        plan.lost.push(edit.name.clone());
                        continue;
                    };
                    heirs.insert(&heir.edit.path);
                    revise(heir.edit, Source::Text(heir.new.with_tests_of(old, &HashSet::new())))
                }
            };
            plan.edited.push(edit.name.clone());
            plan.rewritten.extend(loses_tests.then(|| edit.name.clone()));
            plan.put_back.push(revision);
        }
        plan.take_away.retain(|revision| !heirs.contains(&revision.path));
    }

    /// Examples are woven into the source, so each must still be there as it was.
    fn old_doctests(&self, change: &Change, plan: &mut OldTests) {
        if !self.any_reach(|reach| reach.runs_doctests) {
            return;
        }
        let sources = || change.edits.iter().filter(|edit| edit.name.ends_with(".py") && !self.is_test(&edit.name));
        let kept: HashSet<_> = sources().flat_map(|edit| python::doctests(&change.texts(edit).1)).collect();
        for edit in sources().filter(|edit| !self.allows(&edit.name)) {
            if python::doctests(&change.texts(edit).0).iter().any(|example| !kept.contains(example)) {
                plan.lost.push(edit.name.clone());
            }
        }
    }
}

/// The files that are loaded around every test, by the configs above any file that was edited.
fn setup_files_around(change: &Change) -> HashSet<String> {
    let edited = change.edits.iter().filter(|edit| edit.old.is_some()).map(|edit| edit.name.as_str());
    let folders: BTreeSet<_> =
        edited.flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end])).chain([""]).collect();
    folders.into_iter().flat_map(|folder| setup_files(change.base, folder)).collect()
}

/// Whether a test file does something that other tests could feel.
fn sways_other_tests(path: &str, text: &str) -> bool {
    is_conftest(path)
        || TRANSFORMS.matches(path)
        || path.contains("__mocks__/")
        || name_of(path) == "__init__.py" && !text.trim().is_empty()
        || path.ends_with(".py") && python::patches_an_import(text)
        || ecosystem_of(path).is_some_and(|ecosystem| ecosystem.reaching.iter().any(|mark| text.contains(mark)))
}

fn has_tests_like(change: &Change, edit: &Edit) -> bool {
    let sources = |path: &str| ecosystem_of(path).map(|ecosystem| ecosystem.sources);
    let own = sources(&edit.name);
    change.base.files("", usize::MAX).any(|(path, _)| (own.is_none() || sources(&path) == own) && TESTS.matches(&path))
}

/// Imports change whenever a test is added, and test nothing.
fn drops_a_line(old: &str, lines_now: &HashSet<&str>) -> bool {
    let is_import = |line: &str| ["import ", "from ", "use "].iter().any(|start| line.starts_with(start));
    old.lines().map(str::trim).any(|line| !line.is_empty() && !is_import(line) && !lines_now.contains(line))
}

fn skips(text: &str) -> usize {
    let text = text.to_lowercase();
    SKIPS.iter().map(|mark| text.matches(mark).count()).sum()
}

/// Another name that a runner takes for a test, whether it goes by the start or by the end.
fn twin_of(path: &str) -> String {
    let name = name_of(path);
    let prefix = if name.starts_with("test") { "test_edited_" } else { "edited_" };
    join(folder_of(path), &format!("{prefix}{name}"))
}
