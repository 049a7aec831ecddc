//! Our own pull requests, and what people's answers to them mean for an item.

use serde_json::Value;

use crate::item::{Item, Round};
use crate::text::beginning;
use crate::version::digest;

#[derive(Clone, Debug, PartialEq)]
pub struct Pull {
    pub number: u64,
    pub url: String,
    /// The branch that it comes from, and that branch's commit.
    pub branch: String,
    pub head: String,
    pub state: PullState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullState {
    Open,
    Merged,
    /// Closed without being merged.
    Closed,
}

/// A request for changes, or a set of failed checks.
#[derive(Clone, Debug, PartialEq)]
pub struct Feedback {
    /// The same each time that this feedback is read.
    pub id: String,
    pub text: String,
}

/// `item` as it stands, given its pull request and the item of its `last` receipt.
///
/// Only new feedback or a new version from the source starts a new round. Feedback that goes away,
/// as failed checks do when we push, does not.
pub fn current_round(mut item: Item, pull: Option<&Pull>, feedback: &[Feedback], last: Option<&Item>) -> Item {
    if let Some(closed) = pull.filter(|pull| pull.state == PullState::Closed) {
        item.hold = Some(format!("Its pull request was closed without being merged. Reopen {} to go on.", closed.url));
    }
    let before = last.and_then(|last| Some((last, last.round.as_deref()?)));
    let mut seen = before.map(|(_, round)| round.feedback.clone()).unwrap_or_default();
    let new: Vec<_> = feedback.iter().filter(|feedback| !seen.contains(&feedback.id)).collect();
    if let Some((last, _)) = before.filter(|(_, round)| new.is_empty() && round.source_version == item.version) {
        item.fields.extend(last.fields.get("feedback").map(|text| ("feedback".to_owned(), text.clone())));
        return Item { version: last.version.clone(), round: last.round.clone(), ..item };
    }
    seen.extend(new.iter().map(|feedback| feedback.id.clone()));
    let from = pull.filter(|pull| pull.state == PullState::Open).map(|pull| pull.head.clone());
    let round = Round { source_version: item.version.clone(), feedback: seen, from };
    if last.is_some() || round.from.is_some() {
        item.version += &format!("+{}", &digest(&(&round, last.map(|last| &last.version)))[..8]);
    }
    if !new.is_empty() {
        let texts: Vec<_> = new.iter().map(|feedback| beginning(&feedback.text, 32 << 10)).collect();
        item.fields.insert("feedback".to_owned(), Value::from(texts.join("\n\n")));
    }
    Item { round: Some(round.into()), ..item }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pull(head: &str, state: PullState) -> Pull {
        Pull { number: 1, url: "URL".into(), branch: "b".into(), head: head.into(), state }
    }

    fn feedback(ids: &[&str]) -> Vec<Feedback> {
        ids.iter().map(|id| Feedback { id: id.to_string(), text: format!("about {id}") }).collect()
    }

    #[test]
    fn only_new_feedback_or_an_edit_starts_a_round() {
        let issue = Item::new("7", "v1");
        let open = |head| pull(head, PullState::Open);
        let first = current_round(issue.clone(), None, &[], None);
        assert_eq!(first.version, "v1");
        assert_eq!(current_round(issue.clone(), Some(&open("h1")), &[], Some(&first)), first);

        let second = current_round(issue.clone(), Some(&open("h1")), &feedback(&["review", "checks"]), Some(&first));
        assert_ne!(second.version, first.version);
        assert_eq!(second.round.as_ref().unwrap().from.as_deref(), Some("h1"));
        assert_eq!(current_round(issue.clone(), Some(&open("h2")), &feedback(&["review"]), Some(&second)), second);

        let third = current_round(issue, Some(&open("h2")), &feedback(&["review", "again"]), Some(&second));
        assert_eq!(third.text("feedback"), Some("about again"));
        let edited = current_round(Item::new("7", "v2"), Some(&open("h3")), &feedback(&["again"]), Some(&third));
        assert_eq!((edited.version.starts_with("v2+"), edited.text("feedback")), (true, None));
    }

    #[test]
    fn a_persons_push_restarts_an_unfinished_round_and_closing_holds_the_item() {
        let first = current_round(Item::new("7", "v1"), None, &[], None);
        let at = |head, state| {
            current_round(Item::new("7", "v1"), Some(&pull(head, state)), &feedback(&["r"]), Some(&first))
        };
        assert_ne!(at("ours", PullState::Open).version, at("theirs", PullState::Open).version);
        assert!(at("ours", PullState::Closed).hold.unwrap().contains("Reopen URL"));
    }
}
