//! What only GitLab does.

use serde_json::json;

use crate::fakes::*;
use crate::{assert_has, call};

#[test]
fn a_confidential_issue_is_held() {
    let fake = Fake::start("gitlab");
    let number = fake.desk().issue("maintainer");
    fake.desk().ticket(number).title = "Confidential".to_owned();
    assert_has(&fake.issues().observe().unwrap().remove(0).hold.unwrap(), "confidential");
}

#[test]
fn a_member_who_awaits_approval_has_no_write_access() {
    let fake = Fake::start("gitlab");
    fake.desk().issue("maintainer");
    fake.server.intercept(|call, desk, serve| match call.url.contains("/members/") {
        true => Reply::ok(json!({"access_level": 30, "membership_state": "awaiting"})),
        false => serve(call, desk),
    });
    assert_has(&fake.issues().observe().unwrap().remove(0).hold.unwrap(), "has no write access");
}

#[test]
fn a_label_selects_in_any_case_and_is_never_a_wildcard() {
    let fake = Fake::start("gitlab");
    for label in ["agent", "None"] {
        let number = fake.desk().issue("maintainer");
        fake.desk().ticket(number).labels = vec![label.to_owned()];
    }
    for (label, id) in [("AGENT", "1"), ("None", "2")] {
        let items = fake.source(json!({"issues": {"labels": label}})).observe().unwrap();
        assert_eq!(Vec::from_iter(items.iter().map(|item| &*item.id)), [id]);
    }
}

#[test]
fn a_note_after_a_page_that_hides_some_is_seen() {
    let fake = Fake::start("gitlab");
    let number = fake.desk().issue("maintainer");
    fake.desk().page_size = 100;
    (0..100).for_each(|_| _ = fake.desk().comment(number, Comment { by: "maintainer", ..Comment::default() }));
    // Notes that the token may not read are left out after the page is cut.
    fake.server.intercept(|call, desk, serve| {
        let mut reply = serve(call, desk);
        reply.body.as_array_mut().filter(|rows| rows.len() == 100).map(Vec::pop);
        reply
    });
    let source = fake.issues();
    let item = source.observe().unwrap().remove(0);
    (0..2).for_each(|_| _ = call(&*source, "comment", &item, json!({"body": "Hello"}), "key").unwrap());
    assert_eq!(fake.desk().ticket(number).comments.len(), 101);
}

#[test]
fn a_request_for_changes_withdraws_our_approval() {
    let fake = Fake::start("gitlab");
    let number = fake.desk().pull("maintainer", "price", false);
    let source = fake.source(json!({"pulls": {"approve": true}}));
    for (verdict, approvals) in [("approve", 1), ("comment", 1), ("request_changes", 0), ("request_changes", 0)] {
        fake.desk().happen(number, "maintainer", Event::Push);
        let item = source.observe().unwrap().remove(0);
        call(&*source, "review", &item, json!({"body": "Summary.", "verdict": verdict}), &item.version).unwrap();
        assert_eq!(fake.desk().ticket(number).reviews.len(), approvals, "{verdict}");
    }
}

#[test]
fn an_objectors_plain_notes_are_feedback_unless_they_are_internal() {
    let fake = Fake::start("gitlab");
    let forge = fake.issues().forge().unwrap();
    let pull = forge.open_pull("ours", "main", "Title", "").unwrap();
    for (body, internal) in [("Plain.", false), ("Secret.", true)] {
        fake.desk().comment(1, Comment { by: "maintainer", body: body.to_owned(), internal, ..Comment::default() });
    }
    assert_eq!(forge.feedback(&pull).unwrap(), []);
    fake.desk().review(1, "maintainer", "CHANGES_REQUESTED", "Too cheap.");
    let text = String::from_iter(forge.feedback(&pull).unwrap().into_iter().map(|feedback| feedback.text));
    assert!(text.contains("Plain.") && !text.contains("Secret."), "{text}");
}

#[test]
fn a_job_that_waits_for_a_person_hides_no_failure() {
    let fake = Fake::start("gitlab");
    let forge = fake.issues().forge().unwrap();
    let pull = forge.open_pull("ours", "main", "Title", "").unwrap();
    fake.desk().checks = vec![("deploy", "manual")];
    assert_eq!(forge.feedback(&pull).unwrap(), []);
    fake.desk().checks.push(("unit", "failure"));
    assert_has(&forge.feedback(&pull).unwrap()[0].text, "- unit");
}
