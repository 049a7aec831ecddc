//! A plan goes in, and verified branches come out.

use serde_json::json;

use crate::support::*;

#[test]
fn the_demo_lands_what_passes_and_its_advice_finishes_the_plan() {
    let w = World::empty();
    let dir = w.root.join("demo").display().to_string();
    w.espalier(&["demo", &dir, "--json"])
        .exits(0)
        .task("words", json!({"state": "landed", "attempts": 2}))
        .task("median", json!({"state": "quarantined", "reason": "tamper"}))
        .task("summary", json!({"state": "waiting"}));
    w.espalier(&["-C", &dir, "retry", "median", "--note", "Fix median() itself."]).exits(0);
    w.espalier(&["-C", &dir, "run", "plan.yaml", "--land"]).exits(0);
    w.espalier(&["demo", &dir]).exits(2).says("is not empty");
}

#[test]
fn dependents_build_on_their_needs_and_the_checkout_is_untouched() {
    let w = World::new();
    write(&w.repo, &[("scratch", "mine")]);
    let both = json!({"needs": ["a", "b"], "run": "cat a b > c", "oracle": "test -s c"});
    let plan = w.plan("", json!({"a": makes("a"), "b": makes("b"), "c": both}));
    w.run(&plan).exits(0).task("c", json!({"state": "verified", "branch": "node/c", "attempts": 1}));
    assert_eq!(w.git(&["show", "node/c:c"]), "a\nb");
    assert_eq!(w.files("main").len(), 1);
    assert_eq!(w.git(&["status", "--porcelain"]), "?? scratch");
}

#[test]
fn in_a_random_graph_each_task_has_the_work_of_its_ancestors_and_no_other() {
    let (w, mut random) = (World::new(), fastrand::Rng::with_seed(7));
    let (mut tasks, mut made) = (json!({}), Vec::<std::collections::BTreeSet<String>>::new());
    for round in 0..2 {
        // The second half builds on work from an older tip too.
        w.commit(&[("tip", &round.to_string())]);
        for at in made.len()..made.len() + 20 {
            let needs = random.choose_multiple(at.saturating_sub(8)..at, at % 4);
            let mut files = w.files("main");
            files.extend(needs.iter().flat_map(|need| made[*need].clone()).chain([format!("t{at}")]));
            made.push(files);
            let needs = Vec::from_iter(needs.iter().map(|need| format!("t{need}")));
            tasks[format!("t{at}")] = with(makes(&format!("t{at}")), json!({"needs": needs}));
        }
        w.run(&w.plan("", tasks.clone())).exits(0);
    }
    for (at, files) in made.iter().enumerate() {
        assert_eq!(&w.files(&format!("node/t{at}")), files, "t{at}");
        assert_eq!(w.git(&["show", &format!("node/t{at}:tip")]), (at / 20).to_string());
    }
}

#[test]
fn a_retry_continues_from_the_failed_tree_and_is_told_why() {
    let w = World::new();
    let plan = w.plan("echo step >> steps", json!({"t": asks("echo two are wanted; test $(wc -l < steps) = 2")}));
    w.run(&plan).exits(0).task("t", json!({"attempts": 2}));
    assert!(w.probed("fake.prompt").contains("The oracle fails"));
    assert_eq!(w.git(&["rev-list", "--count", "main..node/t"]), "1");
}

#[test]
fn a_failed_task_is_quarantined_and_its_dependent_waits() {
    let w = World::new();
    let below = with(makes("below"), json!({"needs": ["bad"]}));
    let plan = w.plan("echo x >> wrong", json!({"bad": asks("test -f done"), "below": below, "aside": makes("aside")}));
    w.run(&plan)
        .exits(1)
        .task("bad", json!({"state": "quarantined", "attempts": 3, "cause": "work", "reason": "oracle"}))
        .task("below", json!({"state": "waiting", "next": "espalier show bad"}));
    assert_eq!(Vec::from_iter(w.branches()), ["main", "node/aside", "quarantine/bad"]);
    w.run(&plan).exits(1);
    assert_eq!(w.starts(), 3);
}

#[test]
fn a_second_conductor_of_one_plan_exits_3() {
    let w = World::new();
    let plan = w.plan(&format!("{UNTIL_GO}; touch done"), json!({"t": asks("test -f done")}));
    let mut first = w.start(&["run", &plan]);
    eventually("the agent to start", || w.starts() == 1);
    w.run(&plan).exits(3).says("already running");
    write(&w.probe, &[("go", "")]);
    assert!(first.0.wait().unwrap().success());
}

#[test]
fn commits_are_made_without_a_git_identity() {
    let w = World::new();
    std::fs::remove_file(w.home.join(".gitconfig")).unwrap();
    w.espalier(&["run", &w.plan("", json!({"a": makes("a")})), "--land"]).exits(0);
    assert!(w.repo.join("a").exists());
}

