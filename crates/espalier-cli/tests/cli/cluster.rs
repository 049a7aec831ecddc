//! A real Temporal server, a bare git remote and real workers, all on loopback.

use std::net::TcpListener;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::*;

struct Farm<'w> {
    w: &'w World,
    address: String,
    via: String,
    server: Option<Background>,
}

impl<'w> Farm<'w> {
    fn new(w: &'w World) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let via = w.root.join("via.git").display().to_string();
        w.git(&["init", "-q", "--bare", &via]);
        let mut farm = Self { w, address, via, server: None };
        farm.restart_server();
        farm
    }

    fn restart_server(&mut self) {
        self.server = None;
        let mut server = self.w.command("temporal");
        server.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--db-filename", "../temporal.db"]);
        server.args(["--port", self.address.rsplit(':').next().unwrap()]);
        self.server = Some(Background(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()));
        eventually("the server", || self.temporal(&["workflow", "list"]).code == Some(0));
    }

    fn temporal(&self, args: &[&str]) -> Output {
        Output::of(self.w.command("temporal").args(args).args(["--address", &self.address]))
    }

    fn with<'a>(&'a self, args: &[&'a str]) -> Vec<&'a str> {
        [args, &["--cluster", &self.address, "--via", &self.via]].concat()
    }

    /// Its agents see its name as `$WORKER`, if their plan passes that on.
    fn worker(&self, name: &str, more: &[&str]) -> Background {
        let mut worker = self.w.command(ESPALIER);
        worker.args(self.with(&["worker"])).args(more).env("WORKER", name).env("ESPALIER_HOME", self.w.root.join(name));
        Background(worker.current_dir(&self.w.home).stderr(Stdio::null()).spawn().unwrap())
    }

    fn events(&self, kind: &str) -> Vec<Value> {
        let all = self.w.espalier(&["events"]).out;
        all.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|it| it["event"] == kind).collect()
    }
}

fn signal(process: &Background, signal: Signal) {
    kill_process(Pid::from_child(&process.0), signal).unwrap();
}

fn is_alive(pid: &str) -> bool {
    std::path::Path::new("/proc").join(pid.trim()).exists()
}

