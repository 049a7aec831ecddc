//! `clean`, `doctor`, and the bounds on the pool.

use serde_json::json;

use crate::support::*;

/// One task has landed, one is verified and one is quarantined.
fn morning() -> (World, String) {
    let w = World::new();
    let bad = with(asks("test -f done"), json!({"attempts": 1}));
    let plan = w.plan("echo x >> wrong", json!({"landed": makes("landed"), "verified": makes("verified"), "bad": bad}));
    w.espalier(&["run", &plan, "landed", "--land"]).exits(0);
    w.run(&plan).exits(1);
    (w, plan)
}

fn workspaces(w: &World) -> usize {
    w.sh("ls -d ../state/pools/*/*/work 2>/dev/null || true").lines().count()
}

#[test]
fn clean_removes_what_its_dry_run_lists_and_no_unlanded_work() {
    let (w, plan) = morning();
    let everything = || w.sh("git for-each-ref; ls -R .git/espalier/logs ../state/pools");
    let before = everything();
    let listed = w.espalier(&["clean", "--dry-run", "--json"]).exits(0).json();
    assert_eq!(everything(), before);
    assert_eq!(w.espalier(&["clean", "--json"]).exits(0).json()["removed"], listed["removed"]);
    assert_eq!(Vec::from_iter(w.branches()), ["main", "node/verified", "quarantine/bad"]);
    assert_eq!(workspaces(&w), 0);
    w.espalier(&["log", "bad"]).says("attempt 1");
    w.espalier(&["clean"]).exits(0).says("nothing to remove").says("the unlanded work of `bad`");
    w.git(&["gc", "-q", "--prune=now"]);
    w.run(&plan).task("landed", json!({"state": "landed"})).task("verified", json!({"state": "verified"}));
}

#[test]
fn clean_unlanded_discards_failed_work_for_good_and_spares_verified_work() {
    let (w, plan) = morning();
    w.espalier(&["clean", "--unlanded"]).exits(0);
    w.run(&plan).exits(1).task("bad", json!({"state": "quarantined", "branch": null}));
    assert_eq!(Vec::from_iter(w.branches()), ["main", "node/verified"]);
    w.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    w.espalier(&["show", "bad", "--diff"]).says("quarantined");
    w.espalier(&["retry", "bad"]).exits(1);
    assert_eq!(w.git(&["show", "quarantine/bad:wrong"]), "x");
}

#[test]
fn neither_clean_nor_the_pools_bound_takes_the_work_of_a_killed_run() {
    let mut w = World::new();
    w.env.insert("ESPALIER_POOL_GB".into(), "0".into());
    let script = "if [ -f half ]; then touch done; else touch half; echo $$ > $P/pids; sleep 1000; fi";
    let plan = w.plan(script, json!({"t": with(asks("test -f done"), json!({"timeout": "1m"}))}));
    let run = w.start(&["run", &plan]);
    eventually("half of the work", || !w.probed("pids").is_empty());
    drop(run);
    w.await_no_survivors();
    write(&w.root, &[("other.yaml", &json!({"tasks": {"a": makes("a")}}).to_string())]);
    w.run("../other.yaml").exits(0);
    assert_eq!(workspaces(&w), 1);
    w.espalier(&["clean"]).exits(0);
    assert_eq!(workspaces(&w), 0);
    w.run(&plan).exits(0).task("t", json!({"attempts": 1}));
}

#[test]
fn the_pool_sheds_what_is_over_its_bound_or_long_unused() {
    let mut w = World::with(&[("large", &"filler\n".repeat(150_000))]);
    w.espalier(&["run", &w.plan("", json!({"a": makes("a")})), "--land"]).exits(0);
    assert_eq!(workspaces(&w), 3);
    w.sh("touch -t 202001010000 ../state/trimmed ../state/pools/*/land-0.lock");
    w.run(&w.plan("", json!({"b": makes("b")}))).exits(0);
    assert_eq!(workspaces(&w), 2);
    w.env.insert("ESPALIER_POOL_GB".into(), "0.0015".into());
    w.run(&w.plan("", json!({"c": makes("c")}))).exits(0);
    assert_eq!(workspaces(&w), 1);
}

/// A world whose PATH holds git and a shell, but no agent CLI of this machine's.
fn without_agent_clis() -> World {
    let mut w = World::new();
    w.sh("mkdir ../bin; ln -s \"$(command -v git)\" \"$(command -v sh)\" ../bin/");
    w.env.insert("PATH".into(), w.root.join("bin").into());
    w
}

