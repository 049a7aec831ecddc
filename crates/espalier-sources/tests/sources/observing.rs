//! An observation is complete or it is an error.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::fakes::*;
use crate::{assert_has, service};

fn with_issues(name: &'static str, count: usize) -> Fake {
    let fake = Fake::start(name);
    (0..count).for_each(|_| _ = fake.desk().issue("maintainer"));
    fake
}

#[test]
fn every_page_is_read_and_only_the_selected_issues_are_reported() {
    for fake in ALL.map(|name| with_issues(name, 10)) {
        fake.desk().pull("maintainer", "branch", false);
        fake.desk().ticket(2).labels.clear();
        fake.desk().ticket(3).closed = true;
        fake.desk().ticket(4).labels = ["P1", "espalier", "a/b&c?", "agent"].map(str::to_owned).into();
        fake.desk().happen(5, "maintainer", Event::Label("done"));
        let items = fake.source(json!({"issues": {"labels": "agent", "without": "Done"}})).observe().unwrap();
        assert_eq!(
            Vec::from_iter(items.iter().map(|item| item.id.clone())),
            [1, 4, 6, 7, 8, 9, 10].map(|it| fake.id(it))
        );
        assert_eq!((items[0].priority, items[1].priority), (None, Some(1.0)));
        let first = items[0].to_json();
        let expected =
            json!({"title": "Issue 1", "body": "", "author": "maintainer", "labels": ["agent"], "state": "open"});
        expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(first[key], *value));
        assert!(items[0].text("url").unwrap().ends_with(&items[0].id) && items[0].hold.is_none());
        assert!(items[0].closes.as_ref().unwrap().ends_with(&items[0].id));
    }
}

#[test]
fn the_version_follows_only_the_title_and_the_body() {
    for fake in ALL.map(|name| with_issues(name, 1)) {
        let (source, hostile) = (fake.issues(), "\u{1b}[2J $(id) {{ x }} \"\\ \0 é\nline");
        let observe = || source.observe().unwrap().remove(0);
        fake.desk().ticket(1).body = Some(hostile.to_owned());
        let first = observe();
        assert_eq!(first.text("body"), Some(hostile));
        fake.desk().happen(1, "robot", Event::Label("done"));
        fake.desk().comment(1, Comment { by: "robot", ..Comment::default() });
        fake.desk().ticket(1).body = Some(hostile.replace('\n', "\r\n") + "\r\n");
        assert_eq!(observe().version, first.version);
        fake.desk().happen(1, "maintainer", Event::Title);
        let second = observe();
        fake.desk().happen(1, "maintainer", Event::Body);
        assert!(second.version != first.version && observe().version != second.version);
    }
}

#[test]
fn an_open_blocker_is_a_need_or_else_a_hold() {
    for fake in ALL.map(|name| with_issues(name, 6)) {
        let source = fake.issues();
        fake.desk().ticket(1).blockers = vec![2, 3, 4, 5, 6];
        (2..5).for_each(|number| fake.desk().ticket(number).closed = true);
        fake.desk().ticket(6).labels.clear();
        let first = source.observe().unwrap().remove(0);
        assert_eq!(first.needs, [fake.id(5)]);
        assert_has(&first.hold.unwrap(), &format!("blocked by {}", fake.id(6)));
        fake.desk().ticket(6).closed = true;
        assert_eq!(source.observe().unwrap()[0].hold, None);
    }
}

#[test]
fn an_unchanged_source_costs_no_lookups_and_on_a_forge_no_bodies() {
    for name in ALL {
        let fake = Fake::start(name);
        for number in 1..=3 {
            fake.desk().issue("stranger");
            fake.desk().happen(number, "maintainer", Event::Label("agent"));
        }
        let source = fake.issues();
        let first = source.observe().unwrap();
        fake.desk().log.clear();
        assert_eq!(source.observe().unwrap(), first);
        let statuses = Vec::from_iter(fake.desk().log.iter().map(|(_, reply)| reply.status));
        let expected: &[u16] = match name {
            "linear" => &[200, 200],
            "jira" => &[304, 304, 304],
            _ => &[304],
        };
        assert_eq!(statuses, expected);
    }
}

