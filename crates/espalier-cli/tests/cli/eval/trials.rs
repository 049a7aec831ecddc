//! What each trial starts from, what counts, and how an experiment goes on.

use serde_json::json;

use super::*;

const PLAIN: [(&str, &str); 1] = [("plain.yaml", "")];

#[test]
fn a_trial_keeps_its_own_earlier_attempt_and_sees_nothing_of_another_trial() {
    let w = World::with(&[(".gitignore", "build/\n")]);
    let script = "echo $ESPALIER_TRIAL.$ESPALIER_ATTEMPT $(ls) >> $P/seen; mkdir -p build; touch build/hint
        if [ $ESPALIER_ATTEMPT = 1 ]; then
            git cat-file --batch-all-objects --batch | grep -a 'draft of' >> $P/objects
            echo draft of $ESPALIER_TRIAL > draft
        else git commit -qam Draft && git show HEAD:draft && touch done; fi";
    let done = eval(&w, &w.plan(script, tasks(1)), &[("twice.yaml", "attempts: 2")], &["--trials", "2"]).exits(0);
    assert_eq!(scores(&done), json!({"twice": [2, 2]}));
    assert_eq!(done.json()["variants"][0]["first_attempt"], 0);
    assert_eq!((&*w.probed("seen"), &*w.probed("objects")), ("1.1\n1.2 draft\n2.1\n2.2 draft\n", ""));
}

#[test]
fn a_case_starts_from_its_verified_needs_and_must_keep_their_oracles() {
    let w = World::new();
    let script = "test -f first && touch done; grep -q tidy $P/fake.prompt && rm first; true";
    let second = with(asks("test -f done"), json!({"needs": ["first"], "attempts": 1}));
    let plan = w.plan(script, json!({"first": makes("first"), "second": second, "idle": asks("test -f README.md")}));
    let variants = [("plain.yaml", ""), ("tidy.yaml", "before: Be tidy.")];
    let early = eval(&w, &plan, &variants, &["--trials", "1"]).exits(1).says("needs `first`").says("already holds");
    assert_eq!((&early.json()["cases"], w.starts()), (&json!(0), 0));

    w.espalier(&["run", &plan, "first"]).exits(0);
    let done = eval(&w, &plan, &variants, &["--trials", "1"]).exits(0).says("The oracle of `first`");
    assert_eq!(scores(&done), json!({"plain": [1, 1], "tidy": [0, 1]}));
    assert_eq!(done.json()["trials"][0]["base"], w.git(&["rev-parse", "node/first"]));
    assert_eq!(done.json()["left_out"][0]["case"], "idle");
}

