//! Decides what a file that a command runs is: a judge, a test, or the product under test.

use bstr::ByteSlice;
use espalier_core::globs::Globs;

use super::shell::Invocation;
use super::{DEEPEST, Follower};
use crate::conventions::{CHECK_NAMES, CHECK_WORDS, HELPERS, SHELLS, TESTS};
use crate::tree::{Kind, folder_of, resolve, stem_of};

/// Whether a script is named as one test, rather than as what runs the tests.
fn is_named_as_test(path: &str, is_shell: bool) -> bool {
    let stem = stem_of(path).to_lowercase();
    let is_one =
        stem.starts_with("test_") || stem.ends_with("_test") || path.contains(".test.") || path.contains(".spec.");
    is_one || !is_shell && stem.contains("test")
}

impl Follower<'_> {
    /// A file that is run, or a pattern for several.
    pub(super) fn script(&mut self, call: &Invocation, word: &str, is_shell: bool) {
        self.reach.may_test = true;
        // In `$SOMEWHERE/run.sh`, the root is the likeliest place.
        let Some(path) = resolve(&call.folder, word.strip_prefix("*/").unwrap_or(word)) else { return };
        let Some(wildcard) = path.find(['*', '?', '{']).filter(|_| !self.base.has_file(&path)) else {
            return self.file(call, path, is_shell, false);
        };
        if call.examined || !path.contains(char::is_alphanumeric) {
            return;
        }
        let pattern = Globs::new([&path]);
        let matching: Vec<_> =
            self.base.files(folder_of(&path[..wildcard]), 2).filter(|(file, _)| pattern.matches(file)).collect();
        for (file, _) in matching {
            self.file(call, file, is_shell, true);
        }
    }

    fn file(&mut self, call: &Invocation, path: String, is_shell: bool, is_one_of_many: bool) {
        let real = self.follow_links(&path).pop().unwrap_or_default();
        let Some(text) = self.base.text(&real) else {
            self.reach.awaits_a_program = true;
            return self.reach.absent.extend((!call.examined).then_some(path));
        };
        let interpreter = text.strip_prefix("#!").and_then(|text| text.lines().next());
        let is_shell = is_shell
            || interpreter
                .map_or(real.ends_with(".sh"), |line| line.split([' ', '/']).any(|word| SHELLS.contains(&word)));
        self.reach.is_per_task |= text.contains("ESPALIER_TASK");
        let is_check = CHECK_NAMES.matches(&real)
            || stem_of(&real).split(['-', '_']).any(|word| CHECK_WORDS.contains(&word)) && call.examined;
        let is_trusted = !call.examined
            && (self.depth == 0 || HELPERS.matches(&real) || TESTS.matches(&real) || is_shell && call.words.len() <= 2);
        if TESTS.matches(&real) && (is_one_of_many || is_named_as_test(&real, is_shell)) {
            self.reach.tests.extend([path, real.clone()]);
        } else if is_check || is_trusted {
            self.trust(&path);
        } else {
            return;
        }
        if is_shell {
            self.descend(&text, &call.folder, Some(&real));
        }
    }

    pub(super) fn judge(&mut self, folder: &str, word: &str) {
        if let Some(path) = resolve(folder, word)
            && self.trust(&path).is_none()
        {
            self.reach.absent.insert(path);
        }
    }

    /// Makes a judge of the file at `path` and of each link on the way to it. Returns its text.
    pub(super) fn trust(&mut self, path: &str) -> Option<String> {
        let steps = self.follow_links(path);
        let text = self.base.text(steps.last()?)?;
        self.reach.judges.extend(steps);
        Some(text)
    }

    /// Each link that `path` goes through, and last the path that it ends at.
    fn follow_links(&self, path: &str) -> Vec<String> {
        let (mut steps, mut path) = (Vec::new(), path.to_owned());
        while steps.len() < DEEPEST {
            let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
            let Some(end) = ends.find(|end| self.base.kind(path[..*end].into()) == Some(Kind::Link)) else { break };
            let (link, rest) = path.split_at(end);
            let target = self.base.read(link.into()).unwrap_or_default();
            let Some(next) = resolve(folder_of(link), &format!("{}{rest}", target.to_str_lossy())) else { break };
            steps.push(link.to_owned());
            path = next;
        }
        steps.push(path);
        steps
    }
}
