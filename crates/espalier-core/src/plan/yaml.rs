//! YAML as a tree that remembers where each value stood. Scalars stay text, so `1.10` and `no` are
//! what the user typed.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, Span};

use super::fault::{Faults, Place};
use crate::DEEPEST;

/// Limits on a file with its aliases written out.
const MOST_VALUES: usize = 5_000_000;
const MOST_TEXT: usize = 256 << 20;

#[derive(Clone, Debug)]
pub struct Node {
    pub place: Place,
    pub value: Rc<Value>,
}

#[derive(Debug)]
pub enum Value {
    Scalar { text: String, quoted: bool },
    List(Vec<Node>),
    Map(Vec<Pair>),
}

#[derive(Clone, Debug)]
pub struct Pair {
    pub key: String,
    pub place: Place,
    pub value: Node,
}

impl Node {
    fn unquoted(&self) -> Option<&str> {
        match &*self.value {
            Value::Scalar { text, quoted: false } => Some(text),
            _ => None,
        }
    }

    /// The value of `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Value::Map(pairs) = &*self.value else { return None };
        pairs.iter().find(|pair| pair.key == key).map(|pair| &pair.value)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.unquoted(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn is_false(&self) -> bool {
        matches!(self.unquoted(), Some("false" | "False" | "FALSE"))
    }

    pub fn is_true(&self) -> bool {
        matches!(self.unquoted(), Some("true" | "True" | "TRUE"))
    }

    /// A number stays text unless JSON would write it the same way, so `1.10` and `007` survive.
    pub fn to_json(&self) -> serde_json::Value {
        match &*self.value {
            _ if self.is_null() => serde_json::Value::Null,
            _ if self.is_true() || self.is_false() => self.is_true().into(),
            Value::Scalar { text, quoted } => match text.parse::<serde_json::Number>() {
                Ok(number) if !quoted && number.to_string() == *text => number.into(),
                _ => text.as_str().into(),
            },
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(pairs) => pairs.iter().map(|pair| (pair.key.clone(), pair.value.to_json())).collect(),
        }
    }
}

/// How much there is of a value once its aliases are written out.
#[derive(Clone, Copy, Default)]
struct Weight {
    values: usize,
    text: usize,
    depth: usize,
}

impl Weight {
    fn hold(&mut self, inner: Self) {
        self.values += inner.values;
        self.text += inner.text;
        self.depth = self.depth.max(inner.depth + 1);
    }
}

/// A list or map whose end has not come yet.
struct Open {
    place: Place,
    anchor: usize,
    is_map: bool,
    items: Vec<Node>,
    weight: Weight,
}

/// The document in `text`, or `None` if there is none or it cannot be read.
pub fn parse(file: usize, text: &str, faults: &mut Faults) -> Option<Node> {
    let too_deep = format!("this is nested more than {DEEPEST} deep");
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, (Node, Weight)> = HashMap::new();
    let mut root: Option<Node> = None;
    for step in Parser::new_from_str(text) {
        let (event, span) = match step {
            Ok(step) => step,
            Err(error) => {
                let place = Place::of(file, &Span::empty(*error.marker()));
                let fix = "check the indentation, and quote any value that holds `: ` or starts with a symbol";
                return faults.give_up(place, format!("this is not valid YAML: {}", error.info()), fix);
            }
        };
        let place = Place::of(file, &span);
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            let fix = "put the whole value in quotes, as in \"! grep -q TODO notes.txt\"";
            faults.add(place, "YAML reads a leading `!` as a tag, and would drop it", fix);
        }
        let (node, weight, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let weight = Weight { values: 1, text: value.len(), depth: 0 };
                let quoted = !matches!(style, ScalarStyle::Plain { .. }) || tag.is_some();
                (Node { place, value: Rc::new(Value::Scalar { text: value.into_owned(), quoted }) }, weight, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let Some((node, weight)) = anchors.get(&anchor_id) else {
                    return faults.give_up(
                        place,
                        "this alias is inside the value that it names",
                        "write the value out",
                    );
                };
                if open.len() + weight.depth > DEEPEST {
                    return faults.give_up(place, format!("with its aliases written out, {too_deep}"), "flatten it");
                }
                (Node { place, value: node.value.clone() }, *weight, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if open.len() == DEEPEST {
                    return faults.give_up(place, too_deep, "flatten it");
                }
                let is_map = matches!(event, Event::MappingStart { .. });
                let weight = Weight { values: 1, text: 0, depth: 1 };
                open.push(Open { place, anchor: anchor_id, is_map, items: Vec::new(), weight });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Open { place, anchor, is_map, items, weight } = open.pop()?;
                let value = if is_map { Value::Map(pairs(&items, faults)) } else { Value::List(items) };
                (Node { place, value: Rc::new(value) }, weight, anchor)
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, (node.clone(), weight));
        }
        match open.last_mut() {
            Some(parent) => {
                parent.items.push(node);
                parent.weight.hold(weight);
            }
            None if node.is_null() => {}
            None if root.is_some() => {
                return faults.give_up(node.place, "a second YAML document starts here", "remove the `---` line");
            }
            None => root = Some(node),
        }
        let total = |part: fn(&Weight) -> usize| open.iter().map(|it| part(&it.weight)).sum::<usize>();
        if total(|it| it.values) > MOST_VALUES || total(|it| it.text) > MOST_TEXT {
            let limits = format!("{MOST_VALUES} values or {} MB", MOST_TEXT >> 20);
            let message = format!("with its aliases written out, this file exceeds {limits}");
            return faults.give_up(place, message, "share keys through `defaults`");
        }
    }
    root
}

/// Pairs up keys and values, applies `<<`, and reports keys that are given twice.
fn pairs(items: &[Node], faults: &mut Faults) -> Vec<Pair> {
    let mut own: Vec<Pair> = Vec::new();
    let mut merged = Vec::new();
    let mut seen = HashSet::new();
    for [key, value] in items.as_chunks().0 {
        match &*key.value {
            Value::Scalar { text, quoted: false } if text == "<<" => match &*value.value {
                Value::List(maps) => merged.extend(maps),
                _ => merged.push(value),
            },
            Value::Scalar { text, .. } if seen.insert(text) => {
                own.push(Pair { key: text.clone(), place: key.place, value: value.clone() });
            }
            Value::Scalar { text, .. } => {
                faults.add(key.place, format!("`{text}` is given twice"), "remove or rename one of them");
            }
            _ => {
                faults.add(
                    key.place,
                    "a key must be text",
                    "put the whole value in quotes if it starts with `{` or `[`",
                );
            }
        }
    }
    for node in merged {
        if let Value::Map(more) = &*node.value {
            own.extend(more.iter().filter(|pair| seen.insert(&pair.key)).cloned());
        } else {
            faults.add(node.place, "`<<` merges maps, and this is not one", "name an anchor that is on a map");
        }
    }
    own
}
