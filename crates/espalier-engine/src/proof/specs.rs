//! What an agent is told of each step. Every word here is paid for in each of its turns.

use espalier_core::tool::{Effect, ToolSpec};
use serde_json::{Value, json};

pub fn all(plan_names_the_oracle: bool) -> Vec<ToolSpec> {
    let spec = |name: &str, description: &str, properties: Value, required: &[&str]| ToolSpec {
        name: format!("proof_{name}"),
        description: description.to_owned(),
        schema: Some(json!({"type": "object", "properties": properties, "required": required})),
        effect: if name == "status" { Effect::Read } else { Effect::Write },
    };
    let text = |meaning: &str| json!({"type": "string", "description": meaning});
    let mut start = json!({
        "misfire": text("How the work could pass its oracle and still be wrong"),
        "criteria": {"type": "array", "items": {"type": "string"}, "description": "More claims to prove, numbered from 1"},
    });
    if !plan_names_the_oracle {
        start["oracle"] = text("A shell command that fails now and passes when the work is done; criterion 0");
    }
    let citation = json!({
        "criterion": {"type": "integer", "description": "0, the default, is the oracle"},
        "command": text("Shell text, run at the repository's root"),
        "conditions": text("What this run covers: inputs, state, platform"),
    });
    let mut attempt = citation.clone();
    attempt["retract"] = text("If an earlier attempt failed through its own fault: what that was");
    vec![
        spec(
            "start",
            "Open a proof, before any edit.",
            start,
            if plan_names_the_oracle { &[] } else { &["oracle", "misfire"] },
        ),
        spec(
            "run",
            "Run a command as evidence for a criterion; by default, the oracle. Any later edit makes it stale.",
            citation,
            &["conditions"],
        ),
        spec(
            "break",
            "Try honestly to make a criterion fail. The command must exit 0 if the work holds.",
            attempt,
            &["command", "conditions"],
        ),
        spec(
            "verdict",
            "Close the proof. It succeeds only if every step holds.",
            json!({"unchecked": text("What you did not check")}),
            &["unchecked"],
        ),
        spec("abandon", "Give up on the proof.", json!({"reason": text("Why the work cannot be proven")}), &["reason"]),
        spec("status", "Show the proof and its missing steps.", json!({}), &[]),
    ]
}