#[test]
fn an_issue_after_a_full_and_unchanged_page_is_seen() {
    let fake = with_issues("github", 100);
    fake.desk().page_size = 100;
    let source = fake.issues();
    assert_eq!(source.observe().unwrap().len(), 100);
    fake.desk().issue("maintainer");
    assert_eq!(source.observe().unwrap().len(), 101);
}

#[test]
fn a_later_page_that_fails_in_any_way_fails_the_observation() {
    for fake in ALL.map(|name| with_issues(name, 7)) {
        let source = fake.issues();
        for fault in [
            Reply::refusal(502, "Bad Gateway"),
            Reply::refusal(404, "Not Found"),
            Reply::none(),
            Reply::ok(Value::Null),
            Reply::ok("<html>Sign in</html>".into()),
            Reply::ok("[{\"number\": 4".into()),
            Reply::ok(json!({"message": "Maintenance"})),
            Reply::ok(json!([{"number": "four"}])),
            Reply::ok("[".repeat(100_000).into()),
            Reply::ok(
                json!({"errors": [{"message": "Timed out"}], "data": {"issues": {"nodes": [], "pageInfo": {"hasNextPage": false}}}}),
            ),
        ] {
            let shown = fault.status;
            fake.server.intercept(
                move |call, desk, serve| if call.is_for_a_later_page() { fault.clone() } else { serve(call, desk) },
            );
            assert_eq!(source.observe().expect_err(&shown.to_string()).until, None);
        }
        fake.server.mend();
        assert_eq!(source.observe().unwrap().len(), 7);
    }
}

#[test]
fn an_issue_that_slips_between_pages_is_not_taken_for_finished() {
    for fake in FORGES.map(|name| with_issues(name, 7)) {
        fake.server.intercept(|call, desk, serve| {
            desk.ticket(1).closed |= call.is_for_a_later_page();
            serve(call, desk)
        });
        let source = fake.issues();
        assert_has(&source.observe().unwrap_err().message, "changed while it was being read");
        assert_eq!(source.observe().unwrap().len(), 6);
    }
}

#[test]
fn a_capped_or_endless_listing_is_an_error() {
    for fake in ALL.map(|name| with_issues(name, 7)) {
        fake.server.intercept(|call, desk, serve| {
            let mut reply = serve(call, desk);
            reply.headers = vec![("x-total-count", "7".to_owned())];
            for pointer in ["/nextPageToken", "/data/issues/pageInfo/endCursor"] {
                reply.body.pointer_mut(pointer).map(Value::take);
            }
            reply
        });
        let expected = if FORGES.contains(&fake.name) { "only 3 of 7" } else { "goes on, but not where" };
        assert_has(&fake.issues().observe().unwrap_err().message, expected);
    }
    let fake = Fake::start("github");
    fake.server.always(Reply::ok(json!([])).with("link", &format!("<{}/again>; rel=\"next\"", fake.server.url())));
    assert_has(&fake.issues().observe().unwrap_err().message, "goes on, but not where");
}

#[test]
fn an_oversized_answer_is_refused() {
    let fake = Fake::start("gitlab");
    fake.server.intercept(|_, _, _| Reply::new(203, " ".repeat(65 << 20).into()));
    assert_has(&fake.issues().observe().unwrap_err().message, "more than 64 MB");
}

