//! Jira Cloud.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use espalier_core::text::headline;
use espalier_engine::{Service, Source};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{adf, site, token_variable};
use crate::Variables;
use crate::http::{Address, Answer, Client, Scheme, Token, check_page_count, encode, unless};
use crate::memo::lock;
use crate::settings::Settings;
use crate::source::TrackerSource;
use crate::tracker::{
    Blocker, Edit, Entry, Filter, History, Labelled, Person, Target, Tracker, among, choose, rank, same,
};

const FIELDS: &str =
    "summary,description,status,labels,priority,issuetype,issuelinks,creator,assignee,created,updated,security";
const MOST_COMMENT_CHARACTERS: usize = 32_767;
const MOST_RECONCILED: usize = 50;

pub(super) struct JiraService(pub Variables);

impl Service for JiraService {
    fn source(&self, value: &Value) -> Result<Arc<dyn Source>, String> {
        let settings = Settings::new("jira", value, &["url", "project", "token_variable", "trust", "issues"])?;
        let site = site(&settings, None, "https://acme.atlassian.net")?.without("/rest/api/3");
        let scheme = Scheme::BasicAs("JIRA_EMAIL");
        let token = Token::new(&self.0, token_variable(&settings)?, &["JIRA_API_TOKEN"], scheme);
        let project = settings.required("project", "ENG")?;
        let issues = settings.section("issues", &["labels", "without", "states", "jql"])?;
        let client = Client::new("Jira", site.join("/rest/api/3"), token);
        let jira = Jira { client, site, project, jql: issues.text("jql")?, written: Mutex::default() };
        Ok(Arc::new(TrackerSource::new(Arc::new(jira), Filter::read(&issues, false)?, settings.texts("trust")?)))
    }
}

struct Jira {
    client: Client,
    site: Address,
    project: String,
    jql: Option<String>,
    /// The issues that we changed last. A search lags behind writes, except for those that it is told of.
    written: Mutex<VecDeque<u64>>,
}

#[derive(Deserialize)]
struct Issue {
    key: String,
    fields: Fields,
}

