//! Reads what a source reports, and tells whether that is a whole observation.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Item;
use crate::DEEPEST;
use crate::names::{LONGEST_ID, is_usable_id};
use crate::text::{headline, without_bom};

/// An item's keys with their values as they were printed, so that the version `1.10` is not `1.1`.
type Printed<'a> = BTreeMap<String, &'a RawValue>;

impl Item {
    /// Reads what a `command` source prints.
    pub fn list_from_json(text: &str) -> Result<Vec<Self>, String> {
        const SHAPE: &str = r#"it must print {"items": [{"id": "…", "version": "…"}]}"#;
        #[derive(Deserialize)]
        struct Listing<'a> {
            #[serde(borrow)]
            items: Vec<Printed<'a>>,
        }
        let text = without_bom(text);
        if !text.trim_start().starts_with('{') {
            return Err(format!("{SHAPE}, but it printed `{}`", headline(text, 60)));
        }
        let listing: Listing = serde_json::from_str(text).map_err(|error| format!("{error}; {SHAPE}"))?;
        let read = |(at, printed)| read_item(printed).map_err(|why| format!("in item {}, {why}", at + 1));
        listing.items.into_iter().enumerate().map(read).collect()
    }

    /// Why `items` cannot be a whole observation, if they cannot.
    pub fn flaw_in(items: &[Self]) -> Option<String> {
        let mut seen = HashSet::with_capacity(items.len());
        for Self { id, version, fields, .. } in items {
            if !is_usable_id(id) {
                let id = headline(id, 60);
                return Some(format!("`{id}` cannot be an id, which is one line of up to {LONGEST_ID} bytes"));
            } else if version.is_empty() {
                return Some(format!("`{id}` has an empty version"));
            } else if !seen.insert(id) {
                return Some(format!("`{id}` is reported twice"));
            } else if let Some((key, _)) = fields.iter().find(|(_, value)| is_deeper(value, DEEPEST)) {
                return Some(format!("in `{id}`, `{}` is nested more than {DEEPEST} deep", headline(key, 60)));
            }
        }
        None
    }
}

fn is_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| is_deeper(item, levels - 1)),
        Value::Object(map) => levels == 0 || map.values().any(|item| is_deeper(item, levels - 1)),
        _ => false,
    }
}

fn read_item(mut printed: Printed) -> Result<Item, String> {
    let mut take = |key: &str| printed.remove(key).filter(|value| value.get() != "null");
    let id = name("id", take("id").ok_or("`id` is missing")?)?;
    let version = name("version", take("version").ok_or("`version` is missing")?)?;
    let needs = match take("needs") {
        Some(needs) => serde_json::from_str(needs.get()).unwrap_or_else(|_| vec![needs]),
        None => Vec::new(),
    };
    let needs = needs.into_iter().map(|need| name("needs", need)).collect::<Result<_, _>>()?;
    let hold = match take("hold").filter(|hold| hold.get() != "false") {
        Some(hold) if hold.get() == "true" => Some("The source holds it.".to_owned()),
        Some(reason) => Some(name("hold", reason)?).filter(|reason| !reason.trim().is_empty()),
        None => None,
    };
    let base = take("base").map(|base| name("base", base)).transpose()?.filter(|base| !base.is_empty());

    let mut fields = Map::new();
    for (key, value) in printed {
        let value = serde_json::from_str(value.get()).map_err(|error| unreadable(&key, &error))?;
        fields.insert(key, value);
    }
    let priority = fields.get("priority").filter(|value| !value.is_null()).map(priority).transpose()?;
    Ok(Item { id, version, needs, priority, hold, base, fields, ..Item::default() })
}

/// Text, or a number that stands for its digits.
fn name(key: &str, value: &RawValue) -> Result<String, String> {
    match value.get().bytes().next() {
        Some(b'"') => serde_json::from_str(value.get()).map_err(|error| unreadable(key, &error)),
        Some(b'-' | b'0'..=b'9') => Ok(value.get().to_owned()),
        _ => Err(format!("`{key}` must be text or a number")),
    }
}

fn priority(value: &Value) -> Result<f64, &'static str> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    number.filter(|number| number.is_finite()).ok_or("`priority` must be a number")
}

fn unreadable(key: &str, error: &serde_json::Error) -> String {
    format!("`{}` cannot be read: {error} of its value", headline(key, 60))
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

    #[test]
    fn a_number_keeps_its_digits() {
        let long = "123456789012345678901234567890";
        let text = format!(r#"{{"items": [{{"id": {long}, "version": 1.10, "needs": [ 2.50 , "x"]}}]}}"#);
        let item = &Item::list_from_json(&text).unwrap()[0];
        assert_eq!((&*item.id, &*item.version, item.needs.join(" ")), (long, "1.10", "2.50 x".to_owned()));
    }
}
