//! Every key, with its meaning and its shape. The parser and the JSON Schema both read these tables.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

#[derive(Clone, Copy)]
enum Shape {
    Text,
    Texts,
    Switch,
    Whole(u32),
    Time,
    Budget,
    Oracle,
    Audit,
    Holdout,
    Env,
    Sandbox,
    Task,
    Tasks,
    Agents,
    Service,
    Tools,
    Words(&'static [&'static str]),
}

type Key = (&'static str, Shape, &'static str);

pub const MOST_JOBS: u32 = 1000;

const TASK: &[Key] = &[
    ("prompt", Shape::Text, "The work, as a prompt for an agent."),
    ("run", Shape::Text, "The work, as a shell command."),
    ("needs", Shape::Texts, "Ids of the tasks to build on."),
    ("oracle", Shape::Oracle, "The one observable that means done."),
    ("smoke", Shape::Text, "The regression command."),
    ("junit", Shape::Texts, "The JUnit reports that the smoke writes."),
    ("misfire", Shape::Text, "How the work could pass and still be wrong."),
    ("audit", Shape::Audit, "An agent of another vendor, which can veto."),
    ("holdout", Shape::Holdout, "Hidden files, and the command that uses them."),
    ("agent", Shape::Texts, "NAME or NAME:MODEL. A list escalates, one entry an attempt."),
    ("proof", Shape::Switch, "Whether the agent must complete the proof loop."),
    ("scope", Shape::Texts, "Patterns for what may change."),
    ("protect", Shape::Texts, "Patterns for more judges."),
    ("allow", Shape::Texts, "Patterns for the judges and tests that this task may change."),
    ("tests", Shape::Texts, "Patterns for what counts as a test file."),
    ("replaces", Shape::Texts, "Tasks whose oracles this one is meant to make false."),
    ("setup", Shape::Text, "A command that readies a workspace for its commit."),
    ("cache", Shape::Texts, "Patterns for ignored paths to keep warm."),
    ("copy", Shape::Texts, "Untracked files to copy from the checkout. They are never committed."),
    ("env", Shape::Env, "Variables to pass through (a list) or to set (a map)."),
    ("sandbox", Shape::Sandbox, "More writable paths, or false."),
    ("locks", Shape::Texts, "Names of resources that one task holds at a time."),
    ("worker", Shape::Text, "The kind of worker that runs it, on a cluster."),
    ("attempts", Shape::Whole(100), "How many attempts the work may spend."),
    ("timeout", Shape::Time, "Time for the work, and for each gate."),
    ("silence", Shape::Time, "How long a model may leave its agent waiting before that is a stall."),
    ("budget", Shape::Budget, "US dollars for this task."),
];

const PLAN_ONLY: &[Key] = &[
    ("goal", Shape::Text, "What the plan is for. Every builder is told."),
    ("tasks", Shape::Tasks, "The tasks, by id."),
];

const WORKFLOW_ONLY: &[Key] = &[
    ("source", Shape::Service, "Where the items come from."),
    ("poll", Shape::Time, "How often the source is asked."),
    ("publish", Shape::Words(&["branch", "land", "pr", "none"]), "What becomes of verified work."),
    ("tools", Shape::Tools, "What the agent may ask Espalier to do for its item."),
    ("runs", Shape::Whole(10_000), "How many versions of one item may start in a day."),
];

const SHARED: &[Key] = &[
    ("defaults", Shape::Task, "Task keys that every task inherits."),
    ("agents", Shape::Agents, "Agents beyond the built-in ones, by name."),
    ("jobs", Shape::Whole(MOST_JOBS), "How many tasks run at once."),
    ("budget", Shape::Budget, "US dollars for one run, or for a day of `watch`."),
    ("notify", Shape::Text, "A command that gets each finished task's entry on standard input."),
    ("forge", Shape::Service, "Where pull requests are opened."),
    ("$schema", Shape::Text, "Where an editor finds this schema."),
];

pub(super) fn task_keys() -> &'static [&'static str] {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| names(&[TASK]));
    &NAMES
}

pub(super) fn plan_keys() -> Vec<&'static str> {
    names(&[PLAN_ONLY, SHARED])
}

