//! Keeps text from tasks and agents as text, in terminals, shell commands and commit messages.

use std::borrow::Cow;

/// `text` without the byte-order mark that some editors start a file with.
pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Shows every character that could steer a terminal as an escape. Line feeds and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if steers(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// The first line that says anything, printable and at most `width` characters long.
pub fn headline(text: &str, width: usize) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    let line = printable(&line[..line.floor_char_boundary(width.saturating_mul(4) + 4)]).replace('\t', " ");
    if line.chars().count() <= width {
        return line;
    }
    line.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}

/// The end of `text`: at most `bytes` of it, starting on a line where there is one.
pub fn ending(text: &str, bytes: usize) -> String {
    let text = text.trim_end();
    if text.len() <= bytes {
        return text.to_owned();
    }
    let cut = &text[text.ceil_char_boundary(text.len() - bytes)..];
    format!("…\n{}", cut.split_once('\n').map_or(cut, |(_, rest)| rest))
}

/// The output of a test runner without its lines for tests that passed.
pub fn without_passes(output: &str) -> String {
    let is_a_pass = |line: &str| {
        ["PASS ", "--- PASS", "✓ ", "✔ ", "(pass) "].iter().any(|mark| line.starts_with(mark))
            || line.ends_with(" ... ok")
            || line.contains("::") && line.contains(" PASSED")
    };
    output.split_inclusive('\n').filter(|line| !is_a_pass(line.trim())).collect()
}

/// At most `most` lines of a message: its start, which says what happened, and the part of any output that says why.
pub fn abridged(message: &str, most: usize) -> String {
    const SIGNS: [&str; 6] = ["panicked at", "● ", "E   ", "AssertionError", "--- FAIL", "error["];
    let lines: Vec<_> = message.lines().collect();
    if lines.len() <= most {
        return message.to_owned();
    }
    let (head, last_start) = (most / 4, lines.len() - (most - most / 4));
    let sign = lines[head..last_start].iter().position(|line| SIGNS.iter().any(|sign| line.contains(sign)));
    let start = sign.map_or(last_start, |at| head + at);
    let gap = |is_cut: bool| if is_cut { &["…"][..] } else { &[] };
    [&lines[..head], gap(start > head), &lines[start..][..most - head], gap(start < last_start)].concat().join("\n")
}

/// The start of `text`: at most `bytes` of it.
pub fn beginning(text: &str, bytes: usize) -> String {
    let text = text.trim_end();
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}\n…", &text[..text.floor_char_boundary(bytes)])
}

/// `word` as one word of a shell command.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_alphanumeric() || "-_./:=+@,%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

/// `a, b and 3 more`, each on one line.
pub fn some_of<S: AsRef<str>>(items: &[S], most: usize) -> String {
    let shown: Vec<_> = items.iter().take(most).map(|item| printable(item.as_ref()).replace('\n', r"\n")).collect();
    match items.len().saturating_sub(most) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 task`, `2 tasks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `12ms`, `3.4s`, `2m 5s`, `1h 30m`.
pub fn duration(time: std::time::Duration) -> String {
    let two_units = |large: u64, small: u64, units: [char; 2]| match small {
        0 => format!("{large}{}", units[0]),
        _ => format!("{large}{} {small}{}", units[0], units[1]),
    };
    match time.as_secs() {
        0 => format!("{}ms", time.as_millis()),
        1..60 => format!("{:.1}s", time.as_secs_f64()).replace(".0s", "s"),
        seconds @ 60..3600 => two_units(seconds / 60, seconds % 60, ['m', 's']),
        seconds => two_units(seconds / 3600, seconds % 3600 / 60, ['h', 'm']),
    }
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word[..word.floor_char_boundary(256)].to_lowercase();
    let length = word.chars().count();
    let mut best = (0.5, None);
    for candidate in candidates {
        let other_length = candidate.chars().take(2 * length + 1).count();
        if other_length > 2 * length {
            continue;
        }
        let edits = strsim::osa_distance(&word, &candidate.to_lowercase());
        let likeness = 1.0 - edits as f64 / length.max(other_length) as f64;
        if likeness >= best.0 {
            best = (likeness, Some(candidate));
        }
    }
    best.1
}

/// A fix for a `word` that is none of the `candidates`, if it is near to one.
pub fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    nearest(word, candidates).map(|near| format!("did you mean `{near}`?"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn escapes_cannot_steer_a_terminal() {
        assert_eq!(printable("a\x1b[2J\r\nb\rc\u{9b}\u{202e}"), "a\\u{1b}[2J\nb\\rc\\u{9b}\\u{202e}");
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(headline("\n  ééééé\nmore", 3), "éé…");
        assert_eq!(ending("one\ntwo\nthrée", 8), "…\nthrée");
        assert_eq!(beginning("ééé", 3), "é\n…");
    }

    #[test]
    fn a_failure_is_not_lost_among_passes() {
        let output = "  PASS [0.1s] a\ntest b ... ok\nt.py::c PASSED [ 9%]\n ✓ d\n  FAIL [0.1s] e\n";
        assert_eq!(without_passes(output), "  FAIL [0.1s] e\n");
        assert_eq!(abridged("what\na\nb\n● sum\nc\nd\ne\nf", 4), "what\n…\n● sum\nc\nd\n…");
        assert_eq!(abridged("what\na\nb\nc\nd\ne", 4), "what\n…\nc\nd\ne");
    }

    #[test]
    fn shell_words_are_quoted_only_where_needed() {
        assert_eq!(shell_word("tests/a.py"), "tests/a.py");
        assert_eq!(shell_word("it's $HOME"), r"'it'\''s $HOME'");
    }

    #[test]
    fn durations_use_at_most_two_units() {
        let shown = [12, 3_400, 10_000, 125_000, 1_800_000, 5_400_000].map(|ms| duration(Duration::from_millis(ms)));
        assert_eq!(shown, ["12ms", "3.4s", "10s", "2m 5s", "30m", "1h 30m"]);
    }

    #[test]
    fn only_a_likely_slip_gets_a_suggestion() {
        let huge = "smoke".repeat(1 << 20);
        let found = ["SMOEK", "выгрзка", "junit", ""].map(|word| nearest(word, ["scope", "smoke", "выгрузка", &huge]));
        assert_eq!(found, [Some("smoke"), Some("выгрузка"), None, None]);
    }
}
