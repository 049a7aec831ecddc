//! The right version of each item runs, once.

use super::*;

#[test]
fn each_version_runs_once_whatever_else_changes() {
    let w = World::new();
    let path = workflow(&w, "echo $$ >> done", json!({}));
    report(&w, json!([{"id": "a", "title": "the first title"}]));
    once(&w, &path).exits(0).task("a", json!({"state": "verified", "version": "1", "branch": "node/a"}));
    assert!(w.probed("fake.prompt").starts_with("Work on the first title."));

    report(&w, json!([{"id": "a", "title": "a new label, say"}]));
    workflow_saying(&w, "echo $$ >> done", json!({"smoke": "true"}), "Another prompt.");
    std::fs::remove_dir_all(w.repo.join(".git/espalier")).unwrap();
    once(&w, &path).exits(0);
    assert_eq!(w.starts(), 1);

    for (version, starts) in [("2", 2), ("1", 2)] {
        report(&w, json!([{"id": "a", "version": version}]));
        once(&w, &path).exits(0).task("a", json!({"version": version, "attempts": 1}));
        assert_eq!(w.starts(), starts);
    }
    w.espalier(&["verify", "node/a", "--rerun"]).exits(0);
    w.espalier(&["land"]).exits(0);
    assert!(w.repo.join("done").exists());
}

#[test]
fn a_new_version_drains_the_old_attempt_and_starts_fresh() {
    let w = World::new();
    let script = format!("{UNTIL_GO}; grep -o 'rev-.' $ESPALIER_ITEM | tee -a $P/ended >> done");
    let path = workflow(&w, &script, json!({}));
    report(&w, json!([{"id": "a", "version": "rev-1"}]));
    let _watch = w.start(&["watch", &path]);
    eventually("the agent", || w.starts() == 1);
    report(&w, json!([{"id": "a", "version": "rev-2"}]));
    reaches(&w, "a", "draining");
    assert_eq!(w.starts(), 1);
    go(&w);
    reaches(&w, "a", "verified");
    assert_eq!((w.probed("ended").as_str(), w.git(&["show", "node/a:done"]).as_str()), ("rev-1\nrev-2\n", "rev-2"));
    w.espalier(&["status", "--json"]).task("a", json!({"attempts": 1}));
}

#[test]
fn an_item_that_vanishes_between_polls_publishes_nothing_and_keeps_its_work() {
    let w = World::new();
    let path = workflow(&w, &format!("{UNTIL_GO}; touch done"), json!({"poll": "1h"}));
    report(&w, json!([{"id": "a"}]));
    let _watch = w.start(&["watch", &path]);
    eventually("the agent", || w.starts() == 1);
    report(&w, json!([]));
    go(&w);
    reaches(&w, "a", "skipped");
    let kept = w.espalier(&["status", "--json"]).task("a", json!({"reason": "gone", "attempts": 0})).entry("a");
    assert!(w.files(kept["commit"].as_str().unwrap()).contains("done"));
    assert_eq!(Vec::from_iter(w.branches()), ["main"]);
}

