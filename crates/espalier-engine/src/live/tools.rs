//! A workflow's tools, bound to one version of one item. They never write for a stale attempt, or twice.

use std::sync::{Arc, Mutex};

use espalier_core::event::Kind;
use espalier_core::task::Task;
use espalier_core::text::{beginning, headline};
use espalier_core::tool::{Effect, ToolSpec};
use serde_json::Value;

use super::{Currency, Feed, Wiring};
use crate::desk::Toolbox;
use crate::ledger::{Call, Ledger, Write};
use crate::{Project, Result, lock};

/// An agent in a loop must not flood a tracker.
const MOST_WRITES: usize = 100;

pub struct ItemTools<'a> {
    project: &'a Project,
    /// A trial has none. Its writes are recorded, and not run.
    feed: Option<&'a Feed<'a>>,
    wiring: Arc<Wiring>,
    task: &'a Task,
    listener: &'a (dyn Fn(Kind) + Sync),
    /// The calls that succeeded for this version. The lock also keeps calls from overlapping.
    record: Mutex<Vec<Call>>,
}

/// An error says what is wrong, then `; ` and the fix.
pub fn validator(schema: &Value) -> Result<jsonschema::Validator, String> {
    if !schema.is_object() || schema.get("type").is_some_and(|kind| kind != "object") {
        return Err("a tool's input is always an object; start its schema with `type: object`".to_owned());
    }
    jsonschema::validator_for(schema).map_err(|error| format!("this is not a JSON Schema: {error}; correct it"))
}

impl<'a> ItemTools<'a> {
    pub fn new(
        project: &'a Project,
        feed: Option<&'a Feed<'a>>,
        wiring: Arc<Wiring>,
        task: &'a Task,
        listener: &'a (dyn Fn(Kind) + Sync),
    ) -> Result<Self> {
        let record = if wiring.tools.is_empty() { Vec::new() } else { Ledger::open(project)?.calls(task.version())? };
        Ok(Self { project, feed, wiring, task, listener, record: Mutex::new(record) })
    }

    pub fn was_called(&self, name: &str) -> bool {
        lock(&self.record).iter().any(|call| call.tool == name)
    }

    /// The tools that wrote something, in order.
    pub fn writes(&self) -> Vec<String> {
        lock(&self.record).iter().filter(|call| call.is_write).map(|call| call.tool.clone()).collect()
    }

    /// Also returns whether the answer came from the record.
    fn run(&self, name: &str, input: &Value) -> Result<(String, bool), String> {
        let tool = self.wiring.tools.iter().find(|tool| tool.spec().name == name);
        let (Some(tool), Some(item)) = (tool, self.task.item()) else {
            return Err(format!("there is no tool `{name}`"));
        };
        let spec = tool.spec();
        if let Some(validator) = spec.schema.as_ref().map(validator).transpose()? {
            let fault =
                |error: jsonschema::ValidationError| headline(&format!("input{}: {error}", error.instance_path()), 300);
            let faults: Vec<_> = validator.iter_errors(input).take(10).map(fault).collect();
            if !faults.is_empty() {
                return Err(format!("the input does not fit the schema of `{name}`:\n{}", faults.join("\n")));
            }
        }
        let (key, is_write) = (spec.key(self.task, input), spec.effect != Effect::Read);
        let mut record = lock(&self.record);
        if is_write {
            if let Some(earlier) = record.iter().find(|call| call.key == key) {
                return Ok((earlier.answer.clone(), true));
            }
            if record.iter().filter(|call| call.is_write).count() >= MOST_WRITES {
                return Err(format!("this item has had its {MOST_WRITES} writes; finish with what is there"));
            }
            self.must_be_current()?;
        }
        let answer = match self.feed {
            None if is_write => format!("Recorded: {name} {input}"),
            _ => tool.call(item, input, &key).map_err(|trouble| self.wiring.redactor.text(&trouble.message))?,
        };
        let answer = self.wiring.redactor.text(&answer);
        if is_write || record.iter().all(|call| call.tool != name) {
            let kept = if is_write { beginning(&answer, 64 << 10) } else { String::new() };
            let call = Call { version: self.task.version().to_owned(), key, tool: spec.name, is_write, answer: kept };
            record.push(call.clone());
            // If this is lost, a later repeat comes with the same key, and the tool finds its write.
            _ = Ledger::open(self.project).and_then(|mut ledger| {
                ledger.queue(Write::Call(call));
                ledger.flush()
            });
        }
        Ok((answer, false))
    }

    fn must_be_current(&self) -> Result<(), String> {
        match self.feed.map_or(Ok(Currency::Current), |feed| feed.currency(self.task)) {
            Ok(Currency::Current) => Ok(()),
            Ok(Currency::Changed) => Err("the write is refused as stale: the item has changed; end your turn".into()),
            Ok(Currency::Gone) => {
                Err("the write is refused as stale: the item is no longer open; end your turn".into())
            }
            Err(trouble) => {
                Err(format!("nothing was written, as the source cannot be read; try again soon: {trouble}"))
            }
        }
    }
}

impl Toolbox for ItemTools<'_> {
    fn list(&self) -> Result<Vec<ToolSpec>, String> {
        Ok(self.wiring.tools.iter().map(|tool| tool.spec()).collect())
    }

    fn call(&self, name: &str, input: &Value) -> Result<String, String> {
        let result = self.run(name, input);
        let (error, repeated) = (result.as_ref().err().map(|why| headline(why, 300)), matches!(result, Ok((_, true))));
        (self.listener)(Kind::Tool { name: headline(name, 60), repeated, error });
        result.map(|(answer, _)| answer)
    }
}
