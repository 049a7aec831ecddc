//! What only Jira does.

use serde_json::{Value, json};

use crate::fakes::*;
use crate::{assert_has, call};

fn with_issue() -> Fake {
    let fake = Fake::start("jira");
    fake.desk().issue("maintainer");
    fake
}

fn change_searches(fake: &Fake, change: impl Fn(&Call, &mut Reply) + Send + 'static) {
    fake.server.intercept(move |call, desk, serve| {
        let mut reply = serve(call, desk);
        if call.url.contains("/search/jql") {
            change(call, &mut reply);
        }
        reply
    });
}

#[test]
fn a_misspelt_state_or_condition_is_not_an_empty_list() {
    let fake = with_issue();
    for filter in [json!({"states": ["open", "Limbo"]}), json!({"jql": "type = Limbo"})] {
        let message = fake.source(json!({"issues": filter})).observe().unwrap_err().message;
        assert_has(&message, "'Limbo' does not exist");
    }
    // A label that no issue has yet is no mistake.
    assert_eq!(fake.source(json!({"issues": {"states": "open", "labels": "Limbo"}})).observe().unwrap(), []);
}

#[test]
fn a_search_that_leaves_out_issues_or_fields_is_an_error() {
    let fake = with_issue();
    let warning = |kind| json!([{"type": kind, "message": "Too many."}]);
    change_searches(&fake, move |_, reply| reply.body["warnings"] = warning("CLAUSE_LIMIT_EXCEEDED"));
    assert_has(&fake.issues().observe().unwrap_err().message, "cut the search short (Too many.)");
    change_searches(&fake, move |_, reply| reply.body["warnings"] = warning("ADVICE"));
    assert_eq!(fake.issues().observe().unwrap().len(), 1);

    change_searches(&fake, |call, reply| match call.query("failFast").as_deref() {
        Some("true") => *reply = Reply::refusal(500, "No description"),
        _ => reply.body["issues"][0]["fields"]["description"] = Value::Null,
    });
    assert_has(&fake.issues().observe().unwrap_err().message, "No description");
}

#[test]
fn every_page_of_a_search_is_told_of_our_changes() {
    let fake = with_issue();
    (0..4).for_each(|_| _ = fake.desk().issue("maintainer"));
    let source = fake.issues();
    for item in &source.observe().unwrap()[..2] {
        call(&*source, "label", item, json!({"add": ["done"]}), "key").unwrap();
    }
    fake.desk().log.clear();
    source.observe().unwrap();
    let told = |(call, _): &&(Call, Reply)| call.url.contains("&reconcileIssues=2&reconcileIssues=1");
    assert_eq!(fake.desk().log.iter().filter(told).count(), 2);
}

#[test]
fn a_link_blocks_by_what_it_says_of_this_issue() {
    let fake = with_issue();
    change_searches(&fake, |_, reply| {
        let mut links = Vec::new();
        for (name, inward, outward) in [
            ("Blocker", "Is blocked by", "blocks"),
            ("Depends", "is depended on by", "depends on"),
            ("Blocks", "wird blockiert von", "blockiert"),
            ("Relates", "relates to", "relates to"),
        ] {
            let kind = json!({"name": name, "inward": inward, "outward": outward});
            links.push(json!({"type": kind, "inwardIssue": {"key": format!("{name}-1")}}));
            links.push(json!({"type": kind, "outwardIssue": {"key": format!("{name}-2")}}));
        }
        reply.body["issues"][0]["fields"]["issuelinks"] = links.into();
    });
    let hold = fake.issues().observe().unwrap().remove(0).hold.unwrap();
    let named = Vec::from_iter(hold.split([' ', ',']).filter(|word| word.contains('-')));
    assert_eq!(named, ["Blocker-1", "Depends-2", "Blocks-1"]);
}

#[test]
fn a_creator_who_is_no_persons_account_has_no_write_access() {
    let fake = with_issue();
    for creator in [
        json!({"accountId": "maintainer", "accountType": "customer"}),
        json!({"accountId": "maintainer", "accountType": "app"}),
        json!({"displayName": "Former user"}),
        Value::Null,
    ] {
        change_searches(&fake, move |_, reply| reply.body["issues"][0]["fields"]["creator"] = creator.clone());
        assert_has(&fake.issues().observe().unwrap().remove(0).hold.unwrap(), "has no write access");
    }
}

