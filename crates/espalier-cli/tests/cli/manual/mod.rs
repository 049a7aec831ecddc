//! Every example in the manual and in `examples/` goes through the real binary, and every link leads somewhere.

mod files;
mod page;
mod pull_requests;

use std::fs;

use self::page::{Page, each_block, entries, root};
use crate::support::*;

#[test]
fn every_block_is_of_a_kind_that_is_checked_or_is_plain_text() {
    let known = ["sh", "yaml", "markdown", "json", "rust", "text", ""];
    for page in Page::all() {
        for (language, _) in &page.blocks {
            assert!(known.contains(&language.as_str()), "no test checks `{language}`, in {}", page.path.display());
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.parent().unwrap().join(file) };
            if !target.exists() || !(anchor.is_empty() || Page::read(&target).anchors.iter().any(|it| it == anchor)) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let pages = Page::all();
    for page in &pages[1..] {
        assert!(pages[0].links.iter().any(|link| root().join(link) == page.path), "{}", page.path.display());
    }
}

/// What a line of shell passes to Espalier, if it starts it.
fn arguments(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(line)?;
    let words = Vec::from_iter(words.iter().map(String::as_str).take_while(|it| !["&", "&&", "|", ">"].contains(it)));
    let arguments = match &words[..] {
        ["espalier", rest @ ..] | ["nohup", "espalier", rest @ ..] => rest,
        ["cargo", "run", rest @ ..] => &rest[rest.iter().position(|word| *word == "--")? + 1..],
        _ => return None,
    };
    Some(arguments.iter().map(|word| word.to_string()).collect())
}

#[test]
fn every_command_line_parses() {
    let w = World::empty();
    let mut lines = 0;
    each_block("sh", |script| {
        Output::of(w.command("sh").args(["-n", "-c", script])).exits(0);
        for arguments in script.replace("\\\n", " ").lines().filter_map(arguments) {
            // The folder is entered once the whole line has been parsed, so nothing runs.
            Output::of(w.command(ESPALIER).args(["-C", "nowhere"]).args(arguments)).says("cannot enter nowhere");
            lines += 1;
        }
    });
    assert!(lines > 50, "only {lines} lines were found");
}

#[test]
fn every_command_in_a_sentence_exists_and_has_its_options() {
    let w = World::empty();
    let spans = std::collections::BTreeSet::from_iter(Page::all().into_iter().flat_map(|page| page.spans));
    for arguments in spans.iter().filter_map(|span| arguments(&span.replace(['[', ']'], ""))) {
        // A sentence may leave out what is required, and writes N for a number.
        let arguments = arguments.iter().map(|word| if word == "N" { "1" } else { word });
        Output::of(w.command(ESPALIER).args(["-C", "nowhere"]).args(arguments).arg("--help")).exits(0);
    }
}

#[test]
fn rust_in_the_manual_is_taken_from_an_example_that_compiles() {
    let examples = entries("crates/espalier-engine/examples");
    let trimmed = |text: &str| Vec::from_iter(text.lines().map(str::trim)).join("\n");
    let examples = Vec::from_iter(examples.iter().map(|path| trimmed(&fs::read_to_string(path).unwrap())));
    each_block("rust", |code| assert!(examples.iter().any(|example| example.contains(&trimmed(code)))));
}

#[test]
fn each_command_has_a_man_page() {
    let w = World::empty();
    w.espalier(&["man", "man/man1"]).exits(0);
    let page = |name: &str| fs::read_to_string(w.repo.join("man/man1").join(name)).unwrap();
    assert!(page("espalier.1").contains("Exit codes"));
    assert!(page("espalier-proof-break.1").contains("retract"));
    w.espalier(&["man", "man/man1/espalier.1"]).exits(2).says("cannot write to man/man1/espalier.1");
}
