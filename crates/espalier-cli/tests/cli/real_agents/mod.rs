//! The real Claude Code and Codex, in the sandbox, with a scripted model.

mod audits;
mod logins;
mod outages;
mod work;

use serde_json::{Value, json};

use crate::support::*;

const BOTH: [&str; 2] = ["claude", "codex"];

/// Matches the prompt of [`asks`].
const WORK: &str = "Do the work.";

/// Matches the prompt with which a conversation is resumed.
const RESUMED: &str = "You were interrupted";

/// A world whose model answers the builder with `steps`.
fn world(steps: Value) -> (World, Model) {
    let mut w = World::new();
    let model = Model::start(&mut w, &[rule(WORK, steps)]);
    (w, model)
}

/// A plan of one task, `t`, which is done once there is a file `done`.
fn plan(w: &World, keys: Value) -> String {
    w.plan("", json!({"t": with(asks("test -f done"), keys)}))
}

fn finishes() -> Value {
    json!([{"shell": "touch done"}, {"say": "It is done."}])
}
