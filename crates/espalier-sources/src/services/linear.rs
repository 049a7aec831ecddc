//! Linear.

use std::sync::Arc;

use espalier_core::version::digest;
use espalier_engine::{Service, Source};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{site, token_variable};
use crate::Variables;
use crate::http::{Answer, Client, Scheme, Token};
use crate::settings::Settings;
use crate::source::TrackerSource;
use crate::tracker::{Blocker, Edit, Entry, Filter, History, Labelled, Person, Target, Tracker, among, choose};

const ENDPOINT: &str = "/graphql";
const PAGE: &str = "pageInfo { hasNextPage endCursor }";
const USER: &str = "{ id displayName app }";
const LABEL: &str = "{ id name }";
const RELATION: &str = "{ type issue { identifier state { type } } }";

/// The types of state in which nothing is left to do.
const ENDED: [&str; 3] = ["completed", "canceled", "duplicate"];

pub(super) struct LinearService(pub Variables);

impl Service for LinearService {
    fn source(&self, value: &Value) -> Result<Arc<dyn Source>, String> {
        let settings = Settings::new("linear", value, &["team", "url", "token_variable", "trust", "issues"])?;
        let api = site(&settings, Some("api.linear.app"), "https://api.linear.app")?.without(ENDPOINT);
        let token = Token::new(&self.0, token_variable(&settings)?, &["LINEAR_API_KEY"], Scheme::BareIf("lin_api_"));
        let team = settings.required("team", "ENG")?;
        let issues = settings.section("issues", &["labels", "without", "assignee", "states", "project"])?;
        let linear = Linear { client: Client::new("Linear", api, token), team, project: issues.text("project")? };
        Ok(Arc::new(TrackerSource::new(Arc::new(linear), Filter::read(&issues, false)?, settings.texts("trust")?)))
    }
}

struct Linear {
    client: Client,
    /// Its key, as in `ENG`.
    team: String,
    project: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issue {
    identifier: String,
    title: String,
    description: Option<String>,
    url: String,
    priority: f64,
    created_at: Timestamp,
    updated_at: Timestamp,
    state: Named,
    project: Option<Named>,
    assignee: Option<User>,
    creator: Option<User>,
    external_user_creator: Option<Named>,
    labels: Nested<Named>,
    inverse_relations: Nested<Value>,
}

#[derive(Deserialize)]
struct Named {
    id: String,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct User {
    id: String,
    display_name: String,
    app: bool,
}

/// An app passes on what others wrote, so only a member gets an id.
fn person(user: Option<User>) -> Person {
    let member = |user: User| Person {
        id: if user.app { String::new() } else { user.id },
        ..Person::called(&user.display_name)
    };
    user.map(member).unwrap_or_default()
}

/// The first page of a list within an issue.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Nested<T> {
    nodes: Vec<T>,
    page_info: Value,
}

impl Linear {
    /// All of the list `field` of one issue.
    fn within<T: DeserializeOwned>(&self, issue: &str, field: &str, nodes: &str) -> Answer<Vec<T>> {
        let query = format!(
            "query Within($id: String!, $after: String) {{
              issue(id: $id) {{ {field}(first: 100, after: $after) {{ nodes {nodes} {PAGE} }} }}
            }}"
        );
        self.client.nodes(ENDPOINT, &query, json!({"id": issue}), &format!("/issue/{field}"))
    }

    fn whole<T: DeserializeOwned>(&self, first: Nested<T>, issue: &str, field: &str, nodes: &str) -> Answer<Vec<T>> {
        if first.page_info["hasNextPage"] == false { Ok(first.nodes) } else { self.within(issue, field, nodes) }
    }

    /// The names and ids in the list `field`, whose filter is of the type `kind`.
    fn names(&self, field: &str, kind: &str, filter: Value) -> Answer<Vec<(String, String)>> {
        let query = format!(
            "query Names($filter: {kind}, $after: String) {{
              {field}(filter: $filter, first: 100, after: $after) {{ nodes {{ id name }} {PAGE} }}
            }}"
        );
        let named: Vec<Named> = self.client.nodes(ENDPOINT, &query, json!({"filter": filter}), &format!("/{field}"))?;
        Ok(named.into_iter().map(|named| (named.name, named.id)).collect())
    }

    fn of_team(&self) -> Value {
        json!({"team": {"key": {"eqIgnoreCase": self.team}}})
    }

    fn team_states(&self) -> Answer<Vec<(String, String)>> {
        let states = self.names("workflowStates", "WorkflowStateFilter", self.of_team())?;
        if states.is_empty() {
            return Err(
                format!("Linear shows no team `{}`; check `team`, and that the key can see it", self.team).into()
            );
        }
        Ok(states)
    }

    fn entry(&self, issue: Issue) -> Answer<Entry> {
        let id = issue.identifier;
        let relations = self.whole(issue.inverse_relations, &id, "inverseRelations", RELATION)?;
        let mut blockers = Vec::new();
        for relation in relations.iter().filter(|relation| relation["type"] == "blocks") {
            let open = !ENDED.iter().any(|ended| relation["issue"]["state"]["type"] == *ended);
            blockers.push(Blocker { id: self.client.read(&relation["issue"]["identifier"])?, open });
        }
        let outsider = issue.external_user_creator.map(|user| Person { name: user.name, ..Person::default() });
        Ok(Entry {
            labels: self.whole(issue.labels, &id, "labels", LABEL)?.into_iter().map(|label| label.name).collect(),
            closes: Some(id.clone()),
            id,
            title: issue.title,
            body: issue.description.unwrap_or_default(),
            url: issue.url,
            state: issue.state.name,
            assignees: issue.assignee.into_iter().map(|user| user.display_name).collect(),
            author: outsider.unwrap_or_else(|| person(issue.creator)),
            created_at: issue.created_at,
            updated_at: issue.updated_at,
            priority: Some(issue.priority).filter(|priority| *priority > 0.0),
            blockers: Some(blockers),
            more: vec![("project", issue.project.map(|project| project.name).unwrap_or_default().into())],
            ..Entry::default()
        })
    }

    fn update(&self, item: Target, input: Value) -> Answer<()> {
        let query = "mutation Update($id: String!, $input: IssueUpdateInput!) {
          issueUpdate(id: $id, input: $input) { success }
        }";
        let data = self.client.graphql(ENDPOINT, query, json!({"id": item.id, "input": input}))?;
        if data["issueUpdate"]["success"] == true {
            Ok(())
        } else {
            Err(format!("Linear left {} as it was", item.id).into())
        }
    }
}

