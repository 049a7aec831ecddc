//! Picks the deciding lines out of configs that are not parsed: INI files and build scripts.

use crate::conventions::HARMLESS_SETTINGS;

/// The lines of the INI sections whose names start with one of `names`.
pub fn sections(text: &str, names: &[&str]) -> Vec<String> {
    let (mut inside, mut is_harmless) = (false, false);
    let keep = |line: &&str| {
        if let Some(header) = line.trim().strip_prefix('[') {
            inside = names.iter().any(|name| header.starts_with(name));
        }
        // An indented line continues the value above it.
        if !line.starts_with([' ', '\t']) {
            is_harmless = line.split(['=', ':']).next().is_some_and(|key| HARMLESS_SETTINGS.contains(&key.trim()));
        }
        inside && !is_harmless
    };
    let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with(['#', ';']));
    lines.filter(keep).map(|line| line.trim().to_owned()).collect()
}

/// Each line that holds one of `marks`, with any block that it opens.
pub fn blocks(text: &str, marks: &[&str]) -> Vec<String> {
    let mut open = 0_usize;
    // `kotlin-test.jar` and `latest:` do not start with the word that marks them.
    let marks_at = |line: &str, mark: &str| {
        let starts_word =
            |at: usize| !line[..at].ends_with(|c: char| c.is_alphanumeric() || matches!(c, '-' | ':' | '/'));
        line.match_indices(mark).any(|(at, _)| !mark.starts_with(char::is_alphabetic) || starts_word(at))
    };
    let keep = |line: &&str| {
        let kept = open > 0 || marks.iter().any(|mark| marks_at(line, mark)) && !is_dependency(line);
        if kept {
            open = (open + line.matches('{').count()).saturating_sub(line.matches('}').count());
        }
        kept
    };
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("//"))
        .filter(keep)
        .map(str::to_owned)
        .collect()
}

/// Whether a line of a Gradle script only names a dependency, whatever words are in that name.
fn is_dependency(line: &str) -> bool {
    let first = line.split([' ', '(']).next().unwrap_or_default().to_lowercase();
    ["implementation", "runtimeonly", "compileonly", "api"].iter().any(|kind| first.ends_with(kind))
        && !line.contains([';', '{', '}'])
}
