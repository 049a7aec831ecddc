//! Files, locks and names that someone else holds, or has damaged.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde_json::json;

use crate::support::*;

fn ledger(w: &World) -> PathBuf {
    w.repo.join(".git/espalier/ledger.sqlite")
}

/// A world in which an agent's task is verified, and a plan that adds a task to it.
fn half_done() -> (World, String) {
    let w = World::new();
    w.run(&w.plan("touch done", json!({"t": asks("test -f done")}))).exits(0);
    let plan =
        w.plan("touch done", json!({"t": asks("test -f done"), "more": with(makes("more"), json!({"needs": ["t"]}))}));
    (w, plan)
}

#[test]
fn a_lost_ledger_and_lost_branches_and_workspaces_lose_no_result() {
    let (w, plan) = half_done();
    w.sh("rm -r .git/espalier ../state; git branch -D node/t; git gc -q --prune=now");
    w.run(&plan).exits(0).task("t", json!({"branch": "node/t", "attempts": 1}));
    assert_eq!(w.starts(), 1);
}

#[test]
fn a_ledger_that_is_damaged_anywhere_loses_no_result() {
    const PAGE: u64 = 4096;
    let (w, plan) = half_done();
    let sound = fs::read(ledger(&w)).unwrap();
    for page in 0..sound.len() as u64 / PAGE {
        w.sh("rm -f .git/espalier/*.sqlite*");
        fs::write(ledger(&w), &sound).unwrap();
        fs::File::options().write(true).open(ledger(&w)).unwrap().write_all_at(&[0xAB; 200], page * PAGE).unwrap();
        w.run(&plan).exits(0).says("The ledger was damaged");
        w.espalier(&["events"]).exits(0).says("run_ended");
    }
    assert_eq!(w.starts(), 1);
}

#[test]
fn a_locked_ledger_holds_up_no_work_and_catches_up() {
    let (w, plan) = half_done();
    let db = rusqlite::Connection::open(ledger(&w)).unwrap();
    db.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let mut run = w.start(&["run", &plan]);
    eventually("the task to be verified", || w.branches().contains("node/more"));
    db.execute_batch("COMMIT").unwrap();
    assert_eq!(run.code(), Some(0));
    w.espalier(&["status", "--json"]).exits(0).task("more", json!({"state": "verified"}));
}

#[test]
fn a_run_that_lands_reports_its_failures_although_the_ledger_stopped_taking_writes() {
    let w = World::new();
    let refusal = "CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'no room'); END";
    let tasks = json!({"a": makes("a"), "t": with(asks("test -f done"), json!({"attempts": 1}))});
    let plan = w.plan(&format!("{UNTIL_GO}; touch wrong"), tasks);
    let run = std::thread::scope(|scope| {
        let run = scope.spawn(|| w.espalier(&["run", &plan, "--land", "--json"]));
        eventually("the agent to start", || w.starts() == 1);
        rusqlite::Connection::open(ledger(&w)).unwrap().execute_batch(refusal).unwrap();
        write(&w.probe, &[("go", "")]);
        run.join().unwrap()
    });
    run.exits(1)
        .says("this run's history is lost")
        .task("a", json!({"state": "landed"}))
        .task("t", json!({"state": "quarantined", "reason": "oracle"}));
}

#[test]
fn a_held_branch_lock_is_left_alone_and_the_branch_follows_later() {
    let w = World::new();
    write(&w.repo, &[(".git/refs/heads/node/t.lock", "")]);
    let plan = w.plan("touch done", json!({"t": asks("test -f done")}));
    w.run(&plan).exits(0).says("remove that lock file").task("t", json!({"state": "verified", "branch": null}));
    w.sh("rm .git/refs/heads/node/t.lock");
    w.run(&plan).exits(0).task("t", json!({"branch": "node/t"}));
    assert_eq!(w.starts(), 1);
}

