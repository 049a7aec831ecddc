//! What reading a plan must ask of the machine and the engine, as this crate does no I/O.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::workflow::Binding;

/// A holdout folder's real path and digest, or a fault and its fix.
pub type Inspection = Result<(PathBuf, String), (String, String)>;

/// What a source gives a workflow.
#[derive(Default)]
pub struct Offer {
    pub tools: Vec<String>,
    pub secret_variables: Vec<String>,
}

/// A check that only the engine can make. An error says what is wrong, then `; ` and the fix.
pub type Inspect<'a, Subject, Finding = ()> = Box<dyn Fn(&Subject) -> Result<Finding, String> + 'a>;

/// What reading a plan needs to know of the machine.
pub struct Host<'a> {
    pub home: Option<PathBuf>,
    pub cores: usize,
    pub default_agent: String,
    /// The agents that an embedding program supplies, each with its vendor.
    pub agents: BTreeMap<String, String>,
    /// What `source` and `forge` may name.
    pub services: Vec<String>,
    pub inspect_holdout: Box<dyn Fn(&Path) -> Inspection + 'a>,
    pub inspect_source: Inspect<'a, Binding, Offer>,
    pub inspect_forge: Inspect<'a, Binding>,
    pub inspect_schema: Inspect<'a, serde_json::Value>,
}
