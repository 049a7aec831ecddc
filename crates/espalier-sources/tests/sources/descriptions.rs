//! Checks our requests, and the fakes' replies, against what GitHub and Linear publish of their APIs.
//! A fake may leave a field out, but it may not invent one.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::call;
use crate::fakes::*;

fn published(path: &str) -> String {
    let tools = std::env::var("ESPALIER_TEST_TOOLS").expect("scripts/test-real sets this");
    let path = std::path::Path::new(&tools).join("api-descriptions/node_modules").join(path);
    if path.is_file() {
        return std::fs::read_to_string(path).unwrap();
    }
    let files = std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    files
        .filter(|path| path.to_string_lossy().ends_with(".d.mts"))
        .map(|it| std::fs::read_to_string(it).unwrap())
        .collect()
}

/// Makes every kind of request that the adapter has.
fn exercise(name: &'static str) -> Vec<(Call, Reply)> {
    let fake = Fake::start(name);
    (0..5).for_each(|_| _ = fake.desk().issue("stranger"));
    fake.desk().ticket(1).blockers = vec![2, 3, 4, 5];
    for event in [Event::Title, Event::Body, Event::Label("agent")] {
        fake.desk().happen(1, "maintainer", event);
    }
    let source = fake.issues();
    let item = source.observe().unwrap().remove(0);
    for (tool, input) in [
        ("comment", json!({"body": "Hello"})),
        ("comment", json!({"body": "Hello"})),
        ("label", json!({"add": ["done"], "remove": ["agent"]})),
        ("set_state", json!({"state": "closed"})),
    ] {
        call(&*source, tool, &item, input, "key").unwrap();
    }
    let Some(forge) = source.forge() else {
        fake.source(json!({"issues": {"states": "open", "project": "Shop"}})).observe().unwrap();
        return fake.desk().log.clone();
    };
    let number = fake.desk().pull("stranger", "theirs", true);
    fake.desk().happen(number, "maintainer", Event::Label("espalier"));
    let (pulls, comments) =
        (fake.pulls(), ["old", "new"].map(|side| json!({"path": "price", "line": 2, "side": side, "body": "Hm"})));
    let item = pulls.observe().unwrap().remove(0);
    call(&*pulls, "review", &item, json!({"body": "Hm", "verdict": "request_changes", "comments": comments}), "key")
        .unwrap();
    call(&*pulls, "set_state", &item, json!({"state": "closed"}), "key").unwrap();
    let [pull, _] = [0, 1].map(|_| forge.open_pull("ours", "main", "Title", "Body").unwrap());
    forge.set_body(&pull, "Again").unwrap();
    fake.desk().review(pull.number, "maintainer", "CHANGES_REQUESTED", "No");
    fake.desk().checks = vec![("one", "failure"), ("two", "failure"), ("three", "pending")];
    forge.feedback(&pull).unwrap();
    fake.server.intercept(
        |call, desk, serve| if call.url.contains("check-runs") { Reply::refusal(403, "No") } else { serve(call, desk) },
    );
    forge.feedback(&pull).unwrap();
    fake.desk().log.clone()
}

struct OpenApi(Value);

impl OpenApi {
    fn resolve<'a>(&'a self, part: &'a Value) -> &'a Value {
        part["$ref"].as_str().map_or(part, |name| self.resolve(self.0.pointer(&name[1..]).unwrap()))
    }

    /// `is_whole` asks for the required fields too.
    fn fits(&self, value: &Value, schema: &Value, is_whole: bool) -> Result<(), String> {
        let schema = self.resolve(schema);
        if value.is_null() && schema["nullable"] == true {
            return Ok(());
        }
        // In this description, the first part has all that we use.
        if let Some(first) = schema["allOf"].get(0) {
            return self.fits(value, first, is_whole);
        }
        if let Some(choices) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            let fits = choices.iter().any(|choice| self.fits(value, choice, is_whole).is_ok());
            return if fits { Ok(()) } else { Err(format!("{value} fits no choice")) };
        }
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        if schema["type"] != kind || schema["enum"].as_array().is_some_and(|allowed| !allowed.contains(value)) {
            return Err(format!("{value} is no {} {}", schema["type"], schema["enum"]));
        }
        let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if let Some(name) = required.find(|name| is_whole && value.get(name).is_none()) {
            return Err(format!("`{name}` is missing"));
        }
        for (name, field) in value.as_object().into_iter().flatten() {
            self.fits(field, &schema["properties"][name], is_whole).map_err(|why| format!("{name}: {why}"))?;
        }
        value.as_array().into_iter().flatten().try_for_each(|item| self.fits(item, &schema["items"], is_whole))
    }

    /// Gives the id of the operation that was called.
    fn check(&self, call: &Call, reply: &Reply) -> Result<String, String> {
        let segments = &call.segments()[2..];
        let matches = |path: &str| {
            let parts = Vec::from_iter(path.split('/').skip(1));
            parts.len() == segments.len()
                && parts.iter().zip(segments).all(|(it, ours)| it == ours || it.starts_with('{'))
        };
        let paths = self.0["paths"].as_object().unwrap().iter().filter(|(path, _)| matches(path));
        let (_, path) = paths.min_by_key(|(path, _)| path.matches('{').count()).ok_or("no such path")?;
        let operation = path.get(call.method.to_lowercase()).ok_or("no such method")?;
        for (name, text) in call.parameters() {
            let mut known = operation["parameters"].as_array().unwrap().iter().map(|it| self.resolve(it));
            let parameter = known.find(|it| it["name"] == name && it["in"] == "query").ok_or(format!("no `{name}`"))?;
            let is_number = parameter["schema"]["type"] == "integer";
            self.fits(&if is_number { text.parse().unwrap() } else { text.into() }, &parameter["schema"], true)?;
        }
        let json = |part: &Value| self.resolve(part)["content"]["application/json"]["schema"].clone();
        if !call.body.is_null() {
            self.fits(&call.body, &json(&operation["requestBody"]), true)?;
        }
        if reply.status < 300 {
            self.fits(&reply.body, &json(&operation["responses"][reply.status.to_string()]), false)?;
        }
        Ok(operation["operationId"].to_string())
    }
}

