//! The tools, each of which is safe to repeat.

use serde_json::{Value, json};

use crate::fakes::*;
use crate::{assert_has, call};

#[test]
fn a_comment_whose_answer_was_lost_is_found_by_its_key() {
    for fake in ALL.map(Fake::start) {
        let number = fake.desk().issue("maintainer");
        let source = fake.issues();
        (0..7).for_each(|_| _ = fake.desk().comment(number, Comment { by: "robot", ..Comment::default() }));
        let item = source.observe().unwrap().remove(0);
        let comment = |key| call(&*fake.issues(), "comment", &item, json!({"body": "Hello \"there\""}), key);
        fake.lose_answer_to("Hello");
        assert_has(&comment("one").unwrap_err().message, "no whole answer");
        assert_eq!(comment("one").unwrap(), comment("one").unwrap());
        assert_eq!(fake.desk().ticket(number).comments.len(), 8);
        assert_ne!(comment("two").unwrap(), comment("one").unwrap());

        // Someone else's copy of a marker counts for nothing.
        fake.desk().ticket(number).comments[7].by = "stranger";
        comment("one").unwrap();
        assert_eq!(fake.desk().ticket(number).comments.len(), 10);
    }
}

#[test]
fn a_marker_in_an_agents_text_hides_no_later_comment() {
    let fake = Fake::start("github");
    let number = fake.desk().issue("maintainer");
    let source = fake.issues();
    let item = source.observe().unwrap().remove(0);
    call(&*source, "comment", &item, json!({"body": "Real"}), "one").unwrap();
    let signed = fake.desk().ticket(number).comments.remove(0).body;
    call(&*source, "comment", &item, json!({"body": signed}), "two").unwrap();
    call(&*source, "comment", &item, json!({"body": "Real"}), "one").unwrap();
    assert_eq!(fake.desk().ticket(number).comments.len(), 2);
}

#[test]
fn labels_and_states_can_be_set_twice_and_unknown_ones_are_refused() {
    for fake in ALL.map(Fake::start) {
        let number = fake.desk().issue("maintainer");
        let source = fake.issues();
        fake.desk().happen(number, "maintainer", Event::Label("a/b&c?"));
        let item = source.observe().unwrap().remove(0);
        let run = |tool, input| call(&*source, tool, &item, input, "key");
        // Jira would keep two labels that differ in case.
        let spellings =
            if fake.name == "jira" { [["done", "A/B&C?"], ["Done", "a/b&c?"]] } else { [["done", "a/b&c?"]; 2] };
        for [add, remove] in spellings {
            run("label", json!({"add": [add], "remove": [remove, ".."]})).unwrap();
            run("set_state", json!({"state": "closed"})).unwrap();
            let ticket = fake.desk().ticket(number).clone();
            assert!(ticket.closed && ticket.labels == ["agent", "done"], "{:?}", ticket.labels);
        }
        assert_has(&run("label", json!({"add": ["Agent"]})).unwrap_err().message, "only a person");
        // On Jira any word is a label.
        if fake.name != "jira" {
            assert_has(
                &run("label", json!({"add": ["done,agent"]})).unwrap_err().message,
                "choose from: agent, espalier",
            );
        }
        if !FORGES.contains(&fake.name) {
            assert_has(&run("set_state", json!({"state": "Limbo"})).unwrap_err().message, "choose from: open");
        }
    }
}

#[test]
fn no_text_runs_a_quick_action_on_gitlab() {
    let fake = Fake::start("gitlab");
    let number = fake.desk().pull("maintainer", "theirs", false);
    let source = fake.pulls();
    let (item, forge) = (source.observe().unwrap().remove(0), source.forge().unwrap());
    for text in ["/close", "\n \t/close ", "Done.\n/CLOSE\nBye.", "a\r\n\r/cl\rose\r\n", "```\nopen\n\n/close"] {
        call(&*source, "comment", &item, json!({"body": text}), text).unwrap();
        let comments = [2, 99].map(|line| json!({"path": "price", "line": line, "body": text}));
        call(&*source, "review", &item, json!({"body": text, "comments": comments}), &format!("review {text}"))
            .unwrap();
        let pull = forge.open_pull(text, "main", "Title", text).unwrap();
        forge.set_body(&pull, text).unwrap();
    }
    assert!(fake.desk().tickets.iter().all(|ticket| !ticket.closed));
    call(&*source, "comment", &item, json!({"body": "/usr/bin/env\n// code"}), "paths").unwrap();
    assert!(fake.desk().ticket(number).comments.last().unwrap().body.starts_with("/usr/bin/env\n// code\n"));
}

