//! A task: its work, the gates that judge it, and the surroundings in which both run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::eval::Trial;
use crate::globs::Globs;
use crate::item::Item;
use crate::usage::Budget;
use crate::version::Identity;
use crate::workflow::{Assignment, Publish};
use crate::{is_default, secrets};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    pub work: Work,
    pub needs: Vec<String>,
    pub gates: Gates,
    pub surroundings: Surroundings,
    pub policy: Policy,
    pub identity: Identity,
    /// Present if the task stands for an item of a live source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignment: Option<Arc<Assignment>>,
    /// Present if the task is one try in an experiment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Arc<Trial>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Prompt(String),
    Run(String),
    /// No work of its own: the task stands for its needs, merged.
    #[default]
    Join,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gates {
    #[serde(skip_serializing_if = "is_default")]
    pub oracle: Option<Oracle>,
    /// Stands instead of `oracle`.
    #[serde(skip_serializing_if = "is_default")]
    pub item_oracle: Option<ItemOracle>,
    #[serde(skip_serializing_if = "is_default")]
    pub smoke: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub junit: Globs,
    #[serde(skip_serializing_if = "is_default")]
    pub misfire: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub audit: Option<Box<Audit>>,
    #[serde(skip_serializing_if = "is_default")]
    pub holdout: Option<Box<Holdout>>,
    /// Empty means that anything may change.
    #[serde(skip_serializing_if = "is_default")]
    pub scope: Globs,
    #[serde(skip_serializing_if = "is_default")]
    pub protect: Globs,
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Globs,
    /// `None` means the usual conventions.
    #[serde(skip_serializing_if = "is_default")]
    pub tests: Option<Globs>,
    /// Tasks whose oracles this one, or one that it builds on, is meant to make false.
    #[serde(skip_serializing_if = "is_default")]
    pub replaces: Vec<String>,
    /// The work may be a mere check.
    #[serde(skip_serializing_if = "is_default")]
    pub may_change_nothing: bool,
}

/// The one observable that means done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Oracle {
    Command(String),
    NewTests(String),
    Keeps(String),
    /// It need only pass after this task's own work, so no later task is held to it.
    Passes(String),
    Measure(Box<Measure>),
}

