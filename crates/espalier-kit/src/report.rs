//! What an install or an uninstall did, or would do.

use std::collections::BTreeSet;
use std::time::Duration;

use bstr::ByteSlice;
use serde::Serialize;
use similar::TextDiff;

use crate::Agent;
use crate::stage::Staged;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    /// The folder that paths start from.
    pub root: String,
    /// Those that have the kit afterwards.
    pub agents: BTreeSet<Agent>,
    pub changes: Vec<Change>,
    pub kept: Vec<Kept>,
    pub notes: Vec<String>,
    /// How many characters the kit adds to every turn of an agent that has it.
    pub context: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub path: String,
    pub action: Action,
    pub diff: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    Remove,
}

/// Something that was left as the user has it.
#[derive(Debug, PartialEq, Serialize)]
pub struct Kept {
    pub path: String,
    pub why: String,
}

impl Change {
    pub(crate) fn of(name: &str, file: &Staged) -> Option<Self> {
        let (action, labels) = match (&file.before, &file.after) {
            (before, after) if before == after => return None,
            (None, _) => (Action::Create, ["/dev/null", name]),
            (_, None) => (Action::Remove, [name, "/dev/null"]),
            _ => (Action::Update, [name, name]),
        };
        let [before, after] = [&file.before, &file.after].map(|it| it.as_deref().unwrap_or_default().to_str_lossy());
        let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&*before, &*after);
        let diff = diff.unified_diff().context_radius(1).header(labels[0], labels[1]).to_string();
        Some(Self { path: name.to_owned(), action, diff })
    }
}
