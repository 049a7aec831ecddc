//! The part of GitHub's API that Gitea has too.

use espalier_core::item::Head;
use espalier_core::pull::{Pull, PullState};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::forge::{Check, CheckState, Place, Review};
use crate::http::{Answer, Client, Pages};
use crate::marker::{Marker, Post};
use crate::memo::Memo;
use crate::review::Verdict;
use crate::tracker::{Blocker, Code, Entry, Person, Target};

#[derive(Deserialize)]
pub struct User {
    pub login: String,
}

/// A deleted account is null.
pub fn person(user: Option<&User>) -> Person {
    user.map(|user| Person::called(&user.login)).unwrap_or_default()
}

#[derive(Deserialize)]
pub struct Label {
    pub id: u64,
    pub name: String,
}

/// An issue or a pull request.
#[derive(Deserialize)]
pub struct Row {
    pub number: u64,
    title: String,
    body: Option<String>,
    html_url: String,
    state: String,
    user: Option<User>,
    labels: Option<Vec<Label>>,
    assignees: Option<Vec<User>>,
    milestone: Option<Value>,
    created_at: Timestamp,
    updated_at: Timestamp,
    pub pull_request: Option<IgnoredAny>,
    pub issue_dependencies_summary: Option<Value>,
}

#[derive(Deserialize)]
pub struct PullRow {
    #[serde(flatten)]
    pub row: Row,
    pub head: Branch,
    base: Branch,
    #[serde(default)]
    draft: bool,
    merged_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    pub label: Option<String>,
    sha: String,
    pub repo: Option<Repository>,
}

#[derive(Deserialize)]
pub struct Repository {
    id: u64,
    full_name: String,
}

impl Row {
    pub fn entry(self, repo: &str) -> Entry {
        let milestone = self.milestone.as_ref().and_then(|milestone| milestone["title"].as_str()).unwrap_or_default();
        Entry {
            id: self.number.to_string(),
            closes: Some(format!("{repo}#{}", self.number)),
            more: vec![("number", self.number.into()), ("milestone", milestone.into())],
            title: self.title,
            body: self.body.unwrap_or_default(),
            url: self.html_url,
            state: self.state,
            labels: self.labels.into_iter().flatten().map(|label| label.name).collect(),
            assignees: self.assignees.into_iter().flatten().map(|user| user.login).collect(),
            author: person(self.user.as_ref()),
            created_at: self.created_at,
            updated_at: self.updated_at,
            ..Entry::default()
        }
    }

    /// This row as a blocker of `entry`, which may be in another repository.
    pub fn blocker_of(self, entry: &Entry) -> Blocker {
        let repository = |url: &str| url.rsplitn(3, '/').last().map(str::to_owned);
        let is_near = repository(&self.html_url) == repository(&entry.url);
        Blocker { id: if is_near { self.number.to_string() } else { self.html_url }, open: self.state == "open" }
    }
}

impl PullRow {
    fn is_from_fork(&self) -> bool {
        let id = |branch: &Branch| branch.repo.as_ref().map(|repo| repo.id);
        id(&self.head).is_none() || id(&self.head) != id(&self.base)
    }

    pub fn entry(self) -> Entry {
        let fetch = format!("refs/pull/{}/head", self.row.number);
        let head = Head { fetch, from_fork: self.is_from_fork(), target: self.base.name };
        let repository = self.head.repo.map(|repo| repo.full_name);
        let code = Code { commit: self.head.sha, branch: self.head.name, repository, head, draft: self.draft };
        Entry { code: Some(code), closes: None, blockers: Some(Vec::new()), ..self.row.entry("") }
    }

    pub fn pull(self) -> Pull {
        let state = match self.row.state.as_str() {
            "open" => PullState::Open,
            _ if self.merged_at.is_some() => PullState::Merged,
            _ => PullState::Closed,
        };
        Pull { number: self.row.number, url: self.row.html_url, branch: self.head.name, head: self.head.sha, state }
    }

