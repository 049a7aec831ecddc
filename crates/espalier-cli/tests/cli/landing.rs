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
