//! A variant's file: the few task keys that change the work and leave its judging alone.

use super::draft::Draft;
use super::fault::Faults;
use super::values::{Reader, fix_for_key};
use super::yaml::{self, Node};
use super::{Fault, File, Host, Plan, schema};
use crate::eval::Variant;

const OF_A_TASK: [&str; 3] = ["agent", "proof", "attempts"];
const AROUND_THE_PROMPT: [&str; 2] = ["before", "after"];

/// Reads a variant of `plan`. An empty file is the plan as it is.
pub fn read_variant(name: &str, file: &File, plan: &Plan, host: &Host) -> Result<Variant, Vec<Fault>> {
    let files = [file];
    let mut reader = Reader { faults: Faults::default(), files: &files, host };
    let mut variant = Variant { name: name.to_owned(), ..Variant::default() };
    if let Some(root) = yaml::parse(0, file.body(), &mut reader.faults) {
        read_keys(&mut reader, &root, plan, &mut variant);
    }
    reader.faults.or(&files, variant)
}

fn read_keys(reader: &mut Reader, root: &Node, plan: &Plan, variant: &mut Variant) {
    let mut draft = Draft::default();
    for pair in reader.map(root, "a variant").unwrap_or_default() {
        match pair.key.as_str() {
            "before" | "after" if pair.value.is_false() => {}
            "before" => variant.before = reader.text(&pair.value, "before"),
            "after" => variant.after = reader.text(&pair.value, "after"),
            key if OF_A_TASK.contains(&key) => draft.overlay_pairs(reader, &plan.agents, vec![pair], "a variant"),
            key => {
                let (why, fix) = refusal(key);
                reader.report(pair.place, why, fix);
            }
        }
    }
    variant.attempts = draft.place_of("attempts").map(|_| draft.task.policy.attempts);
    variant.proof = draft.task.policy.proof;
    variant.agents = draft.task.policy.agents;
}

fn refusal(key: &str) -> (String, String) {
    let known = [&OF_A_TASK[..], &AROUND_THE_PROMPT].concat();
    let cannot = |why: &str| format!("a variant cannot set `{key}`: {why}");
    match key {
        "prompt" => (cannot("each task has its own"), "put text around it with `before` and `after`".to_owned()),
        "agents" => (cannot("it only chooses among them"), "define them in the plan or in espalier.yaml".to_owned()),
        _ if schema::task_keys().contains(&key) => (
            cannot("every variant must face the same gates, in the same surroundings"),
            format!("set it in the plan; a variant takes {}", known.join(", ")),
        ),
        _ => (format!("unknown key `{key}` in a variant"), fix_for_key(key, &known)),
    }
}
