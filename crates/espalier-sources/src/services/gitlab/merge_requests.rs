//! GitLab as a forge. It has no reviews as such, but notes and threads.

use espalier_core::pull::{Pull, PullState};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{GitLab, MergeRequest, Note, User, inert, person};
use crate::diff::FileDiff;
use crate::forge::{self, Check, CheckState, Host, Place, Review};
use crate::http::{Answer, Pages, encode, unless};
use crate::marker::Post;
use crate::review::{Anchored, Draft, Verdict};
use crate::tracker::Target;

impl MergeRequest {
    fn pull(self) -> Pull {
        let state = match self.row.state.as_str() {
            "merged" => PullState::Merged,
            "closed" => PullState::Closed,
            _ => PullState::Open,
        };
        let (number, url) = (self.row.iid, self.row.web_url);
        Pull { number, url, branch: self.source_branch, head: self.sha.unwrap_or_default(), state }
    }

    fn own_pull(self) -> Option<Pull> {
        (!self.is_from_fork()).then(|| self.pull())
    }
}

impl Note {
    /// `first` is the note that began the thread, and so holds its place in the diff.
    fn request(&self, first: &Note, pull: &Pull) -> Review {
        let position = first.position.as_ref().unwrap_or(&Value::Null);
        let path = position["new_path"].as_str().map(str::to_owned);
        let line = position["new_line"].as_u64().or(position["old_line"].as_u64());
        Review {
            id: self.id,
            by: person(self.author.as_ref()),
            verdict: Verdict::RequestChanges,
            body: String::new(),
            url: format!("{}#note_{}", pull.url, self.id),
            notes: Some(vec![forge::Note { path, line, body: self.body.clone() }]),
        }
    }
}

impl GitLab {
    /// Whether the pipeline ran on `head`, or on a trial merge of it. Just after a push, it is still the old one.
    fn ran_on(&self, pipeline: &Value, head: &str) -> Answer<bool> {
        let Some(commit) = pipeline["sha"].as_str() else { return Ok(false) };
        if commit == head || !pipeline["ref"].as_str().is_some_and(|name| name.ends_with("/merge")) {
            return Ok(commit == head);
        }
        let commit: Value = self.client.get(&self.path(&format!("repository/commits/{commit}")))?;
        Ok(commit["parent_ids"].as_array().is_some_and(|parents| parents.iter().any(|parent| parent == head)))
    }

    /// Whether GitLab took the anchor.
    fn start_thread(&self, path: &str, refs: &Value, anchored: &Anchored, body: &str) -> Answer<bool> {
        let mut position = json!({
            "position_type": "text",
            "base_sha": refs["base_sha"], "start_sha": refs["start_sha"], "head_sha": refs["head_sha"],
            "old_path": anchored.file.old_path, "new_path": anchored.file.path,
        });
        for (side, line) in [("old_line", anchored.line.old), ("new_line", anchored.line.new)] {
            if let Some(line) = line {
                position[side] = line.into();
            }
        }
        let thread = json!({"body": inert(body), "position": position});
        let posted = self.client.send::<IgnoredAny>("POST", &format!("{path}/discussions"), &thread);
        Ok(unless(&[400, 422], posted)?.is_some())
    }

    fn has_approved(&self, path: &str) -> Answer<bool> {
        let (approvals, me) = (self.client.get::<Value>(&format!("{path}/approvals"))?, self.me()?);
        Ok(approvals["approved_by"].as_array().into_iter().flatten().any(|by| by["user"]["username"] == me))
    }

    /// Whether the approval stands. GitLab answers 401 to a second one, and to one that it does not allow.
    fn approve(&self, path: &str, commit: &str) -> Answer<bool> {
        if self.has_approved(path)? {
            return Ok(true);
        }
        let approved = self.client.send::<IgnoredAny>("POST", &format!("{path}/approve"), &json!({"sha": commit}));
        Ok(unless(&[401, 403], approved)?.is_some())
    }
}

impl Host for GitLab {
    fn place(&self) -> &Place {
        &self.place
    }