#[derive(Deserialize)]
struct Fields {
    summary: String,
    description: Option<Value>,
    status: Named,
    labels: Option<Vec<String>>,
    priority: Option<Named>,
    issuetype: Named,
    issuelinks: Option<Vec<Value>>,
    creator: Option<User>,
    assignee: Option<User>,
    security: Option<IgnoredAny>,
    created: Timestamp,
    updated: Timestamp,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct User {
    #[serde(default)]
    account_id: String,
    #[serde(default)]
    account_type: String,
    #[serde(default)]
    display_name: String,
}

/// Customers of a service desk, and apps, which pass on what others wrote, get no id.
fn person(user: Option<User>) -> Person {
    let Some(user) = user else { return Person::default() };
    let id = if user.account_type == "atlassian" { user.account_id.clone() } else { String::new() };
    Person { account: user.account_id, id, name: user.display_name }
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// A search that reaches one of Jira's limits succeeds, with a warning.
fn check_whole(page: &Value) -> Answer<()> {
    for warning in page["warnings"].as_array().into_iter().flatten() {
        let text = |key: &str| warning[key].as_str().unwrap_or_default();
        if text("type").contains("LIMIT") || text("type").contains("TRUNCATED") {
            return Err(format!("Jira cut the search short ({}); narrow `jql`", headline(text("message"), 300)).into());
        }
    }
    Ok(())
}

/// The other issue, if `link` says that this one waits for it. Each site names its own kinds of link.
fn blocker_in(link: &Value) -> Option<&Value> {
    let (side, other) = [("inward", &link["inwardIssue"]), ("outward", &link["outwardIssue"])]
        .into_iter()
        .find(|(_, other)| !other.is_null())?;
    let words = |key: &str| link["type"][key].as_str().unwrap_or_default().to_lowercase();
    let waits = ["blocked by", "depends on"].iter().any(|phrase| words(side).ends_with(phrase));
    (waits || (side == "inward" && words("name") == "blocks")).then_some(other)
}

impl Jira {
    fn query(&self, filter: &Filter) -> Answer<String> {
        let mut all = vec![format!("project = {}", quoted(&self.project))];
        all.push(match filter.states.iter().map(|state| quoted(state)).collect::<Vec<_>>() {
            states if states.is_empty() => "statusCategory != Done".to_owned(),
            states => format!("status in ({})", states.join(", ")),
        });
        all.extend(self.jql.iter().map(|jql| format!("({jql})")));
        if !filter.states.is_empty() || self.jql.is_some() {
            self.validate(&all.join(" AND "))?;
        }
        all.extend(filter.labels.iter().map(|label| format!("labels = {}", quoted(label))));
        Ok(format!("{} ORDER BY created ASC", all.join(" AND ")))
    }

    /// A search for a field or a value that does not exist succeeds, and finds nothing.
    fn validate(&self, query: &str) -> Answer<()> {
        let parsed: Value = self.client.send("POST", "/jql/parse?validation=strict", &json!({"queries": [query]}))?;
        match parsed["queries"][0]["errors"][0].as_str() {
            Some(error) => {
                Err(format!("Jira refuses the search ({}); check `states` and `jql`", headline(error, 300)).into())
            }
            None => Ok(()),
        }
    }

    fn entry(&self, Issue { key, fields }: Issue) -> Answer<Entry> {
        let mut blockers = Vec::new();
        for blocker in fields.issuelinks.iter().flatten().filter_map(blocker_in) {
            let open = blocker["fields"]["status"]["statusCategory"]["key"] != "done";
            blockers.push(Blocker { id: self.client.read(&blocker["key"])?, open });
        }
        Ok(Entry {
            url: format!("{}/browse/{key}", self.site),
            project: key.rsplit_once('-').map_or(key.as_str(), |(project, _)| project).to_owned(),
            closes: Some(key.clone()),
            id: key,
            title: fields.summary,
            body: fields.description.as_ref().map(adf::to_markdown).unwrap_or_default(),
            state: fields.status.name,
            labels: fields.labels.unwrap_or_default(),
            assignees: fields.assignee.into_iter().map(|user| user.display_name).collect(),
            // Not the reporter, whom the creator can choose.
            author: person(fields.creator),
            created_at: fields.created,
            updated_at: fields.updated,
            priority: fields.priority.and_then(|priority| rank(&priority.name)),
            blockers: Some(blockers),
            confidential: fields.security.is_some(),
            more: vec![("type", fields.issuetype.name.into())],
            ..Entry::default()
        })
    }

    /// All of a list that is paged by offset, and held under `key`.
    fn list<T: DeserializeOwned>(&self, path: &str, key: &str) -> Answer<Vec<T>> {
        let mut all = Vec::new();
        for pages in 0.. {
            check_page_count(pages)?;
            let page: Value = self.client.get(&format!("{path}?maxResults=100&startAt={}", all.len()))?;
            let rows: Vec<T> = self.client.read(&page[key])?;
            let is_empty = rows.is_empty();
            all.extend(rows);
            if all.len() >= self.client.read(&page["total"])? {
                break;
            } else if is_empty {
                return Err(self.client.stuck());
            }
        }
        Ok(all)
    }

    fn me(&self) -> Answer<String> {
        Ok(self.client.get::<User>("/myself")?.account_id)
    }

    /// The issue's present state and labels. It is about to be changed, so later searches are told of it.
    fn begin_change(&self, item: Target) -> Answer<(String, Vec<String>)> {
        let issue: Value = self.client.get(&format!("/issue/{}?fields=status,labels", item.id))?;
        if let Some(id) = issue["id"].as_str().and_then(|id| id.parse().ok()) {
            let mut written = lock(&self.written);
            written.retain(|other| *other != id);
            written.push_front(id);
            written.truncate(MOST_RECONCILED);
        }
        let labels: Option<_> = self.client.read(&issue["fields"]["labels"])?;
        Ok((self.client.read(&issue["fields"]["status"]["name"])?, labels.unwrap_or_default()))
    }
}

impl Tracker for Jira {
    fn client(&self) -> &Client {
        &self.client
    }

    fn entries(&self, filter: &Filter) -> Answer<Vec<Entry>> {
        // With an expired token, or a project that it cannot see, a search succeeds and finds nothing.
        self.me()?;
        self.client.get::<IgnoredAny>(&format!("/project/{}", encode(&self.project)))?;
        // Without `failFast`, which only a GET takes, an issue comes without any field that failed to load.
        let query = encode(&self.query(filter)?);
        let mut search = format!("/search/jql?jql={query}&fields={FIELDS}&maxResults=100&failFast=true");
        search.extend(lock(&self.written).iter().map(|id| format!("&reconcileIssues={id}")));
        let (mut entries, mut path) = (Vec::new(), search.clone());
        for pages in 0.. {
            check_page_count(pages)?;
            let page: Value = self.client.get(&path)?;
            check_whole(&page)?;
            for issue in self.client.read::<Vec<Issue>>(&page["issues"])? {
                entries.push(self.entry(issue)?);
            }
            match page["nextPageToken"].as_str().map(|token| format!("{search}&nextPageToken={}", encode(token))) {
                None if page["isLast"] != false => break,
                Some(next) if next != path => path = next,
                _ => return Err(self.client.stuck()),
            }
        }
        Ok(entries)
    }

    fn history(&self, entry: &Entry) -> Answer<History> {
        #[derive(Deserialize)]
        struct Change {
            author: Option<User>,
            created: Timestamp,
            items: Vec<Value>,
        }
        let mut history = History::default();
        for change in self.list::<Change>(&format!("/issue/{}/changelog", entry.id), "values")? {
            let (by, at) = (person(change.author), change.created);
            for item in &change.items {
                let words = |key: &str| item[key].as_str().unwrap_or_default().split_whitespace();
                if item["field"] == "labels" {
                    let added = words("toString").filter(|label| !words("fromString").any(|old| old == *label));
                    history.labelled.extend(added.map(|label| Labelled { label: label.into(), by: by.clone(), at }));
                } else if item["field"] == "summary" || item["field"] == "description" {
                    history.edits.push(Edit { by: Some(by.clone()), at });
                }
            }
        }
        Ok(history)
    }

    /// Those who can be given a project's issues. Only an administrator may ask for permissions as such.
    fn writes(&self, person: &Person, project: &str) -> Answer<bool> {
        let path = format!("/user/assignable/search?project={}&accountId={}", encode(project), encode(&person.id));
        Ok(self.client.get::<Vec<User>>(&path)?.iter().any(|user| user.account_id == person.id))
    }

    /// The permission to edit issues is separate from that to be given them, and apps have it too.
    fn strangers_can_edit(&self) -> bool {
        true
    }

    /// A comment cannot hide a marker, but it can have properties.
    fn comment(&self, item: Target, text: &str, key: &str) -> Answer<String> {
        #[derive(Deserialize)]
        struct Comment {
            id: String,
            author: Option<User>,
        }
        if text.chars().count() > MOST_COMMENT_CHARACTERS {
            return Err(format!("Jira takes at most {MOST_COMMENT_CHARACTERS} characters; shorten the comment").into());
        }
        let (path, me) = (format!("/issue/{}/comment", item.id), self.me()?);
        let url = |id: &str| format!("{}?focusedCommentId={id}", item.url);
        for Comment { id, author } in self.list(&path, "comments")?.into_iter().rev() {
            if person(author).account == me {
                let property = unless(&[404], self.client.get::<Value>(&format!("/comment/{id}/properties/espalier")))?;
                if property.is_some_and(|property| property["value"]["key"] == key) {
                    return Ok(url(&id));
                }
            }
        }
        // Without the second, a service desk sends the comment to its customer.
        let properties = json!([
            {"key": "espalier", "value": {"key": key}},
            {"key": "sd.public.comment", "value": {"internal": true}},
        ]);
        let comment = json!({"body": adf::from_text(text), "properties": properties});
        Ok(url(&self.client.send::<Comment>("POST", &path, &comment)?.id))
    }

    fn states(&self) -> Option<[&'static str; 2]> {
        None
    }

    fn set_state(&self, item: Target, state: &str) -> Answer<()> {
        #[derive(Deserialize)]
        struct Transition {
            id: String,
            to: Named,
        }
        if same(&self.begin_change(item)?.0, state) {
            return Ok(());
        }
        let path = format!("/issue/{}/transitions", item.id);
        let transitions: Vec<Transition> = self.client.read(&self.client.get::<Value>(&path)?["transitions"])?;
        let choices: Vec<_> = transitions.into_iter().map(|transition| (transition.to.name, transition.id)).collect();
        let transition = json!({"transition": {"id": choose("state", state, &choices)?}});
        self.client.send::<IgnoredAny>("POST", &path, &transition).map(drop)
    }

    fn change_labels(&self, item: Target, add: &[String], remove: &[String]) -> Answer<()> {
        // To Jira, `Done` and `done` are two labels.
        let (_, present) = self.begin_change(item)?;
        let mut steps: Vec<_> = add.iter().filter(|it| !among(&present, it)).map(|it| json!({"add": it})).collect();
        steps.extend(present.iter().filter(|it| among(remove, it)).map(|it| json!({"remove": it})));
        if steps.is_empty() {
            return Ok(());
        }
        let change = json!({"update": {"labels": steps}});
        self.client.send::<IgnoredAny>("PUT", &format!("/issue/{}", item.id), &change).map(drop)
    }
}
