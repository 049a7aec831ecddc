//! The user's repository, and a pool of private workspaces that borrow its objects.
//! Nothing here knows what a task is.

mod error;
mod history;
mod listing;
mod merge;
mod objects;
mod past;
mod pool;
mod program;
mod refs;
mod repo;
mod snapshot;
mod tree;
mod workspace;

pub use error::{Context, Error, Result};
pub use gix::ObjectId as Oid;
pub use gix::objs::tree::EntryKind as Kind;
pub use listing::Listing;
pub use merge::{Applied, CONFLICT_LABEL, Patch};
pub use objects::{Commit, When};
pub use past::Past;
pub use pool::{Idle, Lease, Pool};
pub use program::Advance;
pub use refs::Expect;
pub use repo::Repo;
pub use snapshot::Snapshot;
pub use tree::{Change, Leaf};
pub use workspace::{Checkout, Fixtures, KEPT_ASIDE, LARGEST_FILE, Sealed, Workspace, remove_all};
