//! The proof loop, standing alone and under the conductor.

use serde_json::{Value, json};

use crate::support::*;

/// Runs shell text in which `p` is `espalier proof`.
fn sh(w: &World, text: &str) -> Output {
    Output::of(w.command("sh").args(["-c", &format!("p() {{ '{ESPALIER}' proof \"$@\"; }}; {text}")]))
}

fn started() -> World {
    let w = World::with(&[("answer", "41\n"), (".gitignore", "*.log\n")]);
    sh(&w, "p start --oracle 'grep -q 42 answer' --misfire '142 passes too.' && echo 42 > answer").exits(0);
    w
}

const STEPS: &str = "p run --conditions plain && p break --conditions 'whole line' -- grep -qx 42 answer";
const VERDICT: &str = "p verdict --unchecked 'Other locales.'";

#[test]
fn each_criterion_needs_evidence_and_an_attempt_to_break_it() {
    let w = started();
    sh(&w, "p start --oracle 'grep -q 42 answer' --misfire again --criterion 'It is one line.'").exits(0);
    sh(&w, STEPS).exits(0);
    sh(&w, VERDICT).exits(1).says("Criterion 1 (It is one line.) cites no evidence");
    sh(&w, "p run --for 1 --conditions wc -- 'test $(wc -l < answer) = 1'").exits(0);
    sh(&w, "p break --for 1 --conditions typo -- no-such-program").exits(1).says("does not count");
    sh(&w, "p break --for 2 --conditions none -- true").exits(1).says("from 0 to 1");
    sh(&w, VERDICT).exits(1).says("no attempt to break it");
    sh(&w, "mkdir sub; cd sub; p break --for 1 --conditions 'from below' -- test -s ../answer").exits(0);
    sh(&w, VERDICT).exits(0).says("Proven").says("142 passes too.").says("- Other locales.");
    assert_eq!(w.git(&["status", "--porcelain"]), "M answer");
}

#[test]
fn evidence_counts_only_for_the_files_that_it_ran_on() {
    let w = started();
    sh(&w, &format!("git commit -qam Answer && {STEPS}")).exits(0);
    for (edit, undo) in [
        ("cp -p answer ../was; echo 43 > answer; touch -r ../was answer", "echo 42 > answer"),
        ("git update-index --assume-unchanged answer; echo 142 > answer", "echo 42 > answer"),
        ("touch new", "rm new"),
        ("chmod +x answer", "chmod -x answer"),
        ("mv answer ../was", "mv ../was answer"),
    ] {
        sh(&w, &format!("{edit}; {VERDICT}")).exits(1).says("`grep -q 42 answer` (plain) is stale");
        sh(&w, undo).exits(0);
    }
    let tree = w.git(&["rev-parse", "--short=8", "HEAD^{tree}"]);
    sh(&w, &format!("touch ignored.log; mkdir __pycache__; touch __pycache__/x; {VERDICT}")).exits(0).says(&tree);
    sh(&w, "p run --conditions untidy -- touch report.xml").says("report.xml changed while it ran");
}

#[test]
fn nothing_outweighs_a_failing_oracle_or_a_break() {
    let w = started();
    sh(&w, &format!("echo 7 > answer; p run --conditions x -- true; p break --conditions x -- true; {VERDICT}"))
        .exits(1)
        .says("the oracle `grep -q 42 answer` exited 1");
    sh(&w, "echo 142 > answer").exits(0);
    sh(&w, STEPS).exits(1).says("broke criterion 0");
    sh(&w, &format!("p break --conditions softer -- true; {VERDICT}"))
        .exits(1)
        .says("was broken by `grep -qx 42 answer`");
    sh(&w, "p start --oracle true --misfire none").exits(1).says("still open");
    sh(&w, &format!("touch other; p run --conditions x; p break --conditions softer -- true; {VERDICT}"))
        .exits(0)
        .says("broke criterion 0 (the oracle) earlier, and was not run again");
}