    fn git_user(&self) -> &'static str {
        "oauth2"
    }

    fn me(&self) -> Answer<String> {
        self.me.get_or((), || Ok(self.client.get::<User>("/user")?.username))
    }

    fn open_pulls(&self) -> Answer<Vec<Pull>> {
        Ok(self.open("merge_requests", "")?.into_iter().filter_map(MergeRequest::own_pull).collect())
    }

    fn last_pull(&self, branch: &str) -> Answer<Option<Pull>> {
        let rows = self.list(&format!("merge_requests?state=all&source_branch={}", encode(branch)))?;
        Ok(rows.into_iter().filter_map(MergeRequest::own_pull).max_by_key(|pull| pull.number))
    }

    fn open_pull(&self, branch: &str, target: &str, title: &str, body: &str) -> Answer<Pull> {
        let new = json!({"source_branch": branch, "target_branch": target, "title": title, "description": inert(body)});
        Ok(self.client.send::<MergeRequest>("POST", &self.path("merge_requests"), &new)?.pull())
    }

    fn set_body(&self, pull: &Pull, body: &str) -> Answer<()> {
        self.update(&format!("merge_requests/{}", pull.number), &json!({"description": inert(body)}))
    }

    /// Each note of an unresolved thread asks for a change, as does each plain note of a reviewer who requests changes.
    /// An internal note does not, since the change would show what it says.
    fn reviews(&self, pull: &Pull) -> Answer<Vec<Review>> {
        #[derive(Deserialize)]
        struct Discussion {
            individual_note: bool,
            notes: Vec<Note>,
        }
        #[derive(Deserialize)]
        struct Reviewer {
            user: User,
            state: String,
        }
        let path = format!("merge_requests/{}", pull.number);
        let mut objectors: Vec<Reviewer> = self.list(&format!("{path}/reviewers"))?;
        objectors.retain(|reviewer| reviewer.state == "requested_changes");
        let objects = |user: &User| objectors.iter().any(|objector| objector.user.id == user.id);
        let mut requests = Vec::new();
        for Discussion { individual_note, notes } in self.list(&format!("{path}/discussions"))? {
            for note in &notes {
                let unresolved = !individual_note && note.resolvable == Some(true) && note.resolved != Some(true);
                let asks = unresolved || (individual_note && note.author.as_ref().is_some_and(objects));
                let is_ours =
                    crate::marker::is_signed(&note.body) && person(note.author.as_ref()).account == self.me()?;
                if asks && !note.system && note.confidential != Some(true) && !is_ours {
                    requests.push(note.request(&notes[0], pull));
                }
            }
        }
        Ok(requests)
    }

    fn checks(&self, pull: &Pull) -> Answer<Vec<Check>> {
        #[derive(Deserialize)]
        struct Job {
            name: String,
            allow_failure: bool,
            failure_reason: Option<String>,
            web_url: String,
        }
        let request: Value = self.client.get(&self.path(&format!("merge_requests/{}", pull.number)))?;
        let pipeline = &request["head_pipeline"];
        // A pipeline that waits for someone to start a job is `manual`, even if another has failed.
        let has_failed = pipeline["status"] == "failed";
        if !(has_failed || pipeline["status"] == "manual") || !self.ran_on(pipeline, &pull.head)? {
            return Ok(Vec::new());
        }
        let failed = |name, summary: Option<String>, url| Check {
            name,
            state: CheckState::Failed,
            summary: summary.unwrap_or_default(),
            url,
        };
        let mut jobs: Vec<Job> = self.list(&format!("pipelines/{}/jobs?scope=failed", pipeline["id"]))?;
        jobs.retain(|job| !job.allow_failure);
        if has_failed && jobs.is_empty() {
            let text = |key: &str| pipeline[key].as_str().map(str::to_owned);
            return Ok(vec![failed("pipeline".to_owned(), text("yaml_errors"), text("web_url").unwrap_or_default())]);
        }
        Ok(jobs.into_iter().map(|job| failed(job.name, job.failure_reason, job.web_url)).collect())
    }

    fn posted_reviews(&self, pull: Target) -> Answer<Vec<Post>> {
        self.posts(pull)
    }

    fn diff(&self, pull: Target) -> Answer<Vec<FileDiff>> {
        #[derive(Deserialize)]
        struct File {
            old_path: String,
            new_path: String,
            diff: String,
        }
        // No page holds more, and GitLab 17 answers 500 when it is asked to.
        let path = self.path(&format!("merge_requests/{}/diffs?per_page=30", pull.id));
        let files: Vec<File> = self.client.list(&path, Pages::Linked)?;
        Ok(files.into_iter().map(|it| FileDiff { path: it.new_path, old_path: it.old_path, patch: it.diff }).collect())
    }

    /// A review takes several writes here. Each has a marker of its own, and the summary, which ends it, goes last.
    fn post_review(&self, pull: Target, draft: &Draft) -> Answer<String> {
        let path = self.path(&format!("merge_requests/{}", pull.id));
        let request: Value = self.client.get(&path)?;
        let refs = &request["diff_refs"];
        if refs["head_sha"] != draft.commit {
            return Err(format!("{} has moved on from commit {}", pull.url, draft.commit).into());
        }
        let (posts, me) = (self.posts(pull)?, self.me()?);
        let mut rest = draft.clone();
        for anchored in &draft.anchored {
            let marker = draft.marker.part(anchored.remark);
            let body = marker.sign(&anchored.remark.body);
            if marker.find(&posts, &me).is_none() && !self.start_thread(&path, refs, anchored, &body)? {
                rest.loose.push(anchored.remark);
            }
        }
        // An approval outlives a push, unless a paid setting ends it.
        if draft.verdict == Verdict::RequestChanges && self.has_approved(&path)? {
            self.client.send::<IgnoredAny>("POST", &format!("{path}/unapprove"), &json!({}))?;
        }
        if draft.verdict != Verdict::Approve || !self.approve(&path, draft.commit)? {
            rest = rest.with_verdict_in_words();
        }
        self.add_note(pull, &rest.text())
    }
}
