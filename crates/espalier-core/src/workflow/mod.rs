//! A workflow: one task, written as a template, for each item of a live source.

mod assigner;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::assigner::Assigner;
use crate::item::Item;
use crate::outcome::words;
use crate::task::Task;
use crate::tool::ToolSpec;

pub const MOST_ITEMS: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workflow {
    pub source: Binding,
    pub poll: Duration,
    pub publish: Publish,
    /// How many versions of one item may start in a day, before it waits for an operator.
    pub runs: u32,
    pub tools: Vec<ToolUse>,
    /// What each item's task starts as. Its prompt is the template's text.
    pub task: Task,
}

/// A kind of tracker or forge, and the settings that only it can read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub service: String,
    pub settings: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolUse {
    Command {
        spec: ToolSpec,
        command: String,
    },
    /// One that the source or the embedding program supplies.
    Named(String),
}

words! {
    /// What becomes of verified work.
    #[derive(Default)]
    Publish {
        #[default]
        Branch = "branch",
        Land = "land",
        Pr = "pr",
        None = "none",
    }
}

/// What ties a task to its item.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assignment {
    /// The workflow's key, so that no two workflows share a result.
    pub workflow: String,
    pub item: Item,
    pub publish: Publish,
    pub runs: u32,
    /// Why no work can be done on it, whatever an operator says.
    #[serde(skip)]
    pub flaw: Option<String>,
}

impl Default for Workflow {
    fn default() -> Self {
        let (source, publish, tools, task) = Default::default();
        Self { source, poll: Duration::from_secs(30), publish, runs: 10, tools, task }
    }
}

impl Workflow {
    /// The commands that run as the operator.
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        let of_tools = self.tools.iter().filter_map(|tool| match tool {
            ToolUse::Command { command, .. } => Some(command.as_str()),
            ToolUse::Named(_) => None,
        });
        self.source.settings.as_str().into_iter().chain(of_tools)
    }
}

impl ToolUse {
    pub fn name(&self) -> &str {
        match self {
            Self::Command { spec, .. } => &spec.name,
            Self::Named(name) => name,
        }
    }
}