#[test]
fn the_hook_holds_an_open_proof_and_traps_nobody() {
    let hook = |w: &World, event: Value| sh(w, &format!("echo '{event}' | p hook")).exits(0).json()["reason"].clone();
    let again = json!({"session_id": "a", "stop_hook_active": true});
    let idle = World::new();
    assert_eq!(hook(&idle, again.clone()), Value::Null);
    assert!(!idle.repo.join(".espalier").exists());

    let w = started();
    assert!(hook(&w, json!({"session_id": "a"})).as_str().unwrap().contains("cites no evidence"));
    assert_eq!(hook(&w, json!({"session_id": "someone else"})), Value::Null);
    assert_eq!([(); 3].map(|()| hook(&w, again.clone()).is_string()), [true, true, false]);
    sh(&w, STEPS).exits(0);
    assert!(hook(&w, again.clone()).as_str().unwrap().contains("proof verdict"));
    sh(&w, "p abandon --reason 'No time.'").exits(0);
    assert_eq!(hook(&w, again.clone()), Value::Null);
    write(&w.repo, &[(".espalier/proof/proof.json", "{")]);
    assert_eq!(hook(&w, again), Value::Null);
}

/// Whether the hook holds `conversation`, which it has just held if `again`.
fn is_held(w: &World, conversation: &str, again: bool) -> bool {
    let event = json!({"session_id": conversation, "stop_hook_active": again});
    sh(w, &format!("echo '{event}' | p hook")).exits(0).json()["decision"] == "block"
}

#[test]
fn the_hook_holds_the_conversation_that_took_the_steps_until_its_turn_is_over() {
    for variable in ["CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID"] {
        let mut w = started();
        w.env.insert(variable.into(), "worker".into());
        sh(&w, STEPS).exits(0);
        assert_eq!([is_held(&w, "bystander", false), is_held(&w, "worker", false)], [false, true]);
        sh(&w, &format!("{VERDICT} && touch afterthought")).exits(0);
        assert!(is_held(&w, "worker", true), "the verdict is stale");
        sh(&w, "rm afterthought").exits(0);
        assert!(!is_held(&w, "worker", true));
        sh(&w, "touch other-work").exits(0);
        assert!(!is_held(&w, "worker", false));
    }
}

#[test]
fn an_agent_that_was_let_go_is_left_alone_until_the_work_moves() {
    let w = started();
    assert_eq!([false, true, true, true, false].map(|again| is_held(&w, "a", again)), [true, true, true, false, false]);
    sh(&w, "echo 7 > answer").exits(0);
    assert!(is_held(&w, "a", false));
    let tries_in_vain = |_: &u32| sh(&w, "p run --conditions again").code == Some(1) && is_held(&w, "a", true);
    assert_eq!((0..20).take_while(tries_in_vain).count(), 7);
}

#[test]
fn a_slip_in_a_break_is_retracted_in_the_open() {
    let w = started();
    sh(&w, "p run --conditions plain; p break --conditions slip -- grep -qx 42 anwser")
        .exits(1)
        .says("--retract REASON");
    sh(&w, &format!("{STEPS} && {VERDICT}")).exits(1);
    sh(&w, "p break --retract ' ' --conditions line -- true").exits(1).says("what was wrong");
    sh(&w, "p break --retract 'Wrong file.' --conditions line -- grep -qx 4 answer").exits(1);
    sh(&w, VERDICT).exits(1).says("was broken by `grep -qx 4 answer`");
    sh(&w, "p break --retract 'Wrong number.' --conditions line -- grep -qx 42 answer").exits(0);
    sh(&w, VERDICT)
        .exits(0)
        .says("`grep -qx 42 anwser` (slip) broke criterion 0 (the oracle), and was retracted: Wrong file.")
        .says("was retracted: Wrong number.");
}

#[test]
fn start_runs_the_oracle_where_it_was_given_and_shows_how_it_fails() {
    let w = World::with(&[("web/answer", "41\n")]);
    let start = "cd web; p start --oracle 'cat answer; grep -q 42 answer' --misfire '142 passes too.'";
    sh(&w, start).exits(0).says("41\nThe oracle exited 1.");
    sh(&w, &format!("{start} --criterion 'It is one line.'")).exits(0).says("1. It is one line.");
    sh(&w, "echo 42 > web/answer; p run --conditions 'from the root'").exits(0);
}

const LOOP: &str = "espalier proof start --misfire 'It could be empty.'; echo x > done; espalier proof run --conditions plain
                    espalier proof break --conditions size -- test -s done; espalier proof verdict --unchecked Encoding.";

fn proven(keys: Value) -> Value {
    json!({"t": with(with(asks("test -f done"), json!({"proof": true, "attempts": 1})), keys)})
}

