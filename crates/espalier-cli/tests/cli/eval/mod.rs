//! `eval` and `stats`.

mod history;
mod stats;
mod trials;

use serde_json::{Value, json};

use crate::support::*;

/// An agent that does the work only if its prompt says `please`.
const IF_ASKED_NICELY: &str = "if grep -q please $P/fake.prompt; then touch done; else touch other; fi";
const NICE_AND_PLAIN: [(&str, &str); 2] = [("nice.yaml", "after: please"), ("plain.yaml", "")];

fn tasks(count: usize) -> Value {
    (1..=count).map(|n| (format!("t{n}"), with(asks("test -f done"), json!({"attempts": 1})))).collect()
}

/// One job at a time, as the agent's probe files are shared.
fn arguments(w: &World, plan: &str, variants: &[(&str, &str)], more: &[&str]) -> Vec<String> {
    write(&w.root, variants);
    let files = variants.iter().flat_map(|(name, _)| ["--variant".to_owned(), w.root.join(name).display().to_string()]);
    let usual = ["eval", plan, "--json", "--jobs", "1"];
    usual.iter().chain(more).map(ToString::to_string).chain(files).collect()
}

fn eval(w: &World, plan: &str, variants: &[(&str, &str)], more: &[&str]) -> Output {
    Output::of(w.command(ESPALIER).args(arguments(w, plan, variants, more)))
}

/// Each variant's passes and trials.
fn scores(output: &Output) -> Value {
    let score = |it: &Value| (it["name"].as_str().unwrap().to_owned(), json!([it["passed"], it["trials"]]));
    output.json()["variants"].as_array().unwrap().iter().map(score).collect()
}

#[test]
fn the_example_prints_what_the_manual_shows() {
    let (w, root) = (World::empty(), concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    Output::of(w.command("cp").args(["-R", &format!("{root}/examples/compare-prompts/."), "."])).exits(0);
    w.commit(&[]);
    let shown = w.espalier(&["eval", "plan.yaml", "--variant", "plain.yaml", "careful.yaml", "--trials", "3"]).exits(0);
    let manual = std::fs::read_to_string(format!("{root}/docs/eval.md")).unwrap();
    for line in shown.out.lines() {
        // The table's last column is a time.
        let steady = if line.contains("% to ") { line.rsplit_once(" - ").unwrap().0 } else { line };
        assert!(manual.contains(steady), "the manual lacks {steady:?} of\n{}", shown.out);
    }
    shown.says("careful is better than plain.");
}

#[test]
fn trials_take_turns_and_are_never_taken_for_the_plans_work() {
    let w = World::new();
    let notify = format!("cat >> {}/notified", w.probe.display());
    let plan = w.plan_file("plan.yaml", IF_ASKED_NICELY, json!({"tasks": tasks(6), "notify": notify}));
    let done = eval(&w, &plan, &NICE_AND_PLAIN, &["--trials", "1"]).exits(0).says("may spend at most $100.00");
    assert_eq!(scores(&done), json!({"nice": [6, 6], "plain": [0, 6]}));
    let report = done.json();
    assert_eq!(report["winner"], "nice");
    assert_eq!(report["variants"][0]["first_attempt"], 6);
    assert_eq!(report["variants"][1]["failures"], json!({"work": {"oracle": 6}}));
    let started: Vec<_> =
        done.err.lines().filter_map(|line| line.trim().strip_prefix("started ")?.split('@').next()).collect();
    assert_eq!(started[..4], ["t1/nice/1", "t1/plain/1", "t2/plain/1", "t2/nice/1"]);
    assert!(w.probed("fake").starts_with("t1\nt1\nt2\n"));

    assert_eq!((w.branches().len(), w.probed("notified")), (1, String::new()));
    assert_eq!(w.espalier(&["status", "--json"]).json()["tasks"], json!([]));
    w.espalier(&["status", &plan, "--json"]).task("t1", json!({"state": "ready", "attempts": 0}));
    assert_eq!(w.espalier(&["stats", "--json"]).json(), json!({"agents": []}));
    w.espalier(&["land"]).exits(2);
    w.espalier(&["land", &plan]).exits(1);
    assert!(!w.files("main").contains("done"));
    w.espalier(&["verify", report["trials"][0]["commit"].as_str().unwrap()]).exits(1);
    eval(&w, &plan, &NICE_AND_PLAIN, &["--from-history"]).exits(2).says("no task with a `prompt`");
    let [passed, failed] = [0, 1].map(|at| report["trials"][at]["id"].as_str().unwrap());
    w.espalier(&["retry", failed]).exits(2);
    w.espalier(&["log", failed]).exits(0).says("test -f done");
    w.espalier(&["show", passed, "--diff"]).says("b/done");
    w.espalier(&["run", &plan, "t1"]).exits(1);

    w.espalier(&["clean"]).exits(0).says("which `--unlanded` removes");
    w.espalier(&["clean", "--unlanded"]).exits(0).says("Removed experiment");
    assert_eq!(w.git(&["for-each-ref", "refs/espalier"]), "");
    assert_eq!(w.repo.join(".git/espalier/pasts").read_dir().unwrap().count(), 0);
}

#[test]
fn a_variant_cannot_change_a_gate_and_every_mistake_is_explained() {
    let w = World::new();
    let agents = json!({"other": w.agent("other", "rival", "")});
    let plan = json!({"tasks": tasks(1), "agents": agents, "defaults": {"audit": "other"}});
    let plan = w.plan_file("plan.yaml", "touch done", plan);
    for (text, why) in [
        ("oracle: 'true'", "cannot set `oracle`"),
        ("audit: false", "cannot set `audit`"),
        ("timeout: 1h", "cannot set `timeout`"),
        ("prompt: Hi", "`before` and `after`"),
        ("atempts: 2", "did you mean `attempts`?"),
        ("agent: nobody", "there is no agent `nobody`"),
        ("agent: other", "cannot audit"),
        ("Just text.", "must be a map"),
    ] {
        eval(&w, &plan, &[("v.yaml", text)], &[]).exits(2).says(why);
    }
    eval(&w, &plan, &[("v.yaml", ""), ("again/v.yml", "")], &[]).exits(2).says("two variants are called `v`");
    eval(&w, &plan, &[("v.yaml", "")], &["--task", "t2"]).exits(2).says("did you mean `t1`?");
    w.espalier(&["eval", &plan, "--variant", "lost.yaml"]).exits(2).says("there is no file lost.yaml");

    let saved = [("v.1.yaml", "\u{feff}attempts: 2\r\n\r\n")];
    let outlook = eval(&w, &plan, &saved, &["--dry-run"]).exits(0).json();
    assert_eq!((&outlook["variants"], &outlook["most_spent"]["usd"]), (&json!(["v.1"]), &json!(30.0)));
    assert_eq!((w.starts(), w.git(&["for-each-ref", "refs/espalier"])), (0, String::new()));
}
