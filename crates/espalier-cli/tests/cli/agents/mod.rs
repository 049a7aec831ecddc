//! Every kind of agent: what all must do alike, and then what is particular to ACP, Gemini CLI and tmux.

mod acp;
mod conformance;
mod gemini;
mod tmux;

use serde_json::{Value, json};

use crate::support::*;

/// Matches the prompt of [`asks`].
const WORK: &str = "Do the work.";

/// A plan of one task, `t`, for the agent `it`. The task is done once there is a file `done`.
fn plan(w: &World, agent: &Value, keys: Value) -> String {
    let task = with(with(asks("test -f done"), json!({"agent": "it", "attempts": 1})), keys);
    w.plan_file("plan.yaml", "touch done", json!({"agents": {"it": agent}, "tasks": {"t": task}}))
}

/// A stand-in that speaks the protocol, and runs `script` when it is prompted. See `stand-in.sh`.
fn speaker(w: &World, script: &str) -> Value {
    write(&w.root, &[("stand-in.sh", include_str!("stand-in.sh")), ("prompted.sh", script)]);
    json!({"vendor": "other", "acp": format!("sh {0}/stand-in.sh {0}", w.root.display())})
}

/// The requests for `method` that the stand-in has had.
fn requests(w: &World, method: &str) -> Vec<Value> {
    let messages = w.probed("heard");
    let messages = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    messages.filter(|message| message["method"] == method).map(|message| message["params"].clone()).collect()
}

/// Has a real CLI work, be nudged in the same conversation, and then take the proof loop over MCP.
fn proves_over_mcp(definition: Value, agent: &str) -> (World, Output) {
    let mut w = World::new();
    let step = |name: &str, args: Value| json!({"mcp": format!("espalier/proof_{name}"), "args": args});
    let proof = json!([
        step("start", json!({"misfire": "It could be empty."})),
        {"shell": "espalier proof run --conditions plain"},
        step("break", json!({"conditions": "size", "command": "test -s done"})),
        step("verdict", json!({"unchecked": "Encoding."})),
    ]);
    let work = json!([{"shell": "echo x > done; echo made it"}, {"say": "First answer."}]);
    let model = Model::start(&mut w, &[rule("is not complete", proof), rule(WORK, work)]);
    let run = w.run(&plan(&w, &definition, json!({"agent": agent, "proof": true, "timeout": "3m"})));
    let log = w.espalier(&["log", "t"]).says("echo x > done").says("    made it").says("First answer.");
    let run = run.exits(0).task("t", json!({"tokens": 7 * 1100}));
    assert!(model.heard("is not complete").iter().any(|request| request.contains("First answer.")), "{log}");
    assert_eq!(log.out.matches("First answer.").count(), 1, "{log}");
    w.espalier(&["show", "t"]).says("Encoding.").says("landlock");
    (w, run)
}
