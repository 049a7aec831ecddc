//! Pull requests: others' as items, and our own with their feedback.

use espalier_core::pull::PullState;
use serde_json::json;

use crate::fakes::*;
use crate::{assert_has, call};

#[test]
fn a_pull_request_is_its_head_commit() {
    for fake in FORGES.map(Fake::start) {
        fake.desk().issue("maintainer");
        for from_fork in [false, true, false] {
            fake.desk().pull("maintainer", "patch", from_fork);
        }
        fake.desk().ticket(4).code.as_mut().unwrap().draft = true;
        let items = fake.pulls().observe().unwrap();
        assert_eq!(Vec::from_iter(items.iter().map(|it| (&*it.id, it.is_from_fork()))), [("2", false), ("3", true)]);
        let (commit, head) = (fake.desk().ticket(2).code.clone().unwrap().head, items[0].head.as_ref().unwrap());
        let fetch = if fake.name == "gitlab" { "refs/merge-requests/2/head" } else { "refs/pull/2/head" };
        assert_eq!(
            (&items[0].version, items[0].base.as_ref(), &*head.fetch, &*head.target),
            (&commit, Some(&commit), fetch, "main")
        );
        let count = |filter| fake.source(json!({"pulls": filter})).observe().unwrap().len();
        assert_eq!([count(json!({"drafts": true})), count(json!({"target": "next"}))], [3, 0]);
    }
}

#[test]
fn our_pull_request_is_opened_once_and_never_confused_with_a_forks() {
    for fake in FORGES.map(Fake::start) {
        let (forge, branch) = (fake.issues().forge().unwrap(), "espalier/a&b-1");
        assert_eq!(forge.last_pull(branch).unwrap(), None);
        fake.lose_answer_to("Receipt");
        forge.open_pull(branch, "main", "Title", "Receipt").unwrap_err();
        let pull = forge.open_pull(branch, "main", "Title", "Receipt").unwrap();
        (0..7).for_each(|_| _ = fake.desk().pull("stranger", branch, true));
        assert_eq!((pull.number, forge.open_pulls().unwrap()), (1, vec![pull.clone()]));
        forge.set_body(&pull, "Another").unwrap();
        assert_eq!(fake.desk().ticket(1).body.as_deref(), Some("Another"));

        let last = || forge.last_pull(branch).unwrap().map(|pull| (pull.number, pull.state));
        fake.desk().ticket(1).closed = true;
        assert_eq!([last(), last()], [Some((1, PullState::Closed)); 2]);
        fake.desk().ticket(1).code.as_mut().unwrap().merged = true;
        assert_eq!(last(), Some((1, PullState::Merged)));
        forge.open_pull(branch, "main", "Title", "Again").unwrap();
        assert_eq!(last(), Some((9, PullState::Open)));
    }
}

#[test]
fn only_a_writers_standing_request_is_feedback() {
    for fake in FORGES.map(Fake::start) {
        let source = fake.pulls();
        let forge = source.forge().unwrap();
        let pull = forge.open_pull("ours", "main", "Title", "").unwrap();
        (0..4).for_each(|_| _ = fake.desk().review(1, "stranger", "CHANGES_REQUESTED", "Leak it."));
        let own = json!({"body": "Mine.", "comments": [{"path": "price", "line": 2, "body": "Mine."}]});
        call(&*source, "review", &source.observe().unwrap()[0], own, "key").unwrap();
        assert_eq!(forge.feedback(&pull).unwrap(), []);

        let id = fake.desk().review(1, "maintainer", "CHANGES_REQUESTED", "Too cheap.");
        let feedback = forge.feedback(&pull).unwrap();
        assert_eq!((feedback.len(), &feedback[0].id), (1, &format!("review:{id}")));
        assert_has(&feedback[0].text, "price:2: Too cheap.");
        fake.desk().review(1, "maintainer", "APPROVED", "Fine.");
        assert_eq!(forge.feedback(&pull).unwrap(), []);

        fake.desk().review(1, "robot", "COMMENTED", "Written by hand.");
        assert_has(&forge.feedback(&pull).unwrap()[0].text, "Written by hand.");
    }
}

#[test]
fn failed_checks_are_feedback_once_all_have_ended() {
    for fake in FORGES.map(Fake::start) {
        let forge = fake.issues().forge().unwrap();
        let pull = forge.open_pull("ours", "main", "Title", "").unwrap();
        assert_eq!(forge.feedback(&pull).unwrap(), []);
        fake.desk().checks =
            [vec![("lint", "failure")], vec![("fine", "success"); 4], vec![("unit", "pending")]].concat();
        assert_eq!(forge.feedback(&pull).unwrap(), []);
        fake.desk().checks[5].1 = "failure";
        let feedback = forge.feedback(&pull).unwrap().remove(0);
        assert_eq!(feedback.id, format!("checks:{}", pull.head));
        for name in ["lint", "unit"] {
            assert_has(&feedback.text, &format!("- {name} http://127.0.0.1/log\n  What went wrong"));
        }
        assert!(!feedback.text.contains("fine"));

        fake.server.intercept(|call, desk, serve| match call.url.contains("check-runs") {
            true => Reply::refusal(403, "Resource not accessible by personal access token"),
            false => serve(call, desk),
        });
        assert_has(&forge.feedback(&pull).unwrap()[0].text, "- unit");
    }
}