#[test]
fn names_stay_text_and_documents_become_markdown() {
    let fake = with_issue();
    let text = |text: &str, marks: Value| json!({"type": "text", "text": text, "marks": marks});
    let node = |kind: &str, content: Value| json!({"type": kind, "content": content});
    let plain = |kind: &str, words: &str| node(kind, json!([text(words, json!([]))]));
    let cell = |words| node("tableCell", json!([plain("paragraph", words)]));
    let inner = node("orderedList", json!([node("listItem", json!([plain("paragraph", "inner")]))]));
    let link = text("docs", json!([{"type": "strong"}, {"type": "link", "attrs": {"href": "http://127.0.0.1/d"}}]));
    let document = json!([
        {"type": "heading", "attrs": {"level": 2}, "content": [text("Steps", json!([]))]},
        node("paragraph", json!([link, {"type": "hardBreak"}, {"type": "mention", "attrs": {"text": "@robot"}}])),
        node("bulletList", json!([node("listItem", json!([plain("paragraph", "outer"), inner]))])),
        plain("codeBlock", "a\n```"),
        node("table", json!([node("tableRow", json!([cell("a|b"), cell("c")]))])),
        node("somethingNew", json!([plain("paragraph", "kept")])),
    ]);
    fake.desk().ticket(1).body = Some(document.to_string());
    let source = fake.source(json!({"issues": {"states": "To \"Do\" OR x", "jql": "type = Bug OR type = Task"}}));
    let markdown = "## Steps\n\n[**docs**](http://127.0.0.1/d)\n@robot\n\n- outer\n  1. inner\n\n````\na\n```\n````\n\n\
        | a\\|b | c |\n|---|---|\n\nkept";
    assert_eq!(source.observe().unwrap()[0].text("body"), Some(markdown));
    let jql =
        r#"project = "ENG" AND status in ("To \"Do\" OR x") AND (type = Bug OR type = Task) ORDER BY created ASC"#;
    assert!(fake.desk().log.iter().any(|(call, _)| call.query("jql").as_deref() == Some(jql)));
}

#[test]
fn tasks_cards_mentions_pictures_and_dates_keep_their_meaning() {
    let fake = with_issue();
    let text = |text: &str| json!([{"type": "text", "text": text}]);
    let leaf = |kind: &str, attrs: Value| json!({"type": kind, "attrs": attrs});
    let paragraphs = ["Two", "lines"].map(|words| json!({"type": "paragraph", "content": text(words)}));
    let inner = json!({"type": "blockTaskItem", "attrs": {"state": "DONE"}, "content": paragraphs});
    let document = json!([
        {"type": "taskList", "content": [
            {"type": "taskItem", "attrs": {"state": "TODO"}, "content": text("One")},
            {"type": "taskList", "content": [inner]},
        ]},
        leaf("blockCard", json!({"url": "http://127.0.0.1/a"})),
        leaf("blockCard", json!({"data": {"url": "http://127.0.0.1/b"}})),
        {"type": "mediaSingle", "content": [leaf("media", json!({"type": "external", "url": "http://127.0.0.1/c"}))]},
        {"type": "paragraph", "content": [leaf("mention", json!({"id": "robot"}))]},
        {"type": "paragraph", "content": [leaf("date", json!({"timestamp": "1700000000000"}))]},
        {"type": "paragraph", "content": [leaf("date", json!({"timestamp": "1700000000"}))]},
    ]);
    fake.desk().ticket(1).body = Some(document.to_string());
    let markdown = "- [ ] One\n  - [x] Two\n    lines\n\nhttp://127.0.0.1/a\n\nhttp://127.0.0.1/b\n\n\
        ![](http://127.0.0.1/c)\n\n@robot\n\n2023-11-14\n\n2023-11-14";
    assert_eq!(fake.issues().observe().unwrap()[0].text("body"), Some(markdown));
}

#[test]
fn an_issue_with_a_security_level_is_held() {
    let fake = with_issue();
    assert_eq!(fake.issues().observe().unwrap().remove(0).hold, None);
    change_searches(&fake, |call, reply| {
        if call.query("fields").unwrap().split(',').any(|field| field == "security") {
            reply.body["issues"][0]["fields"]["security"] = json!({"id": "10000", "name": "Staff"});
        }
    });
    assert_has(&fake.issues().observe().unwrap().remove(0).hold.unwrap(), "confidential");
}
