//! What a person reads.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::support::*;

#[test]
fn the_morning_report_puts_what_needs_you_first() {
    let w = World::new();
    w.espalier(&["run", &w.plan_file("old.yaml", "", json!({"tasks": {"old": makes("old")}})), "--land"]).exits(0);
    let bad = with(asks("echo No such file.; test -f done"), json!({"attempts": 1}));
    w.run(
        &w.plan(
            "touch wrong",
            json!({"a": makes("a"), "bad": bad, "below": with(makes("b"), json!({"needs": "bad"}))}),
        ),
    );
    let expected = "
ROOT/plan.yaml (on main)
quarantined bad (oracle, caused by the work, after 1 attempt)
            The oracle fails: `echo No such file.; test -f done` exited 1.
            No such file.
            next: espalier show bad
   verified a
            next: espalier land ROOT/plan.yaml
    waiting below
            Waits for `bad`, which is quarantined.

Nothing is left to do for ROOT/old.yaml.

2 of 4 tasks done.
";
    assert_eq!(w.espalier(&["status"]).exits(1).out.replace(w.root.to_str().unwrap(), "ROOT"), expected);
}

#[test]
fn a_followed_log_streams_and_ends_with_its_task() {
    let w = World::new();
    let _run = w.start(&[
        "run",
        &w.plan(&format!("echo early; {UNTIL_GO}; echo late; touch done"), json!({"t": asks("test -f done")})),
    ]);
    eventually("the agent", || w.starts() == 1);
    let mut log =
        Background(w.command(ESPALIER).args(["log", "t", "--follow"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(log.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == "early"));
    write(&w.probe, &[("go", "")]);
    let rest: Vec<_> = lines.collect();
    assert_eq!((rest[0].as_str(), rest[rest.len() - 1].as_str()), ("late", "── verified"));
}

#[test]
fn a_graph_keeps_ids_as_text_and_completions_know_the_commands() {
    let w = World::new();
    let plan = w.plan("", json!({"a\"] --> x": makes("a"), "end": {"needs": ["a\"] --> x"]}}));
    let graph = "flowchart LR\n    t0[\"a#34;#93; --#62; x\"]\n    t1([\"end\"])\n    t0 --> t1\n";
    assert_eq!(w.espalier(&["check", &plan, "--graph"]).exits(0).out, graph);
    w.espalier(&["completions", "bash"]).exits(0).says("--baseline");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_terminal_shows_each_active_task_and_then_clears_it_away() {
    let w = World::new();
    let plan = w.plan(&format!("{UNTIL_GO}; touch done"), json!({"slow": asks("test -f done"), "quick": makes("a")}));
    let tmux = |args: &[&str]| Output::of(w.command("tmux").args(["-u", "-S", "../tmux"]).args(args));
    let command = format!("NO_COLOR=1 {ESPALIER} run {plan}; echo ended; timeout 60 cat");
    tmux(&["new-session", "-d", "-x", "50", "-y", "20", &command]).exits(0);
    let screen = || tmux(&["capture-pane", "-pe"]).out;
    eventually("the live view", || {
        ["       work slow", "1 of 2 done, 1 running"].iter().all(|part| screen().contains(part))
    });
    write(&w.probe, &[("go", "")]);
    eventually("the end", || screen().contains("ended"));
    let last = screen();
    tmux(&["kill-server"]);
    assert!(!last.contains("work slow") && !last.contains("1 running") && !last.contains('\x1b'), "{last}");
}
