//! The keys that only a workflow has, and its body.

use super::draft::Draft;
use super::fault::{Faults, Place};
use super::values::{Keys, Reader};
use super::yaml::{self, Node, Pair, Value};
use super::{Offer, Plan, schema};
use crate::task::{ItemOracle, Work};
use crate::template::Template;
use crate::text::did_you_mean;
use crate::tool::{Effect, ToolSpec};
use crate::version::Identity;
use crate::workflow::{Binding, Publish, ToolUse, Workflow};

/// A file's front matter, with the line that opens it, and its body.
pub fn split(text: &str) -> Option<(&str, &str)> {
    let mut lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len(), *end, line.trim_end()))
    });
    lines.find(|(.., line)| !line.is_empty()).filter(|(.., line)| *line == "---")?;
    lines.find(|(.., line)| *line == "---").map(|(start, end, _)| (&text[..start], &text[end..]))
}

/// The text under `key` in a file's front matter, if that is valid YAML.
pub fn text_in(file: &str, key: &str) -> Option<String> {
    let mut faults = Faults::default();
    let root = yaml::parse(0, split(file)?.0, &mut faults).filter(|_| faults.is_empty())?;
    match &*root.get(key)?.value {
        Value::Scalar { text, .. } => Some(text.clone()),
        _ => None,
    }
}

/// The front matter of a workflow's file.
pub fn parse(reader: &mut Reader, file: usize) -> Option<Node> {
    let (start, text) = (Place::start_of(file), reader.files[file].body());
    let Some((front, _)) = split(text) else {
        if text.contains('\r') && !text.contains('\n') {
            return reader.fault(start, "its lines end with CR alone", "save the file with LF or CRLF");
        }
        let fix = "start the file with a `---` line, its `source` and `oracle`, and another `---` line";
        return reader.fault(start, "the workflow has no front matter", fix);
    };
    match yaml::parse(file, front, &mut reader.faults) {
        None if reader.faults.is_empty() => {
            reader.fault(start, "the front matter is empty", "add `source` and `oracle`")
        }
        root => root,
    }
}

pub fn read(reader: &mut Reader, keys: &Keys, root: &Node, mut draft: Draft, plan: &Plan) -> Workflow {
    let mut workflow = Workflow::default();
    let source = reader.required(keys, "source", root, "`source: {command: ./list-items}`");
    workflow.source = source.and_then(|node| binding(reader, node, "source")).unwrap_or_default();
    let offer = source.filter(|_| !workflow.source.service.is_empty()).and_then(|node| {
        (reader.host.inspect_source)(&workflow.source).inspect_err(|refusal| reader.refusal(node.place, refusal)).ok()
    });
    for Pair { key, value, .. } in keys.pairs().filter(|pair| !pair.value.is_false()) {
        match key.as_str() {
            "poll" => workflow.poll = reader.duration(value, key).unwrap_or(workflow.poll),
            "runs" => workflow.runs = reader.whole(value, key, 10_000).map_or(workflow.runs, |runs| runs as u32),
            "publish" => {
                let words = [Publish::Branch, Publish::Land, Publish::Pr, Publish::None];
                workflow.publish = reader.word(value, key, &words).unwrap_or_default();
            }
            "tools" => workflow.tools = tools(reader, value, offer.as_ref()),
            _ => {}
        }
    }
    if keys.get("publish").is_some_and(Node::is_false) {
        workflow.publish = Publish::None;
    }

    // Here `budget` is for a day, as in a plan it is for a run.
    let own = keys.pairs().filter(|pair| schema::task_keys().contains(&&*pair.key) && pair.key != "budget");
    draft.overlay_pairs(reader, &plan.agents, own.collect(), "the workflow");
    draft.place = Place::start_of(root.place.file);
    body(reader, keys, &mut draft);
    for key in ["needs", "replaces"] {
        if let Some(node) = keys.get(key).filter(|node| !node.is_false()) {
            reader.report(node.place, format!("a workflow cannot set `{key}`"), "have the source report `needs`");
        }
    }
    draft.finish(reader, &plan.agents, "the workflow");
    if let (Some(ItemOracle::Tool(name)), Some(place)) = (&draft.task.gates.item_oracle, draft.place_of("oracle"))
        && workflow.tools.iter().all(|tool| tool.name() != name)
    {
        workflow.tools.extend(named(reader, name, place, offer.as_ref()));
    }
    let is_secret = |name: &&String| offer.as_ref().is_some_and(|offer| offer.secret_variables.contains(name));
    if let (Some(name), Some(place)) = (draft.task.surroundings.env.keys().find(is_secret), draft.place_of("env")) {
        let fix = "take it out of `env`, and give the agent a tool for what it must write";
        reader.report(place, format!("`env` would hand the agent {name}, which is the tracker's token"), fix);
    }
    let definitions: Vec<_> = draft.task.agents().map(|choice| plan.agents.get(&choice.name)).collect();
    draft.task.identity = Identity::of(&draft.task, &[], &(definitions, &workflow.tools));
    Workflow { task: draft.task, ..workflow }
}

