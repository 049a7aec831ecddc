//! The `review` tool: one review for one commit, from which no remark is ever dropped.

use std::sync::Arc;

use espalier_core::item::Item;
use espalier_core::text::headline;
use espalier_core::tool::Effect;
use espalier_engine::Tool;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::diff::{FileDiff, Line, Side};
use crate::forge::Host;
use crate::http::{Answer, unless};
use crate::marker::Marker;
use crate::tools::{MOST_CHARACTERS, markdown, object, target, tool};

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Comment,
    RequestChanges,
    Approve,
}

#[derive(Deserialize, Serialize)]
pub struct Remark {
    pub path: String,
    pub line: u64,
    #[serde(default)]
    pub side: Side,
    pub body: String,
}

#[derive(Deserialize)]
struct Input {
    body: String,
    #[serde(default)]
    comments: Vec<Remark>,
    #[serde(default)]
    verdict: Verdict,
}

/// A remark on a line that the diff shows.
#[derive(Clone, Copy)]
pub struct Anchored<'a> {
    pub remark: &'a Remark,
    pub file: &'a FileDiff,
    pub line: Line,
}

#[derive(Clone)]
pub struct Draft<'a> {
    pub commit: &'a str,
    pub verdict: Verdict,
    pub marker: &'a Marker,
    pub anchored: Vec<Anchored<'a>>,
    /// Remarks that go in the review's own text.
    pub loose: Vec<&'a Remark>,
    summary: &'a str,
    /// The verdict that was wanted, where the forge would not record it.
    in_words: Verdict,
}

impl Draft<'_> {
    pub fn text(&self) -> String {
        let mut text = match self.in_words {
            Verdict::Comment => String::new(),
            Verdict::RequestChanges => "**Changes requested.**\n\n".to_owned(),
            Verdict::Approve => "**No changes requested.**\n\n".to_owned(),
        };
        text += self.summary.trim_end();
        for Remark { path, line, side, body } in &self.loose {
            let (path, old) = (headline(path, 300).replace('`', "'"), if *side == Side::Old { "old " } else { "" });
            text += &format!("\n\n**`{path}`, {old}line {line}**\n\n{}", body.trim_end());
        }
        self.marker.sign(&text)
    }

    pub fn with_verdict_in_words(mut self) -> Self {
        self.in_words = std::mem::take(&mut self.verdict);
        self
    }

    fn without_anchors(mut self) -> Self {
        self.loose.extend(self.anchored.drain(..).map(|anchored| anchored.remark));
        self
    }
}

pub fn review(host: Arc<dyn Host>, may_approve: bool) -> Arc<dyn Tool> {
    let remark = json!({
        "path": {"type": "string", "description": "From the repository's root", "minLength": 1},
        "line": {"type": "integer", "minimum": 1},
        "side": {"type": "string", "enum": ["new", "old"], "description": "`old` for a removed line"},
        "body": markdown(),
    });
    let verdicts = &["comment", "request_changes", "approve"][..if may_approve { 3 } else { 2 }];
    let input = json!({
        "body": markdown(),
        "comments": {"type": "array", "items": object(remark, &["path", "line", "body"]), "maxItems": 50},
        "verdict": {"type": "string", "enum": verdicts},
    });
    let description = "Post your review of this pull request: a summary in `body`, and `comments` on lines. \
        Only the first call posts, so put everything in it.";
    tool(("review", Effect::Once), description, object(input, &["body"]), move |item, input: Input, key| {
        if input.verdict == Verdict::Approve && !may_approve {
            return Err("this workflow may not approve; use the verdict `comment`".to_owned().into());
        }
        Ok(format!("Posted {}", post(&*host, item, &input, &Marker::new(&key))?))
    })
}

fn post(host: &dyn Host, item: &Item, input: &Input, marker: &Marker) -> Answer<String> {
    let pull = target(item);
    if let Some(earlier) = marker.find(&host.posted_reviews(pull)?, &host.me()?) {
        return Ok(earlier.url.clone());
    }
    // A diff that is too large to be given only costs the anchors.
    let files = if input.comments.is_empty() { None } else { unless(&[406, 413, 422], host.diff(pull))? };
    let files = files.unwrap_or_default();
    let (commit, verdict, summary) = (item.base.as_deref().unwrap_or_default(), input.verdict, input.body.as_str());
    let mut draft =
        Draft { commit, verdict, marker, summary, anchored: Vec::new(), loose: Vec::new(), in_words: Verdict::Comment };
    for remark in &input.comments {
        match anchor(remark, &files) {
            Some(anchored) => draft.anchored.push(anchored),
            None => draft.loose.push(remark),
        }
    }
    if draft.clone().without_anchors().text().chars().count() > MOST_CHARACTERS {
        return Err(format!("the review is longer than {MOST_CHARACTERS} characters in all; shorten it").into());
    }

    // A forge refuses a whole review for one anchor that it dislikes, or for a verdict on one's own pull request.
    let mut forms = vec![draft.clone()];
    if !draft.anchored.is_empty() {
        forms.push(draft.without_anchors());
    }
    if verdict != Verdict::Comment {
        let in_words: Vec<_> = forms.iter().cloned().map(Draft::with_verdict_in_words).collect();
        forms.extend(in_words);
    }
    let mut outcome = host.post_review(pull, &forms[0]);
    for plainer in &forms[1..] {
        if outcome.as_ref().is_err_and(|failure| failure.status == Some(422)) {
            outcome = host.post_review(pull, plainer);
        }
    }
    outcome
}

fn anchor<'a>(remark: &'a Remark, files: &'a [FileDiff]) -> Option<Anchored<'a>> {
    let path = remark.path.trim_start_matches("./");
    let renamed = || files.iter().find(|file| remark.side == Side::Old && file.old_path == path);
    let file = files.iter().find(|file| file.path == path).or_else(renamed)?;
    Some(Anchored { remark, file, line: file.line(remark.side, remark.line)? })
}
