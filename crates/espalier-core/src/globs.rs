//! Path patterns, as `scope`, `protect`, `allow`, `tests` and `cache` take them.

use std::sync::{Arc, OnceLock};

use globset::{Glob, GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

/// Patterns from the repository's root. `*` stays within one folder and `**` crosses them.
/// A plain path, or a pattern that ends in `/`, also covers all that lies below it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct Globs(Arc<Lazy>);

#[derive(Debug, Default)]
struct Lazy {
    patterns: Vec<String>,
    /// Patterns for whole paths, and patterns for folders above them.
    sets: OnceLock<[GlobSet; 2]>,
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
            let set = |wanted: fn(&str) -> bool| {
                let patterns = self.patterns().iter().filter(|pattern| wanted(pattern));
                // A name such as `[id].tsx` means itself, whatever else it means as a pattern.
                let spellings = patterns.flat_map(|pattern| [pattern.clone(), escape_brackets(pattern)]);
                GlobSet::new(spellings.filter_map(|pattern| compile(&pattern).ok())).unwrap_or_default()
            };
            [set(|_| true), set(|pattern| pattern.ends_with('/') || !pattern.contains(['*', '?']))]
        });
        whole.is_match(path) || path.match_indices('/').any(|(end, _)| folders.is_match(&path[..end]))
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
}
