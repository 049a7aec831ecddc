//! Turns what a tracker lists into items.

use std::collections::HashSet;
use std::sync::Arc;

use espalier_core::item::Item;
use espalier_core::text::some_of;
use espalier_core::version::digest;
use espalier_engine::{Forge, Source, Tool, Trouble};

use crate::consent::{Consent, FRESH, stamp};
use crate::http::Answer;
use crate::memo::Memo;
use crate::tools;
use crate::tracker::{Entry, Filter, Tracker, rank_in};

pub struct TrackerSource {
    tracker: Arc<dyn Tracker>,
    filter: Filter,
    consent: Consent,
    /// The stamps of entries that have no blockers. Any others are asked again, as a blocker can close
    /// without touching what it blocks.
    unblocked: Memo<String, ()>,
    pub tools: Vec<Arc<dyn Tool>>,
    pub forge: Option<Arc<dyn Forge>>,
}

impl TrackerSource {
    pub fn new(tracker: Arc<dyn Tracker>, filter: Filter, trusted: Vec<String>) -> Self {
        let consent = Consent::new(tracker.clone(), trusted, &filter.labels);
        let tools = tools::of(&tracker, &consent.labels);
        Self { tracker, filter, consent, unblocked: Memo::new(FRESH), tools, forge: None }
    }

    fn open_blockers(&self, entry: &Entry) -> Answer<Vec<String>> {
        let stamp = stamp(entry);
        let blockers = match &entry.blockers {
            Some(blockers) => blockers.clone(),
            None if stamp.as_ref().is_some_and(|stamp| self.unblocked.get(stamp).is_some()) => Vec::new(),
            None => {
                let blockers = self.tracker.blockers(entry)?;
                if let Some(stamp) = stamp.filter(|_| blockers.is_empty()) {
                    self.unblocked.put(stamp, ());
                }
                blockers
            }
        };
        Ok(blockers.into_iter().filter(|blocker| blocker.open).map(|blocker| blocker.id).collect())
    }
}

impl Source for TrackerSource {
    fn observe(&self) -> Result<Vec<Item>, Trouble> {
        let mut entries = self.tracker.entries(&self.filter)?;
        let mut ids = HashSet::new();
        entries.retain(|entry| self.filter.selects(entry) && ids.insert(entry.id.clone()));
        entries.sort_by_key(|entry| entry.created_at);
        let mut items = Vec::with_capacity(entries.len());
        for entry in entries {
            // A need that is not reported counts as met, so a blocker outside the workflow has to be a hold.
            let (needs, outside): (Vec<_>, Vec<_>) =
                self.open_blockers(&entry)?.into_iter().partition(|id| ids.contains(id));
            let blocked = (!outside.is_empty()).then(|| {
                format!("It is blocked by {}, outside this workflow. Close that, or unlink it.", some_of(&outside, 5))
            });
            let secret = "It is confidential, and its branch or pull request would show it to others.";
            let hold = self.consent.hold(&entry)?.or(entry.confidential.then(|| secret.to_owned())).or(blocked);
            items.push(Item { needs, hold, ..item_of(entry) });
        }
        Ok(items)
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.tools.clone()
    }

    fn forge(&self) -> Option<Arc<dyn Forge>> {
        self.forge.clone()
    }

    fn secret_variables(&self) -> Vec<String> {
        self.tracker.client().token.names.clone()
    }
}

fn item_of(entry: Entry) -> Item {
    // A web form saves CRLF where an API call saved LF, which is no reason to run again.
    let body = entry.body.replace("\r\n", "\n").trim_end().to_owned();
    let mut item = Item::new(entry.id, digest(&(&entry.title, &body)));
    item.priority = entry.priority.or_else(|| rank_in(&entry.labels));
    item.closes = entry.closes;
    if let Some(code) = entry.code {
        item = item
            .with("branch", code.branch)
            .with("target", code.head.target.clone())
            .with("from_fork", code.head.from_fork)
            .with("draft", code.draft);
        item = Item { version: code.commit.clone(), base: Some(code.commit), head: Some(code.head.into()), ..item };
    }
    item.fields.extend(entry.more.into_iter().map(|(name, value)| (name.to_owned(), value)));
    item.with("title", entry.title)
        .with("body", body)
        .with("url", entry.url)
        .with("state", entry.state)
        .with("labels", entry.labels)
        .with("assignees", entry.assignees)
        .with("author", entry.author.name)
        .with("created_at", entry.created_at.to_string())
}
