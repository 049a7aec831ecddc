//! Gitea, and Forgejo, which keeps its API.

use std::sync::Arc;
use std::time::Duration;

use espalier_core::pull::Pull;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Kind;
use super::hub::{Hub, Label, PullRow, Row, Said, Status, User, person};
use crate::Variables;
use crate::diff::{self, FileDiff};
use crate::forge::{Check, Host, Note, Place, Review};
use crate::http::Pages::{Linked, Numbered};
use crate::http::{Answer, Client, Scheme, Token, encode, unless};
use crate::marker::{Marker, Post, is_signed};
use crate::memo::Memo;
use crate::review::{Draft, Verdict};
use crate::tracker::{Blocker, Edit, Entry, Filter, History, Labelled, Person, Target, Tracker, among, choose, same};

pub(super) const KIND: Kind =
    Kind { name: "gitea", usual_host: None, hosts: &["codeberg.org", "gitea.com"], nests: false, connect };

struct Gitea {
    hub: Hub,
    /// For each branch, the newest pull request that has been looked at, and the newest from that branch.
    searched: Memo<String, (u64, Option<u64>)>,
}

fn connect(mut place: Place, variables: &Variables, chosen: Option<String>) -> Arc<dyn Host> {
    place.site = place.site.without("/api/v1");
    let token = Token::new(variables, chosen, &["GITEA_TOKEN", "FORGEJO_TOKEN"], Scheme::Bearer);
    let hub = Hub::new(Client::new("Gitea", place.site.join("/api/v1"), token), place);
    Arc::new(Gitea { hub, searched: Memo::new(Duration::from_hours(24)) })
}

/// Mends the head of a pull request whose `ref` is not a branch.
fn mended(mut pull: PullRow) -> PullRow {
    match pull.head.label.take().filter(|label| !label.is_empty()) {
        // The branch may have been deleted.
        Some(label) => pull.head.name = label,
        // Anyone can push such a one straight to the repository (AGit), so it is as good as a fork's.
        None => pull.head.repo = None,
    }
    pull
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    user: Option<User>,
    body: String,
    label: Option<Label>,
    created_at: Timestamp,
}

#[derive(Deserialize)]
struct LineComment {
    path: String,
    position: u64,
    original_position: u64,
    body: String,
}

impl Gitea {
    fn list<T: DeserializeOwned>(&self, rest: String) -> Answer<Vec<T>> {
        self.client().list(&self.hub.path(format!("{rest}?limit=50")), Numbered)
    }

    fn open_rows(&self) -> Answer<impl Iterator<Item = PullRow>> {
        let rows = self.client().whole_list(&self.hub.path("pulls?state=open&sort=oldest&limit=50"))?;
        Ok(rows.into_iter().map(mended))
    }

    /// Gitea drops line comments from a page after cutting it, so an empty page need not be the last.
    /// Asked for no page it gives everything, though it does not promise to.
    fn timeline(&self, entry: &Entry) -> Answer<Vec<Event>> {
        let path = format!("issues/{}/timeline", entry.id);
        let (whole, paged) = (self.client().list(&self.hub.path(&path), Linked)?, self.list(path)?);
        Ok(if whole.len() > paged.len() { whole } else { paged })
    }

    /// The API does not tell when a body was edited. The web page's menu of edits does, if it is public.
    fn body_edits(&self, entry: &Entry) -> Answer<Option<Vec<Timestamp>>> {
        let Place { site, repo } = self.place();
        let menu = self.client().get_text(&format!("{site}/{repo}/issues/{}/content-history/list", entry.id));
        let menu: Value =
            serde_json::from_str(&unless(&[401, 403, 404], menu)?.unwrap_or_default()).unwrap_or_default();
        let time = |edit: &Value| edit["name"].as_str()?.rsplit_once("datetime=\"")?.1.split('"').next()?.parse().ok();
        Ok(match menu.get("results") {
            Some(Value::Array(edits)) => edits.iter().map(time).collect(),
            Some(Value::Null) => Some(Vec::new()),
            _ => None,
        })
    }

    fn line_comments(&self, pull: impl std::fmt::Display, review: u64) -> Answer<Vec<LineComment>> {
        self.client().list(&self.hub.path(format!("pulls/{pull}/reviews/{review}/comments")), Linked)
    }

    /// Gitea adds comments one by one to the account's pending review, and then submits all that is in it.
    fn clear_pending_review(&self, pull: Target) -> Answer<()> {
        let me = self.me()?;
        for review in self.list::<Said>(format!("pulls/{}/reviews", pull.id))? {
            if review.state != "PENDING" || !same(&person(review.user.as_ref()).account, &me) {
                continue;
            }
            if !self.line_comments(pull.id, review.id)?.iter().all(|comment| is_signed(&comment.body)) {
                return Err(format!("{me} has begun a review of {} by hand; submit or discard it", pull.url).into());
            }
            self.hub.write("DELETE", format!("pulls/{}/reviews/{}", pull.id, review.id), &Value::Null)?;
        }
        Ok(())
    }
}

