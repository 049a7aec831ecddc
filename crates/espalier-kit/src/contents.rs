//! What the kit is made of.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::Agent;

pub struct Contents {
    /// Each skill's folder, which starts with [`SKILL_PREFIX`], and its `SKILL.md`.
    pub skills: &'static [(&'static str, &'static str)],
    pub starters: &'static [Starter],
    pub hook_command: &'static str,
}

pub const SKILL_PREFIX: &str = "espalier-";

pub struct Starter {
    pub file: &'static str,
    /// One file with any of these calls for the rule. With none, every project does.
    pub extensions: &'static [&'static str],
    pub text: &'static str,
}

macro_rules! starter {
    ($file:literal, $extensions:expr) => {
        Starter { file: $file, extensions: &$extensions, text: include_str!(concat!("../rules/", $file)) }
    };
}

impl Contents {
    pub const CURRENT: Self = Self {
        skills: &[
            ("espalier-plan", include_str!("../skills/espalier-plan/SKILL.md")),
            ("espalier-proof", include_str!("../skills/espalier-proof/SKILL.md")),
        ],
        starters: &[
            starter!("go.md", ["go"]),
            starter!("javascript.md", ["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"]),
            starter!("python.md", ["py"]),
            starter!("rust.md", ["rs"]),
            starter!("shell.md", ["sh", "bash"]),
            starter!("tests.md", []),
        ],
        // A teammate may have no `espalier`, or one whose exit status 2 the CLIs would take for a block.
        // Their own shell may be any, hence `sh`; and `cat` spares the CLI a broken pipe.
        hook_command: "sh -c 'espalier proof hook 2>/dev/null || { cat >/dev/null; echo {}; }'",
    };

    pub fn handler(&self, agent: Agent) -> Value {
        json!({"type": "command", "command": self.hook_command, "timeout": agent.timeout(60)})
    }
}

/// What a checkout's own files say about it.
#[derive(Default)]
pub struct Survey {
    extensions: BTreeSet<String>,
    /// Whether a folder above or below the root has an `AGENTS.md`.
    pub has_other_agents_md: bool,
}

impl Survey {
    pub fn of(root: &Path) -> Self {
        const BORROWED: [&str; 3] = ["node_modules", "third_party", "vendor"];
        let mut survey = Self::default();
        let mut walk = ignore::WalkBuilder::new(root);
        walk.filter_entry(|entry| !BORROWED.iter().any(|name| entry.file_name() == *name));
        for entry in walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir())) {
            survey.has_other_agents_md |= entry.depth() > 1 && entry.file_name() == "AGENTS.md";
            survey.extensions.extend(entry.path().extension().map(|it| it.to_string_lossy().into_owned()));
        }
        survey.has_other_agents_md |= root.ancestors().skip(1).any(|folder| folder.join("AGENTS.md").is_file());
        survey
    }

    pub fn calls_for(&self, starter: &Starter) -> bool {
        starter.extensions.is_empty() || starter.extensions.iter().any(|it| self.extensions.contains(*it))
    }
}