#[test]
fn each_services_rate_limit_says_when_it_ends() {
    let reset = Timestamp::from_second(Timestamp::now().as_second() + 3000).unwrap();
    let (seconds, milliseconds) = (reset.as_second().to_string(), reset.as_millisecond().to_string());
    let spent = |reply: Reply| reply.with("x-ratelimit-remaining", "0").with("x-ratelimit-reset", &seconds);
    let linear = Reply::new(400, json!({"errors": [{"extensions": {"code": "RATELIMITED"}}]}));
    let linear =
        linear.with("x-ratelimit-complexity-remaining", "0").with("x-ratelimit-complexity-reset", &milliseconds);
    let http_date = reset.strftime("%a, %d %b %Y %T GMT").to_string();
    for (name, reply, wait) in [
        ("github", spent(Reply::refusal(403, "API rate limit exceeded")), None),
        ("github", spent(Reply::refusal(429, "")).with("retry-after", "700"), Some(700)),
        (
            "github",
            Reply::refusal(403, "You have exceeded a secondary rate limit").with("x-ratelimit-reset", &seconds),
            Some(60),
        ),
        (
            "gitlab",
            Reply::new(429, "Retry later".into()).with("ratelimit-remaining", "0").with("ratelimit-reset", &seconds),
            None,
        ),
        (
            "gitlab",
            Reply::refusal(429, "Too many").with("ratelimit-remaining", "595").with("ratelimit-reset", &seconds),
            Some(60),
        ),
        ("gitea", Reply::new(503, Value::Null).with("retry-after", &http_date), None),
        ("gitea", Reply::new(429, Value::Null).with("retry-after", "999999999"), Some(86_400)),
        ("linear", linear, None),
        ("linear", Reply::ok(json!({"errors": [{"type": "RATE_LIMITED"}]})), Some(60)),
        ("jira", Reply::new(429, Value::Null).with("retry-after", "20"), Some(20)),
    ] {
        let fake = Fake::start(name);
        fake.server.always(reply);
        let (before, until) = (Timestamp::now(), fake.issues().observe().unwrap_err().until.unwrap());
        match wait.map(SignedDuration::from_secs) {
            Some(wait) => assert!((before + wait..=Timestamp::now() + wait).contains(&until)),
            None => assert_eq!(until, reset),
        }
        assert_eq!(fake.desk().log.len(), 1);
    }
    let fake = Fake::start("github");
    fake.server.always(Reply::refusal(403, "Resource not accessible").with("x-ratelimit-remaining", "12"));
    assert_eq!(fake.issues().observe().unwrap_err().until, None);
}

#[test]
fn the_token_goes_to_no_other_origin_and_into_no_message() {
    let elsewhere = Fake::start("github");
    let other = elsewhere.server.url();
    for fake in ALL.map(|name| with_issues(name, 1)) {
        for status in [301, 302, 307, 308] {
            fake.server.always(Reply::new(status, Value::Null).with("location", &other));
            fake.issues().observe().unwrap_err();
        }
        fake.server.always(Reply::ok(json!([])).with("link", &format!("<{other}/next>; rel=\"next\"")));
        fake.issues().observe().unwrap_err();
        fake.server.intercept(|call, _, _| Reply::refusal(401, &format!("\u{1b}[2J{} is wrong", call.authorization)));
        let message = fake.issues().observe().unwrap_err().message;
        assert!(!message.contains(TOKEN) && !message.contains('\u{1b}'), "{message}");
        assert_has(&message, "[token] is wrong; check the token in ");
    }
    assert!(elsewhere.desk().log.is_empty());
}

#[test]
fn a_renamed_repository_is_followed() {
    let fake = with_issues("github", 1);
    fake.server.intercept(|call, desk, serve| match call.url.contains("/old/") {
        true => Reply::new(301, Value::Null).with("location", &call.url.replace("/old/", "/shop/")),
        false => serve(call, desk),
    });
    assert_eq!(fake.source(json!({"repo": "acme/old", "issues": {}})).observe().unwrap().len(), 1);
}

#[test]
fn a_wrong_name_or_an_expired_token_is_not_an_empty_list() {
    let (linear, jira) = (with_issues("linear", 1), with_issues("jira", 1));
    assert_has(&linear.source(json!({"team": "ENF", "issues": {}})).observe().unwrap_err().message, "no team `ENF`");
    assert_has(&linear.source(json!({"issues": {"states": "Tod"}})).observe().unwrap_err().message, "open, closed");
    assert_has(&jira.source(json!({"project": "ENF", "issues": {}})).observe().unwrap_err().message, "404");
    let expired = service("jira", &[("JIRA_EMAIL", "robot@example.invalid"), ("JIRA_API_TOKEN", "expired")]);
    let source = expired.source(&jira.settings(json!({"issues": {}}))).unwrap();
    assert_has(&source.observe().unwrap_err().message, "check the token in JIRA_API_TOKEN");
}