impl Tracker for Linear {
    fn client(&self) -> &Client {
        &self.client
    }

    fn entries(&self, filter: &Filter) -> Answer<Vec<Entry>> {
        // A name that Linear does not know would only give an empty list.
        let states = self.team_states()?;
        let wanted = filter.states.iter().map(|name| choose("state", name, &states)).collect::<Answer<Vec<_>>>()?;
        let state = if wanted.is_empty() { json!({"type": {"nin": ENDED}}) } else { json!({"id": {"in": wanted}}) };
        let mut all = vec![self.of_team(), json!({"state": state})];
        all.extend(filter.labels.iter().map(|label| json!({"labels": {"some": {"name": {"eqIgnoreCase": label}}}})));
        all.extend(self.project.iter().map(|project| json!({"project": {"name": {"eqIgnoreCase": project}}})));
        // The sizes of nested pages multiply, and a query may cost only so much.
        let query = format!(
            "query Issues($filter: IssueFilter, $after: String) {{
              issues(filter: $filter, first: 50, after: $after) {{
                nodes {{
                  identifier title description url priority createdAt updatedAt
                  state {{ id name }} project {{ id name }} externalUserCreator {{ id name }}
                  assignee {USER} creator {USER}
                  labels(first: 10) {{ nodes {LABEL} {PAGE} }}
                  inverseRelations(first: 10) {{ nodes {RELATION} {PAGE} }}
                }}
                {PAGE}
              }}
            }}"
        );
        let issues = self.client.nodes(ENDPOINT, &query, json!({"filter": {"and": all}}), "/issues")?;
        issues.into_iter().map(|issue| self.entry(issue)).collect()
    }

    fn history(&self, entry: &Entry) -> Answer<History> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Change {
            created_at: Timestamp,
            updated_at: Timestamp,
            actor: Option<User>,
            bot_actor: Option<Value>,
            added_labels: Option<Vec<Named>>,
            to_title: Option<String>,
            updated_description: Option<bool>,
        }
        let nodes = format!(
            "{{ createdAt updatedAt actor {USER} botActor {{ type }} addedLabels {LABEL} toTitle updatedDescription }}"
        );
        let mut history = History::default();
        // One entry can gather several changes, so a label is taken at its earliest and an edit at its latest.
        for change in self.within::<Change>(&entry.id, "history", &nodes)? {
            let by = person(change.actor.filter(|_| change.bot_actor.is_none()));
            for label in change.added_labels.into_iter().flatten() {
                history.labelled.push(Labelled { label: label.name, by: by.clone(), at: change.created_at });
            }
            if change.to_title.is_some() || change.updated_description == Some(true) {
                history.edits.push(Edit { by: Some(by), at: change.updated_at });
            }
        }
        Ok(history)
    }

    /// Each member of a team can edit all of its issues.
    fn writes(&self, _: &Person, _: &str) -> Answer<bool> {
        Ok(true)
    }

    /// Linear lets us choose a comment's id, so that takes the place of a marker.
    fn comment(&self, item: Target, text: &str, key: &str) -> Answer<String> {
        let hex = digest(&(item.url, key)) + &digest(&(key, item.url));
        let id = format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]);
        let find = "query Earlier($id: ID!) { comments(filter: {id: {eq: $id}}) { nodes { url user { isMe } } } }";
        let found = self.client.graphql(ENDPOINT, find, json!({"id": id}))?;
        let earlier = &found["comments"]["nodes"][0];
        if earlier["user"]["isMe"] == true {
            return self.client.read(&earlier["url"]);
        }
        let create =
            "mutation Comment($input: CommentCreateInput!) { commentCreate(input: $input) { comment { url } } }";
        let data =
            self.client.graphql(ENDPOINT, create, json!({"input": {"id": id, "issueId": item.id, "body": text}}))?;
        self.client.read(&data["commentCreate"]["comment"]["url"])
    }

    fn states(&self) -> Option<[&'static str; 2]> {
        None
    }

    fn set_state(&self, item: Target, state: &str) -> Answer<()> {
        self.update(item, json!({"stateId": choose("state", state, &self.team_states()?)?}))
    }

    fn change_labels(&self, item: Target, add: &[String], remove: &[String]) -> Answer<()> {
        let usable = json!({"or": [self.of_team(), {"team": {"null": true}}]});
        let known = self.names("issueLabels", "IssueLabelFilter", usable)?;
        let added = add.iter().map(|name| choose("label", name, &known)).collect::<Answer<Vec<_>>>()?;
        // Linear refuses to remove a label that the issue does not have.
        let present: Vec<Named> = self.within(item.id, "labels", LABEL)?;
        let removed: Vec<_> = present.iter().filter(|label| among(remove, &label.name)).map(|it| &it.id).collect();
        self.update(item, json!({"addedLabelIds": added, "removedLabelIds": removed}))
    }
}