/// Three tasks each keep a worker until the test lets them go, and the rest are layered on them.
fn thirty_tasks(w: &World) -> String {
    let task = |number: usize| {
        let needs: Vec<_> = [3, 5].iter().filter_map(|back| Some(format!("t{}", number.checked_sub(*back)?))).collect();
        (format!("t{number}"), with(asks("test -f $ESPALIER_TASK"), json!({"needs": needs, "env": ["WORKER"]})))
    };
    let script = format!(
        "test ! -f half-$ESPALIER_TASK || echo $ESPALIER_TASK >> $P/continued
         echo begun > half-$ESPALIER_TASK; echo \"$ESPALIER_TASK $$\" > $P/on-$WORKER; {UNTIL_GO}
         ls t* 2> /dev/null | grep -vx $ESPALIER_TASK > $TMPDIR/list; mv $TMPDIR/list $ESPALIER_TASK"
    );
    w.plan(&script, (0..30).map(task).collect())
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_plan_survives_the_loss_of_each_part_and_gives_the_same_trees() {
    let (w, local) = (World::new(), World::new());
    let mut farm = Farm::new(&w);
    let plan = thirty_tasks(&w);
    let [killed, frozen, _steady] = ["killed", "frozen", "steady"].map(|name| farm.worker(name, &[]));
    let conductor = w.start(&farm.with(&["run", &plan]));
    let kept = || w.git(&["for-each-ref", "refs/espalier/work"]).lines().count();
    eventually("work in progress to arrive from all three", || kept() >= 3);

    drop(conductor);
    let began = farm.events("run_started").len();
    let mut conductor = w.start(&farm.with(&["run", &plan]));
    eventually("the next conductor", || {
        if conductor.0.try_wait().unwrap().is_some() {
            conductor = w.start(&farm.with(&["run", &plan]));
        }
        farm.events("run_started").len() > began
    });
    let [on_killed, on_frozen] =
        ["on-killed", "on-frozen"].map(|name| w.probed(name).split(' ').map(str::to_owned).collect::<Vec<_>>());
    drop(killed);
    signal(&frozen, Signal::STOP);
    let losses = || farm.events("attempt").iter().filter(|it| it["attempt"]["reason"] == "worker_lost").count();
    eventually("both losses to be noticed", || losses() >= 2);
    assert_eq!(w.starts(), 3, "the restarted conductor took up the attempts that were running");
    signal(&frozen, Signal::CONT);
    eventually("both agents to be stopped", || !is_alive(&on_killed[1]) && !is_alive(&on_frozen[1]));

    write(&w.probe, &[("go", "")]);
    eventually("some progress", || w.branches().len() > 8);
    farm.restart_server();
    assert!(conductor.0.wait().unwrap().success());

    write(&local.probe, &[("go", "")]);
    local.run(&thirty_tasks(&local)).exits(0);
    let report = w.espalier(&["status", "--json"]).exits(0);
    for id in (0..30).map(|number| format!("t{number}")) {
        let tree = format!("node/{id}^{{tree}}");
        assert_eq!(
            (w.git(&["rev-parse", &tree]), &report.entry(&id)["attempts"]),
            (local.git(&["rev-parse", &tree]), &json!(1))
        );
    }
    assert_eq!(farm.events("attempt").iter().filter(|it| it["attempt"]["verified"] == true).count(), 30);
    assert!([&on_killed[0], &on_frozen[0]].iter().all(|id| w.probed("continued").lines().any(|line| line == *id)));
    w.espalier(&["land"]).exits(0);
    assert_eq!(w.git(&["-C", &farm.via, "for-each-ref", "refs/espalier/cluster/attempts"]), "");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn tasks_go_where_they_can_and_the_server_learns_nothing_of_them() {
    let w = World::new();
    let farm = Farm::new(&w);
    let _workers = [farm.worker("plain", &["--jobs", "2"]), farm.worker("fast", &["--kind", "gpu"])];
    write(&w.root, &[("hidden/test.sh", "true")]);
    let task = |keys| with(json!({"prompt": "A private prompt.", "oracle": "test -f done", "env": ["WORKER"]}), keys);
    let tasks = json!({
        "any": task(json!({"proof": true, "misfire": "None."})),
        "gpu": task(json!({"worker": "gpu"})),
        "held-out": task(json!({"holdout": {"dir": w.root.join("hidden"), "run": "sh test.sh"}})),
        "secret": task(json!({"env": {"API_TOKEN": "a-private-token"}})),
        "wrong": task(json!({"oracle": "test -f other", "attempts": 2})),
    });
    let script = "echo \"a private log\"; echo on $WORKER > done; test $ESPALIER_TASK != any || { espalier proof run --conditions x
                  espalier proof break --conditions x -- test -s done; espalier proof verdict --unchecked Speed.; }";
    let plan = w.plan(script, tasks);
    w.espalier(&farm.with(&["run", &plan, "--json"]))
        .says("`held-out` runs on this machine, as its holdout is here")
        .task(
            "wrong",
            json!({"state": "quarantined", "attempts": 2, "reason": "oracle", "branch": "quarantine/wrong"}),
        );
    let places = ["any", "gpu", "held-out", "secret"].map(|id| w.git(&["show", &format!("node/{id}:done")]));
    assert_eq!(places, ["on plain", "on fast", "on", "on"]);
    w.espalier(&["log", "any"]).says("a private log").says("── verified");
    w.espalier(&["show", "any"]).says("The builder did not check: Speed.");
    assert!(farm.events("rung").iter().any(|it| it["task"] == "gpu" && it["rung"] == "oracle"));

    let workflows = farm.temporal(&["workflow", "list", "--output", "json"]).exits(0).json();
    for workflow in workflows.as_array().unwrap() {
        let history = farm.temporal(&[
            "workflow",
            "show",
            "--detailed",
            "-w",
            workflow["execution"]["workflowId"].as_str().unwrap(),
        ]);
        assert!(history.out.contains("refs/espalier/cluster") && !history.out.contains("private"), "{history}");
    }
    assert!(!workflows.as_array().unwrap().is_empty());
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_worker_stops_its_agent_when_cancelled_or_cut_off() {
    let w = World::new();
    let mut farm = Farm::new(&w);
    let _worker = farm.worker("only", &["--jobs", "2"]);
    let tasks = json!({"cancelled": asks("test -f done"), "cut-off": asks("test -f done")});
    let plan = w.plan("touch half; echo $$ > $P/pid-$ESPALIER_TASK; exec sleep 1000", tasks);
    let _conductor = w.start(&farm.with(&["run", &plan]));
    eventually("both agents", || ["pid-cancelled", "pid-cut-off"].iter().all(|name| !w.probed(name).is_empty()));
    w.espalier(&["cancel", "cancelled"]).exits(0);
    assert!(!is_alive(&w.probed("pid-cancelled")) && w.files("quarantine/cancelled").contains("half"));
    farm.server = None;
    eventually("the other agent to be stopped", || !is_alive(&w.probed("pid-cut-off")));
    w.espalier(&farm.with(&["worker"])).exits(2).says("cannot use the Temporal server");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_watch_uses_workers_and_drains_them() {
    let w = World::new();
    let farm = Farm::new(&w);
    let _worker = farm.worker("only", &[]);
    let script = format!("{UNTIL_GO}; grep -o 'rev-.' $ESPALIER_ITEM > done; echo $WORKER >> done");
    let path = crate::watch::workflow(&w, &script, json!({"env": ["WORKER"]}));
    crate::watch::report(&w, json!([{"id": "a", "version": "rev-1"}]));
    let _watch = w.start(&farm.with(&["watch", &path]));
    eventually("the agent", || w.starts() == 1);
    crate::watch::report(&w, json!([{"id": "a", "version": "rev-2"}]));
    eventually("the signal", || w.git(&["-C", &farm.via, "for-each-ref"]).contains("-drain"));
    write(&w.probe, &[("go", "")]);
    eventually("the new version", || w.branches().contains("node/a"));
    assert_eq!(w.git(&["show", "node/a:done"]), "rev-2\nonly");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_task_that_waits_for_room_at_home_can_be_cancelled() {
    let w = World::with(&[(".gitignore", "local\n")]);
    write(&w.repo, &[("local", "")]);
    let farm = Farm::new(&w);
    let tasks = (0..5).map(|n| (format!("t{n}"), with(asks("test -f done"), json!({"copy": ["local"]})))).collect();
    let _conductor = w.start(&farm.with(&["run", &w.plan(UNTIL_GO, tasks)]));
    eventually("four agents", || w.starts() == 4);
    let fifth = (0..5).map(|n| format!("t{n}")).find(|id| !w.probed("fake").contains(id)).unwrap();
    assert_eq!(w.start(&["cancel", &fifth]).code(), Some(0));
    assert_eq!(w.starts(), 4);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn spending_on_a_worker_counts_once_across_conductors_and_its_folder_can_be_cleaned() {
    let mut w = World::new();
    let reply = json!({"type": "assistant", "message": {"id": "m", "content": [], "usage": {"output_tokens": 900}}});
    let result = json!({"type": "result", "subtype": "success", "usage": {"output_tokens": 1000}});
    let claude =
        format!("#!/bin/sh\nP={}; cat > /dev/null; echo '{reply}'; {UNTIL_GO}; echo '{result}'\n", w.probe.display());
    write(&w.root, &[("bin/claude", &claude)]);
    w.put_on_path(w.root.join("bin"));
    let farm = Farm::new(&w);
    let mut worker = farm.worker("only", &[]);
    let plan = w.plan("", json!({"t": with(asks("test -f done"), json!({"agent": "claude", "attempts": 1}))}));
    let conductor = w.start(&farm.with(&["run", &plan]));
    eventually("the spending to show", || w.espalier(&["status", "--json"]).json()["tasks"][0]["tokens"] == 900);
    drop(conductor);
    write(&w.probe, &[("go", "")]);
    w.espalier(&farm.with(&["run", &plan, "--json"])).task("t", json!({"reason": "no_change", "tokens": 1000}));

    signal(&worker, Signal::INT);
    worker.code();
    Output::of(w.command(ESPALIER).arg("clean").env("ESPALIER_HOME", w.root.join("only"))).exits(0);
    assert_eq!(w.sh("find ../only/workers ../only/pools -mindepth 1"), "");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn the_next_conductor_calls_off_an_attempt_whose_task_has_gone() {
    let w = World::new();
    let farm = Farm::new(&w);
    let _worker = farm.worker("only", &[]);
    let script = "echo $$ > $P/pids; exec sleep 1000";
    let conductor = w.start(&farm.with(&["run", &w.plan(script, json!({"dropped": asks("test -f done")}))]));
    eventually("the agent", || !w.probed("pids").is_empty());
    drop(conductor);
    let mut next = w.start(&farm.with(&["run", &w.plan(script, json!({"other": makes("other")}))]));
    w.await_no_survivors();
    assert_eq!(next.code(), Some(0));
    assert!(!w.git(&["-C", &farm.via, "for-each-ref"]).contains("attempts"));
}
