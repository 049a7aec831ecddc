//! Providers that are down, money that runs out, and commands that are too much in some way.

use serde_json::json;

use crate::support::*;

fn ledger(w: &World) -> rusqlite::Connection {
    rusqlite::Connection::open(w.repo.join(".git/espalier/ledger.sqlite")).unwrap()
}

#[test]
fn exit_75_costs_no_attempt_and_continues_from_the_same_tree() {
    let w = World::new();
    let plan = w.plan("test -f half || { touch half; exit 75; }; touch done", json!({"t": asks("test -f done")}));
    w.run(&plan).exits(0).says("acme").task("t", json!({"attempts": 1}));
    assert_eq!(w.starts(), 2);
}

#[test]
fn a_pause_holds_for_the_whole_vendor_and_across_runs_while_others_go_on() {
    let w = World::new();
    let by = |agent: &str| with(asks(format!("test -f {agent}")), json!({"agent": agent}));
    let agents = json!({"sibling": w.agent("sibling", "acme", "touch sibling"), "rival": w.agent("rival", "other", "touch rival")});
    let plan = |tasks| {
        w.plan_file("plan.yaml", "test -f $P/up || exit 75; touch fake", json!({"tasks": tasks, "agents": agents}))
    };
    let mut first = w.start(&["run", &plan(json!({"t": by("fake")}))]);
    eventually("a pause", || w.espalier(&["events"]).out.contains(r#""event":"paused""#));
    w.espalier(&["stop", "--now"]).exits(0);
    first.code();
    // The backoff is a second or two, which a busy machine could miss. This makes it an hour.
    assert_eq!(ledger(&w).execute("UPDATE pauses SET until = until + 3600000", []), Ok(1));

    let starts = w.starts();
    let mut second =
        w.start(&["run", &plan(json!({"t": by("fake"), "u": by("sibling"), "v": by("rival")})), "--jobs", "1"]);
    eventually("the other vendor's task", || w.branches().contains("node/v"));
    assert_eq!((w.starts(), w.probed("sibling")), (starts, String::new()));
    w.espalier(&["status", "--json"]).task("t", json!({"attempts": 0})).says("acme");
    write(&w.probe, &[("up", "")]);
    w.espalier(&["retry", "t"]).exits(0);
    assert_eq!(second.code(), Some(0));
}

/// Puts a `claude` on PATH whose every turn adds a line to its task's file and costs 60 cents.
fn with_a_paid_agent() -> World {
    let mut w = World::new();
    let result = json!({"type": "result", "subtype": "success", "result": "Done.", "total_cost_usd": 0.6, "usage": {"output_tokens": 9}});
    let script = format!("#!/bin/sh\ncat > /dev/null; echo line >> $ESPALIER_TASK; echo '{result}'\n");
    write(&w.root, &[("bin/claude", &script)]);
    w.put_on_path(w.root.join("bin"));
    w
}

#[test]
fn a_task_stops_at_its_budget_until_it_is_retried() {
    let w = with_a_paid_agent();
    let task = with(asks("test $(wc -l < t) = 3"), json!({"agent": "claude", "budget": 1, "attempts": 9}));
    let plan = w.plan("", json!({"t": task}));
    for _ in 0..2 {
        w.run(&plan).exits(1).task("t", json!({"state": "blocked", "reason": "budget", "cost_usd": 1.2}));
    }
    w.espalier(&["retry", "t", "--json"]).exits(0).task("t", json!({"cost_usd": 1.8}));
}

#[test]
fn a_run_stops_calling_agents_at_its_budget() {
    let w = with_a_paid_agent();
    let tasks = json!({"a": asks("test -f a"), "b": with(asks("test -f b"), json!({"needs": ["a"]})), "free": with(makes("free"), json!({"needs": ["a"]}))});
    let plan = w.plan_file("plan.yaml", "", json!({"tasks": tasks, "budget": 0.5, "defaults": {"agent": "claude"}}));
    w.run(&plan)
        .exits(1)
        .task("b", json!({"reason": "budget", "attempts": 0}))
        .task("free", json!({"state": "verified"}));
    w.run(&plan).exits(0);
}

/// Puts a `claude` on PATH that runs `script`, in which `$most` is its budget and `spend DOLLARS [SUBTYPE]` ends its turn.
fn with_a_claude(script: &str) -> World {
    let w = with_a_paid_agent();
    let spend = r#"spend() { printf '{"type": "result", "subtype": "%s", "is_error": %s, "total_cost_usd": %s}\n' "${2:-success}" "$(test -n "$2" && echo true || echo false)" "$1"; }"#;
    let most =
        "while [ $# -gt 0 ] && [ \"$1\" != --max-budget-usd ]; do shift; done; most=$2; test -n \"$most\" || exit 0";
    let text = format!("#!/bin/sh\nP={}\n{spend}\n{most}\ncat > /dev/null\n{script}\n", w.probe.display());
    write(&w.root, &[("bin/claude", &text)]);
    w
}

#[test]
fn tasks_that_run_together_share_the_runs_budget() {
    let together = "echo $most >> $P/budgets; until [ $(wc -l < $P/budgets) -ge 4 ]; do sleep 0.05; done";
    let w = with_a_claude(&format!("{together}; spend $most error_max_budget_usd"));
    let tasks: serde_json::Map<_, _> = (0..6).map(|n| (format!("t{n}"), asks("test -f done"))).collect();
    let plan = w.plan_file("plan.yaml", "", json!({"tasks": tasks, "budget": 8, "defaults": {"agent": "claude"}}));
    let run = w.run(&plan).exits(1).task("t5", json!({"reason": "budget", "attempts": 0}));
    assert_eq!(run.json()["plans"][0]["usage"]["cost_usd"], 8.0);
    assert_eq!(w.probed("budgets"), "2.0000\n".repeat(4));
}

#[test]
fn a_task_that_outgrows_its_share_goes_on_while_the_run_has_money() {
    let w = with_a_claude(
        "if [ -f half ]; then touch done; spend 1; else touch half; spend $most error_max_budget_usd; fi",
    );
    let tasks = json!({"t": asks("test -f done"), "free": makes("free")});
    let plan = w.plan_file("plan.yaml", "", json!({"tasks": tasks, "budget": 8, "defaults": {"agent": "claude"}}));
    w.run(&plan).exits(0).task("t", json!({"cost_usd": 5.0, "attempts": 1}));
}

/// A `claude` that reports 900 tokens and hangs, or finishes once it finds its earlier work.
fn with_a_claude_that_hangs() -> World {
    let reply = json!({"type": "assistant", "message": {"id": "m", "content": [], "usage": {"output_tokens": 900}}});
    with_a_claude(&format!(
        "echo $$ >> $P/pids; test -f half || {{ touch half; echo '{reply}'; sleep 1000; }}; touch done; spend 0"
    ))
}

fn kill_once_it_has_spent(w: &World, args: &[&str]) {
    let run = w.start(args);
    eventually("the spending to show", || w.espalier(&["status", "--json"]).json()["tasks"][0]["tokens"] == 900);
    drop(run);
    w.await_no_survivors();
}

#[test]
fn what_was_spent_before_a_kill_counts_once_against_the_task() {
    let w = with_a_claude_that_hangs();
    let task = with(asks("test -f done"), json!({"agent": "claude", "budget": {"usd": 1, "tokens": 800}}));
    let plan = w.plan("", json!({"t": task}));
    kill_once_it_has_spent(&w, &["run", &plan]);
    for _ in 0..2 {
        w.run(&plan).exits(1).task("t", json!({"reason": "budget", "tokens": 900}));
    }
    w.espalier(&["retry", "t", "--json"]).exits(0).task("t", json!({"tokens": 900, "attempts": 1}));
}

#[test]
fn what_was_spent_before_a_kill_counts_against_the_day_of_a_watch() {
    let w = with_a_claude_that_hangs();
    let keys = json!({"agent": "claude", "proof": false, "budget": {"usd": 1, "tokens": 800}});
    let workflow = crate::watch::workflow(&w, "", keys);
    crate::watch::report(&w, json!([{"id": "first"}]));
    kill_once_it_has_spent(&w, &["watch", &workflow]);
    crate::watch::report(&w, json!([{"id": "second"}]));
    crate::watch::once(&w, &workflow).exits(1).task("second", json!({"reason": "budget"}));
}

#[test]
fn a_megabyte_prompt_reaches_the_agent_or_can_be_left_unread() {
    let w = World::new();
    let prompt = format!("{}The end.", "Read this line.\n".repeat(70_000));
    let deaf = json!({"vendor": "acme", "command": "touch done"});
    let task = |agent| json!({"prompt": prompt, "oracle": "test -f done", "agent": agent});
    let plan = json!({"tasks": {"reads": task("fake"), "deaf": task("deaf")}, "agents": {"deaf": deaf}});
    w.espalier(&["run", &w.plan_file("plan.yaml", "touch done", plan), "--land"]).exits(0);
    assert!(w.probed("fake.prompt").contains(&prompt));
}

#[test]
fn a_flood_of_output_fills_neither_the_memory_nor_the_disk() {
    let megabytes = std::env::var("ESPALIER_TEST_OUTPUT_MB").map_or(150, |count| count.parse().unwrap());
    let w = World::new();
    let script = format!(
        "echo first; head -c {megabytes}000000 /dev/zero | tr '\\0' x; echo last; touch $P/printed; {UNTIL_GO}; touch done"
    );
    let mut run = w.start(&["run", &w.plan(&script, json!({"t": asks("test -f done")}))]);
    eventually("the flood to end", || w.probe.join("printed").exists());
    if cfg!(target_os = "linux") {
        let peak_kb: u32 = w.sh(&format!("grep VmHWM /proc/{}/status | tr -dc 0-9", run.0.id())).parse().unwrap();
        println!("{peak_kb} KB at most, for {megabytes} MB of output");
        assert!(peak_kb < 100_000);
    }
    write(&w.probe, &[("go", "")]);
    assert_eq!(run.code(), Some(0));
    let log = w.sh("cat .git/espalier/logs/*/*/*");
    assert!(log.len() < 10 << 20 && ["first", "bytes left out", "xlast"].iter().all(|part| log.contains(part)));
}

#[test]
fn escapes_and_invalid_utf_8_never_reach_the_terminal() {
    let w = World::new();
    let noise = r"printf 'seen\033]0;title\007\033[2J\302\233\377\r\0\n'";
    let task = json!({"prompt": "Work.", "oracle": format!("{noise}; false"), "attempts": 1});
    let plan = w.plan(&format!("{noise}; touch \"$({noise})\""), json!({"t": task}));
    let commands: [&[&str]; 6] =
        [&["run", &plan], &["status"], &["status", "--json"], &["show", "t", "--diff"], &["log", "t"], &["events"]];
    for args in commands {
        let done = w.command(ESPALIER).args(args).output().unwrap();
        let text = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
        assert!(
            text.contains("seen") && !text.contains(|c: char| c.is_control() && !c.is_whitespace()),
            "{args:?}: {text:?}"
        );
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_command_that_wants_the_terminal_is_refused_it() {
    let w = World::new();
    let task =
        json!({"run": "read a; (read b < /dev/tty) || touch refused", "oracle": "test -f refused", "attempts": 1});
    let command = format!("test -t 0 && {ESPALIER} run {}", w.plan("", json!({"t": task})));
    let mut terminal = w.command("script");
    terminal.args(["--return", "--command", &command, "/dev/null"]);
    let mut run =
        Background(terminal.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::null()).spawn().unwrap());
    assert_eq!(run.code(), Some(0));
}

#[test]
fn work_that_never_ends_is_timed_out_and_kept() {
    let w = World::new();
    let plan = w.plan("sleep 1000", json!({"t": with(asks("test -f done"), json!({"timeout": "2s", "attempts": 1}))}));
    w.run(&plan).exits(1).task("t", json!({"reason": "timeout", "cause": "work", "branch": "quarantine/t"}));
}

#[test]
fn tasks_that_run_together_get_ports_of_their_own_even_across_plans() {
    let w = World::new();
    let script = format!("echo $ESPALIER_PORT >> $P/ports; {UNTIL_GO}; touch done");
    let tasks = json!({"tasks": {"a": asks("test -f done"), "b": asks("test -f done")}});
    let plans = ["one.yaml", "two.yaml"].map(|name| w.plan_file(name, &script, tasks.clone()));
    let _runs = plans.map(|plan| w.start(&["run", &plan]));
    eventually("four agents", || w.probed("ports").lines().count() == 4);
    let mut ports: Vec<u16> = w.probed("ports").lines().map(|port| port.parse().unwrap()).collect();
    ports.sort_unstable();
    assert!(ports.windows(2).all(|pair| pair[1] - pair[0] >= 10), "{ports:?}");
}

#[test]
fn tasks_that_name_one_lock_take_turns() {
    let w = World::new();
    let script = "mkdir $P/database || exit 1; sleep 0.1; touch done; rmdir $P/database";
    let task = with(asks("test -f done"), json!({"locks": ["database"], "attempts": 1}));
    w.run(&w.plan(script, json!({"a": task, "b": task, "c": task}))).exits(0);
}
