//! `run --land` is cut off, by a kill or a full disk, and the next one must finish as if it had not been.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod tracer;

use std::time::Duration;

use serde_json::json;

use crate::support::*;

/// Notes each step only once it is in the workspace, and leaves a process behind.
const AGENT: &str = "sleep 1000 & echo $$ $! >> $P/pids
    echo $$ >> $ESPALIER_TASK && echo $$ >> $P/steps-$ESPALIER_TASK";

/// One task passes, one builds on it, and one fails. None has an attempt to spare.
struct Night {
    w: World,
    plan: String,
}

impl Night {
    fn new() -> Self {
        let w = World::new();
        let tasks = json!({
            "good": asks("test -s good"),
            "next": {"needs": ["good"], "run": "cp good next", "oracle": "cmp good next"},
            "bad": asks("test -f never"),
        });
        let notify = format!("cat >> {}/notified", w.probe.display());
        let plan =
            w.plan_file("plan.yaml", AGENT, json!({"tasks": tasks, "defaults": {"attempts": 1}, "notify": notify}));
        Self { w, plan }
    }

    fn args(&self) -> [&str; 4] {
        ["run", &self.plan, "--land", "--json"]
    }

    fn refs(&self, folder: &str) -> String {
        self.w.git(&["for-each-ref", "--format=%(objectname) %(refname)", folder])
    }

    /// Checks what the cut left, runs the plan again, and checks the result.
    fn check_morning(&self) {
        let w = &self.w;
        w.await_no_survivors();
        for line in self.refs("refs/heads/node").lines() {
            w.espalier(&["verify", line.split(' ').next().unwrap()]).exits(0);
        }
        let (receipts, steps) = (self.refs("refs/espalier/receipts"), w.probed("steps-good"));

        w.espalier(&self.args())
            .exits(1)
            .task("good", json!({"state": "landed", "attempts": 1}))
            .task("next", json!({"state": "landed", "attempts": 1}))
            .task(
                "bad",
                json!({"state": "quarantined", "attempts": 1, "reason": "oracle", "branch": "quarantine/bad"}),
            );
        let now = self.refs("refs/espalier/receipts");
        assert!(receipts.lines().all(|receipt| now.contains(receipt)), "a receipt was lost or written again");
        if receipts.contains("/good") {
            assert_eq!(w.probed("steps-good"), steps, "verified work was repeated");
        }
        for (task, file) in [("good", "main:good"), ("bad", "quarantine/bad:bad")] {
            let kept = w.git(&["show", file]);
            assert!(w.probed(&format!("steps-{task}")).lines().all(|step| kept.contains(step)), "{task} lost work");
        }
        for task in ["good", "next", "bad"] {
            assert!(w.probed("notified").contains(&format!("\"id\":\"{task}\"")), "nobody was told of {task}");
        }
        let state = w.sh("git fsck --strict --no-dangling 2>&1; git status --porcelain; find .git -name '*.lock'
            git rev-list --count main; git ls-tree --name-only main");
        assert_eq!(state, "3\nREADME.md\ngood\nnext");
    }
}

#[test]
fn a_kill_at_a_random_instant_costs_nothing() {
    let kills = std::env::var("ESPALIER_TEST_KILLS").map_or(6, |count| count.parse().unwrap());
    let (mut span, mut random, mut done) = (Duration::from_millis(300), fastrand::Rng::with_seed(4), 0);
    while done < kills {
        let night = Night::new();
        // Recovery is cut off too, in half of the nights.
        for round in 0..random.usize(1..=2) {
            let mut run = night.w.start(&night.args());
            let delay = span.mul_f64(random.f64());
            println!("kill {done}, after {delay:?}");
            std::thread::sleep(delay);
            run.signal(rustix::process::Signal::KILL);
            let was_cut_off = run.code().is_none();
            done += usize::from(was_cut_off);
            // The span follows the length of a whole run, which changes with the machine's load.
            if round == 0 {
                span = if was_cut_off { span.mul_f64(1.1) } else { delay };
            }
        }
        night.check_morning();
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_kill_at_each_durable_write_costs_nothing() {
    for number in 0.. {
        println!("kill before write {number}");
        let night = Night::new();
        let mut command = night.w.command(ESPALIER);
        command.args(night.args()).stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null());
        if !tracer::kill_at_write(&mut command, number) {
            assert!(number > 50 && night.w.repo.join("next").exists(), "the tracer did not see a whole run");
            break;
        }
        night.check_morning();
    }
}

/// True in a copy of the test `name` whose temporary folder is a disk of 24 MB. The original waits for it.
fn is_on_a_small_disk(name: &str) -> bool {
    if std::env::var_os("ESPALIER_TEST_SMALL_DISK").is_some() {
        return true;
    }
    let disk = tempfile::tempdir().unwrap();
    let mut copy = std::process::Command::new("unshare");
    copy.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs -o size=24m small "$TMPDIR" && exec "$@""#,
        "-",
    ]);
    copy.arg(std::env::current_exe().unwrap()).args(["--ignored", name]);
    Output::of(copy.env("TMPDIR", disk.path()).env("ESPALIER_TEST_SMALL_DISK", "1")).exits(0).says("1 passed");
    false
}

fn fill_disk(w: &World, free_kb: usize) {
    w.sh(&format!("cat /dev/zero > ../ballast 2>/dev/null || truncate -s -{free_kb}K ../ballast"));
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_disk_that_fills_at_any_point_costs_nothing() {
    if !is_on_a_small_disk("a_disk_that_fills_at_any_point") {
        return;
    }
    let step = std::env::var("ESPALIER_TEST_DISK_STEP_KB").map_or(60, |step| step.parse().unwrap());
    for free_kb in (0..).step_by(step) {
        let night = Night::new();
        fill_disk(&night.w, free_kb);
        let cramped = night.w.espalier(&night.args()).exits(1);
        println!("with {free_kb} KB free:\n{}", cramped.err);
        write(&night.w.root, &[("ballast", "")]);
        let has_finished = night.w.repo.join("next").exists();
        if !has_finished {
            cramped.says("free some disk space");
        }
        night.check_morning();
        if has_finished {
            break;
        }
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_gate_that_fails_in_silence_on_a_full_disk_spends_no_attempt() {
    if !is_on_a_small_disk("a_gate_that_fails_in_silence") {
        return;
    }
    let w = World::new();
    let oracle = "test -f done && head -c 5000000 /dev/zero > big 2>/dev/null && rm big";
    let plan = w.plan("touch done", json!({"t": with(asks(oracle), json!({"attempts": 1}))}));
    fill_disk(&w, 4000);
    w.run(&plan).exits(1).task("t", json!({"state": "blocked", "cause": "system", "attempts": 0}));
    write(&w.root, &[("ballast", "")]);
    w.run(&plan).exits(0).task("t", json!({"attempts": 1}));
    assert_eq!(w.starts(), 1);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn clean_makes_room_on_a_full_disk() {
    if !is_on_a_small_disk("clean_makes_room") {
        return;
    }
    let w = World::with(&[("large", &"filler\n".repeat(200_000))]);
    w.run(&w.plan("", json!({"a": makes("a")}))).exits(0);
    fill_disk(&w, 0);
    w.espalier(&["clean"]).exits(0).says("Removed workspace");
    w.espalier(&["land"]).exits(0);
}
