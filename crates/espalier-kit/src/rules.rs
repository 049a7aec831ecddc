//! Rule files, and the table that tells an agent when to read each.

use std::collections::BTreeMap;

use espalier_core::plan::{front_matter_text, split_front_matter};

use crate::text;

pub const FOLDER: &str = ".espalier/rules";
pub const MOST_RULES: usize = 500;
const LONGEST_WHEN: usize = 300;

pub fn is_rule(file: &str) -> bool {
    file.ends_with(".md") && !file.starts_with('.')
}

/// A rule's `when`. Faults continue a sentence that starts with the file's name.
pub fn when(rule: &[u8]) -> Result<String, String> {
    let rule = String::from_utf8(text::canonical(rule)).map_err(|_| "is not UTF-8 text")?;
    let when = front_matter_line(&rule, "when").ok_or(
        "does not say when to read it: start it with the three lines `---`, `when: changing the database` and `---`",
    )?;
    match when.chars().count() {
        ..=LONGEST_WHEN => Ok(when),
        length => Err(format!("has a `when` of {length} characters, and the limit is {LONGEST_WHEN}")),
    }
}

/// The value of `key`, on one line.
pub fn front_matter_line(file: &str, key: &str) -> Option<String> {
    let value = front_matter_text(file, key).or_else(|| as_typed(file, key))?;
    let words: Vec<_> =
        value.split(|c: char| c.is_whitespace() || c.is_control()).filter(|it| !it.is_empty()).collect();
    (!words.is_empty()).then(|| words.join(" "))
}

/// People write `when: *.sql changes`, which is clear enough although YAML refuses it.
fn as_typed(file: &str, key: &str) -> Option<String> {
    let mut lines = split_front_matter(file)?.0.lines();
    let first = lines.find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix(':'))?.trim();
    let first = if [">", ">-", "|", "|-"].contains(&first) { "" } else { first };
    let more = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    Some([first].into_iter().chain(more).collect::<Vec<_>>().join(" "))
}

/// The text between the markers, for each rule's `when` by its file. An agent finds those in `folder`.
pub fn index(folder: &str, rules: &BTreeMap<String, String>) -> String {
    let mut text = "Before you change code, use the `espalier-proof` skill.\n".to_owned();
    if !rules.is_empty() {
        text += "Read each rule file when it applies, and not before:\n\n| rule file | read it when |\n|---|---|\n";
    }
    for (file, when) in rules {
        // Bare, `@` would import a file into every turn, and `<` could open a comment.
        let when = when.replace('|', r"\|").replace('<', r"\<").replace('@', r"\@");
        text += &format!("| `{folder}/{}` | {when} |\n", file.replace('|', r"\|"));
    }
    text + "\n"
}
