//! Each adapter against a fake of its service on loopback, and Gitea's against the real thing too.

mod consent;
mod descriptions;
mod fakes;
mod forges;
mod gitlab;
mod jira;
mod observing;
mod real_gitea;
mod settings;
mod writing;

use std::sync::Arc;

use espalier_core::item::Item;
use espalier_engine::{Service, Source, Trouble};
use serde_json::Value;

/// The service `name`, which sees only `variables`.
fn service(name: &str, variables: &[(&str, &str)]) -> Arc<dyn Service> {
    let variables: Vec<_> = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let find = move |name: &str| variables.iter().find(|(other, _)| other == name).map(|(_, value)| value.clone());
    espalier_sources::services_with(Arc::new(find)).into_iter().find(|(other, _)| *other == name).unwrap().1
}

fn call(source: &dyn Source, tool: &str, item: &Item, input: Value, key: &str) -> Result<String, Trouble> {
    source.tools().iter().find(|it| it.spec().name == tool).unwrap().call(item, &input, key)
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