impl Tracker for Gitea {
    fn client(&self) -> &Client {
        &self.hub.client
    }

    fn entries(&self, filter: &Filter) -> Answer<Vec<Entry>> {
        if filter.pulls {
            return Ok(self.open_rows()?.map(PullRow::entry).collect());
        }
        let path = self.hub.path(format!("issues?state=open&type=issues&limit=50{}", filter.label_query()));
        Ok(self.client().whole_list::<Row>(&path)?.into_iter().map(|row| row.entry(&self.place().repo)).collect())
    }

    fn blockers(&self, entry: &Entry) -> Answer<Vec<Blocker>> {
        // A repository can switch dependencies off.
        let rows = unless(&[404], self.list::<Row>(format!("issues/{}/dependencies", entry.id)))?;
        Ok(rows.into_iter().flatten().map(|row| row.blocker_of(entry)).collect())
    }

    fn history(&self, entry: &Entry) -> Answer<History> {
        let mut history = History::default();
        let mut last_push = None;
        for Event { kind, user, body, label, created_at: at } in self.timeline(entry)? {
            let by = person(user.as_ref());
            match (kind.as_str(), label) {
                ("label", Some(label)) if body == "1" => history.labelled.push(Labelled { label: label.name, by, at }),
                ("change_title", _) => history.edits.push(Edit { by: Some(by), at }),
                ("pull_push", _) => last_push = Some((body, Edit { by: Some(by), at })),
                _ => {}
            }
        }
        match self.body_edits(entry)? {
            Some(times) => history.edits.extend(times.into_iter().map(|at| Edit { by: None, at })),
            None => history.has_gaps = true,
        }
        if let Some(code) = &entry.code {
            let brought_head = |body: &str| {
                let push: Value = serde_json::from_str(body).unwrap_or_default();
                push["commit_ids"].as_array().and_then(|ids| ids.last()).is_some_and(|id| *id == code.commit)
            };
            history.pushed(last_push.filter(|(body, _)| brought_head(body)).map(|(_, push)| push));
        }
        Ok(history)
    }

    /// Anyone may ask who can be assigned: those with write access, and the members of teams that can only read.
    /// Telling those two apart takes more rights, and someone who cannot be told is no writer.
    fn writes(&self, person: &Person, _: &str) -> Answer<bool> {
        let assignable: Vec<User> = self.client().list(&self.hub.path("assignees"), Linked)?;
        if !assignable.iter().any(|user| same(&user.login, &person.id)) {
            return Ok(false);
        }
        let teams = unless(&[405], self.client().list::<Value>(&self.hub.path("teams"), Linked))?.unwrap_or_default();
        let (writing, reading): (Vec<_>, Vec<_>) = teams.iter().partition(|team| {
            let levels = [&team["permission"], &team["units_map"]["repo.code"]];
            levels.iter().any(|level| matches!(level.as_str(), Some("write" | "admin" | "owner")))
        });
        if reading.is_empty() {
            return Ok(true);
        }
        // A person's permission, as Gitea reports it, leaves out what a team gives unit by unit.
        for team in writing {
            let member = self.client().get::<User>(&format!("/teams/{}/members/{}", team["id"], encode(&person.id)));
            if unless(&[403, 404], member)?.is_some() {
                return Ok(true);
            }
        }
        let unknown = format!("a team can only read {}, so Gitea does not show who can write", self.place().repo);
        let fix = "make the token's account an administrator of it, and a member of each team that can write";
        unless(&[403], self.hub.has_write_permission(person))?.ok_or_else(|| format!("{unknown}; {fix}").into())
    }

    fn comment(&self, item: Target, text: &str, key: &str) -> Answer<String> {
        self.hub.comment(item, text, &Marker::new(&key), &self.me()?, "")
    }

    fn set_state(&self, item: Target, state: &str) -> Answer<()> {
        self.hub.set_state(item, state)
    }

    fn change_labels(&self, item: Target, add: &[String], remove: &[String]) -> Answer<()> {
        let path = format!("issues/{}/labels", item.id);
        if !add.is_empty() {
            // Gitea would pass over a label that it does not know.
            let mut known: Vec<Label> = self.list("labels".to_owned())?;
            let owner = self.place().repo.split('/').next().unwrap_or_default();
            let shared = self.client().list(&format!("/orgs/{owner}/labels?limit=50"), Numbered);
            known.extend(unless(&[403, 404], shared)?.unwrap_or_default());
            let known: Vec<_> = known.into_iter().map(|label| (label.name, label.id)).collect();
            let ids = add.iter().map(|name| choose("label", name, &known)).collect::<Answer<Vec<_>>>()?;
            self.hub.write("POST", &path, &json!({"labels": ids}))?;
        }
        if !remove.is_empty() {
            let present: Vec<Label> = self.client().list(&self.hub.path(&path), Linked)?;
            for label in present.iter().filter(|label| among(remove, &label.name)) {
                self.hub.write("DELETE", format!("{path}/{}", label.id), &Value::Null)?;
            }
        }
        Ok(())
    }
}

