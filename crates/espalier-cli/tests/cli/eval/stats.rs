use serde_json::json;

use super::*;

#[test]
fn stats_credit_each_agent_and_model_with_its_own_attempts() {
    let w = World::new();
    w.espalier(&["stats"]).exits(0).says("No agent has worked here yet");
    let script = "case $ESPALIER_TASK/$ESPALIER_MODEL in
        easy/* | hard/large) touch done ;;
        unclear/*) echo Why? > BLOCKED.md ;;
        *) touch $ESPALIER_MODEL ;;
    esac";
    let task = with(asks("test -f done"), json!({"agent": ["fake:small", "fake:large"], "attempts": 2}));
    let tasks = json!({"easy": task, "hard": task, "beyond": task, "unclear": task, "chore": makes("chore")});
    w.run(&w.plan(script, tasks)).exits(1);
    w.git(&["branch", "fix", "node/easy"]);
    w.espalier(&["retry", "beyond", "--from", "fix"]).exits(0);

    let stats = w.espalier(&["stats", "--json"]).exits(0).json();
    let brief = |it: &Value| json!([it["name"], it["passed"], it["trials"], it["failures"]]);
    assert_eq!(
        Value::from_iter(stats["agents"].as_array().unwrap().iter().map(brief)),
        json!([
            ["fake:large", 1, 2, {"work": {"oracle": 1}}],
            ["fake:small", 1, 3, {"work": {"oracle": 2}, "plan": {"agent_blocked": 1}}],
        ])
    );
    w.espalier(&["stats"]).exits(0).says("33%").says("6% to 79%");
    let other = w.plan_file("other.yaml", "", json!({"tasks": {"a": makes("a")}}));
    assert_eq!(w.espalier(&["stats", &other, "--json"]).json(), json!({"agents": []}));
}
