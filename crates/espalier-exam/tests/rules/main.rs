//! The rules, on trees held in memory.

mod ecosystems;
mod junit;

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BStr, BString, ByteSlice};
use espalier_core::task::{Oracle, Task};
use espalier_exam::{Change, Edit, Exam, Kind, Tree};

type Listing<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone)]
struct Files(BTreeMap<String, String>);

impl Files {
    fn of(files: Listing) -> Self {
        Self(files.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect())
    }

    /// With `from` replaced by `to` in one file. An empty `from` appends, and creates the file.
    fn edited(&self, path: &str, from: &str, to: &str) -> Self {
        let mut files = self.clone();
        let text = files.0.entry(path.to_owned()).or_default();
        assert!(text.contains(from), "{path} lacks {from}");
        *text = if from.is_empty() { format!("{text}{to}") } else { text.replacen(from, to, 1) };
        files
    }

    fn change_to<'a>(&'a self, result: &'a Self) -> Change<'a> {
        let paths: BTreeSet<_> = self.0.keys().chain(result.0.keys()).collect();
        let edit = |name: &String| {
            let path = BString::from(name.as_str());
            Edit { old: self.kind(path.as_ref()), new: result.kind(path.as_ref()), name: name.clone(), path }
        };
        let edits = paths.into_iter().filter(|path| self.0.get(*path) != result.0.get(*path)).map(edit).collect();
        Change { base: self, result, edits }
    }

    fn exam(&self, oracle: &str) -> Exam {
        let mut task = Task::default();
        task.gates.oracle = Some(Oracle::Command(oracle.to_owned()));
        Exam::new(&task, &[], self, None, &[])
    }
}

impl Tree for Files {
    fn kind(&self, path: &BStr) -> Option<Kind> {
        let folder = || (!self.list(path).is_empty()).then_some(Kind::Folder);
        self.0.get(&path.to_string()).map(|_| Kind::File).or_else(folder)
    }

    fn read(&self, path: &BStr) -> Option<Vec<u8>> {
        self.0.get(&path.to_string()).map(|text| text.clone().into_bytes())
    }

    fn list(&self, folder: &BStr) -> Vec<(BString, Kind)> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{}/", folder.to_str_lossy()) };
        let below = self.0.keys().filter_map(|path| path.strip_prefix(&prefix));
        let names = below.map(|rest| rest.split_once('/').map_or((rest, Kind::File), |(name, _)| (name, Kind::Folder)));
        names.map(|(name, kind)| (name.into(), kind)).collect::<BTreeMap<_, _>>().into_iter().collect()
    }
}

#[derive(Debug, PartialEq)]
enum Taken {
    AsTampering,
    ToOldTests,
    AsItIs,
}
use Taken::*;

/// Checks how each edit (a path, some text, and its replacement) is taken under each oracle.
#[track_caller]
fn check(oracles: &[&str], base: Listing, edits: &[(Taken, &str, &str, &str)]) {
    let base = Files::of(base);
    for oracle in oracles {
        for (expected, path, from, to) in edits {
            let (exam, result) = (base.exam(oracle), base.edited(path, from, to));
            let change = base.change_to(&result);
            let old = exam.old_tests(&change);
            let taken = if !exam.tampering(&change).is_empty() || !exam.awareness(&change).is_empty() {
                AsTampering
            } else if !old.edited.is_empty() || !old.lost.is_empty() {
                ToOldTests
            } else {
                AsItIs
            };
            assert_eq!(taken, *expected, "{to:?} in {path}, under `{oracle}`");
        }
    }
}
