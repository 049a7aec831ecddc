//! A plan goes in, and verified branches come out.

use serde_json::json;

use crate::support::*;

#[test]
fn the_demo_lands_what_passes_and_its_advice_finishes_the_plan() {
    let w = World::empty();
    let dir = w.root.join("demo").display().to_string();
    w.espalier(&["demo", &dir, "--json"])
        .exits(0)
        .task("words", json!({"state": "landed", "attempts": 2}))
        .task("median", json!({"state": "quarantined", "reason": "tamper"}))
        .task("summary", json!({"state": "waiting"}));
    w.espalier(&["-C", &dir, "retry", "median", "--note", "Fix median() itself."]).exits(0);
    w.espalier(&["-C", &dir, "run", "plan.yaml", "--land"]).exits(0);
    w.espalier(&["demo", &dir]).exits(2).says("is not empty");
}

#[test]
fn dependents_build_on_their_needs_and_the_checkout_is_untouched() {
    let w = World::new();
    write(&w.repo, &[("scratch", "mine")]);
    let both = json!({"needs": ["a", "b"], "run": "cat a b > c", "oracle": "test -s c"});
    let plan = w.plan("", json!({"a": makes("a"), "b": makes("b"), "c": both}));
    w.run(&plan).exits(0).task("c", json!({"state": "verified", "branch": "node/c", "attempts": 1}));
    assert_eq!(w.git(&["show", "node/c:c"]), "a\nb");
    assert_eq!(w.files("main").len(), 1);
    assert_eq!(w.git(&["status", "--porcelain"]), "?? scratch");
}

#[test]
fn a_retry_continues_from_the_failed_tree_and_is_told_why() {
    let w = World::new();
    let plan = w.plan("echo step >> steps", json!({"t": asks("echo two are wanted; test $(wc -l < steps) = 2")}));
    w.run(&plan).exits(0).task("t", json!({"attempts": 2}));
    assert!(w.probed("fake.prompt").contains("The oracle fails"));
    assert_eq!(w.git(&["rev-list", "--count", "main..node/t"]), "1");
}

#[test]
fn a_failed_task_is_quarantined_and_its_dependent_waits() {
    let w = World::new();
    let below = with(makes("below"), json!({"needs": ["bad"]}));
    let plan = w.plan("echo x >> wrong", json!({"bad": asks("test -f done"), "below": below, "aside": makes("aside")}));
    w.run(&plan)
        .exits(1)
        .task("bad", json!({"state": "quarantined", "attempts": 3, "cause": "work", "reason": "oracle"}))
        .task("below", json!({"state": "waiting", "next": "espalier show bad"}));
    assert_eq!(Vec::from_iter(w.branches()), ["main", "node/aside", "quarantine/bad"]);
    w.run(&plan).exits(1);
    assert_eq!(w.starts(), 3);
}

#[test]
fn a_second_conductor_of_one_plan_exits_3() {
    let w = World::new();
    let plan = w.plan(&format!("{UNTIL_GO}; touch done"), json!({"t": asks("test -f done")}));
    let mut first = w.start(&["run", &plan]);
    eventually("the agent to start", || w.starts() == 1);
    w.run(&plan).exits(3).says("already running");
    write(&w.probe, &[("go", "")]);
    assert!(first.0.wait().unwrap().success());
}

#[test]
fn commits_are_made_without_a_git_identity() {
    let w = World::new();
    std::fs::remove_file(w.home.join(".gitconfig")).unwrap();
    w.espalier(&["run", &w.plan("", json!({"a": makes("a")})), "--land"]).exits(0);
    assert!(w.repo.join("a").exists());
}
