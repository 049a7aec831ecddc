//! GitLab's issues, and what merge requests have in common with them.

mod merge_requests;

use std::sync::Arc;

use espalier_core::item::Head;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::Kind;
use crate::Variables;
use crate::consent::FRESH;
use crate::forge::{Host, Place};
use crate::http::{Answer, Client, Pages, Scheme, Token, encode, unless};
use crate::marker::{Marker, Post};
use crate::memo::Memo;
use crate::tracker::{Blocker, Code, Edit, Entry, Filter, History, Labelled, Person, Target, Tracker, choose, same};

pub(super) const KIND: Kind =
    Kind { name: "gitlab", usual_host: Some("gitlab.com"), hosts: &["gitlab.com"], nests: true, connect };

/// The least access level that can push.
const DEVELOPER: u64 = 30;

/// Words of the system notes for an edit. One that ticks a box gets only the note for that, whatever else it changes.
const EDITS: [&str; 4] = ["changed title", "changed the description", "marked the checklist item", "marked the task"];

struct GitLab {
    client: Client,
    place: Place,
    me: Memo<(), String>,
    labels: Memo<(), Vec<String>>,
}

fn connect(mut place: Place, variables: &Variables, chosen: Option<String>) -> Arc<dyn Host> {
    place.site = place.site.without("/api/v4");
    let token = Token::new(variables, chosen, &["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN"], Scheme::Bearer);
    let client = Client::new("GitLab", place.site.join("/api/v4"), token);
    Arc::new(GitLab { client, place, me: Memo::new(FRESH), labels: Memo::new(FRESH) })
}

/// `text` with no line that GitLab would run as a quick action, such as `/merge`.
///
/// An action must start its line. A space before it leaves prose looking the same and code readable; a
/// backslash, which survives trimming, guards the very start.
fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for line in text.replace('\r', "").trim_start_matches('\n').split_inclusive('\n') {
        let is_first = safe.trim_start().is_empty();
        let line = if is_first && line.trim_start().starts_with('/') { line.trim_start() } else { line };
        let word = line.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next());
        if word.is_some_and(|word| word.starts_with(char::is_alphabetic) && !word.contains('/')) {
            safe.push(if is_first { '\\' } else { ' ' });
        }
        safe += line;
    }
    safe
}

#[derive(Deserialize)]
struct User {
    id: u64,
    username: String,
}

fn person(user: Option<&User>) -> Person {
    user.map(|user| Person { id: user.id.to_string(), ..Person::called(&user.username) }).unwrap_or_default()
}

/// An issue or a merge request.
#[derive(Deserialize)]
struct Row {
    iid: u64,
    title: String,
    description: Option<String>,
    web_url: String,
    state: String,
    author: Option<User>,
    labels: Vec<String>,
    assignees: Option<Vec<User>>,
    milestone: Option<Value>,
    #[serde(default)]
    confidential: bool,
    created_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct MergeRequest {
    #[serde(flatten)]
    row: Row,
    /// Null until GitLab has worked out the diff.
    sha: Option<String>,
    source_branch: String,
    target_branch: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
    #[serde(default)]
    draft: bool,
}

impl Row {
    fn entry(self, repo: &str) -> Entry {
        let milestone = self.milestone.as_ref().and_then(|milestone| milestone["title"].as_str()).unwrap_or_default();
        Entry {
            id: self.iid.to_string(),
            closes: Some(format!("{repo}#{}", self.iid)),
            more: vec![("number", self.iid.into()), ("milestone", milestone.into())],
            title: self.title,
            body: self.description.unwrap_or_default(),
            url: self.web_url,
            state: "open".to_owned(),
            labels: self.labels,
            confidential: self.confidential,
            assignees: self.assignees.into_iter().flatten().map(|user| user.username).collect(),
            author: person(self.author.as_ref()),
            created_at: self.created_at,
            updated_at: self.updated_at,
            ..Entry::default()
        }
    }
}

impl MergeRequest {
    fn is_from_fork(&self) -> bool {
        self.source_project_id != Some(self.target_project_id)
    }

