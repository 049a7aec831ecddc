//! What a tracker or a forge must do for Espalier. None of it schedules, retries or judges staleness.

use std::sync::Arc;

use espalier_core::item::Item;
use espalier_core::pull::{Feedback, Pull};
use espalier_core::tool::ToolSpec;
use jiff::Timestamp;
use serde_json::Value;

/// Why a service did not do what it was asked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Trouble {
    /// A clause that names the cause, and the next step where there is one.
    pub message: String,
    /// The service has asked to be left alone until then.
    pub until: Option<Timestamp>,
}

impl From<String> for Trouble {
    fn from(message: String) -> Self {
        Self { message, until: None }
    }
}

/// Where the items of a workflow come from.
pub trait Source: Send + Sync {
    /// Every item that exists now. An observation is complete or it is an error, as an item that is
    /// left out counts as finished.
    fn observe(&self) -> Result<Vec<Item>, Trouble>;

    /// The tools that a workflow over this source may name.
    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        Vec::new()
    }

    /// The forge that holds the code, if the tracker is one.
    fn forge(&self) -> Option<Arc<dyn Forge>> {
        None
    }

    /// The variables that it takes its credentials from, which no work may be handed.
    fn secret_variables(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Something that an agent may ask Espalier to do for its own item.
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    /// `input` fits the schema, and the item has just been seen to be current. A call whose outcome
    /// is unknown comes again with the same `key`, by which the tool must find its earlier write.
    fn call(&self, item: &Item, input: &Value, key: &str) -> Result<String, Trouble>;
}

/// Where pull requests are opened.
pub trait Forge: Send + Sync {
    /// The repository's path, such as `acme/shop`, by which its git remote is found.
    fn repository(&self) -> String;

    /// The server's address, such as `https://github.com`. The repository's pages are under its path there.
    fn site(&self) -> String;

    /// A URL, and the `Authorization` header that git may send to what lies under it.
    fn git_authorization(&self) -> Option<(String, String)>;

    /// All open pull requests from branches of the repository itself, and none from forks.
    fn open_pulls(&self) -> Result<Vec<Pull>, Trouble>;

    /// The newest pull request from this branch of the repository, whatever its state.
    fn last_pull(&self, branch: &str) -> Result<Option<Pull>, Trouble>;

    /// The changes that people with write access have asked for and, once all the checks on the
    /// head have ended, those that failed.
    fn feedback(&self, pull: &Pull) -> Result<Vec<Feedback>, Trouble>;

    fn open_pull(&self, branch: &str, target: &str, title: &str, body: &str) -> Result<Pull, Trouble>;

    fn set_body(&self, pull: &Pull, body: &str) -> Result<(), Trouble>;
}

/// A kind of tracker or forge, which `source` and `forge` name. These calls only read `settings`:
/// they reach no network and need no credentials. An error says what is wrong, then `; ` and the fix.
pub trait Service: Send + Sync {
    fn source(&self, settings: &Value) -> Result<Arc<dyn Source>, String>;

    fn forge(&self, _settings: &Value) -> Result<Arc<dyn Forge>, String> {
        Err("this service has no pull requests; name a forge".to_owned())
    }

    /// The forge behind a git remote, if its URL alone shows that it is of this kind.
    fn forge_at(&self, _remote_url: &str) -> Option<Arc<dyn Forge>> {
        None
    }
}
