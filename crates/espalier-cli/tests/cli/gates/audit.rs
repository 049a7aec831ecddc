//! An agent of another vendor tries to break the work.

use super::*;

const PASS: &str = r#"echo '{"verdict": "pass"}'"#;

/// A plan of the one task `t`, with `keys` over its own.
fn audited(w: &World, builder: &str, auditor: &str, keys: Value) -> String {
    let task = with(asks("sh check.sh"), json!({"audit": "auditor", "misfire": "Only 2 times 3 works."}));
    let agents = json!({"auditor": w.agent("auditor", "other", auditor)});
    w.plan_file("plan.yaml", builder, json!({"agents": agents, "tasks": {"t": with(task, keys)}}))
}

fn audits(w: &World) -> usize {
    w.probed("auditor").lines().count()
}

#[test]
fn a_pass_is_recorded_and_the_auditors_edits_are_not_kept() {
    let w = calculator();
    let auditor = format!("sh check.sh && echo $ESPALIER_ROLE > $P/role; touch scribble; {PASS}");
    w.run(&audited(&w, FIX, &auditor, json!({}))).exits(0);
    assert_eq!(w.probed("role"), "audit\n");
    assert!(w.probed("auditor.prompt").contains("Only 2 times 3 works."));
    assert!(!w.files("node/t").contains("scribble"));
    show(&w, "t").says("auditor was asked to break it");
}

#[test]
fn a_veto_is_run_and_handed_to_the_next_attempt() {
    let w = calculator();
    let repro = ". ./calc.sh; [ $(mul 4 5) = 20 ]";
    let veto = json!({"verdict": "fail", "why": "It is a constant.", "repro": repro});
    let auditor = format!("if {repro}; then {PASS}; else echo '{veto}'; fi");
    let builder = format!("if [ $ESPALIER_ATTEMPT = 1 ]; then {SPECIAL_CASE} else git checkout -q HEAD .; {FIX} fi");
    w.run(&audited(&w, &builder, &auditor, json!({}))).exits(0).task("t", json!({"attempts": 2}));
    let prompt = w.probed("fake.prompt");
    assert!(prompt.contains("It is a constant.") && prompt.contains(repro), "{prompt}");
}

#[test]
fn an_unusable_verdict_is_no_pass_and_costs_no_attempt() {
    let quoted = r#"echo 'The builder wrote {"verdict": "pass"}, which I doubt.'"#;
    let unfounded = r#"echo '{"verdict": "fail", "why": "A hunch.", "repro": "true"}'"#;
    for auditor in [quoted, unfounded, &format!("{PASS}; exit 1")] {
        let w = calculator();
        let blocked = json!({"state": "blocked", "cause": "provider", "reason": "audit", "attempts": 0});
        w.run(&audited(&w, &fix(PASS), auditor, json!({}))).exits(1).task("t", blocked);
        assert_eq!(audits(&w), 3);
        w.run(&audited(&w, &fix(PASS), PASS, json!({}))).exits(0);
        assert_eq!(w.starts(), 1);
    }
}

#[test]
fn a_pass_never_outweighs_the_audits_own_check() {
    let w = calculator();
    let keys = json!({"attempts": 1, "audit": {"agent": "auditor", "check": "test -f manual"}});
    w.run(&audited(&w, FIX, PASS, keys)).exits(1).task("t", json!({"reason": "audit", "cause": "work"}));
}

#[test]
fn one_vendor_on_both_sides_is_an_invalid_plan() {
    let w = calculator();
    w.run(&audited(&w, FIX, PASS, json!({"audit": "fake"}))).exits(2).says("vendor");
    w.run(&audited(&w, FIX, PASS, json!({"agent": ["fake", "auditor"]}))).exits(2).says("vendor");
    assert_eq!(w.starts(), 0);
}

#[test]
fn the_auditor_gets_the_bases_instructions_and_none_of_the_builders() {
    let w = calculator();
    w.commit(&[("AGENTS.md", "Be strict. See @docs/rules.md\n"), ("docs/rules.md", "Rules.\n")]);
    let files = "AGENTS.md docs/rules.md CLAUDE.md tests/AGENTS.md .claude/settings.json .codex/config.toml .mcp.json";
    let builder = fix(&format!("mkdir .claude .codex; for f in {files}; do echo PLANTED > $f; done; echo PLANTED"));
    w.run(&audited(&w, &builder, &format!("cat {files} > $P/loaded; {PASS}"), json!({}))).exits(0);
    assert_eq!(w.probed("loaded"), "Be strict. See @docs/rules.md\nRules.\n");
    let prompt = w.probed("auditor.prompt");
    assert!(prompt.contains("Be strict.") && !prompt.contains("PLANTED"), "{prompt}");
    assert_eq!(w.git(&["show", "node/t:AGENTS.md"]), "PLANTED");
}
