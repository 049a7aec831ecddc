//! Signals and `stop`: no agent is left running, the work is kept, and no attempt is spent.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

/// The first time, it does half of the work, starts a daemon and hangs. The second time it finishes.
const HANGS: &str = "if [ -f half ]; then touch done; exit; fi
    touch half; setsid sleep 1000 & echo $$ $! >> $P/pids; sleep 1000";

fn plan(w: &World, script: &str) -> String {
    w.plan(script, json!({"t": with(asks("test -f done"), json!({"attempts": 1}))}))
}

fn start(w: &World, plan: &str) -> Background {
    let run = w.start(&["run", plan]);
    eventually("the agent to hang", || !w.probed("pids").is_empty());
    run
}

#[track_caller]
fn continues(w: &World, plan: &str) -> Output {
    w.await_no_survivors();
    w.run(plan).exits(0).task("t", json!({"state": "verified", "attempts": 1}))
}

fn is_sealed(w: &World) -> bool {
    let kept = w.git(&["for-each-ref", "--format=%(refname)", "refs/espalier/work"]);
    kept.lines().any(|name| w.files(name).contains("half"))
}

#[test]
fn ctrl_c_and_sigterm_seal_the_work_and_exit_130() {
    for signal in [Signal::INT, Signal::TERM] {
        let w = World::new();
        let plan = plan(&w, HANGS);
        let mut run = start(&w, &plan);
        run.signal(signal);
        assert_eq!(run.code(), Some(130));
        assert!(is_sealed(&w));
        w.espalier(&["status", "--json"])
            .task("t", json!({"cause": "operator", "reason": "interrupted", "attempts": 0}));
        continues(&w, &plan);
    }
}

#[test]
fn a_second_ctrl_c_leaves_the_seal_to_the_next_run() {
    // A filter holds the seal up until the test lets it go.
    let w = World::with(&[(".gitattributes", "half filter=slow\n")]);
    let slow = format!("P={}; touch $P/sealing; {UNTIL_GO}; cat", w.probe.display());
    w.git(&["config", "filter.slow.clean", &slow]);
    let plan = plan(&w, HANGS);
    let mut run = start(&w, &plan);
    run.signal(Signal::INT);
    eventually("the seal to begin", || w.probe.join("sealing").exists());
    run.signal(Signal::INT);
    assert_eq!(run.code(), Some(130));
    assert!(!is_sealed(&w));
    write(&w.probe, &[("go", "")]);
    continues(&w, &plan).says("Kept the unfinished work of `t`");
}

#[test]
fn a_hang_up_seals_the_work_though_nothing_can_be_printed() {
    // The tests may run under `nohup`. A child inherits an ignored signal, but not a handled one.
    signal_hook::flag::register_conditional_default(Signal::HUP.as_raw(), std::sync::Arc::new(true.into())).unwrap();
    let w = World::new();
    let plan = plan(&w, HANGS);
    let mut command = w.command(ESPALIER);
    let mut run =
        Background(command.args(["run", &plan]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    BufReader::new(run.0.stderr.take().unwrap()).read_line(&mut String::new()).unwrap();
    run.0.stdout = None;
    eventually("the agent to hang", || !w.probed("pids").is_empty());
    run.signal(Signal::HUP);
    run.signal(Signal::HUP);
    assert_eq!(run.code(), Some(130));
    assert!(is_sealed(&w));
    continues(&w, &plan);
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let w = World::new();
    let plan = plan(&w, &format!("{UNTIL_GO}; touch done"));
    let mut command = w.command("nohup");
    let mut run =
        Background(command.args([ESPALIER, "run", &plan]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually("the agent to start", || w.starts() == 1);
    run.signal(Signal::HUP);
    write(&w.probe, &[("go", "")]);
    assert_eq!(run.code(), Some(0));
}

#[test]
fn after_kill_9_even_an_agent_that_ignores_sigterm_ends() {
    let w = World::new();
    let plan = plan(&w, &format!("trap '' TERM; {HANGS}"));
    drop(start(&w, &plan));
    // This run starts while the agent is still alive, and must wait for it.
    w.run(&plan).exits(0).says("Kept the unfinished work").task("t", json!({"attempts": 1}));
    w.await_no_survivors();
}

#[test]
fn stop_now_seals_and_returns_once_the_run_has_ended() {
    let w = World::new();
    let plan = plan(&w, HANGS);
    w.espalier(&["stop"]).exits(0).says("Nothing is running");
    let mut run = start(&w, &plan);
    w.espalier(&["stop", "--now"]).exits(0).says("Stopped");
    assert!(is_sealed(&w));
    assert_eq!(run.code(), Some(130));
    continues(&w, &plan);
}

#[test]
fn stop_lets_running_tasks_finish_and_starts_no_more() {
    let w = World::new();
    let tasks = json!({"t": asks("test -f done"), "later": with(makes("later"), json!({"needs": ["t"]}))});
    let plan = w.plan(&format!("{UNTIL_GO}; touch done"), tasks);
    let mut run = w.start(&["run", &plan]);
    eventually("the agent to start", || w.starts() == 1);
    w.espalier(&["stop"]).exits(0).says("will stop");
    write(&w.probe, &[("go", "")]);
    assert_eq!(run.code(), Some(1));
    w.espalier(&["status", "--json"]).task("t", json!({"state": "verified"})).task("later", json!({"state": "ready"}));
    w.run(&plan).exits(0);
}
