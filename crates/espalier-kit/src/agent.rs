//! Where each agent CLI looks for skills, instructions and hooks.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
}

impl Agent {
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    /// Those that are on PATH or have files here, or else all.
    pub(crate) fn in_use(scope: &Scope) -> BTreeSet<Self> {
        let is_used = |agent: &Self| {
            let traces = [agent.folder(scope), agent.instructions(scope)];
            which::which(agent.name()).is_ok() || traces.iter().any(|path| scope.root.join(path).exists())
        };
        let used: BTreeSet<_> = Self::ALL.into_iter().filter(is_used).collect();
        if used.is_empty() { Self::ALL.into() } else { used }
    }

    /// The variable that moves the user's own files.
    pub(crate) fn home_variable(self) -> &'static str {
        match self {
            Self::Claude => "CLAUDE_CONFIG_DIR",
            Self::Codex => "CODEX_HOME",
            Self::Gemini => "GEMINI_CLI_HOME",
        }
    }

    pub(crate) fn folder(self, scope: &Scope) -> PathBuf {
        match (self, scope.moved_homes.get(&self)) {
            (Self::Gemini, Some(home)) => home.join(".gemini"),
            (_, Some(folder)) => folder.clone(),
            (_, None) => format!(".{}", self.name()).into(),
        }
    }

    pub(crate) fn skills(self, scope: &Scope) -> PathBuf {
        // Gemini CLI reads Codex's folder too, so one copy serves both.
        match (self, scope.moved_homes.get(&self)) {
            (Self::Claude, _) => self.folder(scope).join("skills"),
            (Self::Gemini, Some(home)) => home.join(".agents/skills"),
            _ => ".agents/skills".into(),
        }
    }

    pub(crate) fn instructions(self, scope: &Scope) -> PathBuf {
        let file = match self {
            Self::Claude => "CLAUDE.md",
            Self::Codex => "AGENTS.md",
            Self::Gemini => "GEMINI.md",
        };
        if scope.is_user { self.folder(scope).join(file) } else { file.into() }
    }

    pub(crate) fn settings(self, scope: &Scope) -> PathBuf {
        self.folder(scope).join(if self == Self::Codex { "hooks.json" } else { "settings.json" })
    }

    /// The event at the end of a turn.
    pub(crate) fn event(self) -> &'static str {
        if self == Self::Gemini { "AfterAgent" } else { "Stop" }
    }

    /// `seconds` in the unit of a hook's `timeout`.
    pub(crate) fn timeout(self, seconds: u32) -> u32 {
        if self == Self::Gemini { seconds * 1000 } else { seconds }
    }

    /// The key, as a JSON pointer, and the value with which a user turns hooks off.
    pub(crate) fn hooks_off(self) -> Option<(&'static str, bool)> {
        match self {
            Self::Claude => Some(("/disableAllHooks", true)),
            Self::Codex => None,
            Self::Gemini => Some(("/hooksConfig/enabled", false)),
        }
    }

    /// What only the user can do to make the hook run.
    pub(crate) fn consent(self, scope: &Scope) -> Option<&'static str> {
        match (self, scope.is_user) {
            (Self::Codex, true) => Some("Codex runs the hook once you have trusted it in `/hooks`."),
            (Self::Codex, false) => Some("Codex runs the hook once you trust this project, and the hook in `/hooks`."),
            (Self::Gemini, false) => Some("Gemini CLI runs the hook once you trust this folder."),
            _ => None,
        }
    }
}
