//! Verified work reaches the branch, and only if it still holds there.

use serde_json::json;

use crate::support::*;

#[test]
fn each_task_becomes_one_commit_on_todays_tip() {
    let w = World::new();
    let plan =
        w.plan("", json!({"a": makes("a"), "b": with(makes("b"), json!({"needs": "a"})), "all": {"needs": ["b"]}}));
    w.run(&plan).exits(0);
    w.commit(&[("later", "")]);
    w.git(&["branch", "release"]);
    w.espalier(&["land", "--onto", "release"]).exits(0);
    assert!(!w.repo.join("a").exists());
    for _ in 0..2 {
        w.espalier(&["land", &plan, "--json"]).exits(0).task("all", json!({"state": "landed"}));
    }
    assert_eq!(w.git(&["log", "--format=%s"]), "b: run echo b > b\na: run echo a > a\nChange\nChange");
    assert_eq!(w.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_task_that_breaks_the_batch_is_named_and_redone_while_the_rest_lands() {
    let w = World::new();
    let mut tasks = json!({"z-after": with(makes("after"), json!({"needs": "f"}))});
    for name in ["a", "b", "c", "d", "e", "g"] {
        tasks[name] = makes(name);
    }
    tasks["f"] = asks("test -f f");
    let defaults = json!({"smoke": "! test -f b -a -f clash"});
    let plan = w.plan_file(
        "plan.yaml",
        "touch f clash; test ! -f b || rm clash",
        json!({"defaults": defaults, "tasks": tasks}),
    );
    w.run(&plan).exits(0);
    w.espalier(&["land", "--json"])
        .exits(1)
        .task("f", json!({"state": "ready", "reason": "smoke"}))
        .task("z-after", json!({"state": "waiting"}))
        .task("g", json!({"state": "landed"}));
    w.espalier(&["run", &plan, "--land"]).exits(0);
    assert!(w.files("main").contains("after") && !w.files("main").contains("clash"));
}

#[test]
fn work_counts_as_landed_however_it_got_there() {
    let ways: [&[&[&str]]; 3] = [
        &[&["merge", "-q", "--no-edit", "node/b"]],
        &[&["merge", "-q", "--squash", "node/b"], &["commit", "-qm", "Squashed"]],
        &[&["cherry-pick", "node/a", "node/b"]],
    ];
    for commands in ways {
        let w = World::new();
        let plan = w.plan("", json!({"a": makes("a"), "b": with(makes("b"), json!({"needs": "a"}))}));
        w.run(&plan).exits(0);
        w.commit(&[("later", "")]);
        commands.iter().for_each(|command| _ = w.git(command));
        w.commit(&[("a", "edited since")]);
        let tip = w.git(&["rev-parse", "main"]);
        w.espalier(&["run", &plan, "--land", "--json"]).exits(0).task("a", json!({"state": "landed"}));
        assert_eq!(w.git(&["rev-parse", "main"]), tip, "{commands:?}");
    }
}

/// `a` writes a file, and the agent's task `b` waits for `go`.
fn a_then_b(w: &World, needs: &[&str]) -> String {
    let a = json!({"run": "echo a > a", "oracle": "grep -qx a a"});
    w.plan(&format!("{UNTIL_GO}; touch b"), json!({"a": a, "b": with(asks("test -f b"), json!({"needs": needs}))}))
}

#[test]
fn what_builds_on_a_task_that_cannot_land_is_taken_back_too_even_if_it_was_not_named() {
    let w = World::new();
    let plan = a_then_b(&w, &["a"]);
    write(&w.probe, &[("go", "")]);
    w.run(&plan).exits(0);
    w.commit(&[("a", "the user's own\n")]);
    w.espalier(&["land", &plan, "a"]).exits(1).says("The next run redoes it there.");
    w.espalier(&["status", "--json"]).task("b", json!({"state": "waiting", "reason": "conflict"}));
    w.espalier(&["run", &plan, "--land"]).exits(0);
    assert_eq!(w.starts(), 1);
}

#[test]
fn no_receipt_is_taken_from_under_a_running_task() {
    let w = World::new();
    let plan = a_then_b(&w, &["a"]);
    let mut run = w.start(&["run", &plan]);
    eventually("the agent to start", || w.starts() == 1);
    w.commit(&[("a", "the user's own\n")]);
    w.espalier(&["land", "--json"])
        .exits(1)
        .says("`b` is being built on this work")
        .task("a", json!({"state": "verified", "reason": "conflict"}));
    write(&w.probe, &[("go", "")]);
    assert_eq!(run.code(), Some(0));
    w.espalier(&["land", "--json"])
        .exits(1)
        .task("a", json!({"state": "ready"}))
        .task("b", json!({"state": "waiting"}));
    w.espalier(&["run", &plan, "--land"]).exits(0);
    assert_eq!((w.git(&["show", "main:a"]), w.starts()), ("a".to_owned(), 1));
}

#[test]
fn a_live_run_redoes_at_once_what_could_not_land() {
    let w = World::new();
    let mut run = w.start(&["run", &a_then_b(&w, &[]), "--land"]);
    eventually("one task to pass and one to start", || w.starts() == 1 && w.branches().contains("node/a"));
    w.commit(&[("a", "the user's own\n")]);
    w.espalier(&["land"]).exits(1).says("The running plan redoes it there.");
    write(&w.probe, &[("go", "")]);
    assert_eq!(run.code(), Some(0));
    assert_eq!(w.git(&["show", "main:a"]), "a");
}