#[test]
fn the_builders_proof_joins_the_receipt_reaches_the_auditor_and_survives_new_gates() {
    let w = World::new();
    let plan = |keys: Value| {
        let agents = json!({"critic": w.agent("critic", "other", r#"echo '{"verdict": "pass"}'"#)});
        w.plan_file("plan.yaml", LOOP, json!({"agents": agents, "tasks": proven(keys)}))
    };
    w.run(&plan(json!({"audit": "critic"}))).exits(0);
    for claim in [r#""misfire":"It could be empty.""#, r#""unchecked":"Encoding.""#] {
        assert!(w.probed("critic.prompt").contains(claim));
    }
    w.run(&plan(json!({"smoke": "true"}))).exits(0);
    assert_eq!(w.starts(), 1);
    let shown = w
        .espalier(&["show", "t", "--json"])
        .says("The builder did not check: Encoding.")
        .says("held against `test -s done`");
    assert_eq!(shown.json()["misfire"], "It could be empty.");
    w.espalier(&["verify", "node/t", "--rerun"]).exits(0);
}

#[test]
fn a_missing_step_is_a_nudge_twice_at_most() {
    let heeds = format!("touch done; if grep -q 'not complete' $P/fake.prompt; then {LOOP}; fi");
    let edits_after = format!("{LOOP}; echo $$ >> done");
    let gives_up = "touch done; espalier proof abandon --reason 'No database here.'";
    for (script, state, starts, says) in [
        (&*heeds, "verified", 2, "named only after the work had begun"),
        (&edits_after, "quarantined", 3, "is stale"),
        (gives_up, "quarantined", 1, "No database here."),
        ("true", "quarantined", 1, "no_change"),
    ] {
        let w = World::new();
        w.run(&w.plan(script, proven(json!({})))).task("t", json!({"state": state, "attempts": 1}));
        assert_eq!(w.starts(), starts, "{script}");
        w.espalier(&["show", "t"]).says(says);
    }
}

#[test]
fn proof_commands_stay_in_the_sandbox_and_a_pause_loses_no_step() {
    let w = World::new();
    let script = format!(
        "if [ -f done ]; then espalier proof verdict --unchecked None.; else echo x > done; espalier proof run --conditions plain
         espalier proof break --conditions escape -- '! touch {}/escaped'; exit 75; fi",
        w.repo.display()
    );
    w.run(&w.plan(&script, proven(json!({"misfire": "It could be empty."})))).exits(0);
    assert_eq!((w.starts(), w.repo.join("escaped").exists()), (2, false));
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_real_agent_is_nudged_in_the_same_conversation_by_default() {
    for agent in ["claude", "codex"] {
        let mut w = World::new();
        let step = |name: &str, args: Value| json!({"mcp": format!("espalier/proof_{name}"), "args": args});
        let finish = json!([
            step("start", json!({"misfire": "It could be empty."})),
            {"shell": "espalier proof run --conditions plain"},
            step("break", json!({"conditions": "size", "command": "test -s done"})),
            step("verdict", json!({"unchecked": "Encoding."})),
        ]);
        let rules = [
            rule("is not complete", finish),
            rule("Do the work.", json!([{"shell": "echo x > done"}, {"say": "First answer."}])),
        ];
        let model = Model::start(&mut w, &rules);
        write(
            &w.root,
            &[("plan.yaml", &json!({"tasks": {"t": with(asks("test -f done"), json!({"agent": agent}))}}).to_string())],
        );
        w.run("../plan.yaml").exits(0).task("t", json!({"attempts": 1}));
        assert!(model.heard("is not complete").iter().all(|request| request.contains("First answer.")), "{agent}");
        w.espalier(&["show", "t"]).says("Encoding.");
    }
}

#[test]
fn the_status_is_data_too() {
    let status = |w: &World| sh(w, "p status --json").exits(0).json();
    assert_eq!(status(&World::new())["state"], "none");
    let w = started();
    let open = status(&w);
    assert_eq!(
        [&open["state"], &open["oracle"], &open["misfire"]],
        [&json!("open"), &json!("grep -q 42 answer"), &json!("142 passes too.")]
    );
    assert_eq!(open["missing"].as_array().unwrap().len(), 3);
    sh(&w, &format!("{STEPS} && {VERDICT}")).exits(0);
    let proven = status(&w);
    assert_eq!(
        [&proven["state"], &proven["missing"], &proven["unchecked"]],
        [&json!("proven"), &json!([]), &json!(["Other locales."])]
    );
    assert_eq!(proven["criteria"][0]["citations"][1]["evidence"]["command"], "grep -qx 42 answer");
    let stale = sh(&w, "touch new; p status --json").json();
    assert_eq!([&stale["state"], &stale["criteria"][0]["citations"]], [&json!("open"), &json!([])]);
}