fn health(report: &Output, name: &str) -> String {
    let checks = report.json()["checks"].as_array().unwrap().clone();
    checks.iter().find(|check| check["name"] == name).unwrap()["health"].as_str().unwrap().to_owned()
}

#[test]
fn doctor_warns_of_a_missing_cli_and_fails_on_one_that_is_signed_out() {
    let w = without_agent_clis();
    let report = w.espalier(&["doctor", "--json"]).exits(0);
    assert_eq!(["repository", "claude"].map(|name| health(&report, name)), ["ok", "warning"]);
    let signed_out = "#!/bin/sh\ntest $1 = --version && echo 2.1 && exit\necho '{\"loggedIn\": false}'; exit 1\n";
    write(&w.root, &[("bin/claude", signed_out)]);
    w.espalier(&["doctor"]).exits(1).says("not signed in");
}

#[test]
fn doctor_names_each_thing_that_would_spoil_a_run() {
    let mut w = without_agent_clis();
    w.env.insert("ESPALIER_POOL_GB".into(), "5GB".into());
    w.espalier(&["doctor"]).says("ESPALIER_POOL_GB is `5GB`");
    write(&w.repo, &[("espalier.yaml", "jbos: 2\n")]);
    std::fs::remove_file(w.root.join("bin/git")).unwrap();
    let report = w.espalier(&["doctor", "--json"]).exits(1).says("jbos");
    assert_eq!(["git", "repository"].map(|name| health(&report, name)), ["problem"; 2]);
    w.env.insert("ESPALIER_HOME".into(), w.repo.join("README.md/below").into());
    let report = w.espalier(&["-C", "/", "doctor", "--json"]).exits(1);
    assert_eq!(["repository", "workspaces"].map(|name| health(&report, name)), ["warning", "problem"]);
}

#[test]
fn conversations_go_once_no_task_will_resume_them_or_they_are_old() {
    if espalier_process::sandbox_on_offer().is_none() {
        return;
    }
    let mut w = World::new();
    let claude = r#"#!/bin/sh
cat > /dev/null; touch done "$CLAUDE_CONFIG_DIR/of-$ESPALIER_TASK"
echo '{"type": "system", "session_id": "s"}'
if [ "$ESPALIER_TASK" = paused ]; then end='"error_max_budget_usd", "is_error": true'; else end='"success"'; fi
echo "{\"type\": \"result\", \"subtype\": $end}"
"#;
    write(&w.root, &[("bin/claude", claude)]);
    w.put_on_path(w.root.join("bin"));
    let task = with(asks("test -f done"), json!({"agent": "claude"}));
    w.run(&w.plan("", json!({"ended": task, "paused": task}))).exits(1);
    w.sh("mkdir -p ../state/agents/conversations/elsewhere/x; touch ../state/agents/conversations/elsewhere/x/of-another");
    let left = || w.sh("find ../state/agents -name 'of-*' | sed 's/.*of-//' | sort | xargs");
    assert_eq!(left(), "another ended paused");
    w.espalier(&["clean"]).exits(0).says("Removed conversation");
    assert_eq!(left(), "another paused");
    w.espalier(&["clean", "--unlanded"]).exits(0);
    assert_eq!(left(), "another");
    w.sh("touch -t 202001010000 ../state/trimmed ../state/agents/conversations/elsewhere/x");
    w.run(&w.plan("", json!({"a": makes("a")}))).exits(0);
    assert_eq!(left(), "");
}

#[test]
fn the_folder_of_a_worker_goes_unless_it_is_running_or_has_unsent_work() {
    let w = World::new();
    w.sh("mkdir -p ../state/workers; for name in busy idle unsent; do git clone -q . ../state/workers/$name; done
          git -C ../state/workers/unsent update-ref refs/espalier/work/cluster/t.1 HEAD");
    let busy = std::fs::File::open(w.root.join("state/workers/busy")).unwrap();
    busy.lock().unwrap();
    let left = || w.sh("ls ../state/workers | xargs");
    w.espalier(&["clean", "--dry-run"]).exits(0).says("Would remove worker");
    assert_eq!(left(), "busy idle unsent");
    w.espalier(&["clean"]).exits(0).says("work that it could not send");
    assert_eq!(left(), "busy unsent");
    w.espalier(&["clean", "--unlanded"]).exits(0);
    assert_eq!(left(), "busy");
}
