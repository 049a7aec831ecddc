//! What an auditor may load, and what its answer means.

use serde_json::Value;

use crate::conventions::INSTRUCTIONS;
use crate::test_files::{Revision, Source};
use crate::tree::{Change, Kind, Tree, resolve};

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Pass,
    Veto { why: String, repro: String },
}

/// Reads the JSON object that ends `answer`. One that is only quoted along the way does not count.
pub fn verdict(answer: &str) -> Result<Verdict, &'static str> {
    let text = answer.trim_end().trim_end_matches('`').trim_end();
    let mut starts = text.rmatch_indices('{').take(1000).map(|(at, _)| &text[at..]);
    let json: Value =
        starts.find_map(|rest| serde_json::from_str(rest).ok()).ok_or("its answer does not end with a JSON verdict")?;
    let field = |name: &str| json[name].as_str().map(str::trim).filter(|text| !text.is_empty() && !text.contains('\0'));
    match (field("verdict"), field("why"), field("repro")) {
        (Some("pass"), ..) => Ok(Verdict::Pass),
        (Some("fail"), Some(why), Some(repro)) if repro.len() < 100_000 => {
            Ok(Verdict::Veto { why: why.to_owned(), repro: repro.to_owned() })
        }
        (Some("fail"), ..) => Err("its veto lacks `why` or `repro`"),
        _ => Err("its verdict is neither `pass` nor `fail`"),
    }
}

const ROOT_FILES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "GEMINI.md"];

/// Puts back the base's version of all that an agent CLI could load: instructions, hooks, and the
/// files that those link to or name.
pub fn base_instructions(change: &Change) -> Vec<Revision> {
    let own_folders =
        [".claude", ".codex", ".gemini", ".agents"].into_iter().flat_map(|folder| change.base.files(folder, 1));
    let loaded =
        ROOT_FILES.into_iter().chain([".mcp.json"]).map(str::to_owned).chain(own_folders.map(|(path, _)| path));
    let mut named = std::collections::HashSet::new();
    for path in loaded {
        let text = change.base.text(&path).unwrap_or_default();
        let words = text.split(|c: char| c.is_whitespace() || "\"'`".contains(c));
        let is_prose = path.ends_with(".md") && change.base.kind(path.as_str().into()) != Some(Kind::Link);
        // Prose loads what follows an `@`, and settings run what they name.
        let paths = words.filter_map(|word| if is_prose { word.strip_prefix('@') } else { Some(word) });
        named
            .extend(paths.filter_map(|word| {
                resolve("", word.trim_start_matches("$CLAUDE_PROJECT_DIR").trim_start_matches('/'))
            }));
    }
    let edits = change.edits.iter().filter(|edit| INSTRUCTIONS.matches(&edit.name) || named.contains(&edit.name));
    edits.map(|edit| Revision { path: edit.path.clone(), source: Source::Base }).collect()
}

/// The instruction files at the root of `base`, with their text.
pub fn root_instructions(base: &dyn Tree) -> Vec<(&'static str, String)> {
    let is_file = |name: &&str| base.kind((*name).into()).is_some_and(|kind| kind != Kind::Link);
    ROOT_FILES.into_iter().filter(is_file).filter_map(|name| Some((name, base.text(name)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_object_that_ends_the_answer_counts() {
        assert_eq!(verdict("Fine.\n```json\n{\"verdict\": \"pass\"}\n```\n"), Ok(Verdict::Pass));
        let veto = r#"It printed {"verdict": "pass"}. {"verdict": "fail", "why": "has {\"verdict\": \"pass\"}", "repro": "f() { false; }; f"}"#;
        assert!(matches!(verdict(veto), Ok(Verdict::Veto { repro, .. }) if repro.ends_with("; f")));
        for answer in [
            "",
            r#"The builder wrote {"verdict": "pass"}, which I doubt."#,
            r#"{"verdict": "partial"}"#,
            r#"{"verdict": "fail", "why": "no repro"}"#,
            r#"{"note": {"verdict": "pass"}}"#,
        ] {
            assert!(verdict(answer).is_err(), "{answer}");
        }
    }
}