    fn entry(self) -> Option<Entry> {
        let fetch = format!("refs/merge-requests/{}/head", self.row.iid);
        let head = Head { fetch, from_fork: self.is_from_fork(), target: self.target_branch };
        let code = Code { commit: self.sha?, branch: self.source_branch, repository: None, head, draft: self.draft };
        Some(Entry { code: Some(code), closes: None, blockers: Some(Vec::new()), ..self.row.entry("") })
    }
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    body: String,
    author: Option<User>,
    system: bool,
    /// Set on an internal note, which only the project's members can read.
    confidential: Option<bool>,
    updated_at: Timestamp,
    resolvable: Option<bool>,
    resolved: Option<bool>,
    position: Option<Value>,
}

fn item_path(id: &str, is_pull: bool) -> String {
    format!("{}/{id}", if is_pull { "merge_requests" } else { "issues" })
}

impl GitLab {
    fn path(&self, rest: &str) -> String {
        format!("/projects/{}/{rest}", encode(&self.place.repo))
    }

    fn list<T: DeserializeOwned>(&self, rest: &str) -> Answer<Vec<T>> {
        let joint = if rest.contains('?') { '&' } else { '?' };
        self.client.list(&self.path(&format!("{rest}{joint}per_page=100")), Pages::Linked)
    }

    fn open<T: DeserializeOwned>(&self, kind: &str, query: &str) -> Answer<Vec<T>> {
        let rest = format!("{kind}?state=opened&order_by=created_at&sort=asc&per_page=100{query}");
        self.client.whole_list(&self.path(&rest))
    }

    fn label_names(&self) -> Answer<Vec<String>> {
        self.list::<Value>("labels")?.iter().map(|label| self.client.read(&label["name"])).collect()
    }

    /// One label to narrow a list by, as GitLab spells it. It minds case, and takes `None` and `Any` for wildcards.
    fn label_query(&self, filter: &Filter) -> Answer<String> {
        for label in filter.labels.iter().filter(|label| !same(label, "none") && !same(label, "any")) {
            let mut spellings = self.labels.get_or((), || self.label_names())?;
            spellings.retain(|name| same(name, label));
            spellings.dedup();
            if spellings.len() < 2 {
                return Ok(format!("&labels={}", encode(spellings.first().unwrap_or(label))));
            }
        }
        Ok(String::new())
    }

    fn update(&self, rest: &str, change: &Value) -> Answer<()> {
        self.client.send::<IgnoredAny>("PUT", &self.path(rest), change).map(drop)
    }

    fn all_notes(&self, item: &str) -> Answer<Vec<Note>> {
        self.list(&format!("{item}/notes?order_by=created_at&sort=asc"))
    }

    fn posts(&self, item: Target) -> Answer<Vec<Post>> {
        let post = |note: Note| Post {
            account: person(note.author.as_ref()).account,
            url: format!("{}#note_{}", item.url, note.id),
            body: note.body,
        };
        Ok(self.all_notes(&item_path(item.id, item.is_pull))?.into_iter().map(post).collect())
    }

    fn add_note(&self, item: Target, text: &str) -> Answer<String> {
        let path = self.path(&format!("{}/notes", item_path(item.id, item.is_pull)));
        let note: Note = self.client.send("POST", &path, &json!({"body": inert(text)}))?;
        Ok(format!("{}#note_{}", item.url, note.id))
    }
}

impl Tracker for GitLab {
    fn client(&self) -> &Client {
        &self.client
    }

    fn entries(&self, filter: &Filter) -> Answer<Vec<Entry>> {
        let labels = self.label_query(filter)?;
        Ok(if filter.pulls {
            self.open("merge_requests", &labels)?.into_iter().filter_map(MergeRequest::entry).collect()
        } else {
            self.open::<Row>("issues", &labels)?.into_iter().map(|row| row.entry(&self.place.repo)).collect()
        })
    }

