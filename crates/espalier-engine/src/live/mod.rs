//! What a workflow adds to a plan: a source that keeps changing, and tools that write to it.

mod command;
mod feed;
mod preview;
mod tools;
mod wiring;

pub(crate) use self::feed::{Currency, Feed, News};
pub use self::preview::{Preview, preview};
pub(crate) use self::tools::{ItemTools, validator};
pub(crate) use self::wiring::{COMMAND, Wiring, offer};