#[test]
fn only_what_changed_runs_again_and_an_earlier_diff_is_tried_before_any_agent() {
    let w = World::new();
    let plan = |first: &str, oracle: &str| {
        let a = json!({"run": format!("echo {first} > a; echo a >> {}/ran", w.probe.display()), "oracle": "test -f a"});
        w.plan("echo $$ > b", json!({"a": a, "b": with(asks(oracle), json!({"needs": "a"})), "c": makes("c")}))
    };
    let untouched = w.run(&plan("one", "test -f b")).exits(0).entry("c");
    w.commit(&[("unrelated", "")]);
    w.run(&plan("one", "test -s b")).exits(0);
    assert_eq!((w.probed("ran").as_str(), w.starts()), ("a\n", 1));
    assert_eq!(w.run(&plan("two", "test -s b")).exits(0).entry("c"), untouched);
    assert_eq!((w.git(&["show", "node/b:a"]).as_str(), w.starts()), ("two", 1));
}

#[test]
fn an_oracle_that_cannot_tell_done_from_not_done_costs_no_agent_run() {
    let w = World::new();
    let plan = w.plan("touch x", json!({"holds": asks("true"), "red": asks(json!({"keeps": "false"}))}));
    w.espalier(&["check", &plan, "--baseline"]).exits(1).says("2 tasks would be blocked");
    w.run(&plan)
        .exits(1)
        .task("holds", json!({"state": "blocked", "cause": "plan", "reason": "oracle_holds", "attempts": 0}))
        .task("red", json!({"state": "blocked", "cause": "plan"}));
    assert_eq!(w.starts(), 0);
}

#[test]
fn the_longest_path_starts_first_and_a_lock_is_held_by_one() {
    let w = World::new();
    let task = |keys| with(asks("test -f $ESPALIER_TASK"), with(json!({"locks": "db"}), keys));
    let tasks =
        json!({"a-alone": task(json!({})), "b-first": task(json!({})), "c-second": task(json!({"needs": "b-first"}))});
    let plan = w.plan("mkdir $P/inside || touch $P/overlap; touch $ESPALIER_TASK; rmdir $P/inside", tasks);
    w.run(&plan).exits(0);
    assert_eq!((w.probed("fake").as_str(), w.probe.join("overlap").exists()), ("b-first\na-alone\nc-second\n", false));
}

#[test]
fn needs_that_conflict_go_to_an_agent_and_block_a_command() {
    let w = World::with(&[("list", "")]);
    let side = |word: &str| json!({"run": format!("echo {word} > list"), "oracle": format!("grep -qx {word} list")});
    let needs = json!({"needs": ["left", "right"]});
    let tasks = json!({"left": side("left"), "right": side("right"), "join": needs, "both": with(asks("test -f done"), needs.clone())});
    let plan = w.plan(r"touch done; test $ESPALIER_ATTEMPT = 1 || printf 'left\nright\n' > list", tasks);
    w.run(&plan)
        .task("join", json!({"state": "blocked", "reason": "conflict"}))
        .task("both", json!({"state": "verified", "attempts": 2}));
    assert!(w.probed("fake.prompt").contains("Conflict markers are left in list"));
    w.espalier(&["land", &plan, "both"]).exits(0);
    assert_eq!(w.git(&["show", "main:list"]), "left\nright");
}

#[test]
fn do_runs_one_task_in_a_project_with_no_commit() {
    let w = World::empty();
    let settings = json!({"agents": {"weak": w.agent("weak", "a", "touch no"), "strong": w.agent("strong", "a", "echo $ESPALIER_MODEL > yes")}});
    write(&w.repo, &[("espalier.yaml", &settings.to_string())]);
    w.espalier(&[
        "do",
        "Say yes.",
        "--oracle",
        "test -f yes",
        "--agent",
        "weak",
        "--agent",
        "strong:large",
        "--land",
        "--json",
    ])
    .exits(0)
    .task("say-yes", json!({"state": "landed", "attempts": 2}));
    assert_eq!(
        (w.git(&["show", "main:yes"]).as_str(), w.git(&["rev-list", "--count", "main"]).as_str()),
        ("large", "1")
    );
}

#[test]
fn work_that_changes_nothing_is_quoted() {
    let w = World::new();
    let tasks =
        json!({"agent": asks("test -f done"), "command": {"run": "echo Up to date.", "oracle": "test -f done"}});
    let run = w.run(&w.plan("echo The module is not in this repository.", tasks)).exits(1);
    for (id, said) in [("agent", "The module is not in this repository."), ("command", "Up to date.")] {
        let entry = run.entry(id);
        assert!(entry["reason"] == "no_change" && entry["message"].as_str().unwrap().ends_with(said), "{entry}");
    }
}

#[test]
fn a_baseline_shows_what_each_oracle_printed() {
    let w = World::new();
    let task = |oracle: &str| asks(format!("printf '%s-%s\\n' {oracle}"));
    let tasks = json!({"slip": task("no such; false"), "holds": task("all passed")});
    w.espalier(&["check", &w.plan("", tasks), "--baseline"]).exits(1).says("no-such").says("all-passed");
}
