//! The end-of-turn hook of an everyday agent CLI. It holds an agent to its open proof, and never traps a person.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checkout::Store;

/// How often one turn is held while the agent takes no step.
const MOST_HOLDS: u32 = 3;

/// Whom the hook has held since the proof last moved.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Holds {
    conversation: Option<String>,
    count: u32,
}

/// Why the agent may not stop yet, if it may not. `event` is what its CLI gave the hook.
/// Whatever goes wrong in here lets it stop.
pub fn end_of_turn(event: &Value) -> Option<String> {
    // A conductor does its own nudging.
    if std::env::var_os("ESPALIER_ROLE").is_some() {
        return None;
    }
    let store = Store::around(Path::new(event["cwd"].as_str().unwrap_or(".")))?;
    let claim = store.read().ok()?.claim.filter(|claim| claim.end.is_none())?;
    let conversation = event["session_id"].as_str().unwrap_or_default();
    let holds_it = store.change(|record| {
        let Holds { conversation: owner, count } = &mut record.holds;
        if owner.get_or_insert_with(|| conversation.to_owned()) != conversation {
            return Ok(false);
        }
        *count = if event["stop_hook_active"] == true { count.saturating_add(1) } else { 1 };
        Ok(*count <= MOST_HOLDS)
    });
    holds_it.ok().filter(|holds_it| *holds_it)?;
    let missing = claim.missing(&store.snapshot().ok()?.tree.to_string());
    let steps: String = missing.iter().take(12).map(|step| format!("- {step}\n")).collect();
    Some(format!(
        "Your proof is still open.\n{steps}If it cannot be finished, say why: `espalier proof abandon --reason TEXT`."
    ))
}