fn review(verdict: &str) -> Value {
    json!({"body": "Summary.", "verdict": verdict, "comments": [
        {"path": "price", "line": 1, "body": "Unchanged."},
        {"path": "./price", "line": 2, "body": "Added."},
        {"path": "price", "line": 2, "side": "old", "body": "Removed."},
        {"path": "price", "line": 3, "body": "Beyond."},
        {"path": "other", "line": 1, "body": "Elsewhere."},
    ]})
}

/// The text of each review that was posted on the first ticket, and the start of each comment on a line.
fn posted(fake: &Fake) -> (Vec<String>, Vec<String>) {
    let ticket = fake.desk().ticket(1).clone();
    let mut all = Vec::from_iter(ticket.comments.into_iter().map(|comment| (comment.line, comment.body)));
    for review in ticket.reviews.into_iter().filter(|review| !review.body.is_empty()) {
        assert_eq!(review.commit, ticket.code.as_ref().unwrap().head);
        all.extend(review.remarks.into_iter().map(|(line, body)| (Some(line), body)).chain([(None, review.body)]));
    }
    let on_line = |(line, body): &(Option<u64>, String)| Some(format!("{} {}", (*line)?, body.lines().next()?));
    (all.iter().filter(|it| it.0.is_none()).map(|it| it.1.clone()).collect(), all.iter().filter_map(on_line).collect())
}

#[test]
fn a_review_is_posted_once_and_keeps_the_comments_that_have_no_anchor() {
    for (name, lost) in FORGES.into_iter().flat_map(|name| [(name, "Added."), (name, "Summary.")]) {
        let fake = Fake::start(name);
        fake.desk().pull("maintainer", "price", false);
        let item = fake.pulls().observe().unwrap().remove(0);
        let post = || call(&*fake.pulls(), "review", &item, review("request_changes"), "key");
        fake.lose_answer_to(lost);
        post().unwrap_err();
        assert_eq!(post().unwrap(), post().unwrap());
        let (texts, on_lines) = posted(&fake);
        assert_eq!((texts.len(), on_lines), (1, ["1 Unchanged.", "2 Added.", "2 Removed."].map(String::from).into()));
        assert_has(&texts[0], "Summary.\n\n**`price`, line 3**\n\nBeyond.\n\n**`other`, line 1**\n\nElsewhere.");
    }
}

#[test]
fn a_review_survives_refused_anchors_and_a_refused_verdict() {
    for fake in FORGES.map(Fake::start) {
        fake.desk().pull("robot", "price", false);
        fake.desk().refuses_anchors = true;
        let source = fake.pulls();
        call(&*source, "review", &source.observe().unwrap()[0], review("request_changes"), "key").unwrap();
        let (texts, on_lines) = posted(&fake);
        assert_eq!((texts.len(), on_lines.len()), (1, 0));
        for part in ["**Changes requested.**", "Unchanged.", "Added.", "Removed.", "Beyond."] {
            assert_has(&texts[0], part);
        }
    }
}

#[test]
fn a_review_approves_only_if_the_settings_allow_it() {
    for fake in FORGES.map(Fake::start) {
        let number = fake.desk().pull("maintainer", "price", false);
        let (usual, allowed) = (fake.pulls(), fake.source(json!({"pulls": {"approve": true}})));
        let item = usual.observe().unwrap().remove(0);
        assert!(usual.tools().iter().all(|tool| !tool.spec().schema.unwrap().to_string().contains("approve")));
        assert_has(&call(&*usual, "review", &item, review("approve"), "key").unwrap_err().message, "may not approve");
        let long =
            json!({"body": "é".repeat(40_000), "comments": [{"path": "x", "line": 1, "body": "é".repeat(40_000)}]});
        assert_has(&call(&*usual, "review", &item, long, "key").unwrap_err().message, "shorten it");
        assert!(fake.desk().ticket(number).reviews.is_empty());
        (0..2).for_each(|_| _ = call(&*allowed, "review", &item, review("approve"), "key").unwrap());
        assert_eq!(Vec::from_iter(fake.desk().ticket(number).reviews.iter().map(|it| it.state)), ["APPROVED"]);
    }
}
