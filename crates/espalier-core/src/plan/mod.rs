//! Plans and `espalier.yaml`, read strictly: every fault is reported in one pass.

mod agents;
mod draft;
mod fault;
mod front;
pub(crate) mod graph;
mod host;
mod layers;
mod pleach;
pub mod schema;
mod values;
mod variant;
mod yaml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::agents::{AgentKind, AgentSpec, BUILT_IN_AGENTS};
pub use self::fault::Fault;
pub use self::front::{split as split_front_matter, text_in as front_matter_text};
pub use self::host::{Host, Inspect, Inspection, Offer};
pub use self::layers::{read, read_settings};
pub use self::variant::read_variant;
use crate::task::Task;
use crate::text::without_bom;
use crate::usage::Budget;
use crate::workflow::{Binding, Workflow};

pub const LARGEST_FILE: u64 = 64 << 20;
pub const MOST_TASKS: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub goal: Option<String>,
    /// Each task follows its needs.
    pub tasks: Vec<Arc<Task>>,
    pub agents: BTreeMap<String, AgentSpec>,
    pub jobs: Option<usize>,
    pub budget: Option<Budget>,
    pub notify: Option<String>,
    pub forge: Option<Binding>,
    /// If present, the tasks come from its source.
    pub workflow: Option<Workflow>,
    /// The holdouts of the plan that an experiment was made from, which its trials must not read either.
    #[serde(skip)]
    pub other_holdouts: Vec<PathBuf>,
    /// What is doubtful in the file, but no fault.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Plan {
    /// Its tasks, and the one that a workflow's tasks are made from.
    pub fn patterns(&self) -> impl Iterator<Item = &Task> {
        self.workflow.iter().map(|workflow| &workflow.task).chain(self.tasks.iter().map(|task| &**task))
    }

    pub fn holdouts(&self) -> impl Iterator<Item = PathBuf> {
        let own = self.patterns().filter_map(|task| Some(task.gates.holdout.as_ref()?.dir.clone()));
        own.chain(self.other_holdouts.iter().cloned())
    }

    /// This plan as it may be stored. A workflow's items are stored one by one.
    pub fn without_secrets(&self) -> Self {
        let tasks = self.tasks.iter().filter(|_| self.workflow.is_none()).map(|task| Arc::new(task.without_secrets()));
        let workflow = self.workflow.clone().map(|it| Workflow { task: it.task.without_secrets(), ..it });
        Self { tasks: tasks.collect(), workflow, ..self.clone() }
    }
}

pub struct File {
    /// How faults name the file.
    pub name: String,
    /// What its relative paths start from.
    pub folder: PathBuf,
    pub text: String,
}

impl File {
    fn body(&self) -> &str {
        without_bom(&self.text)
    }

    fn is_workflow(&self) -> bool {
        match Path::new(&self.name.to_lowercase()).extension().and_then(|extension| extension.to_str()) {
            Some("md" | "markdown") => true,
            Some("yaml" | "yml" | "json") => false,
            _ => front::split(self.body()).is_some(),
        }
    }
}
