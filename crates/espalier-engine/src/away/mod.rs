//! Attempts that run on another machine. All that they need and make travels through a git remote,
//! and an [`Executor`] only finds a worker, watches its pulse and stops it.
//!
//! Each attempt is one ref on the remote. Its first commit is the conductor's order, and the worker
//! adds a commit for each report. The conductor deletes it when it has heard enough, which also
//! refuses any later push.

mod dispatch;
pub mod post;

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use espalier_process::Cancel;
use serde::{Deserialize, Serialize};

pub(crate) use self::dispatch::Dispatcher;
pub(crate) use self::post::{Ending, Order, Word};

/// All that an executor learns of an attempt: no prompt, secret or log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    /// The id of the order's commit, so that nobody can swap the order.
    pub id: String,
    /// The ref on the remote.
    pub reference: String,
    /// The kind of worker that the task asks for.
    pub kind: Option<String>,
}

pub trait Executor: Send + Sync {
    /// Has one worker call [`Worker::perform`](crate::Worker::perform), once, however often a ticket comes. Sends what that
    /// returned, or why it never will. Cancelling `cancel` must reach the worker.
    fn dispatch(&self, ticket: Ticket, cancel: Cancel) -> Receiver<Result<String, String>>;
}

/// Where attempts go, instead of running here.
#[derive(Clone)]
pub struct Cluster {
    pub executor: Arc<dyn Executor>,
    /// A git URL that the conductor and every worker can push to.
    pub via: String,
}