#[test]
fn an_outage_keeps_what_is_known_and_holds_back_the_publish() {
    let w = World::new();
    let path = workflow(&w, &format!("{UNTIL_GO}; touch done $P/ended"), json!({}));
    report(&w, json!([{"id": "a"}]));
    let _watch = w.start(&["watch", &path]);
    eventually("the agent", || w.starts() == 1);
    replace(&w, "items.json", r#"{"items": ["#);
    go(&w);
    eventually("the turn to end", || w.probe.join("ended").exists());
    polled(&w);
    w.espalier(&["status", "--json"]).exits(1).task("a", json!({"state": "running"})).says("cannot be read");
    report(&w, json!([{"id": "a"}]));
    reaches(&w, "a", "verified");
    assert_eq!(w.starts(), 1);
    w.espalier(&["status"]).exits(0);
}

#[test]
fn one_failed_observation_is_a_failure_with_the_last_known_report() {
    let w = World::new();
    let path = workflow(&w, "touch done", json!({}));
    report(&w, json!([{"id": "a"}]));
    once(&w, &path).exits(0);
    report(&w, json!([{"id": "b"}, {"id": "b"}]));
    once(&w, &path).exits(1).says("`b` is reported twice").task("a", json!({"state": "verified"}));
}

#[test]
fn priority_needs_and_holds_decide_the_order() {
    let w = World::new();
    let path = workflow(&w, "touch done.$ESPALIER_TASK", json!({"oracle": "test -f done.$ESPALIER_TASK", "jobs": 1}));
    report(
        &w,
        json!([
            {"id": "plain", "needs": ["closed-long-ago"]},
            {"id": "second", "priority": 2},
            {"id": "urgent", "priority": 1, "needs": ["basis"]},
            {"id": "basis"},
            {"id": "held", "hold": "Waiting for a design."},
            {"id": "egg", "needs": ["hen"]},
            {"id": "hen", "needs": ["egg"]},
        ]),
    );
    once(&w, &path)
        .task("held", json!({"state": "waiting", "reason": "held", "message": "Waiting for a design."}))
        .task("egg", json!({"state": "waiting", "reason": "held"}));
    assert_eq!(w.probed("fake"), "basis\nurgent\nsecond\nplain\n");
    assert!(w.files("node/urgent").contains("done.basis"));
    w.espalier(&["retry", "held"]).exits(0);
}

#[test]
fn an_item_that_never_settles_waits_for_an_operator() {
    let w = World::new();
    let source = json!({"command": r#"test -f steady && cat items.json || echo "{\"items\": [{\"id\": 1, \"version\": $$, \"title\": 0}]}""#});
    let path = workflow(&w, "touch done", json!({"source": source, "runs": 3}));
    let watch = w.start(&["watch", &path]);
    reaches(&w, "1", "blocked");
    drop(watch);
    report(&w, json!([{"id": 1}]));
    write(&w.root, &[("steady", "")]);
    eventually("the lock to be free", || once(&w, &path).code == Some(1));
    once(&w, &path).task("1", json!({"reason": "too_many_runs", "next": "espalier retry 1"}));
    assert_eq!(w.starts(), 3);
    w.espalier(&["retry", "1"]).exits(0);
}

#[test]
fn spent_attempts_outlive_a_restart_until_the_workflow_is_edited() {
    let w = World::new();
    let path = workflow(&w, "echo x >> wrong", json!({"attempts": 2}));
    report(&w, json!([{"id": "a"}]));
    for _ in 0..2 {
        once(&w, &path).exits(1).task("a", json!({"state": "quarantined", "attempts": 2}));
    }
    assert_eq!(w.starts(), 2);
    workflow_saying(&w, "touch done", json!({"attempts": 2}), "A better prompt.");
    once(&w, &path).exits(0);
}

#[test]
fn awkward_ids_and_bases_get_branches_of_their_own() {
    let w = World::new();
    w.git(&["switch", "-qc", "release"]);
    w.commit(&[("backport", "")]);
    w.git(&["switch", "-q", "main"]);
    let path = workflow(&w, "printf %s \"$ESPALIER_TASK\" > done", json!({}));
    let ids = ["a/b#3", "..", "ENG-12", "eng-12", "$(touch x)"];
    report(&w, ids.iter().map(|id| json!({"id": id, "base": "release"})).collect());
    let done = once(&w, &path).exits(0);
    for id in ids {
        let branch = done.entry(id)["branch"].as_str().unwrap().to_owned();
        assert_eq!(w.git(&["show", &format!("{branch}:done")]), id);
        assert!(w.files(&branch).contains("backport"));
    }
}

#[test]
fn items_that_conflict_both_land() {
    let w = World::with(&[("list", "")]);
    let script = "until [ $(wc -l < $P/fake) -ge 2 ]; do sleep 0.05; done; git show HEAD:list > list; echo $ESPALIER_TASK >> list";
    let path = workflow(&w, script, json!({"oracle": "grep -qx $ESPALIER_TASK list", "publish": "land"}));
    report(&w, json!([{"id": "a"}, {"id": "b"}]));
    once(&w, &path).exits(0).task("a", json!({"state": "landed"})).task("b", json!({"state": "landed"}));
    assert_eq!(std::fs::read_to_string(w.repo.join("list")).unwrap().lines().count(), 2);
    once(&w, &path).exits(0);
    assert_eq!(w.starts(), 3);
}

#[test]
fn a_landing_that_the_checkout_blocks_is_finished_later_with_no_agent() {
    let w = World::new();
    let path = workflow(&w, "echo theirs > done", json!({"publish": "land"}));
    report(&w, json!([{"id": "a"}]));
    write(&w.repo, &[("done", "mine")]);
    once(&w, &path).exits(1).task("a", json!({"state": "blocked", "reason": "checkout"}));
    std::fs::remove_file(w.repo.join("done")).unwrap();
    once(&w, &path).exits(0).task("a", json!({"state": "landed", "attempts": 1}));
    assert_eq!(w.starts(), 1);
}

#[test]
fn an_item_that_cannot_land_is_redone_by_the_live_watch() {
    let w = World::new();
    let path = workflow(&w, "echo right > done", json!({"oracle": "grep -qx right done"}));
    report(&w, json!([{"id": "a"}]));
    let _watch = w.start(&["watch", &path]);
    reaches(&w, "a", "verified");
    w.commit(&[("done", "wrong\n")]);
    w.espalier(&["land"]).says("The running plan redoes it there.");
    eventually("the second attempt", || w.starts() == 2);
    reaches(&w, "a", "verified");
    w.espalier(&["land"]).exits(0);
}

#[test]
fn an_items_receipt_owns_up_to_a_rewritten_test() {
    let w = World::with(&[("tests/test_it.sh", "test -d tests\n")]);
    let path = workflow(&w, "touch done; echo true > tests/test_it.sh", json!({"smoke": "sh tests/test_it.sh"}));
    report(&w, json!([{"id": "a"}]));
    once(&w, &path).exits(0);
    w.espalier(&["show", "a"]).says("Not checked").says("rewritten or removed in tests/test_it.sh");
}
