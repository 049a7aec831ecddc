//! Reads Python far enough to tell what steers pytest, what patches a module, and what a doctest expects.

const LONG_QUOTES: [&str; 2] = ["\"\"\"", "'''"];

/// The top-level statements of a `conftest.py` that act without a test asking for them.
/// The others are fixtures and what those need, and `old_tests` answers for them.
pub fn steering(text: &str) -> Vec<String> {
    statements(text).into_iter().filter(|statement| !is_passive(statement)).collect()
}

fn statements(text: &str) -> Vec<String> {
    let mut found: Vec<String> = Vec::new();
    let mut goes_on = false;
    let mut open_quotes = None;
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#')) {
        match found.last_mut() {
            Some(last) if goes_on || open_quotes.is_some() || line.starts_with([' ', '\t', ')', ']', '}']) => {
                last.push('\n');
                last.push_str(line);
            }
            _ => found.push(line.to_owned()),
        }
        goes_on = line.starts_with('@') || goes_on && !is_definition(line);
        let is_unpaired = |quotes: &&str| line.matches(quotes).count() % 2 == 1;
        open_quotes = match open_quotes {
            Some(quotes) => (!is_unpaired(&quotes)).then_some(quotes),
            None => LONG_QUOTES.into_iter().filter(is_unpaired).min_by_key(|quotes| line.find(quotes)),
        };
    }
    found
}

fn is_definition(line: &str) -> bool {
    ["def ", "async def ", "class "].iter().any(|start| line.starts_with(start))
}

fn is_docstring(statement: &str) -> bool {
    LONG_QUOTES.iter().any(|quotes| matches!(statement.split(quotes).collect::<Vec<_>>()[..], ["", _, ""]))
}

fn is_name(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

fn is_passive(statement: &str) -> bool {
    if ["def pytest_", "collect_ignore", "autouse"].iter().any(|mark| statement.contains(mark)) {
        return false;
    }
    if let Some((_, names)) = statement.strip_prefix("from ").and_then(|rest| rest.split_once(" import ")) {
        return !names.contains("pytest_") && !names.contains(['*', ';']);
    }
    let target = statement.split_once(['=', ':']).map(|(target, _)| target.trim());
    is_definition(statement)
        || statement.starts_with('@')
        || is_docstring(statement)
        || statement.starts_with("import ") && !statement.contains(';')
        || target.is_some_and(|name| is_name(name) && !name.starts_with("pytest_") && !matches!(name, "try" | "else"))
}

/// Whether the module changes something that it imports, which other tests then see.
pub fn patches_an_import(text: &str) -> bool {
    let imports = text.lines().map(str::trim).filter(|line| line.starts_with("import ") || line.starts_with("from "));
    let imported: std::collections::HashSet<_> = imports.flat_map(|line| line.split([' ', ',', '.'])).collect();
    text.lines().any(|line| {
        let is_top_level = line.starts_with(char::is_alphabetic);
        let target = line.split_once('=').map(|(target, _)| target).filter(|target| !target.contains('('));
        let owner = target.and_then(|target| target.trim().split_once('.')).map(|(owner, _)| owner);
        owner.is_some_and(|owner| is_top_level || imported.contains(owner))
            || is_top_level && line.ends_with(".start()")
            // pytest undoes this one after the test.
            || line.contains("setattr(") && !line.contains("monkeypatch.setattr(")
    })
}

/// Each doctest example: its prompt's line, and those up to the next prompt or the end of its paragraph.
pub fn doctests(text: &str) -> Vec<String> {
    let mut examples: Vec<String> = Vec::new();
    let mut inside = false;
    for line in text.lines().map(str::trim) {
        if line.starts_with(">>>") {
            examples.push(String::new());
            inside = true;
        }
        let bare = line.trim_end_matches("\"\"\"").trim_end_matches("'''");
        if let Some(example) = examples.last_mut().filter(|_| inside && !bare.is_empty()) {
            example.push_str(bare);
            example.push('\n');
        }
        inside &= !line.is_empty() && bare == line;
    }
    examples
}
