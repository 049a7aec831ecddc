//! The end-of-turn hook of an everyday agent CLI. It holds an agent to its open proof, and never traps a person.

use std::path::Path;

use espalier_core::proof::{Claim, End};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checkout::Store;

/// How often one turn is held while the agent takes no step, and how often in all.
const MOST_IDLE_HOLDS: u32 = 3;
const MOST_HOLDS: u32 = 8;

/// In these, Claude Code and Codex tell their commands what they tell their hooks as `session_id`.
const CONVERSATION_VARIABLES: [&str; 2] = ["CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Holds {
    /// Who took the last step; several if one CLI runs inside another. If unknown, the next to end a turn.
    conversations: Vec<String>,
    idle: u32,
    in_this_turn: u32,
    /// The tree on which the agent was let go, if it has taken no step since.
    let_go_on: Option<String>,
}

impl Holds {
    pub fn note_step(&mut self) {
        let conversations = CONVERSATION_VARIABLES.iter().filter_map(|name| std::env::var(name).ok()).collect();
        *self = Self { conversations, in_this_turn: self.in_this_turn, ..Self::default() };
    }

    /// Whether `conversation` may yet be held to `claim`.
    fn concern(&self, claim: &Claim, conversation: &str) -> bool {
        let is_own = self.conversations.iter().any(|it| it == conversation);
        match claim.end {
            None => is_own || self.conversations.is_empty(),
            // An edit after the verdict matters in the turn that gave it. Later ones are other work.
            Some(End::Proven { .. }) => is_own && self.let_go_on.is_none(),
            Some(End::Abandoned { .. }) => false,
        }
    }

    fn hold(&mut self, claim: &Claim, tree: &str, conversation: &str, is_new_turn: bool) -> bool {
        if !self.concern(claim, conversation) || self.let_go_on.as_deref() == Some(tree) {
            return false;
        }
        if self.conversations.is_empty() {
            self.conversations.push(conversation.to_owned());
        }
        let one_more = |count: u32| if is_new_turn { 1 } else { count.saturating_add(1) };
        (self.idle, self.in_this_turn) = (one_more(self.idle), one_more(self.in_this_turn));
        let holds = !claim.is_proven_on(tree) && self.idle <= MOST_IDLE_HOLDS && self.in_this_turn <= MOST_HOLDS;
        self.let_go_on = (!holds).then(|| tree.to_owned());
        holds
    }
}

/// Why the agent may not stop yet, if it may not. `event` is what its CLI gave the hook.
/// Whatever goes wrong in here lets it stop.
pub fn end_of_turn(event: &Value) -> Option<String> {
    // A conductor does its own nudging.
    if std::env::var_os("ESPALIER_ROLE").is_some() {
        return None;
    }
    let store = Store::around(Path::new(event["cwd"].as_str().unwrap_or(".")))?;
    let conversation = event["session_id"].as_str().unwrap_or_default();
    let record = store.read().ok()?;
    let claim = record.claim.filter(|claim| record.holds.concern(claim, conversation))?;
    let tree = store.snapshot().ok()?.tree.to_string();
    let is_new_turn = event["stop_hook_active"] != true;
    store.change(|record| Ok(record.holds.hold(&claim, &tree, conversation, is_new_turn))).ok().filter(|it| *it)?;
    let steps: String = claim.missing(&tree).iter().take(12).map(|step| format!("- {step}\n")).collect();
    Some(format!(
        "Your proof is still open.\n{steps}If it cannot be finished, say why: `espalier proof abandon --reason TEXT`.\n\
         If you are waiting for the user's answer, do not go on without it: say so, and stop again."
    ))
}