/// For each type of a GraphQL schema, the type of each field. It reads the schema language, and TypeScript made from it.
struct Types(HashMap<String, HashMap<String, String>>);

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

impl Types {
    fn read(text: &str) -> Self {
        let (mut types, mut name, mut field) = (HashMap::<_, HashMap<_, _>>::new(), String::new(), String::new());
        for line in text.lines() {
            let indent = line.len() - line.trim_start().len();
            if indent == 0 && !line.is_empty() {
                name = line.strip_prefix("type ").and_then(|rest| words(rest).next()).unwrap_or_default().to_owned();
            } else if indent == 2 && line.contains([':', '(']) && !line.contains('*') {
                let (before, after) = line.split_once(':').unwrap_or((line, ""));
                field = words(before).next().map_or(field, str::to_owned);
                let kind = words(after).find(|word| !["Maybe", "InputMaybe", "Array"].contains(word));
                types.entry(name.clone()).or_default().insert(field.clone(), kind.unwrap_or_default().to_owned());
            }
        }
        Self(types)
    }

    fn field(&self, kind: &str, name: &str) -> String {
        self.0.get(kind).and_then(|fields| fields.get(name)).unwrap_or_else(|| panic!("{kind} has no `{name}`")).clone()
    }

    fn check_value(&self, kind: &str, value: &Value) {
        value.as_array().into_iter().flatten().for_each(|item| self.check_value(kind, item));
        value.as_object().into_iter().flatten().for_each(|(name, it)| self.check_value(&self.field(kind, name), it));
    }

    fn check_call(&self, call: &Call) {
        let query = call.body["query"].as_str().unwrap();
        for (name, value) in call.body["variables"].as_object().unwrap() {
            self.check_value(words(query.split_once(&format!("${name}: ")).unwrap().1).next().unwrap(), value);
        }
        let without_arguments: String = query.split(['(', ')']).step_by(2).collect();
        let mut tokens = without_arguments.split_whitespace().skip(2);
        let (mut open, mut last) =
            (Vec::new(), if query.starts_with("query") { "Query" } else { "Mutation" }.to_owned());
        while let Some(token) = tokens.next() {
            match token {
                "{" => open.push(last.clone()),
                "}" => _ = open.pop().unwrap(),
                "..." => last = tokens.nth(1).unwrap().to_owned(),
                name => last = self.field(open.last().unwrap(), name),
            }
        }
        assert!(open.is_empty(), "{query}");
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn github_is_spoken_to_as_it_describes_itself() {
    let rest = OpenApi(serde_json::from_str(&published("@octokit/openapi/generated/api.github.com.json")).unwrap());
    let types = Types::read(&published("@octokit/graphql-schema/schema.graphql"));
    let (mut operations, log) = (BTreeSet::new(), exercise("github"));
    for (call, reply) in &log {
        if call.url == "/api/graphql" {
            types.check_call(call);
        } else {
            operations.insert(rest.check(call, reply).unwrap_or_else(|why| panic!("{why} in {call:?}")));
        }
    }
    assert_eq!(operations.len(), 22, "{operations:?}");

    let (call, reply) = log.iter().find(|(call, _)| call.body["event"].is_string()).unwrap();
    for wrong in [json!({"event": "APPROVED"}), json!({"commit": "abc"}), json!({"comments": [{"body": "No path"}]})] {
        rest.check(&Call { body: wrong, ..call.clone() }, reply).unwrap_err();
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn linear_is_spoken_to_in_the_types_of_its_sdk() {
    let (types, mut operations) = (Types::read(&published("@linear/sdk/dist")), BTreeSet::new());
    for (call, reply) in exercise("linear") {
        let query = call.body["query"].as_str().unwrap();
        types.check_call(&call);
        types.check_value(if query.starts_with("query") { "Query" } else { "Mutation" }, &reply.body["data"]);
        operations.insert(words(query).nth(1).unwrap().to_owned());
    }
    assert_eq!(operations.len(), 6, "{operations:?}");
}