/// Makes the body the prompt. Beside `run` it is only a note for people.
fn body(reader: &mut Reader, keys: &Keys, draft: &mut Draft) {
    let file = reader.files[draft.place.file];
    let (front, body) = split(file.body()).unwrap_or_default();
    let (mut first_line, is_set) = (front.lines().count() + 2, |key| keys.get(key).filter(|node| !node.is_false()));
    match (is_set("prompt"), body.trim().is_empty()) {
        _ if is_set("run").is_some() => {}
        (Some(prompt), false) => {
            reader.report(prompt.place, "the workflow has both `prompt` and a body", "remove `prompt`");
        }
        (Some(prompt), true) => first_line = prompt.place.line,
        (None, false) => draft.task.work = Work::Prompt(body.replace("\r\n", "\n").trim_end().to_owned()),
        (None, true) => {}
    }
    if let Work::Prompt(text) = &draft.task.work
        && let Err(flaw) = Template::parse(text)
    {
        let place = Place { line: first_line + flaw.line - 1, ..draft.place };
        let fix = "correct it, or put text that is not Liquid between {% raw %} and {% endraw %}";
        reader.report(place, format!("the prompt is not a valid Liquid template: {}", flaw.message), fix);
    }
}

/// `{service: settings}`.
pub fn binding(reader: &mut Reader, node: &Node, key: &str) -> Option<Binding> {
    let services: Vec<_> = reader.host.services.iter().map(String::as_str).collect();
    let keys = reader.keys(node, &format!("`{key}`"), &services)?;
    match (&keys.pairs().collect::<Vec<_>>()[..], &*node.value) {
        // A command such as `true` is text, whatever it looks like.
        ([one], _) if one.key == "command" => {
            Some(Binding { service: one.key.clone(), settings: reader.command(&one.value, "command")?.into() })
        }
        ([one], _) => Some(Binding { service: one.key.clone(), settings: one.value.to_json() }),
        ([], Value::Map(unknown)) if !unknown.is_empty() => None,
        _ => reader.fault(
            node.place,
            format!("`{key}` names one service"),
            format!("use one of: {}", services.join(", ")),
        ),
    }
}

fn tools(reader: &mut Reader, node: &Node, offer: Option<&Offer>) -> Vec<ToolUse> {
    let Value::Map(pairs) = &*node.value else {
        return reader.list(node, "tools").iter().filter_map(|it| named(reader, &it.text, it.place, offer)).collect();
    };
    let tool = |pair: &Pair| match pair.value.is_true() {
        true => named(reader, &pair.key, pair.place, offer),
        false => command_tool(reader, pair),
    };
    pairs.iter().filter(|pair| !pair.value.is_false()).filter_map(tool).collect()
}

fn named(reader: &mut Reader, name: &str, place: Place, offer: Option<&Offer>) -> Option<ToolUse> {
    let known = &offer?.tools;
    if known.iter().any(|known| known == name) {
        return Some(ToolUse::Named(name.to_owned()));
    }
    let fix = match did_you_mean(name, known.iter().map(String::as_str)) {
        Some(fix) => fix,
        None if known.is_empty() => "define it under `tools`, with a `description` and a `command`".to_owned(),
        None => format!("define it under `tools`, or use one of: {}", known.join(", ")),
    };
    reader.fault(place, format!("there is no tool `{name}`"), fix)
}

/// A faulty tool is still returned, so that an oracle that names it is not reported as well.
fn command_tool(reader: &mut Reader, Pair { key: name, place, value }: &Pair) -> Option<ToolUse> {
    // What the model APIs take, less the prefix that agent CLIs add.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if name.is_empty() || name.len() > 48 || !name.chars().all(is_plain) || name.starts_with('-') {
        reader.report(*place, "this cannot be a tool's name", "use up to 48 ASCII letters, digits, `_` and `-`");
    }
    let keys = reader.keys(value, &format!("tool `{name}`"), &["description", "command", "schema", "effect"])?;
    let command = reader.required(&keys, "command", value, "`{description: Ask a question, command: ./ask.sh}`");
    let command = command.and_then(|command| reader.command(command, "command")).unwrap_or_default();
    let description = keys.get("description").and_then(|text| reader.text(text, "description")).unwrap_or_default();
    let effects = [Effect::Write, Effect::Once, Effect::Read];
    let effect = keys.get("effect").and_then(|word| reader.word(word, "effect", &effects)).unwrap_or_default();
    let schema = keys.get("schema").map(Node::to_json);
    if let (Some(node), Some(Err(refusal))) = (keys.get("schema"), schema.as_ref().map(&reader.host.inspect_schema)) {
        reader.refusal(node.place, &refusal);
    }
    Some(ToolUse::Command { spec: ToolSpec { name: name.clone(), description, schema, effect }, command })
}
