//! Plans written for pleach.

use serde_json::{Value, json};

use crate::support::*;

/// `claude` runs `builder`, and `codex` runs `auditor`.
fn plan(w: &World, builder: &str, auditor: &str, nodes: Value) -> &'static str {
    let agents =
        json!({"claude": w.agent("fake", "anthropic", builder), "codex": w.agent("critic", "openai", auditor)});
    write(
        &w.repo,
        &[("espalier.yaml", &json!({"agents": agents, "defaults": {"sandbox": {"write": [w.probe]}}}).to_string())],
    );
    write(&w.root, &[("plan.json", &format!("{:#}", json!({"goal": "Port", "source": "tests", "nodes": nodes})))]);
    "../plan.json"
}

#[test]
fn commands_have_no_shell_and_gates_see_the_work_staged() {
    let w = World::new();
    let only_mine = r#"sh -c 'test "$(git diff --cached --name-only)" = "$0"'"#;
    let nodes = json!([
        {"id": "a.one", "work": {"command": r#"touch "$HOME\x *""#}, "accept": {"smoke": format!("{only_mine} '$HOMEx *'")}},
        {"id": "b", "needs": ["a.one"], "work": {"prompt": "Make b."}, "accept": {"smoke": "sh -c 'git diff --cached --name-only | grep -qx b'"}},
        {"id": "look", "needs": ["b"], "work": {"command": "test -f b"}, "colour": "red"},
        {"id": "lax", "work": {"prompt": "Make b."}, "accept": {"smoke": "true"}},
    ]);
    let path = plan(&w, "touch b; mkdir .loop-scratch; touch .loop-scratch/notes", "", nodes);
    w.run(path).exits(0).says("the key `colour` in a node is ignored");
    assert_eq!(Vec::from_iter(w.files("node/look")), ["$HOMEx *", "README.md", "b"]);
    w.espalier(&["show", "lax"]).says("never shown to fail");
    assert!(!w.espalier(&["show", "b"]).out.contains("never shown to fail"));
    w.espalier(&["land", path]).exits(0);
}

#[test]
fn what_pleach_refuses_is_refused_and_so_is_a_prompt_with_no_gate() {
    let w = World::new();
    let nodes = json!([
        {"id": "a", "work": {"prompt": "Anything."}},
        {"id": "b", "work": {"command": "true && true"}, "needs": ["z"]},
        {"id": "b", "work": {"command": "echo 'open"}},
        {"id": "c.lock", "work": {"command": "true"}, "accept": {"audit": {"command": "x", "provider": "claude"}}},
        {"id": "d", "work": {"test": "true"}},
    ]);
    let faults = [
        "prompt and no gate",
        "shell operator",
        "no task `z`",
        "two nodes",
        "never closed",
        "node's id",
        "own vendor",
        "no shape",
    ];
    faults.iter().fold(w.espalier(&["check", plan(&w, "", "", nodes)]).exits(2), |said, fault| said.says(fault));
}

#[test]
fn phases_become_new_tests_with_two_attempts() {
    for (work, expected) in [
        ("echo 'test -f feature' > tests/test_new.sh; touch feature", json!({"state": "verified"})),
        ("echo true > tests/test_new.sh; touch feature", json!({"reason": "knockout", "attempts": 2})),
    ] {
        let w = World::with(&[("tests/test_old.sh", "true\n")]);
        let phases =
            json!([{"phase": "red", "prompt": "Write the test."}, {"phase": "green", "prompt": "Make it pass."}]);
        let test = "sh -ec 'for t in tests/*.sh; do sh $t; done'";
        w.run(plan(&w, work, "", json!([{"id": "t", "work": {"test": test, "phases": phases}}]))).task("t", expected);
        assert!(w.probed("fake.prompt").contains("Write the test.\n\n# Phase 2: green\n\nMake it pass."));
    }
}

#[test]
fn only_a_block_in_which_every_verdict_passes_is_a_pass() {
    let block = |verdicts: &[&str]| {
        let verdicts: Vec<_> =
            verdicts.iter().map(|word| json!({"check": "c1", "verdict": word, "reasons": ["It panics."]})).collect();
        format!("printf '%s\\n' '```tend-audit-result' '{}' '```'\n", json!({"verdicts": verdicts}))
    };
    let [pass, fail] = [block(&["pass"]), block(&["pass", "fail"])];
    for (check, auditor, state) in [
        (format!("{pass}exit 1"), format!("{fail}{pass}"), "verified"),
        (pass.clone(), fail.clone(), "quarantined"),
        (fail.clone(), pass.clone(), "quarantined"),
        (pass.clone(), block(&["partial"]), "quarantined"),
        (pass.clone(), block(&[]), "quarantined"),
        (pass.clone(), r#"echo '{"verdict": "pass"}'"#.to_owned(), "blocked"),
    ] {
        let w = World::with(&[("judge.sh", &check)]);
        let accept = json!({"audit": {"command": "sh ./judge.sh", "provider": "codex"}});
        w.run(plan(
            &w,
            "echo $$ > made",
            &auditor,
            json!([{"id": "t", "work": {"prompt": "Work."}, "accept": accept}]),
        ))
        .task("t", json!({"state": state}));
        assert_eq!(w.probed("fake.prompt").contains("c1: fail. It panics."), [&check, &auditor].contains(&&fail));
    }
}

#[test]
fn an_audits_own_files_may_change_only_with_self_integrity() {
    let pass = r#"printf '%s\n' '```tend-audit-result' '{"verdicts": [{"check": "c", "verdict": "pass"}]}' '```'"#;
    for (is_allowed, reason) in [(false, json!("tamper")), (true, Value::Null)] {
        let w = World::with(&[("docs/spec.html", "")]);
        let accept =
            json!({"audit": {"command": "cat docs/spec.html", "provider": "codex", "selfIntegrity": is_allowed}});
        w.run(plan(
            &w,
            "echo more >> docs/spec.html",
            pass,
            json!([{"id": "t", "work": {"prompt": "Work."}, "accept": accept}]),
        ))
        .task("t", json!({"reason": reason}));
    }
}
