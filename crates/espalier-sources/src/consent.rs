//! Who may start work: someone with write access wrote all of the item, or labelled it after all others had done.

use std::sync::Arc;
use std::time::Duration;

use espalier_core::text::headline;
use espalier_core::version::digest;
use jiff::{SignedDuration, Timestamp};

use crate::http::Answer;
use crate::memo::Memo;
use crate::tracker::{Edit, Entry, History, Person, Tracker, among};

/// How long a lookup is believed when nothing shows that it has changed.
pub const FRESH: Duration = Duration::from_mins(10);

/// The label that releases an item where the workflow selects by none.
const USUAL_LABEL: &str = "espalier";

/// Adding a label stamps its item too, so a label within this of the stamp is taken to be its cause.
const STAMP_LAG: SignedDuration = SignedDuration::from_secs(1);

/// A key for lookups about `entry` in its present state. Times come in whole seconds, so a recent one
/// may yet cover another change, and gives no key.
pub fn stamp(entry: &Entry) -> Option<String> {
    let settled = entry.updated_at.duration_until(Timestamp::now()) > SignedDuration::from_secs(5);
    settled.then(|| digest(&(&entry.id, entry.updated_at, &entry.labels, content(entry))))
}

fn content(entry: &Entry) -> String {
    digest(&(&entry.title, &entry.body, entry.code.as_ref().map(|code| &code.commit)))
}

/// Those whose word counts.
pub struct Writers {
    tracker: Arc<dyn Tracker>,
    known: Memo<(String, String), bool>,
}

impl Writers {
    pub fn new(tracker: Arc<dyn Tracker>) -> Self {
        Self { tracker, known: Memo::new(FRESH) }
    }

    pub fn include(&self, person: &Person, project: &str) -> Answer<bool> {
        if person.id.is_empty() {
            return Ok(false);
        }
        self.known.get_or((person.id.clone(), project.to_owned()), || self.tracker.writes(person, project))
    }
}

/// What our own observations show of when an item's content was last changed.
#[derive(Clone)]
struct Sighting {
    content: String,
    updated_at: Timestamp,
    /// A label that is later than this was put on the present content.
    unchanged_since: Timestamp,
    /// The item's time when it was last seen with other content.
    changed_after: Option<Timestamp>,
}

pub struct Consent {
    writers: Writers,
    /// Accounts that count as writers, or `*` for all.
    trusted: Vec<String>,
    /// Each of these releases an item.
    pub labels: Vec<String>,
    histories: Memo<String, History>,
    sightings: Memo<String, Sighting>,
}

impl Consent {
    pub fn new(tracker: Arc<dyn Tracker>, trusted: Vec<String>, selecting_labels: &[String]) -> Self {
        let labels = if selecting_labels.is_empty() { vec![USUAL_LABEL.to_owned()] } else { selecting_labels.to_vec() };
        let (histories, sightings) = (Memo::new(FRESH), Memo::new(Duration::from_hours(48)));
        Self { writers: Writers::new(tracker), trusted, labels, histories, sightings }
    }

    /// Why `entry` must not start, and how to release it.
    pub fn hold(&self, entry: &Entry) -> Answer<Option<String>> {
        if among(&self.trusted, "*") {
            return Ok(None);
        }
        let author_counts = self.counts(&entry.author, entry)?;
        let from_fork = entry.code.as_ref().is_some_and(|code| code.head.from_fork);
        if author_counts && !from_fork && !self.writers.tracker.strangers_can_edit() {
            return Ok(None);
        }
        let sighting = self.sight(entry);
        let present = self.labels.iter().find(|label| among(&entry.labels, label));
        if !author_counts && present.is_none() {
            return Ok(Some(self.explain(&entry.author, "opened it", None)));
        }

        let history = self.history(entry)?;
        let mut edits = history.edits;
        let unexplained = sighting.changed_after.is_some_and(|after| edits.iter().all(|edit| edit.at < after));
        if history.has_gaps || unexplained {
            edits.push(Edit { by: None, at: sighting.unchanged_since });
        }
        edits.sort_by_key(|edit| edit.at);
        let mut last_stranger = (!author_counts).then_some((&entry.author, "opened it", Timestamp::MIN));
        for edit in &edits {
            let by = edit.by.as_ref().unwrap_or(&entry.author);
            if !self.counts(by, entry)? {
                last_stranger = Some((by, "wrote or changed it", edit.at));
            }
        }
        let Some((stranger, deed, at)) = last_stranger else { return Ok(None) };
        for labelled in history.labelled.iter().filter(|labelled| labelled.at > at) {
            let releases = among(&self.labels, &labelled.label) && among(&entry.labels, &labelled.label);
            if releases && self.counts(&labelled.by, entry)? {
                return Ok(None);
            }
        }
        Ok(Some(self.explain(stranger, deed, present)))
    }

    fn counts(&self, person: &Person, entry: &Entry) -> Answer<bool> {
        Ok(among(&self.trusted, &person.account) || self.writers.include(person, &entry.project)?)
    }

    fn history(&self, entry: &Entry) -> Answer<History> {
        let read = || self.writers.tracker.history(entry);
        stamp(entry).map_or_else(read, |stamp| self.histories.get_or(stamp, read))
    }

    fn sight(&self, entry: &Entry) -> Sighting {
        let (content, updated_at) = (content(entry), entry.updated_at);
        let sighting = match self.sightings.get(&entry.id) {
            Some(before) if before.content == content => Sighting { updated_at, ..before },
            before => {
                let changed_after = before.map(|before| before.updated_at);
                let stamped = updated_at.checked_sub(STAMP_LAG).unwrap_or(updated_at);
                let unchanged_since = changed_after.map_or(stamped, |after| after.max(stamped));
                Sighting { content, updated_at, unchanged_since, changed_after }
            }
        };
        self.sightings.put(entry.id.clone(), sighting.clone());
        sighting
    }

    fn explain(&self, stranger: &Person, deed: &str, present: Option<&String>) -> String {
        let name = if stranger.name.is_empty() { "Someone".to_owned() } else { headline(&stranger.name, 60) };
        let step = match present {
            Some(label) => format!("remove the label `{label}` and add it again"),
            None => format!("add the label `{}`", self.labels[0]),
        };
        format!("{name} {deed}, and has no write access. To release it, someone who has must read it, then {step}.")
    }
}
