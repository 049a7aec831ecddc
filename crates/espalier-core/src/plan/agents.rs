//! The agents that are built in, and those that a plan defines.

use serde::{Deserialize, Serialize};

use super::values::Reader;
use super::yaml::Node;

/// Each built-in agent and its vendor, in the order in which a default is looked for.
pub const BUILT_IN_AGENTS: [(&str, &str); 3] = [("claude", "anthropic"), ("codex", "openai"), ("gemini", "google")];

/// An agent that the user defines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSpec {
    pub vendor: String,
    #[serde(default)]
    pub kind: AgentKind,
    pub command: String,
}

/// How an agent's command is spoken to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentKind {
    #[default]
    Command,
    Acp,
    Tmux,
}

const KINDS: [(&str, AgentKind); 3] =
    [("command", AgentKind::Command), ("acp", AgentKind::Acp), ("tmux", AgentKind::Tmux)];

fn maker(program: &str) -> Option<String> {
    BUILT_IN_AGENTS.iter().find(|(built_in, _)| *built_in == program).map(|(_, maker)| (*maker).to_owned())
}

/// A faulty agent is still returned, so that the tasks that use it are not reported as well.
pub(super) fn read_agent(reader: &mut Reader, name: &str, node: &Node) -> AgentSpec {
    let mut spec = AgentSpec { vendor: name.to_owned(), kind: AgentKind::Command, command: String::new() };
    let Some(keys) = reader.keys(node, &format!("agent `{name}`"), &["vendor", "command", "acp", "tmux"]) else {
        return spec;
    };
    let given: Vec<_> = KINDS.iter().filter_map(|(key, kind)| Some((*key, *kind, keys.get(key)?))).collect();
    match given[..] {
        [(key, kind, value)] => (spec.kind, spec.command) = (kind, reader.command(value, key).unwrap_or_default()),
        [] => {
            let fix = "add one of `command`, `acp` and `tmux`, as in `{vendor: acme, command: ./my-agent}`";
            reader.report(node.place, format!("agent `{name}` has nothing to run"), fix);
        }
        [(first, ..), (second, _, value), ..] => {
            let message = format!("agent `{name}` has both `{first}` and `{second}`");
            reader.report(value.place, message, "keep one of them");
        }
    }
    let implied = spec.command.split_whitespace().next().and_then(maker).filter(|_| spec.kind == AgentKind::Tmux);
    if let Some(vendor) = implied.filter(|_| keys.get("vendor").is_none()) {
        return AgentSpec { vendor, ..spec };
    }
    let written = reader.required(&keys, "vendor", node, "`vendor: acme`, naming the maker of its model");
    let vendor = written.and_then(|node| reader.command(node, "vendor")).unwrap_or(spec.vendor).trim().to_lowercase();
    // `vendor: claude` means Anthropic, and must not pass for another vendor.
    AgentSpec { vendor: maker(&vendor).unwrap_or(vendor), ..spec }
}
