//! GitHub and GitHub Enterprise.

use std::sync::Arc;

use espalier_core::pull::Pull;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Kind;
use super::hub::{Hub, Label, PullRow, Row, Said, Status, User, person};
use crate::Variables;
use crate::diff::FileDiff;
use crate::forge::{Check, CheckState, Host, Note, Place, Review};
use crate::http::Pages::Linked;
use crate::http::{Address, Answer, Client, Scheme, Token, encode, unless};
use crate::marker::{Marker, Post};
use crate::review::{Draft, Verdict};
use crate::tracker::{Blocker, Code, Edit, Entry, Filter, History, Labelled, Person, Target, Tracker, among, choose};

pub(super) const KIND: Kind =
    Kind { name: "github", usual_host: Some("github.com"), hosts: &["github.com"], nests: false, connect };

/// Only GraphQL tells when a body was edited.
const LAST_EDIT: &str = "query LastEdit($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    issueOrPullRequest(number: $number) { ... on Issue { lastEditedAt } ... on PullRequest { lastEditedAt } }
  }
}";

struct GitHub {
    hub: Hub,
    graphql: String,
}

fn connect(mut place: Place, variables: &Variables, chosen: Option<String>) -> Arc<dyn Host> {
    let host = place.site.host().trim_start_matches("api.").trim_start_matches("www.").to_owned();
    // As with `gh`, a token for GitHub's own servers is not sent to anyone else's.
    let (api, graphql, names) = if host == "github.com" || host.ends_with(".ghe.com") {
        place.site = Address::https(&host);
        let api = Address::https(&format!("api.{host}"));
        (api.clone(), api.join("/graphql"), ["GH_TOKEN", "GITHUB_TOKEN"])
    } else {
        place.site = place.site.without("/api/v3");
        let api = place.site.join("/api");
        (api.join("/v3"), api.join("/graphql"), ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"])
    };
    let gh_host = chosen.is_none().then(|| place.site.authority().to_owned());
    let token = Token::new(variables, chosen, &names, Scheme::Bearer).or_from_gh(gh_host);
    Arc::new(GitHub { hub: Hub::new(Client::new("GitHub", api, token), place), graphql: graphql.to_string() })
}

impl GitHub {
    fn list<T: serde::de::DeserializeOwned>(&self, rest: String) -> Answer<Vec<T>> {
        self.client().list(&self.hub.path(format!("{rest}?per_page=100")), Linked)
    }

    /// Oldest first, so that a new one does not move the others between pages.
    fn open<T: serde::de::DeserializeOwned>(&self, kind: &str, query: &str) -> Answer<Vec<T>> {
        let path = format!("{kind}?state=open&sort=created&direction=asc&per_page=100{query}");
        self.client().whole_list(&self.hub.path(path))
    }

    fn owner_and_name(&self) -> (&str, &str) {
        self.hub.place.repo.split_once('/').unwrap_or_default()
    }

    /// A commit's own dates are whatever its author likes, so this asks the repository that it was pushed to.
    fn push(&self, code: &Code) -> Answer<Option<Edit>> {
        #[derive(Deserialize)]
        struct Activity {
            after: String,
            timestamp: Timestamp,
            actor: Option<User>,
        }
        let Some(repository) = &code.repository else { return Ok(None) };
        let branch = encode(&format!("refs/heads/{}", code.branch));
        let path = format!("/repos/{repository}/activity?ref={branch}&per_page=1");
        let latest = unless(&[403, 404, 422], self.client().get::<Vec<Activity>>(&path))?.into_iter().flatten().next();
        let push = latest.filter(|activity| activity.after == code.commit);
        Ok(push.map(|push| Edit { by: Some(person(push.actor.as_ref())), at: push.timestamp }))
    }

    fn runs(&self, commit: &str) -> Answer<Vec<Run>> {
        let checks = self.hub.path(format!("commits/{commit}/check-runs?per_page=100"));
        if let Some(runs) = unless(&[403], self.client().list_at(&checks, Linked, "/check_runs"))? {
            return Ok(runs);
        }
        // A fine-grained token may be unable to read checks, yet able to read Actions.
        let actions = self.hub.path(format!("actions/runs?head_sha={commit}&per_page=100"));
        self.client().list_at(&actions, Linked, "/workflow_runs")
    }
}

/// A check run, or a run of a workflow in Actions.
#[derive(Deserialize)]
struct Run {
    name: Option<String>,
    status: Option<String>,
    conclusion: Option<String>,
    html_url: Option<String>,
    #[serde(default)]
    output: Value,
}

impl Run {
    fn check(self) -> Check {
        let state = match self.conclusion.as_deref() {
            _ if self.status.as_deref() != Some("completed") => CheckState::Running,
            Some("failure" | "timed_out" | "startup_failure") => CheckState::Failed,
            _ => CheckState::Ended,
        };
        let summary = ["title", "summary"].map(|part| self.output[part].as_str().unwrap_or_default()).join("\n");
        Check { name: self.name.unwrap_or_default(), state, summary, url: self.html_url.unwrap_or_default() }
    }
}

impl Tracker for GitHub {
    fn client(&self) -> &Client {
        &self.hub.client
    }

    fn entries(&self, filter: &Filter) -> Answer<Vec<Entry>> {
        if filter.pulls {
            return Ok(self.open("pulls", "")?.into_iter().map(PullRow::entry).collect());
        }
        let issue = |row: Row| {
            let is_blocked = row.issue_dependencies_summary.as_ref().is_some_and(|it| it["total_blocked_by"] != 0);
            Entry { blockers: (!is_blocked).then(Vec::new), ..row.entry(&self.hub.place.repo) }
        };
        let rows: Vec<Row> = self.open("issues", &filter.label_query())?;
        Ok(rows.into_iter().filter(|row| row.pull_request.is_none()).map(issue).collect())
    }

    fn blockers(&self, entry: &Entry) -> Answer<Vec<Blocker>> {
        let rows: Vec<Row> = self.list(format!("issues/{}/dependencies/blocked_by", entry.id))?;
        Ok(rows.into_iter().map(|row| row.blocker_of(entry)).collect())
    }

    fn history(&self, entry: &Entry) -> Answer<History> {
        #[derive(Deserialize)]
        struct Event {
            event: String,
            actor: Option<User>,
            created_at: Timestamp,
            #[serde(default)]
            label: Value,
        }
        let mut history = History::default();
        for event in self.list::<Event>(format!("issues/{}/events", entry.id))? {
            let (by, at) = (person(event.actor.as_ref()), event.created_at);
            match (event.event.as_str(), event.label["name"].as_str()) {
                ("labeled", Some(label)) => history.labelled.push(Labelled { label: label.to_owned(), by, at }),
                ("renamed", _) => history.edits.push(Edit { by: Some(by), at }),
                _ => {}
            }
        }
        let (owner, name) = self.owner_and_name();
        let variables = json!({"owner": owner, "name": name, "number": entry.id.parse::<u64>().ok()});
        let data = self.client().graphql(&self.graphql, LAST_EDIT, variables)?;
        match data.pointer("/repository/issueOrPullRequest/lastEditedAt") {
            Some(Value::Null) => {}
            // Put down to the author, as the last edit by anyone else could hide one of theirs.
            Some(at) => history.edits.push(Edit { by: None, at: self.client().read(at)? }),
            None => history.has_gaps = true,
        }
        if let Some(code) = &entry.code {
            history.pushed(self.push(code)?);
        }
        Ok(history)
    }

    fn writes(&self, person: &Person, _: &str) -> Answer<bool> {
        self.hub.has_write_permission(person)
    }

    fn comment(&self, item: Target, text: &str, key: &str) -> Answer<String> {
        self.hub.comment(item, text, &Marker::new(&key), &self.me()?, "?per_page=100")
    }

    fn set_state(&self, item: Target, state: &str) -> Answer<()> {
        self.hub.set_state(item, state)
    }

    fn change_labels(&self, item: Target, add: &[String], remove: &[String]) -> Answer<()> {
        let path = format!("issues/{}/labels", item.id);
        if !add.is_empty() {
            // GitHub would create a label that it does not know.
            let known: Vec<Label> = self.list("labels".to_owned())?;
            let known: Vec<_> = known.into_iter().map(|label| (label.name.clone(), label.name)).collect();
            let names = add.iter().map(|name| choose("label", name, &known)).collect::<Answer<Vec<_>>>()?;
            self.hub.write("POST", &path, &json!({"labels": names}))?;
        }
        if !remove.is_empty() {
            for label in self.list::<Label>(path.clone())?.iter().filter(|label| among(remove, &label.name)) {
                self.hub.write("DELETE", format!("{path}/{}", encode(&label.name)), &Value::Null)?;
            }
        }
        Ok(())
    }
}

impl Host for GitHub {
    fn place(&self) -> &Place {
        &self.hub.place
    }

    fn git_user(&self) -> &'static str {
        "x-access-token"
    }

    /// `GET /user` refuses an app's token, such as that of Actions.
    fn me(&self) -> Answer<String> {
        self.hub.me.get_or((), || {
            let data = self.client().graphql(&self.graphql, "query Me { viewer { login } }", json!({}))?;
            self.client().read(&data["viewer"]["login"])
        })
    }

    fn open_pulls(&self) -> Answer<Vec<Pull>> {
        Ok(self.open("pulls", "")?.into_iter().filter_map(PullRow::own_pull).collect())
    }

    fn last_pull(&self, branch: &str) -> Answer<Option<Pull>> {
        let head = encode(&format!("{}:{branch}", self.owner_and_name().0));
        let path = self.hub.path(format!("pulls?state=all&head={head}&per_page=100"));
        let pulls = self.client().list(&path, Linked)?.into_iter().filter_map(PullRow::own_pull);
        Ok(pulls.filter(|pull| pull.branch == branch).max_by_key(|pull| pull.number))
    }

    fn open_pull(&self, branch: &str, target: &str, title: &str, body: &str) -> Answer<Pull> {
        self.hub.open_pull(branch, target, title, body)
    }

    fn set_body(&self, pull: &Pull, body: &str) -> Answer<()> {
        self.hub.set_body(pull, body)
    }

    fn reviews(&self, pull: &Pull) -> Answer<Vec<Review>> {
        Ok(self.list(format!("pulls/{}/reviews", pull.number))?.into_iter().filter_map(Said::review).collect())
    }

    fn notes(&self, pull: &Pull, review: &Review) -> Answer<Vec<Note>> {
        #[derive(Deserialize)]
        struct Comment {
            pull_request_review_id: Option<u64>,
            path: String,
            line: Option<u64>,
            original_line: Option<u64>,
            body: String,
        }
        // A review's own list of comments gives positions in the diff, where this one gives lines.
        let comments: Vec<Comment> = self.list(format!("pulls/{}/comments", pull.number))?;
        let own = comments.into_iter().filter(|comment| comment.pull_request_review_id == Some(review.id));
        Ok(own.map(|it| Note { path: Some(it.path), line: it.line.or(it.original_line), body: it.body }).collect())
    }

    fn checks(&self, pull: &Pull) -> Answer<Vec<Check>> {
        let path = self.hub.path(format!("commits/{}/status?per_page=100", pull.head));
        let statuses: Vec<Status> = self.client().list_at(&path, Linked, "/statuses")?;
        let runs = self.runs(&pull.head)?.into_iter().map(Run::check);
        Ok(runs.chain(statuses.into_iter().map(|status| status.check(self.place()))).collect())
    }

    fn posted_reviews(&self, pull: Target) -> Answer<Vec<Post>> {
        Ok(self.list(format!("pulls/{}/reviews", pull.id))?.into_iter().map(Said::post).collect())
    }

    fn diff(&self, pull: Target) -> Answer<Vec<FileDiff>> {
        #[derive(Deserialize)]
        struct File {
            filename: String,
            previous_filename: Option<String>,
            #[serde(default)]
            patch: String,
        }
        let diff = |file: File| {
            let old_path = file.previous_filename.unwrap_or_else(|| file.filename.clone());
            FileDiff { path: file.filename, old_path, patch: file.patch }
        };
        Ok(self.list(format!("pulls/{}/files", pull.id))?.into_iter().map(diff).collect())
    }

    fn post_review(&self, pull: Target, draft: &Draft) -> Answer<String> {
        let mut comments = Vec::new();
        for anchored in &draft.anchored {
            let (line, side) = anchored.line.new.map_or((anchored.line.old, "LEFT"), |line| (Some(line), "RIGHT"));
            comments
                .push(json!({"path": anchored.file.path, "line": line, "side": side, "body": anchored.remark.body}));
        }
        let event = match draft.verdict {
            Verdict::Comment => "COMMENT",
            Verdict::RequestChanges => "REQUEST_CHANGES",
            Verdict::Approve => "APPROVE",
        };
        let review = json!({"commit_id": draft.commit, "event": event, "body": draft.text(), "comments": comments});
        Ok(self.client().send::<Said>("POST", &self.hub.path(format!("pulls/{}/reviews", pull.id)), &review)?.html_url)
    }
}
