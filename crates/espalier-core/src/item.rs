//! One thing that a live source reports: an issue, a pull request, a row of a queue.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::is_default;
use crate::names::is_usable_id;
use crate::text::headline;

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

    /// Reads what a `command` source prints.
    pub fn list_from_json(text: &str) -> Result<Vec<Self>, String> {
        const SHAPE: &str = r#"it must print {"items": [{"id": "…", "version": "…"}]}"#;
        #[derive(Deserialize)]
        struct Listing {
            items: Vec<Map<String, Value>>,
        }
        let text = text.trim_start_matches('\u{feff}').trim_start();
        if !text.starts_with('{') {
            return Err(format!("{SHAPE}, but it printed `{}`", headline(text, 60)));
        }
        let listing: Listing = serde_json::from_str(text).map_err(|error| format!("{error}; {SHAPE}"))?;
        let read = |(at, fields)| Self::from_fields(fields).map_err(|why| format!("in item {}, {why}", at + 1));
        listing.items.into_iter().enumerate().map(read).collect()
    }

    fn from_fields(mut fields: Map<String, Value>) -> Result<Self, String> {
        let mut take = |key: &str| fields.remove(key).filter(|value| !value.is_null());
        let required = |key: &str, value: Option<Value>| name(key, value.ok_or(format!("`{key}` is missing"))?);
        let (id, version) = (required("id", take("id"))?, required("version", take("version"))?);
        let needs = match take("needs") {
            Some(Value::Array(needs)) => needs,
            one => one.into_iter().collect(),
        };
        let hold = match take("hold") {
            None | Some(Value::Bool(false)) => None,
            Some(Value::Bool(true)) => Some("The source holds it.".to_owned()),
            Some(reason) => Some(name("hold", reason)?).filter(|reason| !reason.trim().is_empty()),
        };
        let base = take("base").map(|base| name("base", base)).transpose()?.filter(|base| !base.is_empty());
        let priority = match fields.get("priority").filter(|value| !value.is_null()) {
            Some(value) => {
                let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
                Some(number.filter(|number| number.is_finite()).ok_or("`priority` must be a number")?)
            }
            None => None,
        };
        let needs = needs.into_iter().map(|need| name("needs", need)).collect::<Result<_, _>>()?;
        Ok(Self { id, version, needs, priority, hold, base, fields, ..Self::default() })
    }

    /// Why `items` cannot be a whole observation, if they cannot.
    pub fn flaw_in(items: &[Self]) -> Option<String> {
        let mut seen = std::collections::HashSet::with_capacity(items.len());
        items.iter().find_map(|item| {
            if !is_usable_id(&item.id) {
                Some(format!("`{}` cannot be an id, which is one line of up to 200 bytes", headline(&item.id, 60)))
            } else if item.version.is_empty() {
                Some(format!("`{}` has an empty version", item.id))
            } else {
                (!seen.insert(&item.id)).then(|| format!("`{}` is reported twice", item.id))
            }
        })
    }
}

/// Text, or a number that stands for its digits.
fn name(key: &str, value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(format!("`{key}` must be text or a number")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_names_and_a_byte_order_mark_is_nothing() {
        let clean = r#"{"items": [{"id": "7", "version": "2", "needs": ["6"]}]}"#;
        let saved = "\u{feff}\r\n{\"items\": [{\"id\": 7, \"version\": 2, \"needs\": 6, \"hold\": null}]}\r\n";
        assert_eq!(Item::list_from_json(saved).unwrap(), Item::list_from_json(clean).unwrap());
    }

    #[test]
    fn anything_but_a_whole_listing_is_an_error() {
        for (text, why) in [
            ("", "must print"),
            ("[[]]", "must print"),
            ("{}", "missing field `items`"),
            (r#"{"items": null}"#, "invalid type"),
            (r#"{"items": [{"id": "a"}]}"#, "`version` is missing"),
            (r#"{"items": [{"id": "a", "version": 1, "priority": "high"}]}"#, "`priority` must be a number"),
            (r#"{"items": []} {"items": []}"#, "trailing characters"),
        ] {
            let error = Item::list_from_json(text).unwrap_err();
            assert!(error.contains(why), "{text}: {error}");
        }
        assert_eq!(Item::flaw_in(&[Item::new("a", "1"), Item::new("a", "2")]).unwrap(), "`a` is reported twice");
    }
}
