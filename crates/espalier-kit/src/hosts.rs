//! Which instruction files get the index, so that each agent reads it once and nothing of the user's is hidden.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::contents::Survey;
use crate::stage::Stage;
use crate::{Agent, Result, Scope, block};

/// Claude Code reads `AGENTS.md` only where there is no `CLAUDE.md`, or through this line.
pub const IMPORT: &str = "@AGENTS.md";

#[derive(Debug)]
pub struct Host {
    pub path: PathBuf,
    /// The file is new, and starts with [`IMPORT`].
    pub needs_import: bool,
    /// False if the file gets the index through its import.
    pub needs_index: bool,
}

pub fn choose(
    scope: &Scope,
    stage: &mut Stage,
    agents: &BTreeSet<Agent>,
    survey: &Survey,
) -> Result<BTreeMap<Agent, Host>> {
    let mut read = |path: &Path| -> Result<_> {
        match scope.name(path)? {
            Some(name) => Ok(stage.file(&name)?.after.clone()),
            None => Ok(scope.root.join(path).exists().then(Vec::new)),
        }
    };
    let plain = |path| Host { path, needs_import: false, needs_index: true };
    let mut hosts: BTreeMap<_, _> = agents.iter().map(|agent| (*agent, plain(agent.instructions(scope)))).collect();

    if let Some(codex) = hosts.get_mut(&Agent::Codex) {
        let preferred = codex.path.with_file_name("AGENTS.override.md");
        if read(&preferred)?.is_some_and(|text| !text.trim_ascii().is_empty()) {
            codex.path = preferred;
        }
    }
    if scope.is_user {
        return Ok(hosts);
    }

    let agents_md = Agent::Codex.instructions(scope);
    let shared = scope.name(&agents_md)?;
    let is_shared_indexed = shared.is_some() && hosts.get(&Agent::Codex).is_some_and(|codex| codex.path == agents_md);
    if let Some(claude) = hosts.get_mut(&Agent::Claude) {
        let tucked_away = Path::new(".claude/CLAUDE.md");
        if scope.name(&claude.path)? == shared {
            // One is a link to the other.
        } else if let Some(text) = read(&claude.path)? {
            let imports = block::prose_lines(&text).any(|(_, line)| line == IMPORT.as_bytes());
            claude.needs_index = !(imports && is_shared_indexed);
        } else if read(tucked_away)?.is_some() {
            claude.path = tucked_away.into();
        } else if survey.has_other_agents_md {
            // No import could bring back those of other folders, but a file here hides none.
            claude.path = ".claude/rules/espalier.md".into();
        } else {
            claude.needs_import = is_shared_indexed || read(&agents_md)?.is_some();
            claude.needs_index = !is_shared_indexed;
        }
    }
    Ok(hosts)
}
