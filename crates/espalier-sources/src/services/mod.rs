//! One file for each service, and the settings that they share.

mod adf;
mod gitea;
mod github;
mod gitlab;
mod hub;
mod jira;
mod linear;

use std::sync::Arc;

use espalier_engine::{Forge, Service, Source};
use serde_json::{Value, json};

use crate::Variables;
use crate::forge::{Host, HostForge, Place};
use crate::http::{Address, remote_parts};
use crate::review::review;
use crate::settings::Settings;
use crate::source::TrackerSource;
use crate::tracker::Filter;

pub fn all(variables: &Variables) -> Vec<(&'static str, Arc<dyn Service>)> {
    let forge = |kind: Kind| (kind.name, Arc::new(ForgeService { kind, variables: variables.clone() }) as _);
    vec![
        forge(github::KIND),
        forge(gitlab::KIND),
        forge(gitea::KIND),
        ("linear", Arc::new(linear::LinearService(variables.clone()))),
        ("jira", Arc::new(jira::JiraService(variables.clone()))),
    ]
}

/// What sets one kind of forge apart.
struct Kind {
    name: &'static str,
    /// The server that is meant when `url` is left out.
    usual_host: Option<&'static str>,
    /// Hosts that are known to be of this kind.
    hosts: &'static [&'static str],
    /// Whether a repository's owner can be a group within a group.
    nests: bool,
    connect: fn(Place, &Variables, Option<String>) -> Arc<dyn Host>,
}

struct ForgeService {
    kind: Kind,
    variables: Variables,
}

impl ForgeService {
    fn host(&self, settings: &Settings) -> Result<Arc<dyn Host>, String> {
        let site = site(settings, self.kind.usual_host, "https://codeberg.org")?;
        let repo = settings.required("repo", "acme/shop")?;
        let repo = repo.trim_matches('/').trim_end_matches(".git");
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_name = |part: &str| part.chars().all(plain) && !part.chars().all(|c| c == '.');
        let depth = repo.split('/').count();
        if !repo.split('/').all(is_name) || depth < 2 || (depth > 2 && !self.kind.nests) {
            return Err(settings.fault("repo", "is not a repository's path; write it as in `acme/shop`"));
        }
        Ok((self.kind.connect)(Place { site, repo: repo.to_owned() }, &self.variables, token_variable(settings)?))
    }
}

impl Service for ForgeService {
    fn source(&self, value: &Value) -> Result<Arc<dyn Source>, String> {
        let name = self.kind.name;
        let settings = Settings::new(name, value, &["repo", "url", "token_variable", "trust", "issues", "pulls"])?;
        let host = self.host(&settings)?;
        let pulls = settings.has("pulls");
        if pulls && settings.has("issues") {
            return Err(format!("`{name}` has both `issues` and `pulls`; give each a workflow of its own"));
        }
        let section = if pulls {
            settings.section("pulls", &["labels", "without", "assignee", "target", "drafts", "approve"])?
        } else {
            settings.section("issues", &["labels", "without", "assignee"])?
        };
        let mut source = TrackerSource::new(host.clone(), Filter::read(&section, pulls)?, settings.texts("trust")?);
        if pulls {
            source.tools.push(review(host.clone(), section.flag("approve")?));
        }
        source.forge = Some(Arc::new(HostForge::new(host)));
        Ok(Arc::new(source))
    }

    fn forge(&self, value: &Value) -> Result<Arc<dyn Forge>, String> {
        let settings = Settings::new(self.kind.name, value, &["repo", "url", "token_variable"])?;
        Ok(Arc::new(HostForge::new(self.host(&settings)?)))
    }

    fn forge_at(&self, remote_url: &str) -> Option<Arc<dyn Forge>> {
        let (host, repo) = remote_parts(remote_url)?;
        // GitHub and GitLab serve SSH on port 443 under these names.
        let host = host.strip_prefix("ssh.").or(host.strip_prefix("altssh.")).unwrap_or(&host);
        self.kind.hosts.contains(&host).then(|| self.forge(&json!({"url": host, "repo": repo})).ok())?
    }
}

fn site(settings: &Settings, usual: Option<&str>, example: &str) -> Result<Address, String> {
    let url = match usual {
        Some(usual) if !settings.has("url") => usual.to_owned(),
        _ => settings.required("url", example)?,
    };
    // The value is not shown, as it may hold a password.
    let wrong = format!("is not a server's address; write it as in `{example}`, with no user name or password");
    Address::parse(&url).ok_or_else(|| settings.fault("url", &wrong))
}

fn token_variable(settings: &Settings) -> Result<Option<String>, String> {
    let name = settings.text("token_variable")?;
    let is_name = |name: &String| name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    if name.as_ref().is_none_or(is_name) {
        return Ok(name);
    }
    Err(settings
        .fault("token_variable", "must name a variable, not hold a token; write it in capitals, as in `MY_TOKEN`"))
}
