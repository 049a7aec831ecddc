//! Our entry in a settings file: the `HANDLER` of `{"hooks": {EVENT: [{"hooks": [HANDLER]}]}}`.

use jsonc_parser::ast::Value as Node;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::{Document, Member, member, members, span_of};
use crate::text;

/// A handler whose command holds this is the end-of-turn hook, whoever wrote it.
const SIGN: &str = "espalier proof hook";

/// The outermost part of the entry that the file lacked.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Added {
    Root,
    Hooks,
    Event,
    Group,
}

/// How the entry came to be in its file, and so how to take it out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    event: String,
    added: Added,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gap: Option<String>,
}

pub struct Settings<'a> {
    bom: &'a [u8],
    document: Document<'a>,
}

/// The members that lead to a handler: `hooks`, the event, the group, its `hooks`, and the handler itself.
type Trail<'d> = [Member<'d>; 5];

/// The order of keys and the layout are no edit.
pub fn fingerprint(handler: &Value) -> String {
    let mut handler = handler.clone();
    handler.sort_all_objects();
    text::sha256(handler.to_string().as_bytes())
}

impl Origin {
    pub fn event(&self) -> &str {
        &self.event
    }
}

impl<'a> Settings<'a> {
    /// Faults continue a sentence that starts with the file's name.
    pub fn parse(file: &'a [u8]) -> Result<Self, String> {
        let (bom, rest) = text::split_bom(file);
        let document = Document::parse(str::from_utf8(rest).map_err(|_| "is not UTF-8 text")?)?;
        if document.root.as_ref().is_some_and(|root| root.as_object().is_none()) {
            return Err("is not a JSON object".into());
        }
        Ok(Self { bom, document })
    }

    pub fn value(&self) -> Value {
        self.document.root.clone().map(Value::from).unwrap_or_default()
    }

    /// Those of each handler that calls Espalier at `event`.
    pub fn fingerprints(&self, event: &str) -> Vec<String> {
        self.trails(event).into_iter().map(|(fingerprint, _)| fingerprint).collect()
    }

    fn trails(&self, event: &str) -> Vec<(String, Trail<'_>)> {
        let mut found = Vec::new();
        let Some(hooks) = self.document.root.as_ref().and_then(|root| member(root, "hooks")) else { return found };
        let Some(event) = member(hooks.value, event) else { return found };
        for group in members(event.value) {
            let Some(list) = member(group.value, "hooks") else { continue };
            for handler in members(list.value) {
                let value = Value::from(handler.value.clone());
                if value["command"].as_str().is_some_and(|command| command.contains(SIGN)) {
                    // A comment inside it is the user's, and makes it theirs.
                    let is_annotated = self.document.has_comment(&handler.span);
                    let fingerprint = if is_annotated { String::new() } else { fingerprint(&value) };
                    found.push((fingerprint, [hooks.clone(), event.clone(), group.clone(), list.clone(), handler]));
                }
            }
        }
        found
    }

    /// The file with `handler` after the user's own.
    pub fn with(&self, event: &str, handler: &Value, line_break: &str) -> Result<(Vec<u8>, Origin), String> {
        let (document, group) = (&self.document, json!({"hooks": [handler]}));
        let (added, (text, gap)) = match &document.root {
            None => (Added::Root, (document.with_root(&json!({"hooks": {event: [group]}}), line_break), None)),
            Some(root) => match member(root, "hooks").map(|hooks| hooks.value) {
                None => (Added::Hooks, document.with(root, Some("hooks"), &json!({event: [group]}))),
                Some(hooks @ Node::Object(_)) => match member(hooks, event).map(|groups| groups.value) {
                    None => (Added::Event, document.with(hooks, Some(event), &json!([group]))),
                    Some(groups @ Node::Array(_)) => (Added::Group, document.with(groups, None, &group)),
                    Some(_) => return Err(format!("sets `hooks.{event}` to something other than a list")),
                },
                Some(_) => return Err("sets `hooks` to something other than an object".into()),
            },
        };
        Ok(([self.bom, text.as_bytes()].concat(), Origin { event: event.to_owned(), added, gap }))
    }

    /// The file without the handler that `is_ours`, nor what we added around it and now holds nothing else.
    pub fn without(&self, origin: &Origin, is_ours: impl Fn(&str) -> bool) -> Option<Vec<u8>> {
        let (document, root) = (&self.document, self.document.root.as_ref()?);
        let (_, trail) = self.trails(&origin.event).into_iter().find(|(fingerprint, _)| is_ours(fingerprint))?;
        let [hooks, event, group, list, handler] = &trail;
        let holds_only_ours = |node: &Node| members(node).len() == 1 && !document.has_comment(&span_of(node));

        let (mut container, mut doomed) = (list.value, handler);
        let mut reached = None;
        if holds_only_ours(list.value) {
            let levels =
                [(Added::Group, event.value, group), (Added::Event, hooks.value, event), (Added::Hooks, root, hooks)];
            for (level, outer, member) in levels {
                if reached == Some(origin.added) || !holds_only_ours(member.value) || document.has_comment(&member.span)
                {
                    break;
                }
                (reached, container, doomed) = (Some(level), outer, member);
            }
        }
        let text = if origin.added == Added::Root && reached == Some(Added::Hooks) && holds_only_ours(root) {
            document.without_root(root)
        } else {
            // The record may be a stranger's, so all that it may put into settings is space.
            let gap = origin.gap.as_deref().filter(|gap| reached == Some(origin.added) && gap.trim_ascii().is_empty());
            document.without(container, &doomed.span, gap)
        };
        Some([self.bom, text.as_bytes()].concat())
    }
}