#[test]
fn a_held_index_lock_stops_the_landing_and_nothing_else() {
    let w = World::new();
    write(&w.repo, &[(".git/index.lock", "")]);
    let plan = w.plan("", json!({"a": makes("a")}));
    w.espalier(&["run", &plan, "--land", "--json"])
        .exits(1)
        .says("index.lock")
        .task("a", json!({"state": "verified", "cause": "system"}));
    assert_eq!(w.sh("rm .git/index.lock; git status --porcelain"), "");
    w.espalier(&["land"]).exits(0);
}

#[test]
fn a_held_lock_on_the_checked_out_branch_leaves_the_checkout_as_it_was() {
    let w = World::new();
    write(&w.repo, &[(".git/refs/heads/main.lock", "")]);
    let plan = w.plan("", json!({"a": makes("a")}));
    w.espalier(&["run", &plan, "--land", "--json"])
        .exits(1)
        .says("main.lock")
        .task("a", json!({"state": "verified", "cause": "system"}));
    assert_eq!(w.sh("rm .git/refs/heads/main.lock; git status --porcelain"), "");
    w.espalier(&["land"]).exits(0);
}

#[test]
fn land_clean_and_another_plan_work_during_a_run() {
    let w = World::new();
    let slow = with(asks("test -f a -a -f half -a -f done"), json!({"needs": ["a"]}));
    let plan = w.plan(&format!("touch half; {UNTIL_GO}; touch done"), json!({"a": makes("a"), "slow": slow}));
    let mut run = w.start(&["run", &plan, "--land"]);
    eventually("the agent to start", || w.starts() == 1);
    w.espalier(&["land", "--json"]).task("a", json!({"state": "landed"}));
    write(&w.root, &[("other.yaml", &json!({"tasks": {"b": makes("b")}}).to_string())]);
    w.espalier(&["run", "../other.yaml", "--land"]).exits(0);
    w.espalier(&["clean", "--unlanded"]).exits(0).says("which is running");
    write(&w.probe, &[("go", "")]);
    assert_eq!(run.code(), Some(0));
    assert_eq!(Vec::from_iter(w.files("main")), ["README.md", "a", "b", "done", "half"]);
    assert_eq!((w.starts(), &*w.git(&["rev-list", "--count", "main"])), (1, "4"));
}

#[test]
fn the_users_branches_are_neither_trusted_nor_moved() {
    for taken in ["node", "node/a", "node/a/mine"] {
        let w = World::new();
        w.git(&["branch", taken]);
        let entry = w.run(&w.plan("", json!({"a": makes("a")}))).exits(0).entry("a");
        assert!(w.files(entry["branch"].as_str().unwrap()).contains("a"));
        assert_eq!(w.git(&["rev-parse", taken]), w.git(&["rev-parse", "main"]));
    }
}

#[test]
fn two_plans_with_one_task_id_each_keep_their_result() {
    let w = World::new();
    let plans = ["one", "two"]
        .map(|name| (name, w.plan_file(&format!("{name}.yaml"), "", json!({"tasks": {"t": makes(name)}}))));
    for (name, plan) in plans.iter().chain(&plans) {
        let entry = w.run(plan).exits(0).entry("t");
        assert_eq!(Vec::from_iter(w.files(entry["branch"].as_str().unwrap())), ["README.md", name]);
    }
    assert_eq!(w.branches().len(), 3);
}

#[test]
fn a_result_that_is_checked_out_is_never_moved() {
    let w = World::new();
    let plan = w.plan("echo x >> wrong", json!({"t": with(asks("test -f done"), json!({"attempts": 1}))}));
    w.run(&plan).exits(1);
    w.git(&["worktree", "add", "-q", "../look", "quarantine/t"]);
    let entry = w.espalier(&["retry", "t", "--json"]).exits(1).entry("t");
    assert_eq!(w.git(&["show", &format!("{}:wrong", entry["branch"].as_str().unwrap())]), "x\nx");
    w.espalier(&["clean", "--unlanded"]).exits(0);
    assert_eq!(w.git(&["show", "quarantine/t:wrong"]), "x");
}
