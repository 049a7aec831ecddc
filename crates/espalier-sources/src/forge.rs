//! Our own pull requests, and which answers to them are feedback.

use std::sync::Arc;

use espalier_core::pull::{Feedback, Pull, PullState};
use espalier_core::text::{beginning, headline};
use espalier_engine::{Forge, Trouble};

use crate::consent::Writers;
use crate::diff::FileDiff;
use crate::http::{Address, Answer, basic};
use crate::marker::{Post, is_signed};
use crate::review::{Draft, Verdict};
use crate::tools::MOST_CHARACTERS;
use crate::tracker::{Person, Target, Tracker};

/// One repository on one server.
#[derive(Clone)]
pub struct Place {
    pub site: Address,
    pub repo: String,
}

/// A tracker that also holds code.
pub trait Host: Tracker {
    fn place(&self) -> &Place;

    /// The user name that goes with a token in git's requests.
    fn git_user(&self) -> &'static str;

    /// The account that the token belongs to.
    fn me(&self) -> Answer<String>;

    /// This and the next leave out pull requests from forks.
    fn open_pulls(&self) -> Answer<Vec<Pull>>;

    fn last_pull(&self, branch: &str) -> Answer<Option<Pull>>;

    fn open_pull(&self, branch: &str, target: &str, title: &str, body: &str) -> Answer<Pull>;

    fn set_body(&self, pull: &Pull, body: &str) -> Answer<()>;

    /// The reviews that have been submitted and not dismissed, oldest first.
    fn reviews(&self, pull: &Pull) -> Answer<Vec<Review>>;

    /// Asked only of a review that came without them.
    fn notes(&self, _pull: &Pull, _review: &Review) -> Answer<Vec<Note>> {
        Ok(Vec::new())
    }

    fn checks(&self, pull: &Pull) -> Answer<Vec<Check>>;

    /// Wherever [`Self::post_review`] leaves a review's text.
    fn posted_reviews(&self, pull: Target) -> Answer<Vec<Post>>;

    fn diff(&self, pull: Target) -> Answer<Vec<FileDiff>>;

    /// Gives the review's URL. A refusal with status 422 must have posted nothing.
    fn post_review(&self, pull: Target, draft: &Draft) -> Answer<String>;
}

pub struct Review {
    pub id: u64,
    pub by: Person,
    pub verdict: Verdict,
    pub body: String,
    pub url: String,
    pub notes: Option<Vec<Note>>,
}

/// A comment within a review.
#[derive(Clone)]
pub struct Note {
    pub path: Option<String>,
    pub line: Option<u64>,
    pub body: String,
}

pub struct Check {
    pub name: String,
    pub state: CheckState,
    pub summary: String,
    pub url: String,
}

#[derive(PartialEq)]
pub enum CheckState {
    Running,
    Failed,
    /// Passed, skipped or cancelled: nothing that a change could fix.
    Ended,
}

pub struct HostForge {
    host: Arc<dyn Host>,
    writers: Writers,
}

impl HostForge {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { writers: Writers::new(host.clone()), host }
    }

    fn requested_changes(&self, pull: &Pull) -> Answer<Vec<Feedback>> {
        let reviews = self.host.reviews(pull)?;
        let mut feedback = Vec::new();
        for (at, review) in reviews.iter().enumerate() {
            let approves = |later: &Review| later.by.id == review.by.id && later.verdict == Verdict::Approve;
            if reviews[at..].iter().any(approves) {
                continue;
            }
            // Nobody can request changes on their own pull request, so the token's owner asks with a plain review.
            let counts = if review.by.account.eq_ignore_ascii_case(&self.host.me()?) {
                !is_signed(&review.body)
            } else {
                review.verdict == Verdict::RequestChanges && self.writers.include(&review.by, "")?
            };
            if !counts {
                continue;
            }
            let notes = review.notes.clone().map_or_else(|| self.host.notes(pull, review), Ok)?;
            if review.verdict == Verdict::RequestChanges || !review.body.trim().is_empty() || !notes.is_empty() {
                feedback.push(Feedback { id: format!("review:{}", review.id), text: describe_review(review, &notes) });
            }
        }
        Ok(feedback)
    }
}

fn describe_review(review: &Review, notes: &[Note]) -> String {
    let mut parts = vec![format!("{} asked for changes ({}):", review.by.name, review.url), review.body.clone()];
    for note in notes {
        parts.push(match (&note.path, note.line) {
            (Some(path), Some(line)) => format!("{path}:{line}: {}", note.body),
            (Some(path), None) => format!("{path}: {}", note.body),
            (None, _) => note.body.clone(),
        });
    }
    parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn failed_checks(head: &str, checks: &[Check]) -> Option<Feedback> {
    let failed: Vec<_> = checks.iter().filter(|check| check.state == CheckState::Failed).collect();
    if failed.is_empty() || checks.iter().any(|check| check.state == CheckState::Running) {
        return None;
    }
    let mut text = format!("These checks failed on commit {head}:");
    for Check { name, summary, url, .. } in failed {
        text += format!("\n\n- {} {url}", headline(name, 200)).trim_end();
        text.extend(beginning(summary.trim(), 4 << 10).lines().map(|line| format!("\n  {line}")));
    }
    Some(Feedback { id: format!("checks:{head}"), text })
}

impl Forge for HostForge {
    fn repository(&self) -> String {
        self.host.place().repo.clone()
    }

    fn site(&self) -> String {
        self.host.place().site.to_string()
    }

    fn git_authorization(&self) -> Option<(String, String)> {
        let token = self.host.client().token.secret().ok()?;
        Some((self.site() + "/", basic(self.host.git_user(), &token)))
    }

    fn open_pulls(&self) -> Result<Vec<Pull>, Trouble> {
        Ok(self.host.open_pulls()?)
    }

    fn last_pull(&self, branch: &str) -> Result<Option<Pull>, Trouble> {
        Ok(self.host.last_pull(branch)?)
    }

    fn feedback(&self, pull: &Pull) -> Result<Vec<Feedback>, Trouble> {
        let mut feedback = self.requested_changes(pull)?;
        feedback.extend(failed_checks(&pull.head, &self.host.checks(pull)?));
        Ok(feedback)
    }

    fn open_pull(&self, branch: &str, target: &str, title: &str, body: &str) -> Result<Pull, Trouble> {
        match self.host.open_pull(branch, target, &headline(title, 250), &beginning(body, MOST_CHARACTERS)) {
            // An earlier call may have opened it, and lost the answer.
            Err(failure) if matches!(failure.status, Some(409 | 422)) => {
                self.host.last_pull(branch)?.filter(|pull| pull.state == PullState::Open).ok_or(failure.trouble)
            }
            outcome => Ok(outcome?),
        }
    }

    fn set_body(&self, pull: &Pull, body: &str) -> Result<(), Trouble> {
        Ok(self.host.set_body(pull, &beginning(body, MOST_CHARACTERS))?)
    }
}
