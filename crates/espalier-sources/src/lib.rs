//! The trackers and forges that Espalier knows: GitHub, GitLab, Gitea, Linear and Jira.
//!
//! A file in `services/` translates one service into the traits `Tracker` and `Host`. The rest is shared:
//! which items are reported, who may start them, the tools, and what counts as feedback.

mod consent;
mod diff;
mod forge;
mod http;
mod marker;
mod memo;
mod review;
mod services;
mod settings;
mod source;
mod tools;
mod tracker;

use std::sync::Arc;

use espalier_engine::Service;

/// Looks up an environment variable.
pub type Variables = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// Each service under the name that a workflow knows it by.
pub fn services() -> Vec<(&'static str, Arc<dyn Service>)> {
    services_with(Arc::new(|name| std::env::var(name).ok()))
}

/// The same, with credentials taken from `variables` instead of this process's environment.
pub fn services_with(variables: Variables) -> Vec<(&'static str, Arc<dyn Service>)> {
    services::all(&variables)
}
