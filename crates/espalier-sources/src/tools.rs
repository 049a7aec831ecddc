//! The tools that every tracker has.

use std::sync::Arc;

use espalier_core::item::Item;
use espalier_core::tool::{Effect, ToolSpec};
use espalier_engine::{Tool, Trouble};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::http::Answer;
use crate::tracker::{Target, Tracker, among};

/// The most that a post may hold. GitHub takes 65,536 characters, and we add a little.
pub const MOST_CHARACTERS: usize = 60_000;

type Call<I> = dyn Fn(&Item, I, &str) -> Answer<String> + Send + Sync;

struct Typed<I> {
    spec: ToolSpec,
    call: Box<Call<I>>,
}

impl<I: DeserializeOwned> Tool for Typed<I> {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn call(&self, item: &Item, input: &Value, key: &str) -> Result<String, Trouble> {
        let input = I::deserialize(input).map_err(|error| format!("the input does not fit: {error}"))?;
        Ok((self.call)(item, input, key)?)
    }
}

pub fn tool<I: DeserializeOwned + 'static>(
    (name, effect): (&str, Effect),
    description: &str,
    schema: Value,
    call: impl Fn(&Item, I, &str) -> Answer<String> + Send + Sync + 'static,
) -> Arc<dyn Tool> {
    let spec = ToolSpec { name: name.to_owned(), description: description.to_owned(), schema: Some(schema), effect };
    Arc::new(Typed { spec, call: Box::new(call) })
}

pub fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub fn markdown() -> Value {
    json!({"type": "string", "description": "Markdown", "minLength": 1, "maxLength": MOST_CHARACTERS})
}

pub fn target(item: &Item) -> Target<'_> {
    Target { id: &item.id, url: item.text("url").unwrap_or_default(), is_pull: item.head.is_some() }
}

pub fn of(tracker: &Arc<dyn Tracker>, releasing_labels: &[String]) -> Vec<Arc<dyn Tool>> {
    vec![comment(tracker.clone()), set_state(tracker.clone()), label(tracker.clone(), releasing_labels.to_vec())]
}

fn comment(tracker: Arc<dyn Tracker>) -> Arc<dyn Tool> {
    #[derive(Deserialize)]
    struct Input {
        body: String,
    }
    let schema = object(json!({"body": markdown()}), &["body"]);
    tool(("comment", Effect::Write), "Post a comment on this item.", schema, move |item, input: Input, key| {
        if input.body.trim().is_empty() {
            return Err("`body` is blank; say something".to_owned().into());
        }
        Ok(format!("Posted {}", tracker.comment(target(item), &input.body, key)?))
    })
}

fn set_state(tracker: Arc<dyn Tracker>) -> Arc<dyn Tool> {
    #[derive(Deserialize)]
    struct Input {
        state: String,
    }
    let state = match tracker.states() {
        Some(states) => json!({"type": "string", "enum": states}),
        None => json!({"type": "string", "description": "A state's name, such as `In Review`", "minLength": 1}),
    };
    let description = "Move this item to another state. Do this last, as it may take the item out of the workflow.";
    let schema = object(json!({"state": state}), &["state"]);
    tool(("set_state", Effect::Write), description, schema, move |item, input: Input, _| {
        tracker.set_state(target(item), &input.state)?;
        Ok(format!("The state is now {}.", input.state))
    })
}

fn label(tracker: Arc<dyn Tracker>, releasing: Vec<String>) -> Arc<dyn Tool> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Input {
        add: Vec<String>,
        remove: Vec<String>,
    }
    let names = json!({"type": "array", "items": {"type": "string", "minLength": 1, "maxLength": 255}, "maxItems": 20});
    let schema = object(json!({"add": names, "remove": names}), &[]);
    let description = "Add labels to this item, or remove them. Its other labels stay.";
    tool(("label", Effect::Write), description, schema, move |item, Input { add, remove }, _| {
        if add.is_empty() && remove.is_empty() {
            return Err("no label is named; give `add` or `remove`".to_owned().into());
        }
        if let Some(label) = add.iter().find(|label| among(&releasing, label.trim())) {
            return Err(format!("`{label}` starts work, so only a person may add it").into());
        }
        if let Some(label) = add.iter().find(|label| among(&remove, label)) {
            return Err(format!("`{label}` is in both `add` and `remove`; choose one").into());
        }
        tracker.change_labels(target(item), &add, &remove)?;
        Ok("The labels are changed.".to_owned())
    })
}
