//! What an adapter tells of its service, in terms that all of them share.

use espalier_core::item::Head;
use jiff::Timestamp;
use serde_json::Value;

use crate::http::{Answer, Client};
use crate::settings::Settings;

pub trait Tracker: Send + Sync {
    fn client(&self) -> &Client;

    /// The open items. Any that `filter` does not select may be left out.
    fn entries(&self, filter: &Filter) -> Answer<Vec<Entry>>;

    /// Asked only of an entry that came without them.
    fn blockers(&self, _entry: &Entry) -> Answer<Vec<Blocker>> {
        Ok(Vec::new())
    }

    fn history(&self, entry: &Entry) -> Answer<History>;

    /// Whether `person` has write access in `project`.
    fn writes(&self, person: &Person, project: &str) -> Answer<bool>;

    /// Whether some who lack write access can edit what others wrote.
    fn strangers_can_edit(&self) -> bool {
        false
    }

    /// Posts `text` unless it was posted with this `key` before, and gives its URL.
    fn comment(&self, item: Target, text: &str, key: &str) -> Answer<String>;

    /// The states that there are, unless each project has its own.
    fn states(&self) -> Option<[&'static str; 2]> {
        Some(["open", "closed"])
    }

    fn set_state(&self, item: Target, state: &str) -> Answer<()>;

    fn change_labels(&self, item: Target, add: &[String], remove: &[String]) -> Answer<()>;
}

/// The item that a write is for.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub id: &'a str,
    pub url: &'a str,
    pub is_pull: bool,
}

/// An issue or a pull request, as listed.
#[derive(Default)]
pub struct Entry {
    pub id: String,
    pub title: String,
    pub body: String,
    pub url: String,
    pub state: String,
    pub labels: Vec<String>,
    pub assignees: Vec<String>,
    pub author: Person,
    /// Where write access is looked up, if the items of one source can differ in that.
    pub project: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub priority: Option<f64>,
    pub closes: Option<String>,
    pub blockers: Option<Vec<Blocker>>,
    /// Hidden from some who can see the repository.
    pub confidential: bool,
    pub code: Option<Code>,
    /// Fields that only this service has.
    pub more: Vec<(&'static str, Value)>,
}

/// What a pull request has beyond an issue.
pub struct Code {
    pub commit: String,
    pub branch: String,
    /// The repository that holds the branch, if the adapter needs it and it still exists.
    pub repository: Option<String>,
    pub head: Head,
    pub draft: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Person {
    /// The name that nobody else can take. It is empty for someone without an account.
    pub account: String,
    /// What the service looks them up by.
    pub id: String,
    pub name: String,
}

impl Person {
    pub fn called(login: &str) -> Self {
        Self { account: login.to_owned(), id: login.to_owned(), name: login.to_owned() }
    }
}

#[derive(Clone)]
pub struct Blocker {
    pub id: String,
    pub open: bool,
}

#[derive(Clone, Default)]
pub struct History {
    pub labelled: Vec<Labelled>,
    /// Changes to the title, the body and the code.
    pub edits: Vec<Edit>,
    /// There may be edits that the service does not tell of.
    pub has_gaps: bool,
}

#[derive(Clone)]
pub struct Labelled {
    pub label: String,
    pub by: Person,
    pub at: Timestamp,
}

#[derive(Clone)]
pub struct Edit {
    /// The author, if the service does not say.
    pub by: Option<Person>,
    pub at: Timestamp,
}

impl History {
    /// Notes when the head commit was pushed, or that this is not known.
    pub fn pushed(&mut self, push: Option<Edit>) {
        self.has_gaps |= push.is_none();
        self.edits.extend(push);
    }
}

/// Which items a workflow is about.
pub struct Filter {
    pub pulls: bool,
    pub labels: Vec<String>,
    pub without: Vec<String>,
    pub assignee: Option<String>,
    pub states: Vec<String>,
    pub targets: Vec<String>,
    pub drafts: bool,
}

impl Filter {
    pub fn read(section: &Settings, pulls: bool) -> Result<Self, String> {
        Ok(Self {
            pulls,
            labels: section.texts("labels")?,
            without: section.texts("without")?,
            assignee: section.text("assignee")?,
            states: section.texts("states")?,
            targets: section.texts("target")?,
            drafts: section.flag("drafts")?,
        })
    }

    pub fn selects(&self, entry: &Entry) -> bool {
        let wanted = |code: &Code| {
            (self.drafts || !code.draft) && (self.targets.is_empty() || self.targets.contains(&code.head.target))
        };
        self.labels.iter().all(|label| among(&entry.labels, label))
            && !self.without.iter().any(|label| among(&entry.labels, label))
            && self.assignee.as_ref().is_none_or(|assignee| among(&entry.assignees, assignee))
            && entry.code.as_ref().is_none_or(wanted)
    }

    /// One label for the server to narrow its list by. In a query, a comma would split it.
    pub fn label_query(&self) -> String {
        let label = self.labels.iter().find(|label| !label.contains(','));
        label.map(|label| format!("&labels={}", crate::http::encode(label))).unwrap_or_default()
    }
}

pub fn same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

pub fn among(names: &[String], name: &str) -> bool {
    names.iter().any(|other| same(other, name))
}

/// The id of the choice called `name`, or an error that lists the choices.
pub fn choose<'a, T>(kind: &str, name: &str, choices: &'a [(String, T)]) -> Answer<&'a T> {
    let exact = choices.iter().find(|(other, _)| other == name);
    let found = exact.or_else(|| choices.iter().find(|(other, _)| same(other, name)));
    found.map(|(_, id)| id).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| name).collect();
        let (name, names) = (espalier_core::text::headline(name, 60), espalier_core::text::some_of(&names, 50));
        format!("`{name}` is not a {kind} that this item can have; choose from: {names}").into()
    })
}

/// The rank of a priority's name, such as `High`, `P1` or `2`.
pub fn rank(name: &str) -> Option<f64> {
    match name.to_lowercase().as_str() {
        "blocker" | "critical" | "highest" | "urgent" => Some(0.0),
        "high" | "major" => Some(1.0),
        "medium" | "normal" => Some(2.0),
        "low" | "minor" => Some(3.0),
        "lowest" | "trivial" => Some(4.0),
        other => other.strip_prefix('p').unwrap_or(other).parse::<u8>().ok().map(f64::from),
    }
}

/// The best rank among labels such as `P1`, `priority: high` and `Priority/Low`.
pub fn rank_in(labels: &[String]) -> Option<f64> {
    let ranks =
        labels.iter().map(|label| label.to_lowercase()).filter_map(|label| match label.strip_prefix("priority") {
            Some(rest) => rank(rest.trim_start_matches([':', '/', '-', ' '])),
            None => rank(&label).filter(|_| label.starts_with('p')),
        });
    ranks.min_by(f64::total_cmp)
}
