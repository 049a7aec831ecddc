//! Reads what a command printed.

/// The identifiers and words in `text` that are long enough to mean something.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.len() >= 4 && !word.starts_with(char::is_numeric))
}

/// Whether a command or its output speaks of test coverage.
pub fn mentions_coverage(text: &str) -> bool {
    let is_mention = |word: &str| word == "cov" || word.starts_with("cover") || word == "tarpaulin";
    text.to_lowercase().split(|c: char| !c.is_alphabetic()).any(is_mention)
}

/// The last number in `text`. A unit may follow it, but digits inside a word (`p95`) are no number.
/// `Err` holds what was found if it could be read in two ways, as `1,5` can.
pub fn last_number(text: &str) -> Result<f64, Option<String>> {
    // Colour codes end in digits of their own.
    let text = console::strip_ansi_codes(text).replace('\u{2212}', "-");
    for token in text.rsplit(|c: char| c.is_whitespace() || "=:;()[]{}\"'$~<>|".contains(c)) {
        let unsigned = token.trim_start_matches(['-', '+']);
        let is_unbounded = ["nan", "inf", "infinity"].contains(&unsigned.to_lowercase().trim_end_matches([',', '.']));
        if is_unbounded || unsigned.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit()) {
            return number_in(token).ok_or_else(|| Some(token.to_owned()));
        }
    }
    Err(None)
}

fn number_in(token: &str) -> Option<f64> {
    let number = token.trim_end_matches(|c: char| !c.is_ascii_digit());
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if let Some((first, others)) = whole.trim_start_matches(['-', '+']).split_once(',') {
        let marks_thousands = first.len() <= 3 && !first.starts_with('0') && others.split(',').all(|it| it.len() == 3);
        if !marks_thousands {
            return None;
        }
    }
    let value: f64 = number.replace([',', '_'], "").parse().ok()?;
    (value.is_finite() && !fraction.contains(',')).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::last_number;

    #[test]
    fn the_last_number_is_read_as_people_print_it() {
        for (text, value) in [
            ("warming up 3 times\n41\n", 41.0),
            ("took 12.5ms (p95)\r\n", 12.5),
            ("size=1,234,567 bytes.", 1_234_567.0),
            ("{\"loss\": -1.5e-3}", -0.0015),
            ("coverage: 87%", 87.0),
            ("took \x1b[1;32m41\x1b[0m ms\x1b(B\x1b[m\n", 41.0),
            ("3 runs, drift \u{2212}2", -2.0),
        ] {
            assert_eq!(last_number(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn what_is_no_number_or_could_be_two_is_refused() {
        assert_eq!(last_number("all good"), Err(None));
        for text in ["1,5", "0,500", "1234,567", "3 runs: NaN", "1.2.3", "3/4"] {
            assert!(matches!(last_number(text), Err(Some(_))), "{text}");
        }
    }
}
