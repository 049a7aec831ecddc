//! Path patterns, as `scope`, `protect`, `allow`, `tests` and `cache` take them.

use std::sync::{Arc, LazyLock, OnceLock};

use globset::{Glob, GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

/// One set is one automaton, whose size is limited. These keep every set well within that.
const LONGEST: usize = 1000;
const MOST_BRACES: usize = 32;
const MOST_IN_A_SET: usize = 100;

/// Patterns from the repository's root. `*` stays within one folder and `**` crosses them.
/// A plain path, or a pattern that ends in `/`, also covers all that lies below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct Globs(Arc<Lazy>);

#[derive(Debug, Default)]
struct Lazy {
    patterns: Vec<String>,
    /// Patterns for whole paths, and patterns for folders above them.
    sets: OnceLock<[Vec<GlobSet>; 2]>,
}

impl Default for Globs {
    /// Every task has several empty sets, so they are one.
    fn default() -> Self {
        static EMPTY: LazyLock<Globs> = LazyLock::new(|| Globs(Arc::default()));
        EMPTY.clone()
    }
}

impl Globs {
    pub fn new<S: Into<String>>(patterns: impl IntoIterator<Item = S>) -> Self {
        let patterns = patterns.into_iter().map(Into::into).collect();
        Self(Arc::new(Lazy { patterns, sets: OnceLock::new() }))
    }

    /// Why `pattern` cannot be used, if it cannot.
    pub fn fault(pattern: &str) -> Option<String> {
        if pattern.starts_with('!') {
            return Some("patterns cannot be negated".to_owned());
        }
        if pattern.split('/').any(|part| part == "..") {
            return Some("it leaves the repository".to_owned());
        }
        if pattern.len() > LONGEST || pattern.matches('{').count() > MOST_BRACES {
            return Some(format!("it has more than {LONGEST} bytes, or more than {MOST_BRACES} pairs of braces"));
        }
        compile(pattern).err().map(|error| error.kind().to_string())
    }

    pub fn patterns(&self) -> &[String] {
        &self.0.patterns
    }

    pub fn is_empty(&self) -> bool {
        self.0.patterns.is_empty()
    }

    /// These patterns and `more`.
    pub fn with(&self, more: &[String]) -> Self {
        if more.is_empty() { self.clone() } else { Self::new(self.patterns().iter().chain(more)) }
    }

    pub fn matches(&self, path: &str) -> bool {
        if self.is_empty() {
            return false;
        }
        let [whole, folders] = self.0.sets.get_or_init(|| {
            [self.sets(|_| true), self.sets(|pattern| pattern.ends_with('/') || !pattern.contains(['*', '?']))]
        });
        let is_in = |sets: &[GlobSet], path: &str| sets.iter().any(|set| set.is_match(path));
        is_in(whole, path) || path.match_indices('/').any(|(end, _)| is_in(folders, &path[..end]))
    }

    fn sets(&self, wanted: fn(&str) -> bool) -> Vec<GlobSet> {
        let mut globs = Vec::new();
        for pattern in self.patterns().iter().filter(|pattern| wanted(pattern)) {
            globs.extend(compile(pattern));
            // A name such as `[id].tsx` means itself, whatever else it means as a pattern.
            if pattern.contains(['[', ']', '{', '}']) {
                globs.extend(compile(&escape_brackets(pattern)));
            }
        }
        globs.chunks(MOST_IN_A_SET).flat_map(GlobSet::new).collect()
    }
}

fn escape_brackets(pattern: &str) -> String {
    pattern.replace('[', r"\[").replace(']', r"\]").replace('{', r"\{").replace('}', r"\}")
}

fn compile(pattern: &str) -> Result<Glob, globset::Error> {
    let pattern = match pattern.trim_start_matches("./").trim_matches('/') {
        "" | "." => "**",
        inner => inner,
    };
    GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).build()
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns() == other.patterns()
    }
}

impl From<Vec<String>> for Globs {
    fn from(patterns: Vec<String>) -> Self {
        Self::new(patterns)
    }
}

impl From<Globs> for Vec<String> {
    fn from(globs: Globs) -> Self {
        globs.patterns().to_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_start_at_the_root_and_stars_stay_in_their_folder() {
        for (pattern, path, expected) in [
            ("calc.py", "calc.py", true),
            ("calc.py", "sub/calc.py", false),
            ("src/*", "src/a.rs", true),
            ("src/*", "src/deep/a.rs", false),
            ("src/**", "src/deep/a.rs", true),
            ("src", "src/deep/a.rs", true),
            ("./src/", "src/a.rs", true),
            ("src", "src2/a.rs", false),
            ("**/target/", "a/target/debug/x", true),
            ("*.{md,txt}", "a.txt", true),
            ("app/[id].tsx", "app/[id].tsx", true),
            (".", "any/thing", true),
        ] {
            assert_eq!(Globs::new([pattern]).matches(path), expected, "{pattern} against {path}");
        }
    }

    #[test]
    fn a_long_list_guards_as_a_short_one_does() {
        let many = Globs::new((0..1500).map(|number| format!("{}{number}/*", "?".repeat(100))));
        assert!(many.matches(&format!("{}1499/a", "x".repeat(100))));
    }
}