/// An oracle that looks at a workflow's item, not at code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemOracle {
    Tool(String),
    Gone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    pub command: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub conditions: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub agent: AgentChoice,
    pub check: Option<String>,
    /// The check prints verdicts of its own, which the auditor passes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub relays: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holdout {
    pub dir: PathBuf,
    pub run: String,
    /// A hash of the files in `dir`, so that editing them makes a new version.
    pub digest: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentChoice {
    pub name: String,
    pub vendor: String,
    pub model: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Surroundings {
    #[serde(skip_serializing_if = "is_default")]
    pub setup: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub copy: Vec<String>,
    /// A variable with no value is passed through from the operator's environment.
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, Option<String>>,
    /// `None` means the usual build folders.
    #[serde(skip_serializing_if = "is_default")]
    pub cache: Option<Globs>,
    #[serde(skip_serializing_if = "is_default")]
    pub sandbox: Sandbox,
    /// Gates see the work staged on the base, not committed.
    #[serde(skip_serializing_if = "is_default")]
    pub is_staged: bool,
    /// Paths that the work may write, and that are never committed.
    #[serde(skip_serializing_if = "is_default")]
    pub scratch: Globs,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sandbox {
    On { write: Vec<PathBuf> },
    Off,
}

/// Who does the work, and how long they may try.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    /// One entry an attempt; the last serves all later ones.
    pub agents: Vec<AgentChoice>,
    /// Whether the agent must complete the proof loop. `None` leaves that to the kind of agent.
    pub proof: Option<bool>,
    /// The kind of worker that it asks for, on a cluster.
    pub worker: Option<String>,
    pub locks: Vec<String>,
    pub attempts: u32,
    pub timeout: Duration,
    pub silence: Duration,
    pub budget: Budget,
}

impl Task {
    pub fn version(&self) -> &str {
        &self.identity.version
    }

    pub fn item(&self) -> Option<&Item> {
        self.assignment.as_ref().map(|assignment| &assignment.item)
    }

    /// `ESPALIER_TASK`.
    pub fn id_for_commands(&self) -> &str {
        self.trial.as_ref().map_or(&self.id, |trial| &trial.setting.task)
    }

    pub fn publish(&self) -> Publish {
        match self.trial {
            Some(_) => Publish::None,
            None => self.assignment.as_ref().map(|assignment| assignment.publish).unwrap_or_default(),
        }
    }

    /// Whether its files are thrown away, so that no gate looks at them.
    pub fn keeps_no_code(&self) -> bool {
        self.gates.item_oracle.is_some() && self.assignment.as_ref().is_some_and(|it| it.publish == Publish::None)
    }

    /// Whether the tasks that build on this one must keep its oracle passing.
    pub fn binds_dependents(&self) -> bool {
        !matches!(self.gates.oracle, Some(Oracle::Passes(_)))
    }

    /// What "done" means, as a clause.
    pub fn done_when(&self) -> Option<String> {
        self.gates.oracle.as_ref().map(Oracle::to_string).or(self.gates.item_oracle.as_ref().map(ItemOracle::to_string))
    }

    /// Who builds attempt `number`, counted from 1. Nobody, unless the work is a prompt.
    pub fn agent_for(&self, number: u32) -> Option<&AgentChoice> {
        let agents = &self.policy.agents;
        let chosen = agents.get(number.saturating_sub(1) as usize).or(agents.last());
        chosen.filter(|_| matches!(self.work, Work::Prompt(_)))
    }

    /// Every agent that this task may call, as builder or auditor.
    pub fn agents(&self) -> impl Iterator<Item = &AgentChoice> {
        self.policy.agents.iter().chain(self.gates.audit.iter().map(|audit| &audit.agent))
    }

    /// This task as it may be stored: secrets that the plan sets are passed through instead.
    pub fn without_secrets(&self) -> Self {
        let mut task = self.clone();
        task.surroundings.env = self.surroundings.env_without_secrets();
        task.trial = self.trial.as_ref().map(|trial| Arc::new(trial.without_secrets()));
        task
    }
}

impl Work {
    pub fn text(&self) -> &str {
        match self {
            Self::Prompt(text) | Self::Run(text) => text,
            Self::Join => "",
        }
    }
}

impl Oracle {
    pub fn command(&self) -> &str {
        match self {
            Self::Command(command) | Self::NewTests(command) | Self::Keeps(command) | Self::Passes(command) => command,
            Self::Measure(measure) => &measure.command,
        }
    }
}

impl std::fmt::Display for Oracle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Command(command) => write!(f, "`{command}` fails before the work and passes after it"),
            Self::NewTests(command) => {
                write!(f, "`{command}` fails with only the new tests, and passes with the whole change")
            }
            Self::Passes(command) => write!(f, "`{command}` passes"),
            Self::Keeps(command) => write!(f, "something changes, and `{command}` passes before and after"),
            Self::Measure(measure) => {
                write!(f, "the last number that `{}` prints comes to be {}", measure.command, measure.bounds())?;
                measure.conditions.iter().try_for_each(|conditions| write!(f, " ({conditions})"))
            }
        }
    }
}

impl std::fmt::Display for ItemOracle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tool(name) => write!(f, "the tool `{name}` has been called with success"),
            Self::Gone => write!(f, "the source no longer reports the item"),
        }
    }
}

impl Measure {
    pub fn admits(&self, value: f64) -> bool {
        self.min.is_none_or(|min| value >= min) && self.max.is_none_or(|max| value <= max)
    }

    pub fn bounds(&self) -> String {
        let bounds = [self.min.map(|min| format!("at least {min}")), self.max.map(|max| format!("at most {max}"))];
        bounds.into_iter().flatten().collect::<Vec<_>>().join(" and ")
    }
}

impl std::fmt::Display for AgentChoice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.name)?;
        self.model.iter().try_for_each(|model| write!(f, ":{model}"))
    }
}

impl Surroundings {
    /// The ignored paths that stay in a workspace between uses.
    pub fn cache(&self) -> &Globs {
        // Not `__pycache__`: Python dates sources to the second, so it can miss a quick edit.
        static USUAL: LazyLock<Globs> = LazyLock::new(|| {
            let folders = ["target", "node_modules", "build", ".venv", "venv", ".gradle", ".tox", "_build", ".build"];
            Globs::new(folders.map(|folder| format!("**/{folder}/")))
        });
        self.cache.as_ref().unwrap_or(&USUAL)
    }

    pub(crate) fn env_without_secrets(&self) -> BTreeMap<String, Option<String>> {
        let public = |name: &str, value: &String| secrets::in_variable(name, value).is_none();
        self.env.iter().map(|(name, value)| (name.clone(), value.clone().filter(|value| public(name, value)))).collect()
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::On { write: Vec::new() }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            agents: Vec::new(),
            proof: None,
            worker: None,
            locks: Vec::new(),
            attempts: 3,
            timeout: Duration::from_mins(30),
            silence: Duration::from_mins(10),
            budget: Budget::TASK,
        }
    }
}
