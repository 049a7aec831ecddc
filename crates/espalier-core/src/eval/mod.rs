//! Experiments: the same cases, tried several times under each variant, and what that shows.

pub mod compare;
mod design;
pub mod figures;
pub mod interval;
pub mod report;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::design::{Case, Design, most_spent};
use crate::task::{AgentChoice, Task};
use crate::workflow::{Binding, ToolUse};

/// A change to how the work is done. It has no way to say anything of a gate.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Variant {
    pub name: String,
    /// Empty leaves each case its own.
    pub agents: Vec<AgentChoice>,
    pub proof: Option<bool>,
    pub attempts: Option<u32>,
    /// Text around the prompt.
    pub before: Option<String>,
    pub after: Option<String>,
}

/// What makes a task one try at a case, whose result is counted and never used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    /// The key under which its refs, logs and progress are kept.
    pub experiment: String,
    pub case: String,
    pub variant: String,
    /// Counted from 1 for each case and variant.
    pub number: u32,
    pub setting: Setting,
    /// A hash of all else that could sway it: who does the work, and in what surroundings.
    pub conditions: String,
}

/// What a case would otherwise take from the repository and the plan as they are now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    /// The id of the task that it repeats, which its commands see.
    pub task: String,
    /// The commit that it starts from, with its needs merged in, and the files in which they conflict.
    pub base: String,
    pub conflicts: Vec<String>,
    /// The needs whose oracles must still pass.
    pub needs: Vec<Task>,
    pub goal: Option<String>,
    pub tools: Option<Tools>,
}

/// The tools of the workflow that an item came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tools {
    pub workflow: PathBuf,
    pub source: Binding,
    pub uses: Vec<ToolUse>,
}

impl Trial {
    pub fn without_secrets(&self) -> Self {
        let mut trial = self.clone();
        trial.setting.needs = self.setting.needs.iter().map(Task::without_secrets).collect();
        trial
    }
}