    fn blockers(&self, entry: &Entry) -> Answer<Vec<Blocker>> {
        #[derive(Deserialize)]
        struct Link {
            iid: u64,
            state: String,
            web_url: String,
            link_type: String,
        }
        let project = |url: &str| url.split("/-/").next().map(str::to_owned);
        let blocker = |link: Link| {
            let id = if project(&link.web_url) == project(&entry.url) { link.iid.to_string() } else { link.web_url };
            Blocker { id, open: link.state == "opened" }
        };
        let links: Vec<Link> = self.list(&format!("issues/{}/links", entry.id))?;
        Ok(links.into_iter().filter(|link| link.link_type == "is_blocked_by").map(blocker).collect())
    }

    fn history(&self, entry: &Entry) -> Answer<History> {
        #[derive(Deserialize)]
        struct LabelEvent {
            action: String,
            user: Option<User>,
            label: Value,
            created_at: Timestamp,
        }
        #[derive(Deserialize)]
        struct Version {
            head_commit_sha: Option<String>,
            created_at: Timestamp,
        }
        let item = item_path(&entry.id, entry.code.is_some());
        let mut history = History::default();
        for event in self.list::<LabelEvent>(&format!("{item}/resource_label_events"))? {
            if let ("add", Some(label)) = (event.action.as_str(), event.label["name"].as_str()) {
                let by = person(event.user.as_ref());
                history.labelled.push(Labelled { label: label.to_owned(), by, at: event.created_at });
            }
        }
        for note in self.all_notes(&item)? {
            if note.system && EDITS.iter().any(|words| note.body.contains(words)) {
                history.edits.push(Edit { by: Some(person(note.author.as_ref())), at: note.updated_at });
            }
        }
        if let Some(code) = &entry.code {
            let latest = self.list::<Version>(&format!("{item}/versions"))?.into_iter().max_by_key(|it| it.created_at);
            let push = latest.filter(|version| version.head_commit_sha.as_ref() == Some(&code.commit));
            history.pushed(push.map(|version| Edit { by: None, at: version.created_at }));
        }
        Ok(history)
    }

    fn writes(&self, person: &Person, _: &str) -> Answer<bool> {
        let member = unless(&[404], self.client.get::<Value>(&self.path(&format!("members/all/{}", person.id))))?;
        let active = member.filter(|member| member["membership_state"] != "awaiting");
        Ok(active.is_some_and(|member| member["access_level"].as_u64() >= Some(DEVELOPER)))
    }

    /// Reporters and planners can.
    fn strangers_can_edit(&self) -> bool {
        true
    }

    fn comment(&self, item: Target, text: &str, key: &str) -> Answer<String> {
        let marker = Marker::new(&key);
        match marker.find(&self.posts(item)?, &self.me()?) {
            Some(earlier) => Ok(earlier.url.clone()),
            None => self.add_note(item, &marker.sign(text)),
        }
    }

    fn set_state(&self, item: Target, state: &str) -> Answer<()> {
        let event = if state == "closed" { "close" } else { "reopen" };
        self.update(&item_path(item.id, item.is_pull), &json!({"state_event": event}))
    }

    fn change_labels(&self, item: Target, add: &[String], remove: &[String]) -> Answer<()> {
        // GitLab would create a label that it does not know, and split one at a comma.
        let known = self.label_names()?;
        let known: Vec<_> = known.iter().map(|name| (name.clone(), name.as_str())).collect();
        let add = add.iter().map(|name| choose("label", name, &known).copied()).collect::<Answer<Vec<_>>>()?;
        let remove: Vec<_> = remove.iter().filter_map(|name| choose("label", name, &known).ok().copied()).collect();
        let change = json!({"add_labels": add.join(","), "remove_labels": remove.join(",")});
        self.update(&item_path(item.id, item.is_pull), &change)
    }
}
