//! Who may start work.

use espalier_engine::Source;
use serde_json::json;

use crate::assert_has;
use crate::fakes::*;

fn hold(source: &dyn Source) -> Option<String> {
    source.observe().unwrap().remove(0).hold
}

#[test]
fn a_strangers_issue_runs_only_when_a_writer_labels_it_after_the_last_edit() {
    for fake in ALL.map(Fake::start) {
        let number = fake.desk().issue("stranger");
        let running = fake.issues();
        // A watcher that has just started must agree with one that saw it all happen.
        let is_held_after = |by, event| {
            fake.desk().happen(number, by, event);
            assert_eq!(hold(&*running).is_some(), hold(&*fake.issues()).is_some());
            hold(&*running).is_some()
        };
        assert_has(&hold(&*running).unwrap(), "remove the label `agent` and add it again");
        assert!(is_held_after("maintainer", Event::Label("done")));
        for edit in [Event::Body, Event::Title] {
            assert!(!is_held_after("maintainer", Event::Label("agent")));
            assert!(!is_held_after("maintainer", Event::Label("P1")));
            assert!(is_held_after("stranger", edit));
            assert!(is_held_after("stranger", Event::Label("agent")));
            assert!(is_held_after("maintainer", Event::Body));
        }
        assert_eq!(hold(&*fake.source(json!({"issues": {}, "trust": "*"}))), None);
        assert_has(&hold(&*fake.source(json!({"issues": {}}))).unwrap(), "add the label `espalier`");
    }
}

#[test]
fn an_edit_that_the_history_does_not_show_yet_is_held_too() {
    for fake in ALL.map(Fake::start) {
        let number = fake.desk().issue("stranger");
        let source = fake.issues();
        fake.desk().happen(number, "maintainer", Event::Label("agent"));
        assert_eq!(hold(&*source), None);
        fake.desk().ticket(number).body = Some("Changed within the same second.".to_owned());
        assert!(hold(&*source).is_some());
    }
}

#[test]
fn a_strangers_push_is_an_edit() {
    for fake in FORGES.map(Fake::start) {
        let number = fake.desk().pull("stranger", "patch", true);
        assert!(hold(&*fake.pulls()).is_some());
        assert_eq!(hold(&*fake.source(json!({"pulls": {}, "trust": ["Stranger"]}))), None);
        fake.desk().happen(number, "maintainer", Event::Label("espalier"));
        fake.desk().comment(number, Comment { by: "stranger", ..Comment::default() });
        assert_eq!(hold(&*fake.pulls()), None);
        fake.desk().happen(number, "stranger", Event::Push);
        assert!(hold(&*fake.pulls()).is_some());
    }
}

#[test]
fn a_strangers_edit_of_a_writers_issue_is_held_where_that_is_possible() {
    for (name, edit) in [("gitlab", Event::Body), ("gitlab", Event::Tick), ("jira", Event::Body)] {
        let fake = Fake::start(name);
        let number = fake.desk().issue("maintainer");
        fake.desk().happen(number, "stranger", edit);
        assert_has(&hold(&*fake.issues()).unwrap(), "stranger wrote or changed it");
        fake.desk().happen(number, "maintainer", Event::Label("agent"));
        assert_eq!(hold(&*fake.issues()), None);
    }
}

#[test]
fn a_lookup_that_fails_releases_nothing() {
    for fake in ALL.map(Fake::start) {
        let number = fake.desk().issue("stranger");
        fake.desk().happen(number, "maintainer", Event::Label("agent"));
        fake.issues().observe().unwrap();
        let calls = fake.desk().log.len();
        for failing in 0..calls {
            fake.desk().log.clear();
            fake.server.intercept(move |call, desk, serve| match desk.log.len() == failing {
                true => Reply::refusal(500, "Oops"),
                false => serve(call, desk),
            });
            assert_has(&fake.issues().observe().unwrap_err().message, "500: Oops");
        }
    }
}
