//! The lines of a pull request that a comment can be put on.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    #[default]
    New,
    Old,
}

pub struct FileDiff {
    pub path: String,
    pub old_path: String,
    /// Its hunks, in unified form.
    pub patch: String,
}

/// A line's number before and after the change. An added line has only the second, a removed one only the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    pub old: Option<u64>,
    pub new: Option<u64>,
}

impl FileDiff {
    pub fn line(&self, side: Side, number: u64) -> Option<Line> {
        let mut next = None;
        for text in self.patch.lines() {
            if text.starts_with("@@") {
                next = hunk_start(text);
                continue;
            }
            let Some((old, new)) = &mut next else { continue };
            let line = match text.bytes().next() {
                Some(b'+') => Line { old: None, new: Some(*new) },
                Some(b'-') => Line { old: Some(*old), new: None },
                Some(b'\\') => continue,
                _ => Line { old: Some(*old), new: Some(*new) },
            };
            if Some(number) == if side == Side::New { line.new } else { line.old } {
                return Some(line);
            }
            *old = old.saturating_add(line.old.is_some().into());
            *new = new.saturating_add(line.new.is_some().into());
        }
        None
    }
}

fn hunk_start(header: &str) -> Option<(u64, u64)> {
    let mut starts = header.split(' ').skip(1).map(|range| range.get(1..)?.split(',').next()?.parse().ok());
    Some((starts.next()??, starts.next()??))
}

/// The files in the output of `git diff`. One whose name git had to quote is left out.
pub fn split(diff: &str) -> Vec<FileDiff> {
    let file = |section: &str| {
        let (header, patch) = section.split_at(section.find("\n@@")?);
        let name = |prefix| Some(header.lines().find_map(|line| line.strip_prefix(prefix))?.trim_end_matches('\t'));
        let (old, new) = (name("--- a/"), name("+++ b/"));
        Some(FileDiff { path: new.or(old)?.to_owned(), old_path: old.or(new)?.to_owned(), patch: patch.to_owned() })
    };
    diff.split("\ndiff --git ").filter_map(file).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_counted_on_each_side_and_content_is_never_a_header() {
        let files = split(concat!(
            "diff --git a/old name b/new name\n--- a/old name\t\n+++ b/new name\t\n",
            "@@ -3,2 +3,3 @@ fn main\n same\n--- a/removed\n+++ b/added\n+more\n",
            "@@ -20 +21 @@\n-end\n\\ No newline at end of file\n+end\n",
            "diff --git a/gone b/gone\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-all\n",
            "diff --git a/image b/image\nBinary files differ\n",
        ));
        let names: Vec<_> = files.iter().map(|file| (file.old_path.as_str(), file.path.as_str())).collect();
        assert_eq!(names, [("old name", "new name"), ("gone", "gone")]);
        let line = |side, number| files[0].line(side, number).map(|line| (line.old, line.new));
        assert_eq!(line(Side::New, 3), Some((Some(3), Some(3))));
        assert_eq!(line(Side::Old, 4), Some((Some(4), None)));
        assert_eq!(line(Side::New, 5), Some((None, Some(5))));
        assert_eq!(line(Side::New, 21), Some((None, Some(21))));
        assert_eq!([line(Side::New, 6), line(Side::New, 22), line(Side::Old, 5)], [None; 3]);
    }
}
