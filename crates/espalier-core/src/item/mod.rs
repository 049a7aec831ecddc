//! One thing that a live source reports: an issue, a pull request, a row of a queue.

mod listing;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Item {
    pub id: String,
    /// Changes when, and only when, the item is worth running again.
    pub version: String,
    /// Each is met once it is verified or no longer reported.
    #[serde(skip_serializing_if = "is_default")]
    pub needs: Vec<String>,
    /// Lower goes first, and none goes last.
    #[serde(skip_serializing_if = "is_default")]
    pub priority: Option<f64>,
    /// A reason not to start.
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<String>,
    /// A revision to work on, instead of the target's tip.
    #[serde(skip_serializing_if = "is_default")]
    pub base: Option<String>,
    /// Where `base` comes from, if the item is a pull request.
    #[serde(skip_serializing_if = "is_default")]
    pub head: Option<Box<Head>>,
    /// How a pull request's text names this item to close it, such as `#12`.
    #[serde(skip_serializing_if = "is_default")]
    pub closes: Option<String>,
    /// Filled in by Espalier where the item's work is published as a pull request.
    #[serde(skip_serializing_if = "is_default")]
    pub round: Option<Box<Round>>,
    /// All else that the template and the tools may use, such as `title`, `body` and `url`.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Map<String, Value>,
}

/// The code of someone else's pull request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    /// The forge's ref that holds it, such as `refs/pull/12/head`.
    pub fetch: String,
    /// The branch that it is meant for.
    pub target: String,
    pub from_fork: bool,
}

/// One version's place in the life of our own pull request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Round {
    /// The version that the source itself gave.
    pub source_version: String,
    /// The ids of all feedback that this round and those before it have been given.
    pub feedback: Vec<String>,
    /// The pull request's head, which the work continues from.
    pub from: Option<String>,
}

impl Item {
    pub fn new(id: impl Into<String>, version: impl Into<String>) -> Self {
        Self { id: id.into(), version: version.into(), ..Self::default() }
    }

    /// Adds a field for the template.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(field.to_owned(), value.into());
        self
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.fields.get(field)?.as_str().filter(|text| !text.trim().is_empty())
    }

    /// Whether its page is below `url`.
    pub fn lies_under(&self, url: &str) -> bool {
        self.text("url").is_some_and(|own| own.to_lowercase().starts_with(&format!("{}/", url.to_lowercase())))
    }

    pub fn is_from_fork(&self) -> bool {
        self.head.as_ref().is_some_and(|head| head.from_fork)
    }

    /// The item as templates, agents and tools see it.
    pub fn to_json(&self) -> Value {
        let mut json = self.fields.clone();
        json.extend([
            ("id".to_owned(), self.id.clone().into()),
            ("version".to_owned(), self.version.clone().into()),
            ("needs".to_owned(), self.needs.clone().into()),
        ]);
        for (key, value) in [("priority", self.priority.map(Value::from)), ("base", self.base.clone().map(Value::from))]
        {
            json.entry(key).or_insert(value.unwrap_or_default());
        }
        json.entry("feedback").or_insert(Value::Null);
        json.into()
    }
}
