//! Workflows over a command source that prints the file items.json.

mod files;
mod items;
mod tools;

use serde_json::{Value, json};

use crate::support::*;

/// Writes a workflow whose agent runs `script`. `keys` go over the usual front matter.
pub fn workflow(w: &World, script: &str, keys: Value) -> String {
    workflow_saying(w, script, keys, "Work on {{ item.title }}.")
}

fn workflow_saying(w: &World, script: &str, keys: Value, body: &str) -> String {
    let usual = json!({
        "source": {"command": "echo . >> probe/polls; cat items.json"},
        "poll": "50ms",
        "agents": {"fake": w.agent("fake", "acme", script)},
        "agent": "fake",
        "oracle": "test -f done",
        "sandbox": {"write": [w.probe]},
    });
    replace(w, "WORKFLOW.md", &format!("---\n{:#}\n---\n{body}\n", with(usual, keys)));
    w.root.join("WORKFLOW.md").display().to_string()
}

pub fn report(w: &World, items: Value) {
    let titled = |item: &Value| with(json!({"title": "a task", "version": "1"}), item.clone());
    replace(
        w,
        "items.json",
        &json!({"items": Vec::from_iter(items.as_array().unwrap().iter().map(titled))}).to_string(),
    );
}

fn replace(w: &World, name: &str, text: &str) {
    write(&w.root, &[("draft", text)]);
    std::fs::rename(w.root.join("draft"), w.root.join(name)).unwrap();
}

pub fn once(w: &World, workflow: &str) -> Output {
    w.espalier(&["watch", workflow, "--once", "--json"])
}

/// Waits until the source has been asked again, and its answer taken in.
fn polled(w: &World) {
    let goal = w.probed("polls").lines().count() + 3;
    eventually("more observations", || w.probed("polls").lines().count() >= goal);
}

fn reaches(w: &World, id: &str, state: &str) {
    eventually(&format!("{id} to be {state}"), || {
        let report = w.espalier(&["status", "--json"]).json();
        report["tasks"].as_array().unwrap().iter().any(|task| task["id"] == id && task["state"] == state)
    });
}

fn go(w: &World) {
    write(&w.probe, &[("go", "")]);
}