    pub fn own_pull(self) -> Option<Pull> {
        (!self.is_from_fork()).then(|| self.pull())
    }
}

/// A comment or a review.
#[derive(Deserialize)]
pub struct Said {
    pub id: u64,
    pub user: Option<User>,
    pub body: Option<String>,
    pub html_url: String,
    #[serde(default)]
    pub state: String,
    #[serde(default)]
    dismissed: bool,
}

impl Said {
    pub fn post(self) -> Post {
        Post { account: person(self.user.as_ref()).account, body: self.body.unwrap_or_default(), url: self.html_url }
    }

    pub fn review(self) -> Option<Review> {
        let verdict = match self.state.as_str() {
            "APPROVED" => Verdict::Approve,
            _ if self.dismissed => return None,
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" => Verdict::RequestChanges,
            "COMMENTED" | "COMMENT" => Verdict::Comment,
            _ => return None,
        };
        let (by, body) = (person(self.user.as_ref()), self.body.unwrap_or_default());
        Some(Review { id: self.id, by, verdict, body, url: self.html_url, notes: None })
    }
}

#[derive(Deserialize)]
pub struct Status {
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

impl Status {
    pub fn check(self, place: &Place) -> Check {
        let state = match self.state.as_str() {
            "pending" => CheckState::Running,
            "error" | "failure" => CheckState::Failed,
            _ => CheckState::Ended,
        };
        let url = self.target_url.unwrap_or_default();
        let url = if url.starts_with('/') { format!("{}{url}", place.site.origin()) } else { url };
        Check { name: self.context, state, summary: self.description.unwrap_or_default(), url }
    }
}

pub struct Hub {
    pub client: Client,
    pub place: Place,
    pub me: Memo<(), String>,
}

impl Hub {
    pub fn new(client: Client, place: Place) -> Self {
        Self { client, place, me: Memo::new(crate::consent::FRESH) }
    }

    pub fn path(&self, rest: impl std::fmt::Display) -> String {
        format!("/repos/{}/{rest}", self.place.repo)
    }

    pub fn write(&self, method: &str, rest: impl std::fmt::Display, body: &Value) -> Answer<()> {
        self.client.send::<IgnoredAny>(method, &self.path(rest), body).map(drop)
    }

    /// `query` is what the list of comments is read with.
    pub fn comment(&self, item: Target, text: &str, marker: &Marker, me: &str, query: &str) -> Answer<String> {
        let path = self.path(format!("issues/{}/comments", item.id));
        let posts: Vec<Said> = self.client.list(&format!("{path}{query}"), Pages::Linked)?;
        let posts: Vec<_> = posts.into_iter().map(Said::post).collect();
        match marker.find(&posts, me) {
            Some(earlier) => Ok(earlier.url.clone()),
            None => Ok(self.client.send::<Said>("POST", &path, &json!({"body": marker.sign(text)}))?.html_url),
        }
    }

    pub fn set_state(&self, item: Target, state: &str) -> Answer<()> {
        let kind = if item.is_pull { "pulls" } else { "issues" };
        self.write("PATCH", format!("{kind}/{}", item.id), &json!({"state": state}))
    }

    pub fn open_pull(&self, branch: &str, target: &str, title: &str, body: &str) -> Answer<Pull> {
        let pull = json!({"head": branch, "base": target, "title": title, "body": body});
        Ok(self.client.send::<PullRow>("POST", &self.path("pulls"), &pull)?.pull())
    }

    pub fn set_body(&self, pull: &Pull, body: &str) -> Answer<()> {
        self.write("PATCH", format!("pulls/{}", pull.number), &json!({"body": body}))
    }

    pub fn has_write_permission(&self, person: &Person) -> Answer<bool> {
        let path = self.path(format!("collaborators/{}/permission", crate::http::encode(&person.id)));
        let access = crate::http::unless(&[404], self.client.get::<Value>(&path))?.unwrap_or_default();
        Ok(matches!(access["permission"].as_str(), Some("write" | "admin" | "owner")))
    }
}