impl Host for Gitea {
    fn place(&self) -> &Place {
        &self.hub.place
    }

    fn git_user(&self) -> &'static str {
        "oauth2"
    }

    fn me(&self) -> Answer<String> {
        self.hub.me.get_or((), || Ok(self.client().get::<User>("/user")?.login))
    }

    fn open_pulls(&self) -> Answer<Vec<Pull>> {
        Ok(self.open_rows()?.filter_map(PullRow::own_pull).collect())
    }

    /// The list cannot be narrowed to a branch, so it is read from the newest, as far as is needed.
    fn last_pull(&self, branch: &str) -> Answer<Option<Pull>> {
        let (searched, known) = self.searched.get(&branch.to_owned()).unwrap_or_default();
        let enough = |row: &Value| {
            let is_own = row["head"]["label"] == branch && row["head"]["repo_id"] == row["base"]["repo_id"];
            is_own || row["number"].as_u64() <= Some(searched)
        };
        let rows: Vec<PullRow> = self.client().list_until(&self.hub.path("pulls?state=all&limit=50"), enough)?;
        let newest = rows.iter().map(|pull| pull.row.number).max().unwrap_or_default();
        let own = rows.into_iter().map(mended).filter_map(PullRow::own_pull).filter(|pull| pull.branch == branch);
        let mut found = own.max_by_key(|pull| pull.number);
        if let (None, Some(number)) = (&found, known) {
            let row = unless(&[404], self.client().get(&self.hub.path(format!("pulls/{number}"))))?;
            found = row.map(mended).map(PullRow::pull);
        }
        self.searched.put(branch.to_owned(), (newest, found.as_ref().map(|pull| pull.number)));
        Ok(found)
    }

    fn open_pull(&self, branch: &str, target: &str, title: &str, body: &str) -> Answer<Pull> {
        self.hub.open_pull(branch, target, title, body)
    }

    fn set_body(&self, pull: &Pull, body: &str) -> Answer<()> {
        self.hub.set_body(pull, body)
    }

    fn reviews(&self, pull: &Pull) -> Answer<Vec<Review>> {
        let mut reviews: Vec<Said> = self.list(format!("pulls/{}/reviews", pull.number))?;
        reviews.sort_by_key(|review| review.id);
        Ok(reviews.into_iter().filter_map(Said::review).collect())
    }

    fn notes(&self, pull: &Pull, review: &Review) -> Answer<Vec<Note>> {
        let note = |comment: LineComment| {
            let line = [comment.position, comment.original_position].into_iter().find(|line| *line > 0);
            Note { path: Some(comment.path), line, body: comment.body }
        };
        Ok(self.line_comments(pull.number, review.id)?.into_iter().map(note).collect())
    }

    fn checks(&self, pull: &Pull) -> Answer<Vec<Check>> {
        let path = self.hub.path(format!("commits/{}/status?limit=50", pull.head));
        let statuses: Vec<Status> = self.client().list_at(&path, Numbered, "/statuses")?;
        Ok(statuses.into_iter().map(|status| status.check(self.place())).collect())
    }

    fn posted_reviews(&self, pull: Target) -> Answer<Vec<Post>> {
        Ok(self.list(format!("pulls/{}/reviews", pull.id))?.into_iter().map(Said::post).collect())
    }

    fn diff(&self, pull: Target) -> Answer<Vec<FileDiff>> {
        Ok(diff::split(&self.client().get_text(&self.hub.path(format!("pulls/{}.diff", pull.id)))?))
    }

    fn post_review(&self, pull: Target, draft: &Draft) -> Answer<String> {
        self.clear_pending_review(pull)?;
        let mut comments = Vec::new();
        for anchored in &draft.anchored {
            let line = anchored.line;
            let (side, line) = line.new.map_or(("old_position", line.old), |line| ("new_position", Some(line)));
            let body = draft.marker.part(anchored.remark).sign(&anchored.remark.body);
            comments.push(json!({"path": anchored.file.path, side: line, "body": body}));
        }
        let event = match draft.verdict {
            Verdict::Comment => "COMMENT",
            Verdict::RequestChanges => "REQUEST_CHANGES",
            Verdict::Approve => "APPROVED",
        };
        let review = json!({"commit_id": draft.commit, "event": event, "body": draft.text(), "comments": comments});
        Ok(self.client().send::<Said>("POST", &self.hub.path(format!("pulls/{}/reviews", pull.id)), &review)?.html_url)
    }
}
