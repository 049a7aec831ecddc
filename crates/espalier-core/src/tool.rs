//! What an agent is told of a tool, and what a repeated call does.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::outcome::words;
use crate::task::Task;
use crate::version::digest;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema that input must fit before the tool sees it.
    pub schema: Option<Value>,
    pub effect: Effect,
}

words! {
    /// What a repeat does, within one version of an item.
    #[derive(Default)]
    Effect {
        /// An identical call is answered from the record.
        #[default]
        Write = "write",
        /// Any later call is answered from the record.
        Once = "once",
        /// It always runs.
        Read = "read",
    }
}

impl ToolSpec {
    /// The same for two calls exactly when the second is a repeat of the first.
    pub fn key(&self, task: &Task, input: &Value) -> String {
        let input = (self.effect != Effect::Once).then_some(input);
        digest(&(task.version(), &self.name, input))
    }
}
