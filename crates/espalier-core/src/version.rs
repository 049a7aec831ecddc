//! The hashes that decide what must run again.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::item::Item;
use crate::task::{Gates, Task, Work};

/// Four views of a task, each changing for its own reason. None depends on trunk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// The work, the gates and the needs' versions. A receipt proves one version.
    pub version: String,
    /// The work alone. While it holds, an earlier diff is tried before any agent.
    pub work: String,
    /// The work and its oracle. Once that has landed, no other edit reopens the task.
    pub intent: String,
    /// All that might turn a failure into a pass. A change gives a failed task fresh attempts.
    pub settings: String,
}

impl Identity {
    /// `agents` is whatever defines the task's agents; `need_versions` follows `task.needs`.
    pub fn of(task: &Task, need_versions: &[&str], agents: &impl Serialize) -> Self {
        let mut sorted = need_versions.to_vec();
        sorted.sort_unstable();
        let surroundings = &task.surroundings;
        let inputs = (&surroundings.setup, &surroundings.copy, surroundings.env_without_secrets());
        let work = digest(&(&task.id, &task.work));
        let version = digest(&(&work, portable(&task.gates), inputs, sorted));
        // A join has no work, so only its version tells it from another.
        let intent = if task.work == Work::Join { version.clone() } else { digest(&(&work, &task.gates.oracle)) };
        let policy = &task.policy;
        let limits = (&policy.agents, policy.proof, policy.attempts, policy.timeout, policy.silence, policy.budget);
        Self { version, work, intent, settings: digest(&(limits, surroundings, agents)) }
    }

    /// Only the source gives an item a new version. An edit of the workflow, whose `pattern` it
    /// follows, reopens nothing that is finished.
    pub fn of_item(workflow: &str, item: &Item, pattern: &Self) -> Self {
        let version = digest(&(workflow, &item.id, &item.version));
        let settings = digest(&(&pattern.version, &pattern.settings));
        Self { work: version.clone(), intent: version.clone(), version, settings }
    }

    /// Any change makes another trial, which takes nothing over from this one: no tree, and no fresh attempts.
    pub fn of_trial(task: &Task) -> Self {
        let trial = task.trial.as_ref().map(|trial| trial.without_secrets());
        let version = digest(&(&task.work, portable(&task.gates), task.item().map(|item| &item.version), trial));
        Self { work: version.clone(), intent: version.clone(), settings: version.clone(), version }
    }
}

/// A holdout counts by what it holds, not by where it lies.
fn portable(gates: &Gates) -> Gates {
    let mut gates = gates.clone();
    gates.holdout.iter_mut().for_each(|holdout| holdout.dir.clear());
    gates
}

/// Sixteen hexadecimal digits of the SHA-256 of `value` as JSON. Keys are sorted, as their order otherwise
/// depends on how a file was written, and on which features of `serde_json` any crate in the build asks for.
pub fn digest(value: &impl Serialize) -> String {
    let mut json = serde_json::to_value(value).unwrap_or_default();
    json.sort_all_objects();
    digest_bytes(&serde_json::to_vec(&json).unwrap_or_default())
}

pub fn digest_bytes(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_does_not_depend_on_the_order_of_keys() {
        #[derive(Serialize)]
        struct Backwards {
            b: serde_json::Value,
            a: u8,
        }
        let backwards = Backwards { b: serde_json::json!([{"y": 2, "x": 3}]), a: 1 };
        assert_eq!(digest(&backwards), digest_bytes(br#"{"a":1,"b":[{"x":3,"y":2}]}"#));
    }
}
