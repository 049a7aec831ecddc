//! What an operator can tell a plan, running or not, and how they hear from it.

use serde_json::{Value, json};

use crate::support::*;

/// `slow` keeps the conductor alive until `go`, and `bad` passes only when it is told the word.
const AGENT: &str = "case $ESPALIER_TASK in
    slow) touch half; echo $$ >> $P/pids; until [ -f $P/go ]; do sleep 0.05; done; touch slow;;
    bad) if grep -q xyzzy $P/fake.prompt; then touch bad; else echo x >> wrong; fi;;
    esac";

fn tasks() -> Value {
    json!({"bad": with(asks("test -f bad"), json!({"attempts": 1})), "below": with(makes("below"), json!({"needs": ["bad"]}))})
}

fn state(w: &World, id: &str) -> Value {
    let report = w.espalier(&["status", "--json"]).json();
    report["tasks"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["id"] == id)
        .map_or(Value::Null, |it| it["state"].clone())
}

/// Runs `check` once `bad` is quarantined: first with no conductor, then with a live one.
fn with_and_without_a_conductor(check: impl Fn(&World), below: &str) {
    let w = World::new();
    let plan = w.plan(AGENT, tasks());
    w.run(&plan).exits(1);
    check(&w);
    w.run(&plan).task("below", json!({"state": below}));

    let w = World::new();
    let plan = w.plan(AGENT, with(tasks(), json!({"slow": asks("test -f slow")})));
    let mut run = w.start(&["run", &plan]);
    eventually("the task to fail", || state(&w, "bad") == "quarantined" && w.starts() == 2);
    check(&w);
    write(&w.probe, &[("go", "")]);
    assert_eq!(run.code(), Some(i32::from(below != "verified")));
    assert_eq!(state(&w, "below"), below);
}

#[test]
fn retry_hands_its_note_to_the_agent_and_continues_from_the_last_tree() {
    let retry = |w: &World| {
        w.espalier(&["retry", "bad"]).exits(1);
        w.espalier(&["retry", "bad", "--note", "Say xyzzy.", "--json"]).exits(0).task("bad", json!({"attempts": 3}));
        assert_eq!(w.git(&["show", "node/bad:wrong"]), "x\nx");
        assert!(!w.branches().contains("quarantine/bad"));
    };
    with_and_without_a_conductor(retry, "verified");
}

#[test]
fn retry_from_judges_a_fix_by_hand_with_no_agent() {
    let retry = |w: &World| {
        let starts = w.starts();
        w.espalier(&["retry", "bad", "--from", "nowhere"]).exits(2).says("is not a commit");
        w.espalier(&["retry", "bad", "--from", "quarantine/bad", "--json"])
            .exits(1)
            .task("bad", json!({"reason": "oracle"}));
        w.sh("git worktree add -q -b fix ../fix quarantine/bad; cd ../fix; git mv wrong bad; git commit -qm Fix");
        w.espalier(&["retry", "bad", "--from", "fix"]).exits(0);
        assert_eq!(w.git(&["diff", "fix", "node/bad"]), "");
        assert_eq!(w.starts(), starts);
    };
    with_and_without_a_conductor(retry, "verified");
}

#[test]
fn skip_releases_dependents() {
    let skip = |w: &World| {
        w.espalier(&["skip", "bda"]).exits(2).says("`bad`");
        w.espalier(&["skip", "bad", "--json"]).exits(0).task("bad", json!({"state": "skipped", "cause": "operator"}));
    };
    with_and_without_a_conductor(skip, "verified");
}

#[test]
fn cancel_leaves_dependents_waiting() {
    let cancel =
        |w: &World| _ = w.espalier(&["cancel", "bad", "--json"]).exits(0).task("bad", json!({"state": "cancelled"}));
    with_and_without_a_conductor(cancel, "waiting");
}

#[test]
fn cancelling_a_running_task_ends_its_agent_and_keeps_its_work() {
    let w = World::new();
    let mut run = w.start(&["run", &w.plan(AGENT, json!({"slow": asks("test -f slow")}))]);
    eventually("the agent to start", || !w.probed("pids").is_empty());
    w.espalier(&["retry", "slow"]).exits(2).says("is running");
    let entry = w.espalier(&["cancel", "slow", "--json"]).exits(0).entry("slow");
    assert_eq!(run.code(), Some(1));
    w.await_no_survivors();
    assert!(w.files(entry["commit"].as_str().unwrap()).contains("half"));
    write(&w.probe, &[("go", "")]);
    w.espalier(&["retry", "slow", "--json"]).exits(0).task("slow", json!({"attempts": 1}));
    w.espalier(&["cancel", "slow"]).exits(2).says("already verified");
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn events_are_json_lines_that_can_be_followed_to_the_end() {
    let w = World::new();
    let _run = w.start(&["run", &w.plan(AGENT, json!({"slow": asks("test -f slow"), "a": makes("a")}))]);
    eventually("the agent to start", || w.starts() == 1);
    let followed = w.root.join("followed");
    let mut follow = w.command(ESPALIER);
    let mut follow = Background(
        follow.args(["events", "--follow"]).stdout(std::fs::File::create(&followed).unwrap()).spawn().unwrap(),
    );
    let read = || std::fs::read_to_string(&followed).unwrap();
    eventually("the first events", || !read().is_empty());
    write(&w.probe, &[("go", "")]);
    assert_eq!(follow.code(), Some(0));
    assert_eq!(read(), w.espalier(&["events"]).exits(0).out);
    let all = lines(&read());
    assert_eq!([&all[0]["event"], &all[all.len() - 1]["event"]], ["run_started", "run_ended"]);
    let of_a = lines(&w.espalier(&["events", "a"]).exits(0).out);
    assert!(of_a.iter().all(|event| event["task"] == "a"));
    assert_eq!(of_a[of_a.len() - 1]["entry"]["state"], "verified");
}

#[test]
fn notify_comes_after_git_and_is_repeated_only_until_it_succeeds() {
    let w = World::new();
    let notify = format!("P={}; test -f $P/up && cat >> $P/told && git branch > $P/branches", w.probe.display());
    let plan = w.plan_file("plan.yaml", "", json!({"tasks": {"a": makes("a")}, "notify": notify}));
    w.run(&plan).exits(0).says("`notify` exited 1");
    write(&w.probe, &[("up", "")]);
    let entry = w.run(&plan).exits(0).entry("a");
    w.run(&plan).exits(0);
    assert_eq!(lines(&w.probed("told")), [entry]);

    w.run(&w.plan_file("other.yaml", "", json!({"tasks": {"b": makes("b")}, "notify": notify}))).exits(0);
    assert!(w.probed("branches").contains("node/b"));
}