pub(super) fn workflow_keys() -> Vec<&'static str> {
    names(&[WORKFLOW_ONLY, TASK, SHARED])
}

pub(super) fn settings_keys() -> Vec<&'static str> {
    names(&[SHARED])
}

fn names(tables: &[&[Key]]) -> Vec<&'static str> {
    tables.iter().copied().flatten().map(|(name, ..)| *name).collect()
}

/// The JSON Schema of a plan.
pub fn plan() -> Value {
    document("Espalier plan", &[PLAN_ONLY, SHARED], &["tasks"])
}

/// The JSON Schema of `espalier.yaml`.
pub fn settings() -> Value {
    document("espalier.yaml", &[SHARED], &[])
}

/// The JSON Schema of a workflow's front matter.
pub fn workflow() -> Value {
    document("Espalier workflow", &[WORKFLOW_ONLY, TASK, SHARED], &["source"])
}

fn document(title: &str, tables: &[&[Key]], required: &[&str]) -> Value {
    let mut schema = object(properties(tables), required);
    schema["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    schema["title"] = json!(title);
    schema["$defs"] = json!({"task": object(properties(&[TASK]), &[])});
    schema
}

fn properties(tables: &[&[Key]]) -> Value {
    let property = |(name, shape, meaning): &Key| {
        (name.to_string(), json!({"description": meaning, "anyOf": [shape.schema(), {"const": false}]}))
    };
    Value::Object(tables.iter().copied().flatten().map(property).collect::<Map<_, _>>())
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

impl Shape {
    fn schema(self) -> Value {
        let text = json!({"type": ["string", "number", "boolean"]});
        let texts = json!({"anyOf": [text, {"type": "array", "items": text}]});
        let task = json!({"$ref": "#/$defs/task"});
        let dollars = json!({"type": "number", "exclusiveMinimum": 0});
        let map_of = |value: Value| json!({"type": "object", "additionalProperties": value});
        match self {
            Self::Text => text,
            Self::Texts => texts,
            Self::Switch => json!({"const": true}),
            Self::Whole(most) => json!({"type": "integer", "minimum": 1, "maximum": most}),
            Self::Time => json!({"type": "string", "examples": ["90s", "30m", "2h"]}),
            Self::Budget => {
                json!({"anyOf": [dollars, object(json!({"usd": dollars, "tokens": {"type": "integer"}}), &[])]})
            }
            Self::Oracle => json!({"anyOf": [
                text,
                object(json!({"keeps": text}), &["keeps"]),
                object(json!({"tool": text}), &["tool"]),
                object(json!({"gone": {"const": true}}), &["gone"]),
                object(json!({"new_tests": text}), &["new_tests"]),
                object(json!({"measure": text, "min": {"type": "number"}, "max": {"type": "number"}, "conditions": text}), &["measure"]),
            ]}),
            Self::Audit => json!({"anyOf": [text, object(json!({"agent": text, "check": text}), &["agent"])]}),
            Self::Holdout => object(json!({"dir": text, "run": text}), &["dir", "run"]),
            Self::Env => json!({"anyOf": [texts, map_of(text)]}),
            Self::Sandbox => json!({"anyOf": [{"const": true}, object(json!({"write": texts}), &[])]}),
            Self::Service => json!({"type": "object", "minProperties": 1, "maxProperties": 1}),
            Self::Tools => {
                let effect = Self::Words(&["write", "once", "read"]).schema();
                let keys =
                    json!({"description": text, "command": text, "schema": {"type": "object"}, "effect": effect});
                json!({"anyOf": [texts, map_of(json!({"anyOf": [{"type": "boolean"}, object(keys, &["command"])]}))]})
            }
            Self::Words(words) => json!({"enum": words}),
            Self::Task => task,
            Self::Tasks => map_of(task),
            Self::Agents => {
                let kind = |key: &str, required: &[&str]| object(json!({"vendor": text, key: text}), required);
                let kinds =
                    [kind("command", &["vendor", "command"]), kind("acp", &["vendor", "acp"]), kind("tmux", &["tmux"])];
                map_of(json!({"oneOf": kinds}))
            }
        }
    }
}