#[test]
fn what_is_not_the_works_fault_is_run_again_and_never_counted() {
    let w = World::new();
    let script = "case $ESPALIER_TASK/$(grep -c $ESPALIER_TASK $P/fake) in
        t1/1) exit 75 ;;
        t2/1 | t3/*) date +%N > BLOCKED.md ;;
        *) touch done ;;
    esac";
    let plan = w.plan(script, tasks(3));
    let done = eval(&w, &plan, &PLAIN, &["--trials", "1"]).exits(0);
    assert_eq!(scores(&done), json!({"plain": [2, 2]}));
    let figures = &done.json()["variants"][0];
    assert_eq!(figures["failures"], json!({"plan": {"agent_blocked": 4}, "provider": {"unavailable": 1}}));
    assert_eq!((&figures["first_attempt"], &figures["withdrawn"]), (&json!(2), &json!(1)));

    eval(&w, &plan, &PLAIN, &["--trials", "1"]).exits(0);
    assert_eq!(w.starts(), 7);
}

#[test]
fn it_continues_on_the_same_base_after_a_stop_or_a_kill() {
    let w = World::new();
    let script = format!("echo $ESPALIER_BASE >> $P/bases; [ $ESPALIER_TASK = t2 ] && {{ {UNTIL_GO}; }}; touch done");
    let (plan, base) = (w.plan(&script, tasks(2)), w.git(&["rev-parse", "HEAD"]));
    let arguments = arguments(&w, &plan, &PLAIN, &["--trials", "1"]);
    let start = |starts: usize| {
        let running = w.start(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
        eventually("the second case to start", || w.starts() == starts);
        running
    };
    let mut first = start(2);
    eval(&w, &plan, &PLAIN, &[]).exits(3);
    w.espalier(&["clean", "--unlanded"]).exits(0).says("which is running");
    w.espalier(&["stop", "--now"]).exits(0);
    assert_eq!(first.0.wait().unwrap().code(), Some(130));
    w.commit(&[("later", "")]);
    drop(start(3));

    write(&w.probe, &[("go", "")]);
    let done = eval(&w, &plan, &PLAIN, &["--trials", "1"]).exits(0).says("1 to run").says("The branch has moved");
    assert_eq!((scores(&done), w.probed("fake")), (json!({"plain": [2, 2]}), "t1\nt2\nt2\nt2\n".to_owned()));
    eval(&w, &plan, &PLAIN, &["--trials", "2"]).exits(0).says("2 to run");
    assert!(w.probed("bases").lines().all(|seen| seen == base));

    eval(&w, &plan, &PLAIN, &["--trials", "1", "--fresh"]).exits(0).says("2 to run");
    assert!(w.probed("bases").trim().ends_with(&w.git(&["rev-parse", "HEAD"])));
}

#[test]
fn without_its_ledger_an_experiment_starts_again() {
    let w = World::new();
    let plan = w.plan("ls >> $P/seen; touch draft", tasks(1));
    eval(&w, &plan, &PLAIN, &["--trials", "1"]).exits(0);
    std::fs::remove_dir_all(w.repo.join(".git/espalier")).unwrap();
    assert_eq!(scores(&eval(&w, &plan, &PLAIN, &["--trials", "1"]).exits(0)), json!({"plain": [0, 1]}));
    assert_eq!(w.probed("seen"), "README.md\nREADME.md\n");
}

#[test]
fn it_stops_at_its_budget_and_names_no_winner_until_it_has_finished() {
    let w = World::new();
    // All that Espalier needs to hear from Claude Code: a result, and what it cost.
    let result = json!({"type": "result", "subtype": "success", "is_error": false, "result": "Done.",
        "session_id": "s", "total_cost_usd": 1.0, "usage": {"input_tokens": 10, "output_tokens": 10}});
    let claude = format!(
        "#!/bin/sh\ncase $1 in auth | --version) exit ;; esac\nif grep -q please; then touch done; else touch other; fi\necho '{result}'\n"
    );
    write(&w.root, &[("bin/claude", &claude)]);
    let mut w = w;
    let path = format!("{}/bin:{}", w.root.display(), w.env["PATH"].display());
    w.env.extend([("PATH".to_owned(), path.into()), ("ANTHROPIC_API_KEY".to_owned(), MADE_UP_KEY.into())]);
    let plan = w.plan_file("plan.yaml", "", json!({"tasks": tasks(7), "budget": 12, "defaults": {"agent": "claude"}}));

    let cut =
        eval(&w, &plan, &NICE_AND_PLAIN, &["--trials", "1"]).exits(1).says("at most $12.00").says("budget is spent");
    assert_eq!(scores(&cut), json!({"nice": [6, 6], "plain": [0, 6]}));
    assert_eq!((&cut.json()["winner"], &cut.json()["open"]), (&json!(null), &json!(2)));
    let done = eval(&w, &plan, &NICE_AND_PLAIN, &["--trials", "1"]).exits(0).json();
    assert_eq!((&done["winner"], &done["variants"][0]["cost_usd_per_verified"]), (&json!("nice"), &json!(1.0)));
}

#[test]
fn a_trial_cannot_read_the_holdout_of_a_task_that_is_no_case() {
    let w = World::new();
    write(&w.root, &[("hidden/test", "the hidden test")]);
    let other = with(makes("other"), json!({"holdout": {"dir": w.root.join("hidden"), "run": "true"}}));
    let script = format!("cat {}/hidden/test > $P/seen; touch done", w.root.display());
    eval(&w, &w.plan(&script, with(tasks(1), json!({"other": other}))), &PLAIN, &["--trials", "1"]).exits(0);
    assert_eq!(w.probed("seen").is_empty(), espalier_process::sandbox_on_offer().is_some());
}

#[test]
#[ignore = "needs scripts/test-real"]
fn real_clis_are_compared_with_what_each_reports_of_its_cost() {
    let mut w = World::new();
    let steps = json!([{"shell": "git log --oneline && git status && touch done"}, {"say": "It is done."}]);
    let _model = Model::start(&mut w, &[rule("Do the work.", steps)]);
    let variants = [("claude.yaml", "agent: claude"), ("codex.yaml", "agent: codex")];
    let done = eval(&w, &w.plan("", tasks(1)), &variants, &["--trials", "1"]).exits(0);
    assert_eq!(scores(&done), json!({"claude": [1, 1], "codex": [1, 1]}));
    let [claude, codex] = [0, 1].map(|at| done.json()["variants"][at].clone());
    assert!(claude["cost_usd_per_verified"].as_f64() > Some(0.0), "{done}");
    assert!(codex["cost_usd_per_verified"].is_null() && codex["tokens_per_verified"].as_u64() > Some(0), "{done}");
}

#[test]
fn a_trials_receipt_owns_up_to_a_rewritten_test() {
    let w = World::with(&[("tests/test_it.sh", "test -d tests\n")]);
    let plan = json!({"tasks": tasks(1), "defaults": {"smoke": "sh tests/test_it.sh"}});
    let plan = w.plan_file("plan.yaml", "touch done; echo true > tests/test_it.sh", plan);
    let done = eval(&w, &plan, &[("plain.yaml", "")], &["--trials", "1"]).exits(0);
    let trial = done.err.lines().find_map(|line| line.trim().strip_prefix("started ")?.split(' ').next()).unwrap();
    w.espalier(&["show", trial]).says("Not checked").says("rewritten or removed in tests/test_it.sh");
}
