//! Reads what a workflow says under a service's name.

use espalier_core::text::{did_you_mean, headline};
use serde_json::{Map, Value};

pub struct Settings {
    /// As in `github.issues`.
    path: String,
    values: Map<String, Value>,
}

impl Settings {
    pub fn new(path: &str, value: &Value, known: &[&str]) -> Result<Self, String> {
        let keys = format!("its keys are `{}`", known.join("`, `"));
        let values = match value {
            Value::Object(values) => values.clone(),
            Value::Null => Map::new(),
            _ => return Err(format!("`{path}` must be a map; {keys}")),
        };
        if let Some(unknown) = values.keys().find(|key| !known.contains(&key.as_str())) {
            let fix = did_you_mean(unknown, known.iter().copied()).unwrap_or(keys);
            return Err(format!("`{path}` has no key `{}`; {fix}", headline(unknown, 60)));
        }
        Ok(Self { path: path.to_owned(), values })
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// An error about one key.
    pub fn fault(&self, key: &str, what: &str) -> String {
        format!("`{}.{key}` {what}", self.path)
    }

    pub fn section(&self, key: &str, known: &[&str]) -> Result<Self, String> {
        let missing =
            || self.fault(key, &format!("is missing; say which to work on, as in `{key}: {{labels: [agent]}}`"));
        Self::new(&format!("{}.{key}", self.path), self.values.get(key).ok_or_else(missing)?, known)
    }

    pub fn text(&self, key: &str) -> Result<Option<String>, String> {
        self.values.get(key).map(|value| self.word(key, value)).transpose()
    }

    pub fn required(&self, key: &str, example: &str) -> Result<String, String> {
        self.text(key)?.ok_or_else(|| self.fault(key, &format!("is missing; add it, as in `{key}: {example}`")))
    }

    pub fn texts(&self, key: &str) -> Result<Vec<String>, String> {
        match self.values.get(key) {
            Some(Value::Array(values)) => values.iter().map(|value| self.word(key, value)).collect(),
            _ => Ok(self.text(key)?.into_iter().collect()),
        }
    }

    pub fn flag(&self, key: &str) -> Result<bool, String> {
        let wrong = || self.fault(key, "is a switch; write `true` or `false`");
        self.values.get(key).map_or(Ok(false), |value| value.as_bool().ok_or_else(wrong))
    }

    /// An empty value is refused, as a filter that was left blank would select everything.
    fn word(&self, key: &str, value: &Value) -> Result<String, String> {
        match value {
            Value::String(text) if !text.trim().is_empty() => Ok(text.trim().to_owned()),
            Value::Number(number) => Ok(number.to_string()),
            Value::String(_) | Value::Null => Err(self.fault(key, "is empty; give it a value, or remove it")),
            _ => Err(self.fault(key, "must be text; put it in quotes")),
        }
    }
}
